#include "report/query/system_code.h"

static const char *const library_folders[] = {"/lib/",       "/lib32/",     "/lib64/", "/usr/lib/",
                                              "/usr/lib32/", "/usr/lib64/", NULL};
/* Wherever they are installed. */
static const char *const runtime_libraries[] = {
    "libc.so", "libc-2.",   "libm.so",  "libpthread", "ld-linux", "ld-musl", "libstdc++",
    "libc++",  "libgcc_s.", "libgomp.", "libomp.",    "libiomp5", "libtbb",  NULL};
static const char *const source_folders[] = {"/usr/include/", "/usr/lib/gcc/",   "/usr/lib/llvm",
                                             "/rustc/",       "/usr/src/rustc-", NULL};
static const char *const name_prefixes[] = {
    "std::",       "core::",  "alloc::",  "__gnu_cxx::", "__gthread_", "pthread_", "__pthread_",
    "___pthread_", "__libc_", "__lll_",   "__futex_",    "__GI_",      "runtime.", "runtime/",
    "sync.",       "sync/",   "syscall.", "internal/",   NULL};

static bool starts_with_any(const char *text, const char *const *prefixes) {
    while (*prefixes && !text_starts_with(text, *prefixes))
        prefixes++;
    return *prefixes;
}

static bool is_system_module(const struct profile *profile, const struct profile_module *module) {
    const char *name = profile_text(profile, module->name);
    if (module->kind != MODULE_FILE)
        return module->kind != MODULE_JIT && module->kind != MODULE_UNKNOWN;
    return starts_with_any(name, runtime_libraries) ||
           (strstr(name, ".so") &&
            starts_with_any(profile_text(profile, module->path), library_folders));
}

bool is_system_code(const struct profile *profile, uint32_t function) {
    const struct profile_function *row = &profile->functions.items[function];
    const char *name = profile_text(profile, row->name);
    return is_system_module(profile, &profile->modules.items[row->module]) ||
           starts_with_any(profile_text(profile, row->source_file), source_folders) ||
           starts_with_any(name, name_prefixes) || text_ends_with(name, "@plt") ||
           !strcmp(name, "_start");
}
