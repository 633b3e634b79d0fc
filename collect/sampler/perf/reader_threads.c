#include "collect/sampler/perf/reader_threads.h"

#include "collect/sampler/perf/preemption.h"
#include "collect/sampler/perf/read_budget.h"
#include "collect/system/clock.h"
#include "collect/system/priority.h"
#include "format/support/mutex.h"
#include "format/support/values.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/param.h>

/* In nanoseconds. */
enum {
    MAX_START_WAIT = 300000,  /* after a sample, for its read to begin */
    MAX_READ_WAIT = 20000000, /* for a read that has begun */
    MAX_STOP_WAIT = 1000000000,
    MAX_RUNTIME_WAIT = 30000, /* for another CPU's read of the same process */
};

enum {
    MAX_RETRIES = 8, /* late wakeups in a row after which no pause begins */
    THREAD_STACK_SIZE = 256 << 10,
    MAX_QUEUED_BYTES = 2 << 20, /* on one CPU; with more, the draining thread is woken */
};

/* A ring whose newest sample a thread looks at. */
struct watched_ring {
    const struct cpu_ring *ring;
    uint64_t position; /* the end of the last record that the thread has passed */
    struct buffer joined;
};

struct cpu_reader {
    struct reader_threads *all;
    pthread_t thread;

    /* Under the lock. */
    pid_t tid;              /* 0 until the thread runs */
    uint64_t reading_time;  /* of the sample that is being read; or 0 */
    uint64_t handled_until; /* the time of the last sample that the thread is done with */
    bool is_paused;
    struct reading_queue readings;

    /* For the thread alone. */
    struct watched_ring samples;
    struct watched_ring switches; /* its ring is NULL unless context switches are sampled */
    struct cpu_budget budget;
    struct read_work work; /* of the last wakeup */
};

struct reader_threads {
    struct reader_inputs inputs;
    int wakeup;
    struct map sample_types; /* the id of each counter's event -> its sample_type */
    struct switch_logs switches;
    struct map by_cpu; /* CPU -> struct cpu_reader */
    atomic_bool reads_switches;

    pthread_mutex_t lock;
    pthread_cond_t progress; /* a thread has started, or is done with a sample */
    pthread_cond_t stopping;
    uint64_t signals_since; /* when all events had O_ASYNC; UINT64_MAX before */
    bool is_stopping;
    struct process_budgets budgets;
};

/* `deadline` is on clock_now(). It may return early. */
static void wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline) {
    uint64_t now = clock_now();
    struct timespec until = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &until);
    until = clock_timespec((uint64_t)until.tv_sec * NANOSECONDS_PER_SECOND +
                           (uint64_t)until.tv_nsec + deadline - MIN(now, deadline));
    (void)pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until);
}

/* ---- A reader thread */

/* Decodes the newest record of the ring, if it is a sample that has sent a signal. */
static bool peek_sample(const struct reader_threads *all, struct watched_ring *watched,
                        struct kernel_record *record) {
    const struct cpu_ring *ring = watched->ring;
    struct bytes bytes =
        ring_buffer_peek_newest(&ring->buffer, &watched->position, &watched->joined);
    struct cursor cursor = cursor_over(bytes);
    struct record_shape shape = all->inputs.evlist->rings.kinds[ring->kind].format.shape;
    bool is_sample = (uint32_t)cursor_u64(&cursor) == PERF_RECORD_SAMPLE;
    if (ring->kind == RING_SAMPLES)
        shape.sample_type = map_get(&all->sample_types, cursor_u64(&cursor), 0);
    if (!is_sample || !shape.sample_type)
        return false;
    SCOPED(error) struct error *error = kernel_record_decode(&shape, bytes, record);
    record->cpu = (uint32_t)ring->cpu;
    return !error;
}

/* Gives the reading for a sample that lacks something, or NULL without memory. Its outcome is
 * READ_UNSEEN if the sample may be read. */
