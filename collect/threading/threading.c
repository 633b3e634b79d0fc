#include "collect/threading/threading.h"

#include "collect/system/clock.h"
#include "collect/system/procfs.h"
#include "collect/threading/time_account.h"
#include "collect/threading/wakeups.h"
#include "format/events/events.h"
#include "format/support/values.h"

#include <sys/param.h>

/* Times are in nanoseconds. */
enum {
    POLL_INTERVAL = 2000000,
    RARE_POLL_INTERVAL = 10000000, /* where most waits get a sample at the switch */
    OVERLOAD_PERIOD = 200000000, /* the CPUs count as overloaded for so long after a late wakeup */
    MAX_POLL_DURATION = 1000000,
    POLL_COST_FACTOR = 10, /* polling takes at most a tenth of the time */
};

/* Time that has been pending for so long is recorded without a stack. */
static const uint64_t max_pending_age = 5 * NANOSECONDS_PER_SECOND;

enum thread_state {
    THREAD_READY,
    THREAD_RUNNING,
    THREAD_BLOCKED,
};

/* A thread whose switches are followed. */
struct followed_thread {
    struct time_account account;
    enum thread_state state;
    uint64_t since;                  /* the trace's time up to which its time has been counted */
    struct trace_thread_times times; /* counted, and not yet recorded */
    struct wakeups wakeups;
    LIST_ENTRY(followed_thread) all;
    bool is_queued; /* in threading.to_poll */
    TAILQ_ENTRY(followed_thread) queue;
};

struct threading {
    struct recording *recording;
    struct account_output output;
    struct blocked_stack_reader reader;
    struct map by_tid; /* -> struct followed_thread */
    LIST_HEAD(, followed_thread) all;
    /* Those that are blocked without a whole stack, in the order in which they blocked. */
    TAILQ_HEAD(, followed_thread) to_poll;
    uint64_t now;                 /* the trace's time of the last record; it never goes back */
    size_t running;               /* how many threads run now */
    ARRAY(uint64_t) concurrency;  /* time that is not yet recorded, by the value of `running` */
    uint64_t next_wakeup_reading; /* see wakeups_measure() */
    uint64_t last_late_wakeup; /* when a woken thread last had to wait for a CPU, on clock_now() */
    unsigned short random_state[3];
};

struct error *threading_add_events(struct manifest *manifest) {
    TRY(event_add_to_manifest(manifest, EVENT_WAIT_TIME, 0));
    TRY(event_add_to_manifest(manifest, EVENT_READY_TIME, 0));
    return event_add_to_manifest(manifest, EVENT_RUNNING_TIME, 0);
}

static uint64_t position_of(const struct manifest *manifest, enum event_id event) {
    return (uint64_t)(event_find_in_manifest(manifest, event) - manifest->events.items);
}

struct error *threading_create(struct recording *recording, struct stack_reader *stacks,
                               struct threading **out) {
    const struct manifest *manifest = recording_manifest(recording);
    struct threading *threading = NULL;
    TRY_ALLOCATE(threading, 1);
    threading->recording = recording;
    threading->output = (struct account_output){recording, position_of(manifest, EVENT_WAIT_TIME),
                                                position_of(manifest, EVENT_READY_TIME),
                                                position_of(manifest, EVENT_RUNNING_TIME)};
    blocked_stack_reader_init(&threading->reader, recording_tracker(recording), stacks,
                              recording_runtimes(recording),
                              (size_t)manifest->sampling.stack_bytes);
    TAILQ_INIT(&threading->to_poll);
    *out = threading;
    return NULL;
}

void threading_destroy(struct threading *threading) {
    if (!threading)
        return;
    size_t position = 0;
    for (struct followed_thread *thread;
         (thread = map_next_pointer(&threading->by_tid, &position));) {
        time_account_cleanup(&thread->account);
        free(thread);
    }
    map_cleanup(&threading->by_tid);
    blocked_stack_reader_cleanup(&threading->reader);
    array_cleanup(&threading->concurrency);
    free(threading);
}

/* ---- The states of threads */

