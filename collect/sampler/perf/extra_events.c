#include "collect/sampler/perf/extra_events.h"

#include "collect/system/clock.h"
#include "collect/system/perf_event.h"
#include "format/support/values.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/resource.h>

enum {
    /* An event on a CPU changes its period after so many periods. Each change loses half of one. */
    CHANGE_PERIODS = 32,
    PERIOD_DIVISOR = 8,        /* the ordinary period over the mean short period */
    MAX_EXTRA_EVENTS = 1024,   /* no further set is opened with so many */
    MIN_SUSPENSION = 10000000, /* nanoseconds */
};

/* Limits on the backlog, for each open set. */
enum {
    /* A turn begins above a random backlog up to this, and ends as far below 0. */
    TURN_BACKLOG = 12,
    MIN_BACKLOG = -24, /* if a turn ends late, its further threads stand only for themselves */
    MAX_BACKLOG = 256, /* if it begins late, it makes up for at most so many */
    BURST_MEMORY = 64, /* in switches */
};

static const uint64_t max_suspension = 10 * NANOSECONDS_PER_SECOND;
static const uint64_t period_between_turns = 3600 * NANOSECONDS_PER_SECOND;

/* ---- Opening and closing */

int extra_events_open_within_limit(struct perf_event_attr *attributes, pid_t tid, int cpu) {
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    SCOPED(descriptor) int descriptor = perf_event_open(attributes, tid, cpu, -1, 0);
    if (descriptor < 0 || (rlim_t)descriptor < limit.rlim_cur - limit.rlim_cur / 4)
        return descriptor_take(&descriptor);
    errno = EMFILE;
    return -1;
}

uint64_t extra_events_random_near(struct extra_events *extra, uint64_t mean) {
    return (uint64_t)((double)mean * (0.75 + erand48(extra->evlist->timers.random_state) / 2));
}

/* A fixed period would sample threads that do the same at the same points: an inherited timer
 * starts at a thread's birth, and a CPU's can fall into step with the spawning. */
static uint64_t random_period(struct extra_events *extra) {
    uint64_t period = extra->attributes.sample_period;
    if (!extra->is_per_cpu && extra->turn_end != NO_DEADLINE)
        return period_between_turns;
    return extra_events_random_near(
        extra, MAX(extra->is_per_cpu ? period : period / PERIOD_DIVISOR, MIN_EXTRA_PERIOD));
}

/* Of an inherited event's copies, this reaches only those that are made from now on. */
static void change_period(struct extra_events *extra, struct extra_event *event) {
    uint64_t period = random_period(extra);
    if (!ioctl(event->descriptor, PERF_EVENT_IOC_PERIOD, &period))
        event->period = period;
    event->last_change = clock_now();
}

struct extra_event *extra_events_find(const struct extra_events *extra, uint64_t set,
                                      uint32_t cpu) {
    return map_get_pointer(&extra->events, set, cpu);
}

/* Opens one event of a set: on the thread `tid`, or on the CPU if that is -1. If the kernel
 * refuses, the ordinary events go on counting, so that is no error. */
static struct error *open_event(struct extra_events *extra, uint64_t set, pid_t tid,
                                const struct cpu_ring *ring) {
    struct perf_event_attr attributes = extra->attributes;
    attributes.disabled = attributes.enable_on_exec = 0;
    attributes.sample_period = random_period(extra);
    if (set == PER_CPU_SET)
        attributes.inherit = attributes.inherit_thread = 0;
    SCOPED(descriptor) int descriptor = extra_events_open_within_limit(&attributes, tid, ring->cpu);
    if (descriptor < 0 && (errno == EACCES || errno == EPERM))
        extra->is_per_cpu = false;
    uint64_t id = 0;
    if (descriptor < 0 || ioctl(descriptor, PERF_EVENT_IOC_ID, &id) ||
        ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring->buffer.descriptor))
        return NULL;
    SCOPED(memory) struct extra_event *event = NULL;
    TRY_ALLOCATE(event, 1);
    TRY(map_put_pointer(&extra->events, set, (uint64_t)ring->cpu, event));
    uint64_t now = clock_now();
    *TAKE(event) = (struct extra_event){.descriptor = descriptor_take(&descriptor),
                                        .id = id,
                                        .opened = now,
                                        .closed = NO_DEADLINE,
                                        .first_period = attributes.sample_period,
                                        .period = attributes.sample_period,
                                        .last_change = now};
    return NULL;
}

struct error *extra_events_sample_cpu(struct extra_events *extra, uint32_t cpu) {
    const struct ring_set *rings = &extra->evlist->rings;
    struct extra_event *event = extra_events_find(extra, PER_CPU_SET, cpu);
    if (event && clock_now() > event->last_change + CHANGE_PERIODS * event->period)
        change_period(extra, event);
    for (size_t i = 0; !event && i < rings->all.count; i++)
        if (rings->all.items[i].kind == RING_SAMPLES && rings->all.items[i].cpu == (int)cpu)
            TRY(open_event(extra, PER_CPU_SET, -1, &rings->all.items[i]));
    return NULL;
}

