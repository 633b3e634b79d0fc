#include "finalize/waits/classify.h"

#include "finalize/runtimes/runtimes.h"
#include "finalize/symbolize/symbolize.h"
#include "format/events/futex_use.h"
#include "format/trace/sample.h"

enum {
    MAX_KERNEL_NAMES = 48,
    MAX_USER_NAMES = 12, /* the locking function is never further out than this */
    MAX_CALL_DEPTH = 3,  /* how far out a system call's wrapper is looked for in a static program */
    MAX_RUNTIME_DEPTH = 48, /* how far out a runtime's waiting function is looked for */
};

/* The function names of a stack, innermost first. */
struct stack_names {
    const char *kernel[MAX_KERNEL_NAMES];
    const char *user[MAX_USER_NAMES];
    size_t kernel_count;
    size_t user_count;
    size_t library_count; /* how many of the innermost user names are in the C library */
    size_t unnamed_count; /* how many of the innermost user names are placeholders */
    bool is_in_musl;      /* the innermost user frame is musl's */
};

/* System calls by class. Each name has a space before and after it. */
static const struct call_class {
    const char *names;
    struct wait_class class; /* WAIT_OTHER means that the object decides the kind */
} call_classes[] = {
    {" futex futex_time32 futex_wait ", {WAIT_OTHER, OBJECT_ADDRESS}},
    {" read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 pread pwrite ioctl "
     "splice sendfile sendfile64 ",
     {WAIT_OTHER, OBJECT_DESCRIPTOR}},
    {" fsync fdatasync flock fcntl getdents64 fallocate ftruncate ",
     {WAIT_FILE, OBJECT_DESCRIPTOR}},
    {" accept accept4 connect recv recvfrom recvmsg recvmmsg send sendto sendmsg sendmmsg ",
     {WAIT_SOCKET, OBJECT_DESCRIPTOR}},
    {" socketcall ", {WAIT_SOCKET}}, /* its first argument only selects the real call */
    {" epoll_wait epoll_pwait epoll_pwait2 ", {WAIT_POLL, OBJECT_DESCRIPTOR}},
    {" poll ppoll select pselect pselect6 restart_poll ", {WAIT_POLL}},
    {" nanosleep clock_nanosleep pause sigsuspend rt_sigsuspend sigtimedwait rt_sigtimedwait ",
     {WAIT_SLEEP}},
    {" wait wait4 waitid waitpid vfork spawnix ", {WAIT_JOIN}},
    {" semop semtimedop ", {WAIT_SEMAPHORE}},
    {" open openat openat2 sync msync unlinkat ", {WAIT_FILE}},
};

/* Prefixes of the kernel's functions for a system call. */
static const char *const kernel_prefixes[] = {
    "__x64_sys_", "__arm64_sys_", "__ia32_sys_", "__ia32_compat_sys_",
    "__do_sys_",  "__se_sys_",    "__sys_",      "ksys_",
    "do_sys_",    "do_",          "vfs_",        "kernel_",
    "sys_",       "SyS_",         "__",          ""};

/* Suffixes of glibc's wrappers for a system call. */
static const char *const library_suffixes[] = {"_nocancel", "_time64", "64", ""};

/* The functions in which musl makes its system calls. They identify it in a static program. */
static const char *const musl_functions[] = {"__syscall_cp_c", "__syscall_cp_asm", "__syscall_cp",
                                             "sccp",           "__cp_begin",       "__cp_end",
                                             "__timedwait_cp", "__futex4_cp"};

/* A function name that shows the kind of a wait. */
struct hint {
    /* A part of a function's name. In futex_hints, one without "::" must be a prefix of the name
     * that c_library_public_name() gives. */
    const char *substring;
    enum wait_kind kind;
};

