#include "collect/sampler/perf/thread_burst.h"

#include <sys/param.h>

enum {
    MIN_THREADS = 16,
    /* Threads that work briefly also end together. Each exit wakes a spill thread for nothing, and
     * can put it at the back of the run queue. */
    MAX_ROUNDS = 4,
    CUT_DIVISOR = 50, /* if more than one stack in so many is cut, one round has to do */

    /* In nanoseconds. */
    TURN = 4000000, /* for how long a busy thread keeps its CPU: a tick at 250 Hz */
    BURST_LENGTH = 100000000,
    START_DELAY = 50000000, /* for how long new threads are expected to get busy */
};

/* Half of the threads whose turns would fill the rings, so that there is time to act. */
void thread_burst_init(struct thread_burst *burst, uint64_t cpus, uint64_t ring_span) {
    *burst = (struct thread_burst){.cpus = MAX(cpus, 1U),
                                   .min_threads =
                                       MAX(cpus * ring_span / TURN / 2, (uint64_t)MIN_THREADS)};
}

void thread_burst_take(struct thread_burst *burst, const struct kernel_record *record) {
    burst->has_lost_samples |= record->kind == KERNEL_LOST;
    burst->threads -= record->kind == KERNEL_EXIT && burst->threads;
    if (record->kind != KERNEL_FORK)
        return;
    if (record->time >= burst->counts_until) {
        burst->counts_until = record->time + BURST_LENGTH;
        burst->base = burst->has_lost_samples ? burst->threads : burst->max_threads;
    }
    burst->threads++;
    burst->max_threads = MAX(burst->max_threads, burst->threads);
    if (burst->threads < burst->base + burst->min_threads)
        return;
    burst->last_fork = record->time;
    burst->threads_at_last_fork = burst->threads;
    burst->samples = burst->cut_samples = 0;
}

void thread_burst_note_sample(struct thread_burst *burst, bool is_cut) {
    burst->samples++;
    burst->cut_samples += is_cut;
}

void thread_burst_note_load(struct thread_burst *burst, uint64_t busy_threads) {
    burst->max_busy_threads = busy_threads ? MAX(burst->max_busy_threads, busy_threads) : 0;
}

static uint64_t end_for(const struct thread_burst *burst, uint64_t busy_threads) {
    uint64_t round = MIN(busy_threads, burst->threads_at_last_fork) * TURN / burst->cpus;
    uint64_t rounds = burst->cut_samples > burst->samples / CUT_DIVISOR ? 1 : MAX_ROUNDS;
    return burst->last_fork ? burst->last_fork + START_DELAY + rounds * round : 0;
}

uint64_t thread_burst_end(const struct thread_burst *burst) {
    return end_for(burst, burst->max_busy_threads);
}

uint64_t thread_burst_latest_end(const struct thread_burst *burst) {
    return end_for(burst, UINT64_MAX);
}
