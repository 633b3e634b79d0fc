#include "finalize/locations/roots.h"

#include "finalize/symbolize/symbolize.h"

/* Entry points that are recognized in any module. The list includes callers of main, because frame
 * pointers lead no further than those, and on aarch64 musl's have no caller. */
static const char *const entry_functions[] = {
    /* glibc and musl */
    "_start", "_start_c", "_dl_start_user", "_dlstart", "_dlstart_c", "__libc_start_main",
    "__libc_start_main_impl", "__libc_start_call_main", "libc_start_main_stage2", "__clone",
    "__clone3", "__start_context", "__startcontext",
    /* Go */
    "runtime.goexit", "runtime.mstart", "runtime.rt0_go",
    /* the fibers of Boost, Seastar and Wasmtime */
    "make_fcontext", "seastar::thread_context::main", "wasmtime_fiber_start", NULL};

/* These are entry points only in the C library, since a program may use the names for anything. */
static const char *const library_entry_functions[] = {
    "clone", "clone3", "thread_start", "start_thread", "start", "start_c11", NULL};

/* Where the kernel's own threads, and each CPU's idle thread, begin. */
static const char *const kernel_entry_functions[] = {"ret_from_fork",
                                                     "ret_from_fork_asm",
                                                     "kthread",
                                                     "common_startup_64",
                                                     "secondary_startup_64",
                                                     "secondary_startup_64_no_verify",
                                                     "x86_64_start_kernel",
                                                     "start_kernel",
                                                     "start_secondary",
                                                     "secondary_start_kernel",
                                                     "__primary_switched",
                                                     "__secondary_switched",
                                                     "asm_cpu_bringup_and_idle",
                                                     "startup_xen",
                                                     NULL};

static bool is_listed(const char *const *names, const char *name) {
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

/* True for the kernel's entry point of a system call, an interrupt or an exception. A chain ends at
 * one of the last two only if it came from user mode, since the kernel's unwinder continues into
 * interrupted kernel code. */
static bool is_entry_from_user_mode(const char *name) {
    static const char *const prefixes[] = {"entry_",
                                           "el0",
                                           "asm_int80",
                                           "asm_sysvec_",
                                           "asm_exc_",
                                           "asm_common_interrupt",
                                           "asm_fred_entrypoint_user",
                                           "retint_user"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(name, prefixes[i]))
            return true;
    return false;
}

/* For a sample with kernel frames only. A thread has no user-mode stack while it calls exec, exits
 * or is killed. In an import, though, that stack may just not have been recorded. */
static enum stack_ending kernel_root_ending(const struct profile *profile,
                                            const struct profile_function *function,
                                            bool is_import) {
    const char *name = profile_text(profile, function->name);
    if (is_listed(kernel_entry_functions, name))
        return ENDING_COMPLETE;
    if (is_entry_from_user_mode(name))
        return is_import ? ENDING_NOT_COLLECTED : ENDING_COMPLETE;
    return function->flags & FUNCTION_UNNAMED ? ENDING_NOT_COLLECTED : ENDING_KERNEL_CHAIN;
}

/* In a static program, only the function's name and source file tell the C library's code from the
 * program's. */
static bool is_static_start_thread(const struct profile *profile, const struct module *module,
                                   const struct profile_function *function) {
    const char *file = profile_text(profile, function->source_file);
    return module->binary->tables.is_static &&
           !strcmp(profile_text(profile, function->full_name), "start_thread") &&
           (!*file || strstr(file, "pthread_create.c"));
}

enum stack_ending stack_root_ending(const struct stack_root *root, const struct profile *profile,
                                    bool is_import) {
    enum stack_ending ending = root->ending;
    enum root_evidence evidence = root->evidence;
    if (evidence == ROOT_IMPOSSIBLE || ending == ENDING_COMPLETE ||
        ending == ENDING_NOT_COLLECTED || root->type == FRAME_RUNTIME)
        return ending;
    const struct profile_function *function =
        profile_function_at(profile, profile_outermost_location(profile, root->location));
    const struct module *module = root->module;
    if (ending == ENDING_KERNEL_CHAIN)
        return root->type == FRAME_KERNEL ? kernel_root_ending(profile, function, is_import)
                                          : ENDING_NOT_COLLECTED;
    const char *name = profile_text(profile, function->name);
    bool is_unnamed = function->flags & FUNCTION_UNNAMED;
    bool in_library = c_library_is_module(module->name);
    bool has_library_name = is_listed(library_entry_functions, c_library_public_name(name));
    bool is_root =
        is_listed(entry_functions, name) || (in_library && has_library_name) ||
        (in_library && is_unnamed && evidence >= ROOT_DECLARED) ||
        (evidence == ROOT_LIKELY && (is_unnamed || has_library_name ||
                                     function->start_address == module->binary->tables.entry)) ||
        (ending == ENDING_FRAME_POINTER && is_static_start_thread(profile, module, function));
    return is_root ? ENDING_COMPLETE : ending;
}
