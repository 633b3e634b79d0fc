#include "collect/threading/threading.h"

#include "collect/clock.h"
#include "collect/intake.h"
#include "collect/threading/ledger.h"

#include <sys/param.h>

/* In nanoseconds. */
enum {
    LOOK_INTERVAL = 2000000,
    RARE_LOOK_INTERVAL = 10000000, /* where most waits have a sample */
    LONGEST_LOOK = 1000000,
    LOOK_COST_FACTOR = 10, /* looking takes at most one such part of the time */
};

/* For so long, a debt waits for a sample to take it along. */
static const uint64_t debt_term = 5 * NANOSECONDS_PER_SECOND;

enum activity {
    ACTIVITY_READY,
    ACTIVITY_RUNNING,
    ACTIVITY_BLOCKED,
};

struct followed {
    struct ledger ledger;
    enum activity activity;
    uint64_t since;                  /* its time is counted up to here */
    struct trace_thread_times times; /* that are not yet recorded */
    LIST_ENTRY(followed) all;
    bool is_queued;
    TAILQ_ENTRY(followed) queue;
};

struct threading {
    struct bookkeeper keeper;
    struct painter painter;
    struct map by_tid; /* -> struct followed */
    LIST_HEAD(, followed) all;
    TAILQ_HEAD(, followed) unseen; /* blocked and not yet looked at, the longest first */
    uint64_t now;                  /* the trace's time of the last record; it never goes back */
    size_t running;
    ARRAY(uint64_t) concurrency; /* time that is not yet recorded, by `running` */
    unsigned short chance[3];
};

struct error *threading_add_events(struct manifest *manifest) {
    TRY(manifest_add_event(manifest, WAIT_TIME_EVENT, UNIT_NANOSECONDS, 0));
    return manifest_add_event(manifest, READY_TIME_EVENT, UNIT_NANOSECONDS, 0);
}

struct error *threading_create(struct recording *recording, struct threading **threading) {
    const struct manifest *manifest = recording->manifest;
    for (size_t i = 0; i < manifest->events.count; i++) {
        if (strcmp(manifest->events.items[i].name, WAIT_TIME_EVENT) != 0)
            continue;
        TRY_ALLOCATE(*threading, 1);
        (*threading)->keeper = (struct bookkeeper){recording, {i, i + 1}};
        (*threading)->painter =
            (struct painter){&recording->recorder, &recording->tracker, manifest};
        TAILQ_INIT(&(*threading)->unseen);
        break;
    }
    return NULL;
}

void threading_destroy(struct threading *threading) {
    if (!threading)
        return;
    size_t position = 0;
    for (struct followed *thread; (thread = map_next_pointer(&threading->by_tid, &position));) {
        portrait_cleanup(&thread->ledger.portrait);
        free(thread);
    }
    map_cleanup(&threading->by_tid);
    painter_cleanup(&threading->painter);
    array_cleanup(&threading->concurrency);
    free(threading);
}

static struct error *advance(struct threading *threading, uint64_t clock) {
    const struct recording *recording = threading->keeper.recording;
    uint64_t now = MAX(recording_time(recording, clock), threading->now);
    while (threading->concurrency.count <= threading->running)
        TRY(array_push(&threading->concurrency, 0));
    if (recording->sampling)
        threading->concurrency.items[threading->running] += now - threading->now;
    threading->now = now;
    return NULL;
}

static void count_time(const struct threading *threading, struct followed *thread) {
    uint64_t since = thread->since;
    uint64_t time = threading->keeper.recording->sampling ? threading->now - since : 0;
    thread->since = threading->now;
    if (thread->activity == ACTIVITY_RUNNING) {
        thread->times.running += time;
    } else if (thread->activity == ACTIVITY_READY) {
        thread->times.ready += time;
        debt_add(&thread->ledger.ready, since, time);
    } else {
        thread->times.blocked += time;
        if (time && !thread->ledger.wait_length)
            thread->times.waits += thread->ledger.wait.count = 1;
        thread->ledger.wait_length += time;
        debt_add(&thread->ledger.wait, since, time);
    }
}