static struct reading *begin_reading(struct cpu_reader *reader, const struct kernel_record *record,
                                     enum wakeup_delay delay) {
    struct reader_threads *all = reader->all;
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&all->lock);
    struct reading *reading = reading_queue_new(&reader->readings, record->time);
    if (!reading)
        return NULL;
    enum read_permission permission =
        delay == DELAY_BLOCKED ? MAY_READ
                               : process_budgets_ask(&all->budgets, record->pid, &reader->budget);
    if (permission == MAY_NOT_ACCESS) {
        reading->outcome = READ_FAILED;
        reading->sample.unread = UNREAD_DENIED;
    } else if (permission == MAY_NOT_AFFORD) {
        reading->outcome = READ_OVER_BUDGET;
    } else if (delay == DELAY_LONG || record->time < all->signals_since) {
        reading->outcome = READ_FAILED;
        reading->sample.unread = UNREAD_LATE;
    }
    reader->reading_time = record->time;
    return reading;
}

/* The stack comes first, because a runtime's frames may lie in the part that the copy lacks. */
static enum unread_cause read_sample(struct cpu_reader *reader, struct kernel_record *record,
                                     enum wakeup_delay delay, struct runtime_process *runtime,
                                     struct reading *reading) {
    struct reader_threads *all = reader->all;
    if (!switch_logs_stayed_off(&all->switches, record, delay))
        return UNREAD_LATE;
    enum unread_cause cause = reading->has_stack
                                  ? stack_reader_read(all->inputs.stacks, record, &reading->storage)
                                  : UNREAD_NONE;
    reader->work.stack_bytes += reading->storage.size;
    if (cause)
        return cause;
    if (runtime)
        reader->work.runtime_bytes +=
            runtime_process_read(runtime, record, MAX_RUNTIME_WAIT, &reading->frames);
    reading->sample = record->sample;
    return record->sample.runtime_gap != RUNTIME_GAP_LATE &&
                   switch_logs_stayed_off(&all->switches, record, delay)
               ? UNREAD_NONE
               : UNREAD_LATE;
}

/* `reading` is NULL for a sample that lacks nothing. */
static void end_reading(struct cpu_reader *reader, const struct kernel_record *record,
                        struct reading *reading) {
    struct reader_threads *all = reader->all;
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&all->lock);
    reader->handled_until = MAX(reader->handled_until, record->time);
    reader->reading_time = 0;
    (void)pthread_cond_signal(&all->progress);
    if (!reading)
        return;
    reading_queue_push(&reader->readings, reading);
    if (reading->sample.unread == UNREAD_DENIED)
        process_budgets_note_denial(&all->budgets, record->pid);
}

static void handle_sample(struct cpu_reader *reader, struct kernel_record *record,
                          enum wakeup_delay delay) {
    const struct reader_inputs *inputs = &reader->all->inputs;
    SCOPED(runtime_process)
    struct runtime_process *runtime = runtimes_hold(inputs->runtimes, record);
    if (delay == DELAY_BLOCKED &&
        (!runtime || !switch_logs_stayed_off(&reader->all->switches, record, delay)))
        return;
    bool is_cut = inputs->stacks &&
                  stack_reader_check(inputs->stacks, record, true, &(uint64_t){0}) == COPY_CUT;
    struct reading *reading = is_cut || runtime ? begin_reading(reader, record, delay) : NULL;
    if (reading && reading->outcome == READ_UNSEEN) {
        reader->work.has_read = true;
        reading->has_stack = is_cut;
        enum unread_cause cause = read_sample(reader, record, delay, runtime, reading);
        reading->sample.unread = cause;
        reading->outcome = cause ? READ_FAILED : READ_DONE;
    }
    end_reading(reader, record, reading);
}

/* Charges the thread's CPU time for the previous wakeup. */
static void charge(struct cpu_reader *reader, uint64_t cpu_time) {
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&reader->all->lock);
    budgets_charge(&reader->all->budgets, &reader->budget, reader->work, cpu_time);
    reader->work = (struct read_work){0};
}

static uint64_t draw_pause(struct cpu_reader *reader) {
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&reader->all->lock);
    return budgets_draw_pause(&reader->all->budgets, &reader->budget);
}

static bool is_filling(const struct watched_ring *watched) {
    const struct ring_buffer *ring = watched->ring ? &watched->ring->buffer : NULL;
    return ring && watched->position > ring_buffer_tail(ring) + ring->size / 4;
}

static bool needs_drain(struct cpu_reader *reader) {
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&reader->all->lock);
    return reader->readings.done_bytes > MAX_QUEUED_BYTES || is_filling(&reader->samples) ||
           is_filling(&reader->switches);
}