static const struct hint futex_hints[] = {{"pthread_mutex_", WAIT_MUTEX},
                                          {"lll_lock_wait", WAIT_MUTEX},
                                          {"lll_timedlock_wait", WAIT_MUTEX},
                                          {"lll_clocklock_wait", WAIT_MUTEX},
                                          {"lll_robust_", WAIT_MUTEX},
                                          {"mtx_lock", WAIT_MUTEX},
                                          {"mtx_timedlock", WAIT_MUTEX},
                                          {"Mutex::lock", WAIT_MUTEX},
                                          {"Mutex>::lock", WAIT_MUTEX},
                                          {"mutex::lock", WAIT_MUTEX},
                                          {"runtime.lock2", WAIT_MUTEX},
                                          {"gomp_mutex_lock", WAIT_MUTEX},
                                          {"GOMP_critical", WAIT_MUTEX},
                                          {"GOMP_atomic", WAIT_MUTEX},
                                          {"omp_set_lock", WAIT_MUTEX},
                                          {"omp_set_nest_lock", WAIT_MUTEX},
                                          {"gomp_set_lock", WAIT_MUTEX},
                                          {"gomp_set_nest_lock", WAIT_MUTEX},
                                          {"pthread_rwlock_", WAIT_READ_WRITE_LOCK},
                                          {"RwLock::", WAIT_READ_WRITE_LOCK},
                                          {"RwLock>::", WAIT_READ_WRITE_LOCK},
                                          {"pthread_cond_", WAIT_CONDITION},
                                          {"cnd_wait", WAIT_CONDITION},
                                          {"cnd_timedwait", WAIT_CONDITION},
                                          {"Condvar::wait", WAIT_CONDITION},
                                          {"Condvar>::wait", WAIT_CONDITION},
                                          {"sem_wait", WAIT_SEMAPHORE},
                                          {"new_sem_wait", WAIT_SEMAPHORE},
                                          {"sem_timedwait", WAIT_SEMAPHORE},
                                          {"sem_clockwait", WAIT_SEMAPHORE},
                                          {"gomp_sem_wait", WAIT_SEMAPHORE},
                                          {"std::counting_semaphore", WAIT_SEMAPHORE},
                                          {"std::__atomic_semaphore", WAIT_SEMAPHORE},
                                          {"std::__semaphore_", WAIT_SEMAPHORE},
                                          {"pthread_join", WAIT_JOIN},
                                          {"pthread_clockjoin", WAIT_JOIN},
                                          {"pthread_timedjoin", WAIT_JOIN},
                                          {"thrd_join", WAIT_JOIN},
                                          {0}};

static const struct hint kernel_hints[] = {{"pipe_read", WAIT_PIPE}, {"pipe_write", WAIT_PIPE},
                                           {"sock_", WAIT_SOCKET},   {"io_schedule", WAIT_FILE},
                                           {"filemap_", WAIT_FILE},  {0}};

static bool is_musl_function(const char *module, const char *function) {
    for (size_t i = 0; i < COUNT_OF(musl_functions); i++)
        if (!strcmp(function, musl_functions[i]))
            return true;
    return c_library_is_musl(module);
}

static void add_user_name(const struct profile *profile, const struct profile_function *function,
                          struct stack_names *names) {
    const char *module = profile_text(profile, profile->modules.items[function->module].name);
    const char *name = profile_text(profile, function->name);
    /* A 32-bit program enters the kernel through the vDSO. */
    if (!names->user_count && !strcmp(module, NAME_VDSO))
        return;
    /* A runtime's function may be called read or sem_wait, and do anything. */
    if (profile->modules.items[function->module].kind == MODULE_RUNTIME)
        name = "";
    names->is_in_musl |= !names->user_count && is_musl_function(module, name);
    names->library_count +=
        names->library_count == names->user_count && c_library_is_module(module);
    names->unnamed_count +=
        names->unnamed_count == names->user_count && (function->flags & FUNCTION_UNNAMED);
    names->user[names->user_count++] = name;
}

static void list_names(const struct profile *profile, uint32_t stack, struct stack_names *names) {
    for (; stack && names->user_count < MAX_USER_NAMES;
         stack = profile->stacks.items[stack].caller) {
        for (uint32_t at = profile->stacks.items[stack].location; at;
             at = profile->locations.items[at].inlined_into) {
            bool in_kernel = is_kernel_location(profile, at);
            if (in_kernel && names->kernel_count < MAX_KERNEL_NAMES)
                names->kernel[names->kernel_count++] = location_name(profile, at);
            if (!in_kernel && names->user_count < MAX_USER_NAMES)
                add_user_name(profile, profile_function_at(profile, at), names);
        }
    }
}

static const struct wait_class *find_call(const char *name, size_t length) {
    for (size_t i = 0; length && i < COUNT_OF(call_classes); i++)
        for (const char *at = call_classes[i].names; (at = strchr(at, ' '));)
            if (!strncmp(++at, name, length) && at[length] == ' ')
                return &call_classes[i].class;
    return NULL;
}

