/* Parses the names of folded functions, and tells system code from the user's. */
#include "report/query/group/group.h"

#include "format/sources/runtime_source.h"

bool folded_name_next(const char *folded_name, struct bytes *member) {
    if (!text_ends_with(folded_name, NAME_FOLDED_SUFFIX))
        return false;
    const char *list_end = folded_name + strlen(folded_name) - strlen(NAME_FOLDED_SUFFIX);
    const char *start = folded_name;
    if (member->data) {
        const char *previous_end = (const char *)member->data + member->size;
        if (previous_end == list_end)
            return false;
        start = previous_end + strlen(NAME_FOLDED_SEPARATOR);
    }
    const char *end = memmem(start, (size_t)(list_end - start), NAME_FOLDED_SEPARATOR,
                             strlen(NAME_FOLDED_SEPARATOR));
    *member = (struct bytes){(const uint8_t *)start, (size_t)((end ? end : list_end) - start)};
    return true;
}

bool folded_name_includes(const char *folded_name, const char *function) {
    for (struct bytes member = {0}; folded_name_next(folded_name, &member);)
        if (member.size == strlen(function) && !memcmp(member.data, function, member.size))
            return true;
    return false;
}

static const char *const library_folders[] = {"/lib/",       "/lib32/",     "/lib64/", "/usr/lib/",
                                              "/usr/lib32/", "/usr/lib64/", NULL};
/* Libraries that are system code wherever they are installed. Python's wheels put a hash after the
 * name: libgomp-a34b3233.so.1. */
static const char *const runtime_libraries[] = {
    "libc.so",    "libc-2.",   "libm.so",    "libpthread.so", "libpthread-2.",
    "ld-linux",   "ld-musl-",  "libstdc++.", "libstdc++-",    "libc++.",
    "libc++abi.", "libgcc_s.", "libgomp.",   "libgomp-",      "libomp.",
    "libiomp5.",  "libtbb.",   "libtbb-",    "libtbb_debug.", "libtbbmalloc",
    "libtbbbind", NULL};
static const char *const source_folders[] = {"/usr/include/",
                                             "/usr/lib/gcc/",
                                             "/usr/lib/llvm",
                                             "/rustc/",
                                             "/rust/deps/",
                                             "/usr/src/rustc-",
                                             NULL};

/* These prefixes are reserved for the libraries of C and Rust. C does not reserve pthread_, so the
 * functions that a static C library exports are listed by name. */
static const char *const reserved_prefixes[] = {
    "__gthread_", "__pthread_", "___pthread_", "__libc_", "__lll_", "__futex_",
    "__GI_",      "__rust_",    "__rustc::",   "__rdl_",  NULL};
static const char pthread_functions[] =
    "atfork barrier_destroy barrier_init barrier_wait cancel clockjoin_np cond_broadcast "
    "cond_clockwait cond_destroy cond_init cond_signal cond_timedwait cond_wait create detach exit "
    "getattr_np getspecific join key_create key_delete kill mutex_clocklock mutex_destroy "
    "mutex_init mutex_lock mutex_timedlock mutex_trylock mutex_unlock once rwlock_clockrdlock "
    "rwlock_clockwrlock rwlock_destroy rwlock_init rwlock_rdlock rwlock_timedrdlock "
    "rwlock_timedwrlock rwlock_tryrdlock rwlock_trywrlock rwlock_unlock rwlock_wrlock self "
    "setaffinity_np setname_np setspecific sigmask spin_init spin_lock spin_trylock spin_unlock "
    "testcancel timedjoin_np tryjoin_np";

static const char *const cplusplus_namespaces[] = {"std::", "__gnu_cxx::", NULL};
static const char *const rust_crates[] = {"std::", "core::", "alloc::", NULL};

/* The packages of Go's own runtime that programs link, each with those below it. They are listed
 * because a program's module may be called internal/NAME or runtime/NAME too. */
static const char go_runtime_packages[] = "cgo coverage debug internal metrics pprof race trace";
static const char go_internal_packages[] =
    "abi asan bisect bytealg byteorder chacha8rand concurrent coverage cpu filepathlite fmtsort "
    "fuzz goarch godebug godebugs intern itoa lazyregexp msan nettrace oserror poll profile "
    "profilerecord race reflectlite runtime safefilepath saferio singleflight strconv stringslite "
    "sync synctest syscall sysinfo testlog unsafeheader weak zstd";

static bool starts_with_any(const char *text, const char *const *prefixes) {
    while (*prefixes && !text_starts_with(text, *prefixes))
        prefixes++;
    return *prefixes;
}

/* True if `name` is `prefix` followed by one of the space-separated `words`, which ends at the end
 * of `name` or at one of `delimiters`. */
static bool continues_with(const char *name, const char *prefix, const char *words,
                           const char *delimiters) {
    if (!text_starts_with(name, prefix))
        return false;
    name += strlen(prefix);
    size_t size = strcspn(name, delimiters);
    for (; *words; words += strspn(words, " ")) {
        size_t word_size = strcspn(words, " ");
        if (word_size == size && !memcmp(words, name, size))
            return true;
        words += word_size;
    }
    return false;
}