struct error *threading_advance(struct threading *threading, uint64_t clock) {
    const struct recording *recording = threading->recording;
    uint64_t now = MAX(recording_time(recording, clock), threading->now);
    while (threading->concurrency.count <= threading->running)
        TRY(array_push(&threading->concurrency, 0));
    if (recording_is_sampling(recording))
        threading->concurrency.items[threading->running] += now - threading->now;
    threading->now = now;
    return NULL;
}

/* Counts the thread's time in its present state, up to the trace's time `until`. */
static struct error *count_time(const struct threading *threading, struct followed_thread *thread,
                                uint64_t until) {
    uint64_t since = thread->since;
    uint64_t time = recording_is_sampling(threading->recording) ? until - since : 0;
    thread->since = until;
    if (thread->state == THREAD_RUNNING) {
        thread->times.running += time;
        TRY(span_list_add(&thread->account.running, since, time));
    } else if (thread->state == THREAD_READY) {
        thread->times.ready += time;
        TRY(span_list_add(&thread->account.ready, since, time));
    } else {
        thread->times.blocked += time;
        thread->times.waits += time_account_add_blocked(&thread->account, since, time);
    }
    return NULL;
}

static void set_queued(struct threading *threading, struct followed_thread *thread, bool queued) {
    if (thread->is_queued && !queued)
        TAILQ_REMOVE(&threading->to_poll, thread, queue);
    else if (queued && !thread->is_queued)
        TAILQ_INSERT_TAIL(&threading->to_poll, thread, queue);
    thread->is_queued = queued;
}

/* `clock` is the time of the record, on clock_now(). `time` is when the state changed, in the
 * trace's time. */
static struct error *set_state_at(struct threading *threading, struct followed_thread *thread,
                                  enum thread_state state, uint64_t clock, uint64_t time) {
    if (state == thread->state)
        return NULL;
    TRY(count_time(threading, thread, time));
    if (thread->state == THREAD_BLOCKED)
        TRY(time_account_end_wait(&thread->account, clock));
    /* A stack from a switch sample comes just before the record of that switch, and stays only if
     * the thread blocks. A polled stack may be ahead of the records, and stays until they pass it.
     */
    struct blocked_stack *stack = &thread->account.stack;
    stack->present &= stack->stack_time ? clock <= stack->stack_time : state == THREAD_BLOCKED;
    set_queued(threading, thread, state == THREAD_BLOCKED && !blocked_stack_is_whole(stack));
    threading->running += state == THREAD_RUNNING;
    threading->running -= thread->state == THREAD_RUNNING;
    thread->state = state;
    return NULL;
}

static struct error *set_state(struct threading *threading, struct followed_thread *thread,
                               enum thread_state state, uint64_t clock) {
    return set_state_at(threading, thread, state, clock, threading->now);
}

/* A blocked thread has been ready since it was woken. At least a nanosecond stays with the wait, so
 * that the wait is still counted. */
static struct error *switch_in(struct threading *threading, struct followed_thread *thread,
                               uint64_t clock) {
    wakeups_note_switch_in(&thread->wakeups, clock);
    uint64_t delay = 0;
    if (thread->state == THREAD_BLOCKED && recording_is_sampling(threading->recording) &&
        thread->since < threading->now)
        delay = wakeups_measure(&thread->wakeups, thread->account.pid, thread->account.tid, clock,
                                &threading->next_wakeup_reading);
    if (delay) {
        threading->last_late_wakeup = clock;
        TRY(set_state_at(threading, thread, THREAD_READY, clock,
                         threading->now - MIN(delay, threading->now - thread->since - 1)));
    }
    return set_state(threading, thread, THREAD_RUNNING, clock);
}

static struct error *record_times(struct threading *threading, struct followed_thread *thread) {
    struct recording *recording = threading->recording;
    TRY(count_time(threading, thread, threading->now));
    if (!thread->times.running && !thread->times.ready && !thread->times.blocked)
        return NULL;
    TRY(dispatcher_add_thread(recording_dispatcher(recording), thread->account.pid,
                              thread->account.tid, &thread->times.thread));
    recording_add_record(recording, RECORD_THREAD_TIMES, &thread->times);
    thread->times = (struct trace_thread_times){0};
    return NULL;
}