static void set_queued(struct threading *threading, struct followed *thread, bool queued) {
    if (thread->is_queued && !queued)
        TAILQ_REMOVE(&threading->unseen, thread, queue);
    else if (queued && !thread->is_queued)
        TAILQ_INSERT_TAIL(&threading->unseen, thread, queue);
    thread->is_queued = queued;
}

/* A sample at a switch comes just before the record of it, and a look may be ahead of the records.
 */
static struct error *change(struct threading *threading, struct followed *thread,
                            enum activity activity, uint64_t clock) {
    if (activity == thread->activity)
        return NULL;
    count_time(threading, thread);
    if (thread->activity == ACTIVITY_BLOCKED)
        TRY(ledger_end_wait(&threading->keeper, &thread->ledger, clock));
    struct portrait *portrait = &thread->ledger.portrait;
    portrait->present &=
        portrait->stack_time ? clock <= portrait->stack_time : activity == ACTIVITY_BLOCKED;
    set_queued(threading, thread, activity == ACTIVITY_BLOCKED && !thread->ledger.portrait.present);
    threading->running += activity == ACTIVITY_RUNNING;
    threading->running -= thread->activity == ACTIVITY_RUNNING;
    thread->activity = activity;
    return NULL;
}

static struct error *record_times(struct threading *threading, struct followed *thread) {
    struct recording *recording = threading->keeper.recording;
    count_time(threading, thread);
    if (!thread->times.running && !thread->times.ready && !thread->times.blocked)
        return NULL;
    struct live_thread *live = NULL;
    TRY(intake_describe_thread(recording, thread->ledger.pid, thread->ledger.tid, &live));
    recorder_state_thread(&recording->recorder, live);
    thread->times.thread = live->record.id;
    recorder_add_record(&recording->recorder, RECORD_THREAD_TIMES, &thread->times);
    thread->times = (struct trace_thread_times){0};
    return NULL;
}

static struct error *forget(struct threading *threading, struct followed *thread, uint64_t clock) {
    TRY(change(threading, thread, ACTIVITY_READY, clock));
    TRY(record_times(threading, thread));
    TRY(ledger_settle(&threading->keeper, &thread->ledger, threading->now, UINT64_MAX));
    map_remove(&threading->by_tid, thread->ledger.tid, 0);
    LIST_REMOVE(thread, all);
    portrait_cleanup(&thread->ledger.portrait);
    free(thread);
    return NULL;
}

static struct error *forget_tid(struct threading *threading, uint32_t tid, uint64_t clock) {
    struct followed *thread = map_get_pointer(&threading->by_tid, tid, 0);
    return thread ? forget(threading, thread, clock) : NULL;
}

/* A new one is ready to run. */
static struct error *start(struct threading *threading, uint32_t pid, uint32_t tid,
                           struct followed **thread) {
    SCOPED(memory) struct followed *fresh = NULL;
    TRY_ALLOCATE(fresh, 1);
    *fresh = (struct followed){{pid, tid}, .since = threading->now};
    TRY(map_put_pointer(&threading->by_tid, tid, 0, fresh));
    LIST_INSERT_HEAD(&threading->all, fresh, all);
    *thread = TAKE(fresh);
    return NULL;
}

/* NULL for the idle task, for what is outside our PID namespace, and for a thread that has exited.
 */
static struct error *find(struct threading *threading, const struct kernel_record *record,
                          struct followed **thread) {
    struct recording *recording = threading->keeper.recording;
    *thread = map_get_pointer(&threading->by_tid, record->tid, 0);
    if (*thread || !record->pid || record->pid == UINT32_MAX || record->tid == UINT32_MAX)
        return NULL;
    struct live_thread *live = NULL;
    TRY(intake_find_thread(recording, record->pid, record->tid, &live));
    return live->exit_time ? NULL : start(threading, record->pid, record->tid, thread);
}