/* Sleeps through the samples of so many nanoseconds, and discards their signal. */
static void pause_reading(struct cpu_reader *reader, uint64_t length, const sigset_t *signals) {
    struct reader_threads *all = reader->all;
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&all->lock);
    struct reading *pause = reading_queue_new(&reader->readings, reader->handled_until + 1);
    if (!pause)
        return;
    pause->end_time = UINT64_MAX;
    pause->outcome = READ_OVER_BUDGET;
    reading_queue_push(&reader->readings, pause);
    reader->is_paused = true;
    if (!all->is_stopping)
        wait_until(&all->stopping, &all->lock, clock_now() + length);
    (void)sigtimedwait(signals, NULL, &(struct timespec){0});
    reader->is_paused = false;
    pause->end_time = reader->handled_until = clock_now();
}

static bool is_stopping(struct reader_threads *all) {
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&all->lock);
    return all->is_stopping;
}

/* Handles the newest samples, after a wakeup for which the thread had slept since that time. */
static void handle_wakeup(struct cpu_reader *reader, struct wakeup wakeup, uint64_t asleep_since,
                          uint64_t awake_since) {
    struct kernel_record record;
    if (peek_sample(reader->all, &reader->samples, &record)) {
        /* The delay says nothing of a sample that did not wake the thread, nor if a cpuset or a CPU
         * that went offline has moved the thread to another CPU. */
        bool is_cause = record.time > asleep_since && record.time < awake_since &&
                        sched_getcpu() == reader->samples.ring->cpu;
        reader->work.pid = record.pid;
        handle_sample(reader, &record, is_cause ? wakeup_delay_at(wakeup, &record) : DELAY_LONG);
    }
    if (reader->all->reads_switches && reader->switches.ring &&
        peek_sample(reader->all, &reader->switches, &record) && record.time > reader->handled_until)
        handle_sample(reader, &record, DELAY_BLOCKED);
}

static void serve_samples(struct cpu_reader *reader, struct wakeup_meter *meter) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGIO);
    unsigned retries = 0;
    while (!is_stopping(reader->all)) {
        uint64_t asleep_since = clock_now();
        if (sigwaitinfo(&signals, NULL) < 0)
            continue;
        uint64_t awake_since = clock_now();
        struct wakeup wakeup = wakeup_meter_read(meter);
        charge(reader, wakeup.previous_cost);
        handle_wakeup(reader, wakeup, asleep_since, awake_since);
        if (needs_drain(reader))
            (void)eventfd_write(reader->all->wakeup, 1);
        /* Without privilege, the first wakeup after a pause is the likeliest to be late. */
        retries = wakeup.delay == DELAY_LONG && retries < MAX_RETRIES ? retries + 1 : 0;
        uint64_t gap = retries ? 0 : draw_pause(reader);
        if (!gap)
            continue;
        pause_reading(reader, gap, &signals);
        charge(reader, wakeup_meter_read(meter).previous_cost);
    }
}

static void *run_reader(void *context) {
    struct cpu_reader *reader = context;
    (void)pthread_setname_np(pthread_self(), "prof-reader");
    {
        SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&reader->all->lock);
        reader->tid = gettid();
        (void)pthread_cond_signal(&reader->all->progress);
    }
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((size_t)reader->samples.ring->cpu, &only);
    priority_preempt_target();
    (void)sched_setaffinity(0, sizeof only, &only);
    SCOPED(wakeup_meter) struct wakeup_meter meter;
    wakeup_meter_init(&meter);
    serve_samples(reader, &meter);
    return NULL;
}

/* ---- Starting and stopping */

static bool has_switch_samples(const struct evlist *evlist, unsigned kind) {
    return kind >= FIRST_EXTENSION_RING &&
           evlist->attributes[kind].config == PERF_COUNT_SW_CONTEXT_SWITCHES;
}