static struct error *stop_following(struct threading *threading, struct followed_thread *thread,
                                    uint64_t clock) {
    TRY(set_state(threading, thread, THREAD_READY, clock));
    TRY(record_times(threading, thread));
    TRY(time_account_flush(&thread->account, UINT64_MAX));
    map_remove(&threading->by_tid, thread->account.tid, 0);
    LIST_REMOVE(thread, all);
    time_account_cleanup(&thread->account);
    free(thread);
    return NULL;
}

static struct error *stop_following_tid(struct threading *threading, uint32_t tid, uint64_t clock) {
    struct followed_thread *thread = map_get_pointer(&threading->by_tid, tid, 0);
    return thread ? stop_following(threading, thread, clock) : NULL;
}

/* The thread starts in the state THREAD_READY. */
static struct error *start_following(struct threading *threading, uint32_t pid, uint32_t tid,
                                     bool has_run, struct followed_thread **thread) {
    SCOPED(memory) struct followed_thread *added = NULL;
    TRY_ALLOCATE(added, 1);
    time_account_init(&added->account, &threading->output, pid, tid);
    added->since = threading->now;
    added->wakeups.off_since = recording_zero(threading->recording) + threading->now;
    if (has_run)
        wakeups_read_baseline(&added->wakeups, pid, tid);
    TRY(map_put_pointer(&threading->by_tid, tid, 0, added));
    LIST_INSERT_HEAD(&threading->all, added, all);
    *thread = TAKE(added);
    return NULL;
}

/* Finds the record's thread, and starts to follow it if it is new. Gives NULL for the idle task,
 * for what is outside our PID namespace, and for a thread that has exited. */
static struct error *find_thread(struct threading *threading, const struct kernel_record *record,
                                 struct followed_thread **thread) {
    struct recording *recording = threading->recording;
    *thread = map_get_pointer(&threading->by_tid, record->tid, 0);
    if (*thread || !record->pid || record->pid == UINT32_MAX || record->tid == UINT32_MAX)
        return NULL;
    struct tracked_thread *tracked = NULL;
    TRY(dispatcher_find_thread(recording_dispatcher(recording), record->pid, record->tid,
                               &tracked));
    return tracked->exit_time ? NULL
                              : start_following(threading, record->pid, record->tid, true, thread);
}

/* ---- Records */

/* The other threads of the old image end, and the thread that called exec takes the pid as its tid.
 */
static struct error *follow_exec(struct threading *threading, const struct kernel_record *record) {
    const struct tracked_process *process =
        tracker_process(recording_tracker(threading->recording), record->pid);
    SCOPED(array) pid_list tids = {0};
    for (const struct tracked_thread *tracked = process ? LIST_FIRST(&process->threads) : NULL;
         tracked; tracked = LIST_NEXT(tracked, siblings))
        TRY(array_push(&tids, (uint32_t)tracked->record.tid));
    TRY(array_push(&tids, record->pid));
    for (size_t i = 0; i < tids.count; i++)
        TRY(stop_following_tid(threading, tids.items[i], record->time));
    struct followed_thread *thread = NULL;
    TRY(start_following(threading, record->pid, record->pid, true, &thread));
    return set_state(threading, thread, THREAD_RUNNING, record->time);
}