/* The other threads of the old image end, and the one that is left takes the process's id. */
static struct error *follow_exec(struct threading *threading, const struct kernel_record *record) {
    const struct live_process *process =
        tracker_process(&threading->keeper.recording->tracker, record->pid);
    SCOPED(array) pid_list tids = {0};
    for (const struct live_thread *live = process ? LIST_FIRST(&process->threads) : NULL; live;
         live = LIST_NEXT(live, siblings))
        TRY(array_push(&tids, (uint32_t)live->record.tid));
    TRY(array_push(&tids, record->pid));
    for (size_t i = 0; i < tids.count; i++)
        TRY(forget_tid(threading, tids.items[i], record->time));
    struct followed *thread = NULL;
    TRY(start(threading, record->pid, record->pid, &thread));
    return change(threading, thread, ACTIVITY_RUNNING, record->time);
}

struct error *threading_follow(struct threading *threading, const struct kernel_record *record) {
    if (!threading || record->kind == KERNEL_SAMPLE)
        return NULL;
    struct followed *thread = NULL;
    TRY(advance(threading, record->time));
    switch (record->kind) {
    case KERNEL_FORK:
        TRY(forget_tid(threading, record->tid, record->time));
        return start(threading, record->pid, record->tid, &thread);
    case KERNEL_EXEC:
        return follow_exec(threading, record);
    case KERNEL_EXIT:
        return forget_tid(threading, record->tid, record->time);
    case KERNEL_RENAME:
        TRY(find(threading, record, &thread));
        return thread ? record_times(threading, thread) : NULL;
    case KERNEL_SWITCH_IN:
    case KERNEL_PREEMPTED:
    case KERNEL_BLOCKED:
        break;
    default:
        return NULL;
    }
    TRY(find(threading, record, &thread));
    if (!thread)
        return NULL;
    thread->ledger.cpu = record->cpu;
    thread->times.preemptions += record->kind == KERNEL_PREEMPTED &&
                                 thread->activity == ACTIVITY_RUNNING &&
                                 threading->keeper.recording->sampling;
    enum activity off = record->kind == KERNEL_BLOCKED ? ACTIVITY_BLOCKED : ACTIVITY_READY;
    return change(threading, thread, record->kind == KERNEL_SWITCH_IN ? ACTIVITY_RUNNING : off,
                  record->time);
}

/* It also shows that a thread runs where no record has said so. */
struct error *threading_note_cpu_sample(struct threading *threading,
                                        const struct kernel_record *record) {
    struct followed *thread = NULL;
    TRY(threading ? find(threading, record, &thread) : NULL);
    if (!thread)
        return NULL;
    TRY(advance(threading, record->time));
    TRY(change(threading, thread, ACTIVITY_RUNNING, record->time));
    return ledger_pay_ready_time(&threading->keeper, &thread->ledger, threading->now,
                                 &record->sample);
}

struct error *threading_take_switch_sample(struct threading *threading,
                                           const struct kernel_record *record) {
    struct followed *thread = NULL;
    TRY(find(threading, record, &thread));
    if (!thread)
        return NULL;
    TRY(advance(threading, record->time));
    TRY(change(threading, thread, ACTIVITY_RUNNING, record->time));
    return portrait_from_sample(&threading->painter, record, &thread->ledger.portrait);
}

static struct error *adopt_process(struct threading *threading, uint32_t pid) {
    SCOPED(array) pid_list tids = {0};
    TRY(proc_list(proc_path(pid, "task").text, &tids));
    for (size_t i = 0; i < tids.count; i++) {
        struct proc_status status;
        struct followed *thread = NULL;
        SCOPED(memory) char *path = NULL;
        TRY(text_format(&path, "/proc/%u/task/%u/stat", pid, tids.items[i]));
        /* The kernel's own threads have no layout. */
        if (!proc_read_status_at(path, &status) || status.exiting || !status.layout)
            continue;
        TRY(find(threading, &(struct kernel_record){.pid = pid, .tid = tids.items[i]}, &thread));
        if (!thread)
            continue;
        thread->ledger.cpu = status.cpu;
        TRY(status.state == 'R' ? NULL : change(threading, thread, ACTIVITY_BLOCKED, 0));
    }
    return NULL;
}