static struct error *start_reader(struct reader_threads *all, const struct cpu_ring *ring) {
    SCOPED(memory) struct cpu_reader *reader = NULL;
    TRY_ALLOCATE(reader, 1);
    *reader = (struct cpu_reader){.all = all, .samples = {ring}};
    const struct evlist *evlist = all->inputs.evlist;
    for (size_t i = 0; i < evlist->rings.all.count; i++) {
        const struct cpu_ring *other = &evlist->rings.all.items[i];
        if (other->cpu == ring->cpu && has_switch_samples(evlist, other->kind))
            reader->switches.ring = other;
    }
    cpu_budget_init(&reader->budget, ring->cpu);
    reading_queue_init(&reader->readings);
    TRY(map_put_pointer(&all->by_cpu, (uint64_t)ring->cpu, 0, reader));
    sigset_t blocked;
    sigfillset(&blocked);
    pthread_attr_t attributes;
    (void)pthread_attr_init(&attributes);
    bool started = !pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE) &&
                   !pthread_attr_setsigmask_np(&attributes, &blocked) &&
                   !pthread_create(&reader->thread, &attributes, run_reader, reader);
    (void)pthread_attr_destroy(&attributes);
    if (started)
        reader = NULL;
    else
        map_remove(&all->by_cpu, (uint64_t)ring->cpu, 0);
    return NULL;
}

static struct cpu_reader *reader_of(const struct reader_threads *all,
                                    const struct event_fd *event) {
    bool signals = event->encoding ||
                   (all->reads_switches && has_switch_samples(all->inputs.evlist, event->kind));
    return signals ? map_get_pointer(&all->by_cpu, (uint64_t)event->cpu, 0) : NULL;
}

/* The copies that the target's threads have inherited follow the flag of the event itself. */
static void set_signals(const struct reader_threads *all, int enabled) {
    for (size_t i = 0; i < all->inputs.evlist->all.count; i++) {
        const struct event_fd *event = &all->inputs.evlist->all.items[i];
        const struct cpu_reader *reader = reader_of(all, event);
        if (reader && (!enabled || !fcntl(event->descriptor, F_SETOWN_EX,
                                          &(struct f_owner_ex){F_OWNER_TID, reader->tid})))
            (void)ioctl(event->descriptor, FIOASYNC, &enabled);
    }
}

static struct error *list_sample_types(struct reader_threads *all) {
    const struct evlist *evlist = all->inputs.evlist;
    uint64_t type = evlist->rings.kinds[RING_SAMPLES].format.shape.sample_type;
    size_t position = 0;
    for (const struct map_slot *slot; (slot = map_next(&evlist->by_id, &position));) {
        bool lacks_period = map_get(&evlist->rings.fixed_periods, slot->key, 0);
        TRY(map_put(&all->sample_types, slot->key, 0,
                    type & ~(uint64_t)(lacks_period ? PERF_SAMPLE_PERIOD : 0)));
    }
    return NULL;
}

static void wait_for_start(struct reader_threads *all) {
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&all->lock);
    size_t position = 0;
    for (const struct cpu_reader *reader; (reader = map_next_pointer(&all->by_cpu, &position));)
        while (!reader->tid)
            (void)pthread_cond_wait(&all->progress, &all->lock);
}

struct error *reader_threads_start(struct reader_inputs inputs, int wakeup,
                                   struct reader_threads **threads) {
    const struct evlist *evlist = inputs.evlist;
    uint64_t interval = counter_set_interval(&evlist->set);
    TRY_ALLOCATE(*threads, 1);
    struct reader_threads *all = *threads;
    *all = (struct reader_threads){.inputs = inputs,
                                   .wakeup = wakeup,
                                   .budgets = {interval},
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .progress = PTHREAD_COND_INITIALIZER,
                                   .stopping = PTHREAD_COND_INITIALIZER,
                                   .signals_since = UINT64_MAX};
    switch_logs_init(&all->switches);
    TRY(list_sample_types(all));
    /* A user who has kept the collector off a CPU does not want it to interrupt what runs there. */
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    (void)sched_getaffinity(0, sizeof allowed, &allowed);
    for (size_t i = 0; i < evlist->rings.all.count; i++) {
        const struct cpu_ring *ring = &evlist->rings.all.items[i];
        if (ring->kind == RING_SAMPLES && CPU_ISSET((size_t)ring->cpu, &allowed))
            TRY(start_reader(all, ring));
    }
    wait_for_start(all);
    set_signals(all, true);
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&all->lock);
    all->signals_since = clock_now();
    return NULL;
}

