/* Tells when the target starts many threads at once.
 *
 * If those threads get busy together, CFS (the scheduler before Linux 6.6) gives each of them a
 * turn before any thread of an unprivileged collector, spill threads included. A ring outlasts that
 * first *round* only if the samples are small, and they have to be made small before it begins (see
 * timers_use_small_window()).
 *
 * Small samples cut stacks. So a burst counts only the threads beyond the most that the target has
 * had, until samples have been lost. Times are in nanoseconds, and instants are on clock_now(). */
#pragma once

#include "format/recording/kernel_record.h"

struct thread_burst {
    uint64_t cpus;        /* how many the target may use */
    uint64_t min_threads; /* how many more threads than before make a burst */
    bool has_lost_samples;

    uint64_t threads; /* forks less exits */
    uint64_t max_threads;
    uint64_t counts_until;     /* threads that are born until then belong to one burst */
    uint64_t base;             /* the number of threads from which that is counted */
    uint64_t max_busy_threads; /* since the load was last found low */

    uint64_t last_fork; /* of the last burst; or 0 */
    uint64_t threads_at_last_fork;
    uint64_t samples;     /* since then */
    uint64_t cut_samples; /* of those */
};

/* `ring_span` is the time in which a busy CPU fills its ring. */
void thread_burst_init(struct thread_burst *burst, uint64_t cpus, uint64_t ring_span);
/* Call this for each record of the sample and side-band rings, in order. */
void thread_burst_take(struct thread_burst *burst, const struct kernel_record *record);
/* Call this for each sample while the window is small. `is_cut` is also true if that is unknown. */
void thread_burst_note_sample(struct thread_burst *burst, bool is_cut);
/* Call this now and then while the window is small, with the number of runnable threads, or with 0
 * if those are too few to keep the collector waiting. */
void thread_burst_note_load(struct thread_burst *burst, uint64_t busy_threads);
/* Until when samples should be small; 0 if there was no burst. That is soon after the last burst.
 * While threads are busy it is a round of theirs later, or a few if hardly any stack is cut. */
uint64_t thread_burst_end(const struct thread_burst *burst);
/* The same if all of the target's threads were busy. */
uint64_t thread_burst_latest_end(const struct thread_burst *burst);