static const struct wait_class *find_call_in_kernel(const char *name) {
    const struct wait_class *class = NULL;
    for (size_t i = 0; !class && i < COUNT_OF(kernel_prefixes); i++) {
        size_t length = strlen(kernel_prefixes[i]);
        if (text_starts_with(name, kernel_prefixes[i]))
            class = find_call(name + length, strlen(name) - length);
    }
    return class;
}

static const struct wait_class *find_call_in_library(const char *name) {
    name = c_library_public_name(name);
    name += text_starts_with(name, "libc_") ? strlen("libc_") : 0;
    const struct wait_class *class = NULL;
    for (size_t i = 0; !class && i < COUNT_OF(library_suffixes); i++)
        if (text_ends_with(name, library_suffixes[i]))
            class = find_call(name, strlen(name) - strlen(library_suffixes[i]));
    return class;
}

static enum wait_kind kind_from_kernel_names(const struct stack_names *names) {
    for (size_t i = 0; i < names->kernel_count; i++)
        for (const struct hint *hint = kernel_hints; hint->substring; hint++)
            if (strstr(names->kernel[i], hint->substring))
                return hint->kind;
    return WAIT_OTHER;
}

static enum wait_kind kind_from_user_names(const struct stack_names *names) {
    for (size_t i = 0; i < names->user_count; i++)
        for (const struct hint *hint = futex_hints; hint->substring; hint++)
            if (strstr(hint->substring, "::")
                    ? strstr(names->user[i], hint->substring) != NULL
                    : text_starts_with(c_library_public_name(names->user[i]), hint->substring))
                return hint->kind;
    return WAIT_OTHER;
}

/* The kernel's names are tried from the outside in, because the outermost one is the system call,
 * and the inner ones are its helpers. */
static struct wait_class classify_call(const struct stack_names *names,
                                       const struct wait_call *call) {
    const struct wait_class *class = find_call(call->name, strlen(call->name));
    for (size_t i = names->kernel_count; !class && i--;)
        class = find_call_in_kernel(names->kernel[i]);
    size_t depth = names->library_count ? names->library_count : MAX_CALL_DEPTH;
    for (size_t i = 0; !class && i < names->user_count && i < depth; i++)
        class = find_call_in_library(names->user[i]);
    if (!class && (call->futex_use == FUTEX_USE_JOIN || kind_from_user_names(names)))
        return (struct wait_class){WAIT_OTHER, OBJECT_ADDRESS};
    return class ? *class : (struct wait_class) { WAIT_OTHER };
}

/* musl is usually stripped, so its stacks may not show what was called, and the futex call's
 * arguments decide. */
static enum wait_kind kind_in_musl(uint64_t use) {
    static const enum wait_kind kinds[] = {
        [FUTEX_USE_LOCK_OR_MUSL_CONDITION] = WAIT_CONDITION,
        [FUTEX_USE_LOCK_OR_MUSL_JOIN] = WAIT_JOIN,
        [FUTEX_USE_MUSL_MUTEX] = WAIT_MUTEX,
        [FUTEX_USE_MUSL_READ_WRITE_LOCK] = WAIT_READ_WRITE_LOCK,
        [FUTEX_USE_MUSL_SEMAPHORE] = WAIT_SEMAPHORE,
    };
    return use < COUNT_OF(kinds) ? kinds[use] : WAIT_OTHER;
}

/* A stripped glibc leaves no named frame where it tail-calls into a join, a semaphore or a lock, or
 * where it retakes a condition variable's mutex. The futex call's arguments decide then. */
static enum wait_kind kind_in_unnamed_glibc(const struct stack_names *names, enum wait_kind hinted,
                                            uint64_t use) {
    bool is_lock = use == FUTEX_USE_LOCK || use == FUTEX_USE_LOCK_OR_MUSL_CONDITION ||
                   use == FUTEX_USE_LOCK_OR_MUSL_JOIN;
    if (is_lock && (!hinted || hinted == WAIT_CONDITION))
        return WAIT_MUTEX;
    bool was_tail_called =
        names->unnamed_count >= names->library_count && names->user_count > names->library_count;
    if (hinted || !was_tail_called)
        return hinted;
    return use == FUTEX_USE_COUNTER        ? WAIT_SEMAPHORE
           : use == FUTEX_USE_SHARED_STATE ? WAIT_JOIN
           : use == FUTEX_USE_TIMED_LOCK   ? WAIT_MUTEX
                                           : WAIT_OTHER;
}

