/* Keeps samples from being lost while the collector is short of CPU time.
 *
 * Among hundreds of busy threads, the draining thread gets one thread's share of a CPU. After a
 * millisecond of work it waits for longer than a ring lasts. A thread that does very little at a
 * time is run promptly, so such spill threads move the samples to ordinary memory (spill_queue.h).
 * Among thousands, even one of those is kept waiting for too long. But each has a share of its own,
 * and a ring's next wakeup goes to one that is not yet waiting for a CPU.
 *
 * If the draining thread cannot keep up even on average, the samples are thinned (thinning.h).
 *
 * The kernel's rate stays as it is. Changing it would take a visit to every thread's copy of the
 * events, which is more work than the samples are, and a longer period would miss short threads.
 * Only the window is made small for a moment, when many threads start (thread_burst.h). */
#pragma once

#include "collect/sampler/perf/rings.h"
#include "collect/sampler/perf/thinning.h"
#include "format/warning.h"

#include <pthread.h>

enum {
    MAX_SPILL_THREADS = 64
};

struct pressure {
    struct ring_set *rings; /* NULL until pressure_open() */
    uint64_t cpus;          /* how many the target may use */
    int drain_request;      /* an eventfd, by which a spill thread passes a ring's wakeup on */
    int stop_request;       /* an eventfd that ends the spill threads */
    int wakeups;            /* the epoll instance that they wait on */
    int timer;              /* a timerfd that can wake them in place of the rings */
    uint64_t ring_span;     /* the nanoseconds in which a busy CPU fills its ring */
    int instead;            /* as last given to pressure_replace_wakeups() */
    bool is_spilling;
    pthread_t threads[MAX_SPILL_THREADS];
    size_t thread_count;

    struct thinning thinning;
    uint64_t drain_began;    /* on clock_now() */
    uint64_t thinning_until; /* on clock_now(): a second after the last sample that was thinned */
    uint64_t taken;          /* how many samples the kernel has delivered */
    uint64_t kept;           /* those of them that were not dropped */
};

/* The rings must be open, and outlive `pressure`. The caller is to poll `drain_request`. */
MUST_USE struct error *pressure_open(struct pressure *pressure, struct ring_set *rings,
                                     uint64_t cpus, uint64_t ring_span);
void pressure_cleanup(struct pressure *pressure);

/* Starts the spill threads if the target has many threads, or if a ring is small or found half
 * full. They must be running before those threads get busy. Call this before each drain. */
void pressure_begin_drain(struct pressure *pressure, size_t target_threads);
/* While each sample wakes whoever polls its ring, the spill threads wait for a timer and for the
 * descriptor `instead` (see reader_descriptor()). -1 ends that. */
void pressure_replace_wakeups(struct pressure *pressure, int instead);
/* Call this for each sample of a sample ring. Returns a factor for its weight; 0 drops it. */
unsigned pressure_thin(struct pressure *pressure, const struct cpu_ring *ring);
/* The number of runnable threads on the machine if many are waiting for each CPU now, and otherwise
 * 0. Work that grows with the number of the target's threads would be interrupted for long. */
uint64_t pressure_competing_threads(const struct pressure *pressure);
/* Adds the warning `thinned-samples` once over 1% have been dropped, and keeps it up to date. */
MUST_USE struct error *pressure_warn(const struct pressure *pressure, warning_list *warnings);