/* Takes any record but a sample. The tracker must not have seen it yet. */
static struct error *follow(struct threading *threading, const struct kernel_record *record) {
    struct followed_thread *thread = NULL;
    TRY(threading_advance(threading, record->time));
    switch (record->kind) {
    case KERNEL_FORK:
        TRY(stop_following_tid(threading, record->tid, record->time));
        return start_following(threading, record->pid, record->tid, false, &thread);
    case KERNEL_EXEC:
        return follow_exec(threading, record);
    case KERNEL_EXIT:
        return stop_following_tid(threading, record->tid, record->time);
    case KERNEL_RENAME:
        TRY(find_thread(threading, record, &thread));
        return thread ? record_times(threading, thread) : NULL;
    case KERNEL_SWITCH_IN:
    case KERNEL_PREEMPTED:
    case KERNEL_BLOCKED:
        break;
    default:
        return NULL;
    }
    TRY(find_thread(threading, record, &thread));
    if (!thread)
        return NULL;
    thread->account.cpu = record->cpu;
    thread->times.preemptions += record->kind == KERNEL_PREEMPTED &&
                                 thread->state == THREAD_RUNNING &&
                                 recording_is_sampling(threading->recording);
    if (record->kind == KERNEL_SWITCH_IN)
        return switch_in(threading, thread, record->time);
    thread->wakeups.off_since = record->time;
    enum thread_state off = record->kind == KERNEL_BLOCKED ? THREAD_BLOCKED : THREAD_READY;
    return set_state(threading, thread, off, record->time);
}

/* A sample shows that its thread runs, even where no record has said so. */
static struct error *find_sampled(struct threading *threading, const struct kernel_record *record,
                                  struct followed_thread **thread) {
    TRY(find_thread(threading, record, thread));
    if (!*thread)
        return NULL;
    TRY(threading_advance(threading, record->time));
    return set_state(threading, *thread, THREAD_RUNNING, record->time);
}

struct error *threading_take(struct threading *threading, const struct kernel_record *record) {
    struct recording *recording = threading->recording;
    bool is_sample = record->kind == KERNEL_SAMPLE;
    if (!is_sample && record->pid)
        TRY(follow(threading, record));
    TRY(recording_take(recording, record));
    struct followed_thread *thread = NULL;
    if (is_sample && recording_is_sampling(recording) &&
        recording_is_cpu_time(recording, record->event))
        TRY(find_sampled(threading, record, &thread));
    if (!thread)
        return NULL;
    TRY(count_time(threading, thread, threading->now));
    return time_account_take_cpu_sample(&thread->account, &record->sample);
}

struct error *threading_take_switch(struct threading *threading,
                                    const struct kernel_record *record) {
    if (record->kind != KERNEL_SAMPLE)
        return follow(threading, record);
    struct followed_thread *thread = NULL;
    TRY(find_sampled(threading, record, &thread));
    if (!thread || record->sample.unread)
        return NULL;
    TRY(blocked_stack_from_sample(&threading->reader, record, &thread->account.stack));
    enum runtime_id expected = RUNTIME_NONE;
    if (recording_may_find_runtime(threading->recording, record->pid, &expected))
        blocked_stack_expect_runtime(&thread->account.stack, expected);
    return NULL;
}

struct error *threading_flush(struct threading *threading, bool everything) {
    struct recording *recording = threading->recording;
    uint64_t now = threading->now;
    /* A flight recorder drops whole chunks, so none may hold time from before its own. Nor may a
     * span reach across a pause. */
    everything |= recording_manifest(recording)->sampling.keep_nanoseconds ||
                  !recording_is_sampling(recording);
    uint64_t overdue = everything ? UINT64_MAX : now - MIN(now, max_pending_age);
    for (struct followed_thread *thread = LIST_FIRST(&threading->all), *next; thread;
         thread = next) {
        const struct tracked_thread *tracked =
            tracker_thread(recording_tracker(recording), thread->account.pid, thread->account.tid);
        next = LIST_NEXT(thread, all);
        if (tracked && tracked->exit_time) { /* the record of its exit was lost */
            TRY(stop_following(threading, thread, recording_zero(recording) + now));
            continue;
        }
        TRY(record_times(threading, thread));
        TRY(time_account_flush(&thread->account, overdue));
    }
    for (size_t i = 0; i < threading->concurrency.count; i++)
        if (threading->concurrency.items[i])
            recording_add_record(recording, RECORD_CONCURRENCY,
                                 &(struct trace_concurrency){i, threading->concurrency.items[i]});
    threading->concurrency.count = 0;
    return NULL;
}

/* ---- Polling /proc */