static enum wait_kind classify_futex(const struct stack_names *names,
                                     const struct wait_call *call) {
    enum wait_kind hinted = kind_from_user_names(names);
    if (call->futex_use == FUTEX_USE_JOIN)
        return WAIT_JOIN;
    if (names->is_in_musl)
        return kind_in_musl(call->futex_use) ? kind_in_musl(call->futex_use) : hinted;
    return names->library_count && names->unnamed_count
               ? kind_in_unnamed_glibc(names, hinted, call->futex_use)
               : hinted;
}

static enum wait_kind classify_descriptor(const struct wait_call *call) {
    if ((call->flags & SAMPLE_OBJECT_IS_FIFO) || text_starts_with(call->object_name, "pipe:"))
        return WAIT_PIPE;
    if (text_starts_with(call->object_name, "socket:"))
        return WAIT_SOCKET;
    return *call->object_name == '/' ? WAIT_FILE : WAIT_OTHER;
}

static bool has_name(const struct stack_names *names, const char *substring) {
    for (size_t i = 0; i < names->user_count; i++)
        if (strstr(names->user[i], substring))
            return true;
    return false;
}

/* A read-write lock and a condition variable each have two adjacent futex words. In glibc, those of
 * a read-write lock start 8 bytes into it. In Rust, readers wait on its first word and writers on
 * its second, and a condition variable has only one word. In musl, a mutex begins with its type,
 * and the futex word follows. */
static uint64_t futex_offset_in_lock(const struct stack_names *names, enum wait_kind kind,
                                     uint64_t address) {
    if (names->is_in_musl)
        return kind == WAIT_MUTEX ? sizeof(uint32_t) : 0;
    if (kind == WAIT_READ_WRITE_LOCK && has_name(names, "pthread_rwlock_"))
        return address % 8 + 8;
    if (kind == WAIT_READ_WRITE_LOCK)
        return has_name(names, "::write_contended") ? sizeof(uint32_t) : 0;
    return kind == WAIT_CONDITION && has_name(names, "pthread_cond_") ? address % 8 : 0;
}

/* WAIT_OTHER for a stack without a runtime's frames. */
static struct runtime_wait wait_in_runtime(const struct profile *profile, uint32_t stack) {
    struct runtime_wait wait = {WAIT_OTHER};
    bool has_runtime_frames = false;
    for (size_t depth = 0; stack && depth < MAX_RUNTIME_DEPTH;
         stack = profile->stacks.items[stack].caller) {
        for (uint32_t at = profile->stacks.items[stack].location;
             at && !is_kernel_location(profile, at);
             at = profile->locations.items[at].inlined_into, depth++) {
            has_runtime_frames |=
                profile_is_runtime_function(profile, profile->locations.items[at].function);
            struct runtime_wait told = runtime_wait_in(
                location_name(profile, at),
                profile_text(profile, profile_function_at(profile, at)->source_file));
            wait = told.kind && !wait.is_final ? told : wait;
        }
    }
    return has_runtime_frames ? wait : (struct runtime_wait){WAIT_OTHER};
}

struct wait_class wait_classify(const struct profile *profile, uint32_t stack,
                                const struct wait_call *call) {
    struct stack_names names = {0};
    list_names(profile, stack, &names);
    struct wait_class class = classify_call(&names, call);
    bool is_futex = class.object == OBJECT_ADDRESS;
    if (is_futex)
        class.kind = classify_futex(&names, call);
    if (class.object == OBJECT_DESCRIPTOR && !class.kind)
        class.kind = classify_descriptor(call);
    if (!class.kind)
        class.kind = kind_from_kernel_names(&names);
    class.futex_offset = futex_offset_in_lock(&names, class.kind, call->argument);
    /* In musl, each waiter on a condition variable has a word of its own. */
    if (!(call->flags & SAMPLE_HAS_OBJECT) || (names.is_in_musl && class.kind == WAIT_CONDITION))
        class.object = OBJECT_NONE;
    if (!is_futex || !profile_has_runtime_module(profile))
        return class;
    struct runtime_wait told = wait_in_runtime(profile, stack);
    class.kind = told.kind ? told.kind : class.kind;
    class.object = told.has_no_object ? OBJECT_NONE : class.object;
    return class;
}
