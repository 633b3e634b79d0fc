#include "finalize/waits/spin.h"

#include "finalize/waits/kinds.h"

/* Parts of names. */
static const char *const spin_functions[] = {
    "pthread_spin_lock",
    "sched_yield",
    /* OpenMP */
    "do_spin",
    "gomp_barrier_wait",
    "gomp_team_barrier_wait",
    "gomp_mutex_lock_slow",
    "__kmp_wait",
    "__kmp_yield",
    "kmp_flag_64",
    "__kmp_hyper_barrier",
    "__kmp_acquire_queuing_lock",
    /* TBB */
    "machine_pause",
    "atomic_backoff",
    "spin_wait_",
    "prolonged_pause",
    "stealing_loop_backoff",
    "receive_or_steal_task",
    "spin_mutex::lock",
    /* Go */
    "runtime.procyield",
    "runtime.osyield",
    "runtime_doSpin",
    "runtime.findrunnable",
    "runtime.findRunnable",
    "runtime.stealWork",
    "runtime.runqgrab",
};

/* Distributions strip these, and what then has no name in them is nearly all their waiting. */
static const char *const spin_libraries[] = {"libgomp.", "libomp.", "libiomp5.", "libtbb.so"};

static bool spins(const struct profile *profile, const struct profile_function *function) {
    const char *module = profile_text(profile, profile->modules.items[function->module].name);
    for (size_t i = 0; (function->flags & FUNCTION_UNNAMED) && i < COUNT_OF(spin_libraries); i++)
        if (text_starts_with(module, spin_libraries[i]))
            return true;
    for (size_t i = 0; i < COUNT_OF(spin_functions); i++)
        if (strstr(profile_text(profile, function->name), spin_functions[i]))
            return true;
    return false;
}

/* The innermost function in user mode decides, with what it has inlined. */
struct error *spin_measure(struct profile *profile) {
    uint32_t event = profile_main_event(profile);
    if (strcmp(profile_text(profile, profile->events.items[event].name), CPU_TIME_EVENT) != 0)
        return NULL;
    SCOPED(memory) bool *spinning = NULL;
    TRY_ALLOCATE(spinning, profile->functions.count);
    for (size_t i = 1; i < profile->functions.count; i++)
        spinning[i] = spins(profile, &profile->functions.items[i]);
    for (size_t i = 0; i < profile->stack_totals.count; i++) {
        const struct profile_stack_total *total = &profile->stack_totals.items[i];
        uint32_t stack = total->event == event ? total->stack : 0;
        while (stack && is_kernel_location(profile, profile->stacks.items[stack].location))
            stack = profile->stacks.items[stack].caller;
        uint32_t at = profile->stacks.items[stack].location;
        while (at && !spinning[profile->locations.items[at].function])
            at = profile->locations.items[at].inlined_into;
        profile->overview.items->spin += at ? total->weight : 0;
    }
    return NULL;
}
