#include "collect/sampler/perf/short_lived.h"

#include "collect/system/clock.h"
#include "collect/system/kallsyms.h"
#include "collect/system/perf_event.h"
#include "format/support/values.h"

#include <sys/param.h>

/* In periods of the ordinary event. */
enum {
    /* A thread is new for so long. The half period that it then loses at its exit is under 3%.
     * Inherited events sample only some threads, which is too coarse for longer ones. */
    PER_CPU_NEW_PERIODS = 16,
    INHERITED_NEW_PERIODS = 2,
    /* What the exit of a new thread adds to the demand. So extra events are open while the target
     * runs for less than this between two exits. Inherited ones cost the target more. */
    PER_CPU_DEMAND = 10,
    INHERITED_DEMAND = 4,
    OPENING_DEMAND = 32,
    MAX_DEMAND = 128,
};

/* A parent's exit score rises with each exit of a child. The children that it starts while it has
 * a dummy event switch among each other more slowly for life, so a few threads that end before a
 * pool is started must not be enough. */
enum {
    THREAD_SCORE = 1,
    PROCESS_SCORE = 4,
    DUMMY_SCORE = 8,
};

/* Inherited extra events are suspended if threads with the short period take fewer samples than one
 * in EXITS_PER_SAMPLE, and so fall MAX_UNSAMPLED_EXITS behind. They are too short even for that. */
enum {
    EXITS_PER_SAMPLE = 4,
    MAX_UNSAMPLED_EXITS = 64,
};

enum {
    IDLE_DIVISOR = 10, /* the demand also falls by this fraction of the time that passes */
    MANY_THREADS = 32,

    /* In nanoseconds. */
    MAX_EXIT_TIME = 20000000, /* how long a thread is sampled after the record of its exit */
    /* No thread is new for longer. If the record of its exit is lost, its tid may pass to a process
     * that is not the target's, and the kernel may report the loss much later. */
    MAX_NEW_TIME = 1000000000,
    DUMMY_LIFETIME = 500000000, /* after the last exit of a child */
    SWEEP_INTERVAL = 500000000,
};

/* A thread whose fork was seen, or that has forked. */
struct spawned_thread {
    uint32_t pid;
    uint32_t tid;
    uint32_t parent_tid;   /* 0 if its fork was not seen */
    unsigned periods_left; /* it is new until its ordinary events have taken so many more samples */
    uint64_t fork_time;
    uint64_t exit_time;  /* 0 while it lives */
    uint64_t set;        /* the set that samples it while it is new */
    uint64_t sampled_by; /* a bit for each ordinary event that has sampled it, modulo 64 */
    enum birth birth;

    /* As a parent. */
    unsigned exit_score;
    uint64_t last_child_exit;
    int dummy;             /* the descriptor of its event that is not inherited, or -1 */
    uint64_t own_set;      /* the last set that was opened on it, or 0 */
    uint64_t own_set_time; /* when that was open on all CPUs */
    uint64_t children_set; /* the set that its next child is sure to inherit */
};

/* ---- Threads */

static struct spawned_thread *find_thread(const struct short_lived *state, uint32_t tid) {
    return map_get_pointer(&state->threads, tid, 0);
}

static void destroy_thread(struct spawned_thread *thread) {
    if (thread)
        descriptor_cleanup(&thread->dummy);
    free(thread);
}

/* Adds a thread that is not new, in place of any that had its tid. */
static struct error *add_thread(struct short_lived *state, uint32_t pid, uint32_t tid,
                                struct spawned_thread **out) {
    struct spawned_thread *previous = find_thread(state, tid);
    SCOPED(memory) struct spawned_thread *thread = NULL;
    TRY_ALLOCATE(thread, 1);
    *thread = (struct spawned_thread){.pid = pid, .tid = tid, .dummy = -1};
    TRY(map_put_pointer(&state->threads, tid, 0, thread));
    destroy_thread(previous);
    *out = TAKE(thread);
    return NULL;
}

/* The extra event that samples a new thread at the time and on the CPU of `record`, or NULL. */
static const struct extra_event *covering_event(const struct short_lived *state,
                                                const struct spawned_thread *thread,
                                                const struct kernel_record *record) {
    const struct extra_event *event = extra_events_find(&state->extra, thread->set, record->cpu);
    return event && record->time >= event->opened && record->time < event->closed ? event : NULL;
}