static bool is_system_module(const struct profile *profile, const struct profile_module *module) {
    const char *name = profile_text(profile, module->name);
    return starts_with_any(name, runtime_libraries) ||
           (strstr(name, ".so") &&
            starts_with_any(profile_text(profile, module->path), library_folders));
}

/* True for Go's runtime. Every Go function has a file, whose suffix shows the language. */
static bool is_go_library(const char *name, const char *file) {
    if (!text_ends_with(file, ".go") && !text_ends_with(file, ".s") &&
        !text_ends_with(file, "<autogenerated>"))
        return false;
    /* A package's path ends at the first dot after its last slash: sync.example.com/mirror.Copy. */
    const char *dot = strchr(name, '.');
    if (!dot || memchr(dot, '/', strcspn(dot, "[(")))
        return false;
    return continues_with(name, "", "runtime sync sync/atomic syscall", ".") ||
           continues_with(name, "runtime/", go_runtime_packages, "./") ||
           continues_with(name, "internal/", go_internal_packages, "./");
}

/* Rust's library has all its functions in modules, whereas a Fortran procedure without debug info
 * is just MODULE::NAME. */
static bool is_rust_library_path(const char *path) {
    return starts_with_any(path, rust_crates) && strstr(strstr(path, "::") + 2, "::");
}

/* In <TYPE as TRAIT>::method, either the type or the trait may be the program's own. A type with no
 * path, such as u32 or T, leaves it to the trait. */
static bool is_rust_library_name(const char *name) {
    if (*name != '<')
        return is_rust_library_path(name);
    const char *type = name + strspn(name, "<&[(");
    type += text_starts_with(type, "mut ") ? strlen("mut ") : 0;
    const char *trait = NULL;
    int depth = 1;
    const char *at = name + 1;
    for (; *at && depth; at++) {
        depth += (*at == '<') - (*at == '>' && at[-1] != '-');
        if (depth == 1 && text_starts_with(at, " as "))
            trait = at + strlen(" as ");
    }
    bool has_path = memchr(name, ':', (size_t)((trait ? trait : at) - name));
    return (!has_path || starts_with_any(type, rust_crates)) &&
           (!trait || starts_with_any(trait, rust_crates));
}

/* True for a function of the standard library of C++ or Rust. The full name of a C++ function has
 * parameters, and that of a Rust function has none. A program's own crate may be called core, which
 * only the file's path can tell. */
static bool is_library_function(const char *name, bool has_parameters, const char *file) {
    if (has_parameters)
        return starts_with_any(name, cplusplus_namespaces);
    return is_rust_library_name(name) &&
           (!*file || (text_ends_with(file, ".rs") && strstr(file, "library/")));
}

/* True if every function of folded code is a library's. The names must decide, because the stored
 * file is that of only one of them. */
static bool are_all_library_functions(const char *name, const char *full_name) {
    const char *end = strstr(name, NAME_FOLDED_SEPARATOR);
    /* Compares only the first function of each list, because the full name lists more of them. */
    bool has_parameters = !end || strncmp(name, full_name, (size_t)(end - name) + 1) != 0;
    for (struct bytes member = {0}; folded_name_next(full_name, &member);)
        if (!is_library_function((const char *)member.data, has_parameters, ""))
            return false;
    return true;
}

/* The files of the runtimes themselves. Those of Python's modules are known by their folders. */
static const char *const runtime_files[] = {"python3",    "libpython",  "libjvm.so", "libjava.so",
                                            "libjli.so",  "libnio.so",  "libnet.so", "libzip.so",
                                            "libjimage.", "libnode.so", "libuv.so",  NULL};

/* Without a runtime's frames, the code of its interpreter is the best that a report can show. */
static bool is_part_of_runtime(const struct profile *profile, const struct profile_module *module) {
    const char *name = profile_text(profile, module->name);
    return (starts_with_any(name, runtime_files) ||
            continues_with(name, "", "java node nodejs python", "") ||
            runtime_source_origin(profile_text(profile, module->path)) != ORIGIN_PROGRAM) &&
           profile_has_runtime_module(profile);
}

bool is_system_code(const struct profile *profile, uint32_t function) {
    const struct profile_function *row = &profile->functions.items[function];
    const struct profile_module *module = &profile->modules.items[row->module];
    if (module->kind == MODULE_RUNTIME)
        return runtime_source_origin(profile_text(profile, row->source_file)) != ORIGIN_PROGRAM;
    if (module->kind != MODULE_FILE)
        return module->kind != MODULE_JIT && module->kind != MODULE_UNKNOWN;
    if (is_system_module(profile, module) || is_part_of_runtime(profile, module))
        return true;
    const char *name = profile_text(profile, row->name);
    const char *full_name = row->full_name ? profile_text(profile, row->full_name) : name;
    const char *file = profile_text(profile, row->source_file);
    if (text_ends_with(full_name, NAME_FOLDED_SUFFIX))
        return are_all_library_functions(name, full_name);
    return starts_with_any(file, source_folders) || text_ends_with(name, "@plt") ||
           !strcmp(name, "_start") || starts_with_any(name, reserved_prefixes) ||
           continues_with(name, "pthread_", pthread_functions, "") ||
           is_library_function(name, strcmp(name, full_name) != 0, file) ||
           is_go_library(name, file);
}
