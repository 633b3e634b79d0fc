#include "finalize/waits/kinds.h"

#include "format/trace/sample.h"

enum {
    MOST_KERNEL_NAMES = 48,
    MOST_USER_NAMES = 12, /* what waits for a lock is never further out */
};

/* The innermost first. */
struct stack_names {
    const char *kernel[MOST_KERNEL_NAMES];
    const char *user[MOST_USER_NAMES];
    size_t kernel_count;
    size_t user_count;
    bool is_in_libc; /* its innermost frame in user mode */
};

/* The names are parted by spaces, and have one before and after them. */
static const struct call_class {
    const char *names;
    struct wait_class class; /* the kind holds unless its object tells better */
} call_classes[] = {
    {" futex futex_time32 futex_wait ", {WAIT_OTHER, OBJECT_ADDRESS}},
    {" read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 pread pwrite ioctl "
     "splice sendfile sendfile64 ",
     {WAIT_OTHER, OBJECT_DESCRIPTOR}},
    {" fsync fdatasync flock fcntl getdents64 fallocate ftruncate ",
     {WAIT_FILE, OBJECT_DESCRIPTOR}},
    {" accept accept4 connect recv recvfrom recvmsg recvmmsg send sendto sendmsg sendmmsg ",
     {WAIT_SOCKET, OBJECT_DESCRIPTOR}},
    {" socketcall ", {WAIT_SOCKET}}, /* its first argument picks one of those */
    {" epoll_wait epoll_pwait epoll_pwait2 ", {WAIT_POLL, OBJECT_DESCRIPTOR}},
    {" poll ppoll select pselect pselect6 restart_poll ", {WAIT_POLL}},
    {" nanosleep clock_nanosleep pause sigsuspend rt_sigsuspend sigtimedwait rt_sigtimedwait ",
     {WAIT_SLEEP}},
    {" wait wait4 waitid waitpid vfork spawnix ", {WAIT_JOIN}},
    {" semop semtimedop ", {WAIT_SEMAPHORE}},
    {" open openat openat2 sync msync unlinkat ", {WAIT_FILE}},
};

/* What the kernel and the C library put before the name of a call. */
static const char *const call_prefixes[] = {"__x64_sys_",   "__arm64_sys_",
                                            "__ia32_sys_",  "__ia32_compat_sys_",
                                            "__do_sys_",    "__se_sys_",
                                            "__sys_",       "ksys_",
                                            "do_sys_",      "do_",
                                            "vfs_",         "kernel_",
                                            "__GI___libc_", "__GI___",
                                            "__GI_",        "__libc_",
                                            "__",           ""};

struct hint {
    const char *part; /* of a function's name */
    enum wait_kind kind;
};

static const struct hint futex_hints[] = {{"pthread_mutex_", WAIT_MUTEX},
                                          {"lll_lock_wait", WAIT_MUTEX},
                                          {"mtx_lock", WAIT_MUTEX},
                                          {"Mutex::lock", WAIT_MUTEX},
                                          {"Mutex>::lock", WAIT_MUTEX},
                                          {"mutex::lock", WAIT_MUTEX},
                                          {"runtime.lock2", WAIT_MUTEX},
                                          {"gomp_mutex_lock", WAIT_MUTEX},
                                          {"GOMP_critical", WAIT_MUTEX},
                                          {"GOMP_atomic", WAIT_MUTEX},
                                          {"omp_set_lock", WAIT_MUTEX},
                                          {"omp_set_nest_lock", WAIT_MUTEX},
                                          {"pthread_rwlock_", WAIT_READ_WRITE_LOCK},
                                          {"RwLock::", WAIT_READ_WRITE_LOCK},
                                          {"RwLock>::", WAIT_READ_WRITE_LOCK},
                                          {"pthread_cond_", WAIT_CONDITION},
                                          {"Condvar::wait", WAIT_CONDITION},
                                          {"Condvar>::wait", WAIT_CONDITION},
                                          {"sem_wait", WAIT_SEMAPHORE},
                                          {"sem_timedwait", WAIT_SEMAPHORE},
                                          {"sem_clockwait", WAIT_SEMAPHORE},
                                          {"semaphore", WAIT_SEMAPHORE},
                                          {"pthread_join", WAIT_JOIN},
                                          {"pthread_clockjoin", WAIT_JOIN},
                                          {"pthread_timedjoin", WAIT_JOIN},
                                          {0}};

static const struct hint kernel_hints[] = {{"pipe_read", WAIT_PIPE}, {"pipe_write", WAIT_PIPE},
                                           {"sock_", WAIT_SOCKET},   {"io_schedule", WAIT_FILE},
                                           {"filemap_", WAIT_FILE},  {0}};

bool is_kernel_location(const struct profile *profile, uint32_t location) {
    uint32_t module = profile_function_at(profile, location)->module;
    uint32_t kind = profile->modules.items[module].kind;
    return module_kind_is_kernel(kind);
}

const char *location_name(const struct profile *profile, uint32_t location) {
    return profile_text(profile, profile_function_at(profile, location)->name);
}