static struct error *take_fork(struct short_lived *state, const struct kernel_record *record) {
    struct spawned_thread *parent = find_thread(state, record->parent_tid);
    if (!parent || parent->exit_time)
        TRY(add_thread(state, record->parent_pid, record->parent_tid, &parent));
    uint64_t set = parent->children_set;
    /* The first fork to end after a set was opened may have begun before that. */
    if (parent->own_set && record->time > parent->own_set_time)
        parent->children_set = parent->own_set;
    struct spawned_thread *child = NULL;
    TRY(add_thread(state, record->pid, record->tid, &child));
    child->parent_tid = record->parent_tid;
    child->fork_time = record->time;
    child->periods_left = state->extra.is_per_cpu ? PER_CPU_NEW_PERIODS : INHERITED_NEW_PERIODS;
    child->set = child->children_set = set;
    if (set != PER_CPU_SET && covering_event(state, child, record))
        child->birth = extra_events_count_birth(&state->extra, record->time);
    return NULL;
}

static void open_dummy(struct spawned_thread *parent) {
    struct perf_event_attr attributes = perf_event_dummy();
    if (parent->dummy < 0)
        parent->dummy = extra_events_open_within_limit(&attributes, (pid_t)parent->tid, -1);
}

/* The parent needs its dummy event for as long as the set is open. If a swap passed the set to a
 * child, the kernel would silently ignore each change of period after that child's exit. */
static struct error *open_on_parent(struct short_lived *state, struct spawned_thread *parent) {
    if (extra_events_are_full(&state->extra))
        return NULL;
    open_dummy(parent);
    if (parent->dummy < 0)
        return NULL;
    TRY(extra_events_open_set(&state->extra, parent->tid, &parent->own_set));
    parent->own_set_time = clock_now();
    return NULL;
}

/* Extra events add to the load on the rings, so they give way when samples are lost or throttled.
 */
static void suspend(struct short_lived *state, uint64_t time) {
    if (extra_events_suspend(&state->extra, time))
        state->unsampled_exits = 0;
}

static void note_child_exit(struct spawned_thread *parent, const struct kernel_record *exit) {
    parent->last_child_exit = exit->time;
    if (parent->exit_score >= DUMMY_SCORE)
        return;
    parent->exit_score += exit->pid == parent->pid ? THREAD_SCORE : PROCESS_SCORE;
    if (parent->exit_score >= DUMMY_SCORE)
        open_dummy(parent);
}

/* The exit of one process opens the event again, for a parent whose children run for long. */
static void expire_dummy(struct spawned_thread *parent, uint64_t now) {
    if (now < parent->last_child_exit + DUMMY_LIFETIME)
        return;
    descriptor_cleanup(&parent->dummy);
    parent->exit_score = MIN(parent->exit_score, (unsigned)(DUMMY_SCORE - PROCESS_SCORE));
}

/* Has the next children of `parent`, which may be NULL, sampled by extra events if they are due. */
static struct error *take_early_exit(struct short_lived *state, struct spawned_thread *parent,
                                     uint32_t cpu) {
    uint64_t period = state->extra.attributes.sample_period;
    state->demand += period * (state->extra.is_per_cpu ? PER_CPU_DEMAND : INHERITED_DEMAND);
    state->demand = MIN(state->demand, period * MAX_DEMAND);
    if (state->demand <= period * OPENING_DEMAND || period / 2 < MIN_EXTRA_PERIOD ||
        !state->may_sample || clock_now() < state->extra.suspended_until)
        return NULL;
    TRY(state->extra.is_per_cpu ? extra_events_sample_cpu(&state->extra, cpu) : NULL);
    if (state->extra.is_per_cpu && !state->has_sought_switch) {
        state->has_sought_switch = true;
        TRY(kallsyms_find_by_name("finish_task_switch", &state->switch_start, &state->switch_end));
    }
    if (state->extra.is_per_cpu || !parent)
        return NULL;
    uint64_t set = parent->own_set ? parent->own_set : parent->set;
    if (extra_events_find(&state->extra, set, cpu) ||
        parent->own_set > state->extra.last_closed_set)
        return NULL;
    return open_on_parent(state, parent);
}