static struct error *add_threads_of(struct threading *threading, uint32_t pid) {
    SCOPED(array) pid_list tids = {0};
    TRY(proc_list_threads(pid, &tids));
    for (size_t i = 0; i < tids.count; i++) {
        struct proc_stat status;
        struct followed_thread *thread = NULL;
        /* Kernel threads have no memory layout. */
        if (!proc_read_thread_stat(pid, tids.items[i], &status) || status.exiting || !status.layout)
            continue;
        TRY(find_thread(threading, &(struct kernel_record){.pid = pid, .tid = tids.items[i]},
                        &thread));
        if (!thread)
            continue;
        thread->account.cpu = status.cpu;
        TRY(status.state == 'R' ? NULL : set_state(threading, thread, THREAD_BLOCKED, 0));
    }
    return NULL;
}

struct error *threading_add_existing_threads(struct threading *threading) {
    SCOPED(array) pid_list pids = {0};
    TRY(target_list_processes(recording_target(threading->recording), &pids));
    for (size_t i = 0; i < pids.count; i++)
        TRY(add_threads_of(threading, pids.items[i]));
    return NULL;
}

static struct error *warn_of_denial(struct recording *recording) {
    warning_list *warnings = &recording_manifest(recording)->warnings;
    if (warning_is_listed(warnings, "waits-hidden"))
        return NULL;
    return warning_add(
        warnings, "waits-hidden", 0,
        "the system lets the collector look at no blocked thread of some process, so its waits "
        "have times but may lack stacks; %s",
        geteuid()
            ? "collect as root, or under kernel.yama.ptrace_scope launch the target with "
              "prof-collect"
            : "give the collector CAP_SYS_PTRACE, outside any sandbox that hides the process");
}

/* Takes the thread out of the queue, or moves it to the end while its runtime may be unknown. */
static struct error *poll_thread(struct threading *threading, struct followed_thread *thread) {
    struct time_account *account = &thread->account;
    struct blocked_stack *stack = &account->stack;
    bool denied = false;
    set_queued(threading, thread, false);
    if (!stack->present)
        TRY(blocked_stack_from_proc(&threading->reader, account->pid, account->tid, stack,
                                    &denied));
    enum runtime_id expected = RUNTIME_NONE;
    if (stack->present &&
        recording_may_find_runtime(threading->recording, account->pid, &expected)) {
        blocked_stack_expect_runtime(stack, expected);
        set_queued(threading, thread, true);
    } else {
        blocked_stack_read_rest(&threading->reader, account->pid, account->tid, stack);
    }
    /* A thread that is gone belongs to root in /proc, so access to it is denied too. */
    struct proc_stat status;
    return denied && proc_read_stat(account->tid, &status) && !status.exiting
               ? warn_of_denial(threading->recording)
               : NULL;
}

/* The interval varies, so that it does not fall into step with the target. */
struct error *threading_poll_blocked(struct threading *threading, bool samples_switches, bool all,
                                     uint64_t *next) {
    struct recording *recording = threading->recording;
    uint64_t began = clock_now();
    uint64_t now = began;
    const struct followed_thread *first_postponed = NULL;
    for (struct followed_thread *thread;
         recording_is_sampling(recording) && (all || now - began < MAX_POLL_DURATION) &&
         (thread = TAILQ_FIRST(&threading->to_poll)) && thread != first_postponed;
         now = clock_now()) {
        TRY(poll_thread(threading, thread));
        if (thread->is_queued && !first_postponed)
            first_postponed = thread;
    }
    /* The sooner a wakeup's record is read, the likelier it is that its delay can be measured. */
    bool is_overloaded = now < threading->last_late_wakeup + OVERLOAD_PERIOD;
    bool is_rare = (samples_switches && !is_overloaded) || !recording_is_sampling(recording);
    double interval = is_rare ? RARE_POLL_INTERVAL : POLL_INTERVAL;
    *next = now + MAX((uint64_t)(interval * (0.5 + erand48(threading->random_state))),
                      MIN(now - began, 2ULL * MAX_POLL_DURATION) * (POLL_COST_FACTOR - 1));
    return NULL;
}