static void list_names(const struct profile *profile, uint32_t stack, struct stack_names *names) {
    for (; stack && names->user_count < MOST_USER_NAMES;
         stack = profile->stacks.items[stack].caller) {
        for (uint32_t at = profile->stacks.items[stack].location; at;
             at = profile->locations.items[at].inlined_into) {
            uint32_t module = profile_function_at(profile, at)->module;
            bool in_kernel = is_kernel_location(profile, at);
            if (in_kernel && names->kernel_count < MOST_KERNEL_NAMES)
                names->kernel[names->kernel_count++] = location_name(profile, at);
            if (!in_kernel && !names->user_count)
                names->is_in_libc = text_starts_with(
                    profile_text(profile, profile->modules.items[module].name), "libc.so");
            if (!in_kernel && names->user_count < MOST_USER_NAMES)
                names->user[names->user_count++] = location_name(profile, at);
        }
    }
}

static const struct wait_class *find_call(const char *name) {
    size_t length = strlen(name);
    for (size_t i = 0; length && i < COUNT_OF(call_classes); i++)
        for (const char *at = call_classes[i].names; (at = strstr(at + 1, name));)
            if (at[-1] == ' ' && at[length] == ' ')
                return &call_classes[i].class;
    return NULL;
}

static const struct wait_class *find_call_of_function(const char *name) {
    const struct wait_class *class = NULL;
    for (size_t i = 0; !class && i < COUNT_OF(call_prefixes); i++)
        if (text_starts_with(name, call_prefixes[i]))
            class = find_call(name + strlen(call_prefixes[i]));
    return class;
}

static enum wait_kind follow_hints(const struct hint *hints, const char *const *names,
                                   size_t count) {
    for (size_t i = 0; i < count; i++)
        for (const struct hint *hint = hints; hint->part; hint++)
            if (strstr(names[i], hint->part))
                return hint->kind;
    return WAIT_OTHER;
}

/* In the kernel, the outermost name is the call itself, and the inner ones are its work. */
static struct wait_class classify_call(const struct stack_names *names,
                                       const struct wait_site *site) {
    const struct wait_class *class = find_call(site->call);
    for (size_t i = names->kernel_count; !class && i--;)
        class = find_call_of_function(names->kernel[i]);
    for (size_t i = 0; !class && i < names->user_count && i < 3; i++)
        class = find_call_of_function(names->user[i]);
    if (!class && (site->futex_use == FUTEX_USE_JOIN ||
                   follow_hints(futex_hints, names->user, names->user_count)))
        class = find_call("futex");
    return class ? *class : (struct wait_class) { WAIT_OTHER };
}

/* A C library without symbols shows no name where it jumps into a join or a semaphore, or takes a
 * condition variable's mutex back. */
static enum wait_kind classify_futex(const struct stack_names *names,
                                     const struct wait_site *site) {
    enum wait_kind kind = follow_hints(futex_hints, names->user, names->user_count);
    if (site->futex_use == FUTEX_USE_JOIN)
        return WAIT_JOIN;
    if (kind == WAIT_CONDITION && site->futex_use == FUTEX_USE_LOCK && names->is_in_libc)
        return WAIT_MUTEX;
    bool is_nameless =
        names->is_in_libc && names->user_count > 2 && text_starts_with(names->user[0], "func@");
    return !kind && is_nameless && site->futex_use == FUTEX_USE_COUNTER ? WAIT_SEMAPHORE : kind;
}

static enum wait_kind classify_descriptor(const struct wait_site *site) {
    if ((site->flags & WAIT_ON_FIFO) || text_starts_with(site->open_on, "pipe:"))
        return WAIT_PIPE;
    if (text_starts_with(site->open_on, "socket:"))
        return WAIT_SOCKET;
    return *site->open_on == '/' ? WAIT_FILE : WAIT_OTHER;
}

static bool has_name(const struct stack_names *names, const char *part) {
    for (size_t i = 0; i < names->user_count; i++)
        if (strstr(names->user[i], part))
            return true;
    return false;
}

/* A read-write lock and a condition variable have two words to wait on, side by side. In glibc,
 * those of the first stand 8 bytes into it. Rust's readers wait on its first word and writers on
 * its second, and its condition variable has only one. */
static uint64_t distance_into_object(const struct stack_names *names, enum wait_kind kind,
                                     uint64_t address) {
    if (kind == WAIT_READ_WRITE_LOCK && has_name(names, "pthread_rwlock_"))
        return address % 8 + 8;
    if (kind == WAIT_READ_WRITE_LOCK)
        return has_name(names, "::write_contended") ? sizeof(uint32_t) : 0;
    return kind == WAIT_CONDITION && has_name(names, "pthread_cond_") ? address % 8 : 0;
}

struct wait_class wait_classify(const struct profile *profile, uint32_t stack,
                                const struct wait_site *site) {
    struct stack_names names = {0};
    list_names(profile, stack, &names);
    struct wait_class class = classify_call(&names, site);
    if (class.object == OBJECT_ADDRESS)
        class.kind = classify_futex(&names, site);
    if (class.object == OBJECT_DESCRIPTOR && !class.kind)
        class.kind = classify_descriptor(site);
    if (!class.kind)
        class.kind = follow_hints(kernel_hints, names.kernel, names.kernel_count);
    class.distance = distance_into_object(&names, class.kind, site->argument);
    if (!(site->flags & WAIT_HAS_ARGUMENT))
        class.object = OBJECT_NONE;
    return class;
}