static struct error *take_exit(struct short_lived *state, const struct kernel_record *record) {
    struct spawned_thread *thread = find_thread(state, record->tid);
    if (!thread || thread->exit_time)
        return NULL;
    thread->exit_time = record->time;
    descriptor_cleanup(&thread->dummy);
    if (thread->own_set)
        extra_events_close(&state->extra, &thread->own_set);
    struct spawned_thread *parent = find_thread(state, thread->parent_tid);
    if (parent && parent->exit_time)
        parent = NULL;
    if (parent)
        note_child_exit(parent, record);
    if (thread->birth != BORN_BETWEEN_TURNS && covering_event(state, thread, record) &&
        ++state->unsampled_exits > MAX_UNSAMPLED_EXITS)
        suspend(state, record->time);
    extra_events_switch_if_due(&state->extra, record->time);
    return thread->periods_left ? take_early_exit(state, parent, record->cpu) : NULL;
}

/* After a lost exit, a tid may have passed to a process that is not the target's. */
static void forget_new_threads(struct short_lived *state) {
    size_t position = 0;
    for (struct spawned_thread *thread; (thread = map_next_pointer(&state->threads, &position));) {
        thread->periods_left = 0;
        thread->last_child_exit = 0;
    }
}

/* ---- Samples */

/* An event on a CPU also sees a thread free its memory, after the record of its exit. */
static bool is_same_thread(const struct spawned_thread *thread,
                           const struct kernel_record *record) {
    return thread->pid == record->pid && record->time < thread->fork_time + MAX_NEW_TIME &&
           (!thread->exit_time || (record->sample.in_kernel && !record->sample.stack.size &&
                                   record->time < thread->exit_time + MAX_EXIT_TIME));
}

/* A sample stands for the half period on either side of it, which leaves a thread's first half
 * period to none. The first sample takes it, if it came too early to be of the second period. */
static void weigh_first_sample(const struct spawned_thread *thread, struct kernel_record *record) {
    if (record->pid != record->tid && record->time < thread->fork_time + 2 * record->sample.weight)
        record->sample.weight += record->sample.weight / 2;
}

/* The short period only serves to start early. So its samples are thinned to the ordinary rate
 * and weight, at random intervals that cannot fall into step with the threads. */
static bool survives_thinning(struct short_lived *state, struct raw_sample *sample) {
    uint64_t period = state->extra.attributes.sample_period;
    state->unsampled_exits -= MIN(state->unsampled_exits, (unsigned)EXITS_PER_SAMPLE);
    if (sample->weight >= period)
        return true;
    state->until_kept -= (int64_t)sample->weight;
    if (state->until_kept > 0)
        return false;
    state->until_kept += (int64_t)extra_events_random_near(&state->extra, period);
    sample->weight = period;
    return true;
}

/* Threads that live side by side and exit together bring no extra events in time. If they are many,
 * the half period that each of their ordinary events leaves to no sample adds up, so the event's
 * first sample takes it. One that was kept in place of several would take it several times. */
static void weigh_ordinary_sample(const struct short_lived *state, struct spawned_thread *thread,
                                  uint64_t event, struct cpu_ring *ring) {
    uint64_t bit = UINT64_C(1) << event % 64;
    bool is_thinned = ring->spill && spill_queue_sample_count(ring->spill) > 1;
    if (!(thread->sampled_by & bit) && !is_thinned && thread->pid != thread->tid &&
        state->threads.count > MANY_THREADS)
        ring->record.sample.weight += ring->record.sample.weight / 2;
    thread->sampled_by |= bit;
}

/* A thread's own timer stands still for much of each context switch, and a CPU's does not. For a
 * parent that only starts children, that is up to a fifth of its time. A switch runs with
 * interrupts off, so its samples all come at its end. The parent's other samples stay with its own
 * timer, whose count varies far less. */
static bool is_switch_to_parent(const struct short_lived *state,
                                const struct spawned_thread *thread,
                                const struct kernel_record *record) {
    return state->extra.is_per_cpu && record->sample.in_kernel &&
           record->sample.address >= state->switch_start &&
           record->sample.address < state->switch_end && thread->dummy >= 0 &&
           thread->pid == record->pid && record->time < thread->last_child_exit + DUMMY_LIFETIME;
}