void reader_threads_add_switches(struct reader_threads *all) {
    if (all->reads_switches || all->inputs.evlist->rings.kind_count == FIRST_EXTENSION_RING)
        return;
    all->reads_switches = true;
    set_signals(all, true);
}

static void cpu_reader_destroy(struct cpu_reader *reader) {
    reading_queue_cleanup(&reader->readings);
    buffer_cleanup(&reader->samples.joined);
    buffer_cleanup(&reader->switches.joined);
    free(reader);
}

static bool join_readers(struct reader_threads *all) {
    {
        SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&all->lock);
        all->is_stopping = true;
        (void)pthread_cond_broadcast(&all->stopping);
    }
    /* A thread may have to leave its CPU in order to end, if a real-time task holds that. */
    cpu_set_t anywhere;
    bool may_move = !sched_getaffinity(0, sizeof anywhere, &anywhere);
    size_t position = 0;
    for (const struct cpu_reader *reader; (reader = map_next_pointer(&all->by_cpu, &position));) {
        if (may_move)
            (void)pthread_setaffinity_np(reader->thread, sizeof anywhere, &anywhere);
        (void)pthread_kill(reader->thread, SIGIO);
    }
    struct timespec deadline = clock_timespec(clock_wall() + MAX_STOP_WAIT);
    position = 0;
    for (const struct cpu_reader *reader; (reader = map_next_pointer(&all->by_cpu, &position));)
        if (pthread_timedjoin_np(reader->thread, NULL, &deadline))
            return false;
    return true;
}

bool reader_threads_stop(struct reader_threads *all) {
    if (!all)
        return true;
    set_signals(all, false);
    if (!join_readers(all))
        return false;
    size_t position = 0;
    for (struct cpu_reader *reader; (reader = map_next_pointer(&all->by_cpu, &position));)
        cpu_reader_destroy(reader);
    map_cleanup(&all->by_cpu);
    process_budgets_cleanup(&all->budgets);
    map_cleanup(&all->sample_types);
    switch_logs_cleanup(&all->switches);
    free(all);
    return true;
}

/* ---- For the draining thread */

void reader_threads_forget(struct reader_threads *all, uint32_t pid, uint32_t tid) {
    switch_logs_forget(&all->switches, tid);
    if (pid != tid)
        return;
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&all->lock);
    process_budgets_forget(&all->budgets, pid);
}

static void wait_for_reader(struct cpu_reader *reader, uint64_t time, bool is_expected) {
    struct reader_threads *all = reader->all;
    while (reader->handled_until < time && !reader->is_paused) {
        uint64_t patience =
            reader->reading_time == time ? MAX_READ_WAIT : (is_expected ? MAX_START_WAIT : 0);
        if (clock_now() >= time + patience)
            return;
        wait_until(&all->progress, &all->lock, time + patience);
    }
}

static void apply_reading(const struct reading *reading, struct raw_sample *sample) {
    sample->unread = reading->sample.unread;
    if (reading->outcome != READ_DONE)
        return;
    if (reading->has_stack) {
        sample->registers = reading->sample.registers;
        sample->stack = reading->sample.stack;
        sample->window_full = reading->sample.window_full;
    }
    sample->runtime = reading->sample.runtime;
    sample->runtime_gap = reading->sample.runtime_gap;
    sample->runtime_frames = reading->sample.runtime_frames;
}

enum read_outcome reader_threads_apply(struct reader_threads *all, struct kernel_record *record,
                                       struct sample_needs needs) {
    struct cpu_reader *reader = map_get_pointer(&all->by_cpu, record->cpu, 0);
    if (!reader)
        return READ_UNSEEN;
    bool is_expected = !needs.is_at_switch && (needs.is_cut || needs.has_runtime);
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&all->lock);
    if (!needs.is_at_switch)
        process_budgets_earn(&all->budgets, record->pid);
    wait_for_reader(reader, record->time, is_expected);
    const struct reading *reading = reading_queue_take(&reader->readings, record->time);
    if (!reading)
        return READ_UNSEEN;
    if (reading->end_time != reading->time) /* a pause, in which the thread saw no sample */
        return is_expected ? READ_OVER_BUDGET : READ_UNSEEN;
    apply_reading(reading, &record->sample);
    return reading->outcome;
}