struct error *threading_adopt(struct threading *threading) {
    SCOPED(array) pid_list pids = {0};
    TRY(target_list_processes(threading->keeper.recording->target, &pids));
    for (size_t i = 0; i < pids.count; i++)
        TRY(adopt_process(threading, pids.items[i]));
    return NULL;
}

static struct error *warn_of_refusal(struct recording *recording) {
    warning_list *warnings = &recording->manifest->warnings;
    if (warning_is_listed(warnings, "waits-hidden"))
        return NULL;
    return warning_add(
        warnings, "waits-hidden", 0,
        "the system lets the collector look at no blocked thread of some process (as with "
        "kernel.yama.ptrace_scope), so its waits have times but no stacks; collect as "
        "root, or launch the target with prof-collect");
}

/* The interval varies, so that it does not fall into step with the target. */
struct error *threading_look(struct threading *threading, bool samples_switches, bool is_last,
                             uint64_t *next) {
    struct recording *recording = threading->keeper.recording;
    uint64_t began = clock_now();
    uint64_t now = began;
    for (struct followed *thread; recording->sampling && (is_last || now - began < LONGEST_LOOK) &&
                                  (thread = TAILQ_FIRST(&threading->unseen));
         now = clock_now()) {
        struct ledger *ledger = &thread->ledger;
        bool refused = false;
        set_queued(threading, thread, false);
        TRY(portrait_from_look(&threading->painter, ledger->pid, ledger->tid, &ledger->portrait,
                               &refused));
        /* A thread that is gone belongs to root in /proc, and refuses too. */
        struct proc_status status;
        if (refused && proc_read_status(ledger->tid, &status) && !status.exiting)
            TRY(warn_of_refusal(recording));
    }
    double interval = samples_switches || !recording->sampling ? RARE_LOOK_INTERVAL : LOOK_INTERVAL;
    *next = now + MAX((uint64_t)(interval * (0.5 + erand48(threading->chance))),
                      MIN(now - began, 2U * LONGEST_LOOK) * (LOOK_COST_FACTOR - 1));
    return NULL;
}

static struct error *settle(struct threading *threading, bool all_debts) {
    struct recording *recording = threading->keeper.recording;
    uint64_t now = threading->now;
    uint64_t overdue = all_debts ? UINT64_MAX : now - MIN(now, debt_term);
    for (struct followed *thread = LIST_FIRST(&threading->all), *next; thread; thread = next) {
        const struct live_thread *live =
            tracker_thread(&recording->tracker, thread->ledger.pid, thread->ledger.tid);
        next = LIST_NEXT(thread, all);
        if (live && live->exit_time) { /* and the record of that was lost */
            TRY(forget(threading, thread, recording->zero + now));
            continue;
        }
        TRY(record_times(threading, thread));
        TRY(ledger_settle(&threading->keeper, &thread->ledger, now, overdue));
    }
    for (size_t i = 0; i < threading->concurrency.count; i++)
        if (threading->concurrency.items[i])
            recorder_add_record(&recording->recorder, RECORD_CONCURRENCY,
                                &(struct trace_concurrency){i, threading->concurrency.items[i]});
    threading->concurrency.count = 0;
    return NULL;
}

struct error *threading_settle(struct threading *threading) {
    if (!threading)
        return NULL;
    TRY(advance(threading, clock_now()));
    return settle(threading, false);
}

struct error *threading_pay_debts(struct threading *threading) {
    return threading ? settle(threading, true) : NULL;
}