static bool sample_counts(struct short_lived *state, struct cpu_ring *ring) {
    struct kernel_record *record = &ring->record;
    uint64_t found = map_get(&state->extra.evlist->by_id, record->id, 0);
    if (found && state->extra.evlist->all.items[found - 1].counter != state->counter)
        return true;
    struct spawned_thread *thread = find_thread(state, record->tid);
    bool is_new = thread && thread->periods_left && is_same_thread(thread, record);
    bool may_be_covered = is_new || (thread && is_switch_to_parent(state, thread, record));
    const struct extra_event *event = may_be_covered ? covering_event(state, thread, record) : NULL;
    if (!found) {
        record->event = state->counter;
        if (!event || event->id != record->id)
            return false;
        /* The kernel goes on reporting the period with which a clock was opened. */
        if (state->extra.is_per_cpu && record->sample.weight == event->first_period)
            record->sample.weight = event->period;
        if (state->extra.is_per_cpu)
            return true;
        weigh_first_sample(thread, record);
        /* Whenever it was born: siblings swap their events at a switch, periods included. */
        record->sample.weight *= thread->birth == BORN_IN_OVERDUE_TURN ? 1 : DUTY_FACTOR;
        return survives_thinning(state, &record->sample);
    }
    state->demand -= MIN(state->demand, record->sample.weight);
    if (is_new) {
        thread->periods_left--;
        weigh_ordinary_sample(state, thread, found, ring);
    }
    return !event;
}

/* ---- The interface */

void short_lived_init(struct short_lived *state, struct evlist *evlist) {
    *state = (struct short_lived){.extra = {evlist, .is_per_cpu = true, .turn_end = NO_DEADLINE}};
    for (uint32_t i = 0; i < evlist->set.counters.count; i++) {
        const struct counter *counter = &evlist->set.counters.items[i];
        if (counter_is_clock(counter) && !state->extra.attributes.sample_period) {
            state->counter = i;
            state->extra.attributes =
                counter_set_attributes(&evlist->set, counter, counter->encodings.items);
        }
    }
}

void short_lived_cleanup(struct short_lived *state) {
    extra_events_cleanup(&state->extra);
    size_t position = 0;
    for (struct spawned_thread *thread; (thread = map_next_pointer(&state->threads, &position));)
        destroy_thread(thread);
    map_cleanup(&state->threads);
}

struct error *short_lived_take(struct short_lived *state, struct cpu_ring *ring, bool *drop) {
    struct kernel_record *record = &ring->record;
    *drop = record->kind == KERNEL_SAMPLE && !sample_counts(state, ring);
    if (record->kind == KERNEL_LOST && ring->kind == RING_SIDEBAND)
        forget_new_threads(state);
    else if (record->kind == KERNEL_LOST || record->kind == KERNEL_THROTTLE)
        suspend(state, record->time);
    /* A thread that calls exec takes over the tid of the main thread, which has exited. */
    struct spawned_thread *thread =
        record->kind == KERNEL_EXEC ? find_thread(state, record->tid) : NULL;
    if (thread && thread->exit_time)
        thread->periods_left = 0;
    if (record->kind == KERNEL_FORK)
        return take_fork(state, record);
    return record->kind == KERNEL_EXIT ? take_exit(state, record) : NULL;
}

static struct error *sweep_threads(struct short_lived *state, const struct tracker *tracker,
                                   uint64_t now) {
    SCOPED(array) ARRAY(struct spawned_thread *) gone = {0};
    size_t position = 0;
    for (struct spawned_thread *thread; (thread = map_next_pointer(&state->threads, &position));) {
        if (thread->own_set <= state->extra.last_closed_set)
            expire_dummy(thread, now);
        if (!tracker_thread(tracker, thread->pid, thread->tid))
            TRY(array_push(&gone, thread));
    }
    for (size_t i = 0; i < gone.count; i++) {
        map_remove(&state->threads, gone.items[i]->tid, 0);
        destroy_thread(gone.items[i]);
    }
    return NULL;
}

struct error *short_lived_update(struct short_lived *state, const struct tracker *tracker,
                                 uint64_t drained_until, bool may_sample) {
    state->demand -= MIN(state->demand, (drained_until - state->last_update) / IDLE_DIVISOR);
    state->last_update = drained_until;
    state->may_sample = may_sample;
    if (!state->demand || !may_sample)
        extra_events_close(&state->extra, NULL);
    TRY(extra_events_sweep(&state->extra, drained_until));
    if (drained_until < state->next_sweep)
        return NULL;
    state->next_sweep = drained_until + SWEEP_INTERVAL;
    if (drained_until > state->extra.suspended_until)
        state->extra.suspension /= 2;
    return sweep_threads(state, tracker, drained_until);
}