bool extra_events_are_full(const struct extra_events *extra) {
    return extra->events.count >= MAX_EXTRA_EVENTS;
}

struct error *extra_events_open_set(struct extra_events *extra, uint32_t tid, uint64_t *set) {
    const struct ring_set *rings = &extra->evlist->rings;
    *set = ++extra->last_set;
    for (size_t i = 0; i < rings->all.count; i++)
        if (rings->all.items[i].kind == RING_SAMPLES)
            TRY(open_event(extra, *set, (pid_t)tid, &rings->all.items[i]));
    return NULL;
}

void extra_events_close(struct extra_events *extra, const uint64_t *set) {
    size_t position = 0;
    for (const struct map_slot *slot; (slot = map_next(&extra->events, &position));) {
        struct extra_event *event = map_pointer(slot->value);
        if (event->descriptor < 0 || (set && slot->key != *set))
            continue;
        event->closed = clock_now();
        descriptor_cleanup(&event->descriptor);
    }
    if (!set)
        extra->last_closed_set = extra->last_set;
}

bool extra_events_suspend(struct extra_events *extra, uint64_t time) {
    if (!extra->events.count || time < extra->suspended_until)
        return false;
    extra_events_close(extra, NULL);
    extra->suspension = MIN(MAX(2 * extra->suspension, MIN_SUSPENSION), max_suspension);
    extra->suspended_until = clock_now() + extra->suspension;
    return true;
}

/* ---- Turns */

static int64_t count_sets(const struct extra_events *extra) {
    return (int64_t)howmany(extra->events.count, extra->evlist->rings.cpu_count);
}

/* Begins or ends a turn. A thread that is born meanwhile may get either period. */
static void switch_turn(struct extra_events *extra) {
    bool begins = extra->turn_end != NO_DEADLINE;
    extra->turn_end = begins ? NO_DEADLINE : 0;
    size_t position = 0;
    for (struct extra_event *event; (event = map_next_pointer(&extra->events, &position));)
        if (event->descriptor >= 0)
            change_period(extra, event);
    *(begins ? &extra->turn_begin : &extra->turn_end) = clock_now();
    extra->turn_limit = erand48(extra->evlist->timers.random_state) * TURN_BACKLOG;
    extra->burst_backlog -= extra->burst_backlog / BURST_MEMORY;
}

enum birth extra_events_count_birth(struct extra_events *extra, uint64_t time) {
    int64_t sets = count_sets(extra);
    if (time < extra->turn_begin || time >= extra->turn_end) {
        extra->backlog = MIN(extra->backlog + 1, MAX_BACKLOG * sets);
        return BORN_BETWEEN_TURNS;
    }
    if (extra->backlog > MIN_BACKLOG * sets) {
        extra->backlog -= DUTY_FACTOR - 1;
        return BORN_IN_TURN;
    }
    /* A burst of forks falls into one turn. The next turns wait for a backlog that is large enough
     * for it, or the first threads of each burst would weigh more than the last. */
    extra->burst_backlog = MIN(extra->burst_backlog + 1, MAX_BACKLOG / 2.0);
    return BORN_IN_OVERDUE_TURN;
}

static bool is_switch_due(const struct extra_events *extra, uint64_t time) {
    double limit = extra->turn_limit * (double)count_sets(extra);
    return extra->turn_end == NO_DEADLINE
               ? time >= extra->turn_begin && (double)extra->backlog < -limit
               : time >= extra->turn_end && (double)extra->backlog > limit + extra->burst_backlog;
}

void extra_events_switch_if_due(struct extra_events *extra, uint64_t time) {
    if (is_switch_due(extra, time))
        switch_turn(extra);
}

/* ---- Cleaning up */

struct error *extra_events_sweep(struct extra_events *extra, uint64_t drained_until) {
    SCOPED(array) ARRAY(struct map_slot) drained = {0};
    size_t position = 0;
    for (const struct map_slot *slot; (slot = map_next(&extra->events, &position));)
        if (((const struct extra_event *)map_pointer(slot->value))->closed < drained_until)
            TRY(array_push(&drained, *slot));
    for (size_t i = 0; i < drained.count; i++) {
        map_remove(&extra->events, drained.items[i].key, drained.items[i].subkey);
        free(map_pointer(drained.items[i].value));
    }
    return NULL;
}

void extra_events_cleanup(struct extra_events *extra) {
    extra_events_close(extra, NULL);
    size_t position = 0;
    for (struct extra_event *event; (event = map_next_pointer(&extra->events, &position));)
        free(event);
    map_cleanup(&extra->events);
}
