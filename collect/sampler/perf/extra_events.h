/* The *extra* clock events that sample new threads (see short_lived.h, which decides when they are
 * needed and which of their samples count). With privilege an extra event belongs to a CPU.
 * Without, it is opened on a parent and is inherited. They write into the evlist's sample rings,
 * and are not in its list.
 *
 * The cost of inherited ones is in their interrupts. So they have their short period only during
 * *turns*, in which one in DUTY_FACTOR threads is born, and those stand for the others.
 *
 * Times are in nanoseconds, and instants are on clock_now(). */
#pragma once

#include "collect/sampler/perf/evlist.h"

enum {
    PER_CPU_SET = 0,
    DUTY_FACTOR = 4,
    MIN_EXTRA_PERIOD = 100000,
};

/* A *set* is the extra events of all CPUs that were opened on one thread. Sets are numbered
 * from 1. The events that belong to CPUs form PER_CPU_SET. */
struct extra_event {
    int descriptor; /* -1 once it is closed */
    uint64_t id;
    uint64_t opened; /* it samples in [opened, closed) */
    uint64_t closed;
    uint64_t first_period;
    uint64_t period;
    uint64_t last_change; /* of the period */
};

struct extra_events {
    struct evlist *evlist;
    struct perf_event_attr attributes; /* of the ordinary event; zeroed if no clock is sampled */
    bool is_per_cpu;                   /* true until the kernel refuses an event on a CPU */

    struct map events; /* (set, CPU) -> struct extra_event */
    uint64_t last_set;
    uint64_t last_closed_set; /* no set up to this one is open */
    uint64_t suspended_until; /* no extra event is to be opened before this time */
    uint64_t suspension;      /* how long the last suspension was, or 0 */

    uint64_t turn_begin; /* of the latest turn */
    uint64_t turn_end;   /* NO_DEADLINE while it lasts */
    int64_t backlog; /* how many threads none stands for yet; negative if too many are stood for */
    double turn_limit;    /* for each set, the backlog at which the next switch is due */
    double burst_backlog; /* the further backlog that a turn waits for, after turns ended late */
};

/* Also takes a zeroed struct. */
void extra_events_cleanup(struct extra_events *extra);

/* As perf_event_open(), but a quarter of the descriptors are left for the target's files. */
int extra_events_open_within_limit(struct perf_event_attr *attributes, pid_t tid, int cpu);
/* A random number within 25% of `mean`. */
uint64_t extra_events_random_near(struct extra_events *extra, uint64_t mean);

/* Opens the CPU's own event, or now and then changes its period. It interrupts other processes too,
 * so call this only for the CPUs on which new threads exit. */
MUST_USE struct error *extra_events_sample_cpu(struct extra_events *extra, uint32_t cpu);
/* True if no further set may be opened. */
bool extra_events_are_full(const struct extra_events *extra);
/* Opens a set on a thread, for its children to inherit. */
MUST_USE struct error *extra_events_open_set(struct extra_events *extra, uint32_t tid,
                                             uint64_t *set);
/* The event, which may be closed; or NULL. */
struct extra_event *extra_events_find(const struct extra_events *extra, uint64_t set, uint32_t cpu);
/* Closes the events of one set, or all if `set` is NULL. That removes their inherited copies. */
void extra_events_close(struct extra_events *extra, const uint64_t *set);
/* Closes all for a while, each time for twice as long. False if there was nothing to suspend at
 * `time`. */
bool extra_events_suspend(struct extra_events *extra, uint64_t time);
/* Forgets the closed events whose samples have all been delivered. */
MUST_USE struct error *extra_events_sweep(struct extra_events *extra, uint64_t drained_until);

enum birth {
    BORN_BETWEEN_TURNS,
    BORN_IN_TURN,         /* its extra samples stand for DUTY_FACTOR threads */
    BORN_IN_OVERDUE_TURN, /* they stand only for itself */
};

/* Counts a thread that has inherited extra events at `time`. Turns go by the forks that were
 * recorded, and not by time, so the weights add up even if the collector switches late. */
enum birth extra_events_count_birth(struct extra_events *extra, uint64_t time);
/* Begins or ends a turn if that is due. Call it at exits and not at forks, so that a switch seldom
 * divides a burst of forks. */
void extra_events_switch_if_due(struct extra_events *extra, uint64_t time);
