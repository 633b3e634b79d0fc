/* Recovers the CPU time that inherited events miss when threads and processes come and go.
 *
 * Each thread inherits its own copy of an event, and the unfinished period of that copy is lost
 * when the thread exits. That has two effects, and each gets events of its own once it shows. A
 * target in which nothing exits gets none.
 *
 * - At a switch between a parent and its child, the kernel swaps their copies, so the parent's
 *   unfinished period dies with the child. A parent with an event that is not inherited is never
 *   swapped, so a thread gets such a dummy event while its children keep exiting.
 * - A thread that is shorter than a period gets no sample. While such threads are frequent, *extra*
 *   clock events sample each new thread in place of its *ordinary* ones, for its first periods.
 *   With privilege they also sample the context switches to its parent. See extra_events.h. */
#pragma once

#include "collect/sampler/perf/extra_events.h"

/* Times are in nanoseconds, and instants are on clock_now(). */
struct short_lived {
    struct extra_events extra;
    uint32_t counter;   /* the position of the first clock in the counter set */
    struct map threads; /* tid -> struct spawned_thread */
    uint64_t next_sweep;
    int64_t
        until_kept; /* the weight of inherited extra samples that is dropped before one is kept */

    /* The kernel's function in which a context switch ends; empty if it is not known. */
    uint64_t switch_start;
    uint64_t switch_end;
    bool has_sought_switch;

    /* Rises when a new thread exits, and falls with other samples and with time. Extra events are
     * opened when it is high, and closed when it is 0. */
    uint64_t demand;
    uint64_t last_update;
    bool may_sample;          /* as of the last update */
    unsigned unsampled_exits; /* by how many exits the inherited extra samples are behind */
};

/* The evlist must be open, on a launched or attached target. */
void short_lived_init(struct short_lived *state, struct evlist *evlist);
/* Also takes a zeroed struct. */
void short_lived_cleanup(struct short_lived *state);

/* Call this for every record of the sample and side-band rings, in order, before it is resolved.
 * `*drop` is true for a sample that does not count, either because another event covers its thread,
 * or because its thread is not the target's. Such a sample must leave no trace. */
MUST_USE struct error *short_lived_take(struct short_lived *state, struct cpu_ring *ring,
                                        bool *drop);
/* Call this after each drain, which has delivered all records up to `drained_until`. Unless
 * `may_sample`, it closes the extra events. */
MUST_USE struct error *short_lived_update(struct short_lived *state, const struct tracker *tracker,
                                          uint64_t drained_until, bool may_sample);
