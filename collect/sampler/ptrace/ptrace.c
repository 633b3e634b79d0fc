/* The ptrace sampler, for where perf_event is denied. It sees no kernel stacks: time in the kernel
 * goes to the function that made the call.
 *
 * A thread of its own does the tracing, so the main loop never waits for the target. In rounds at
 * uneven intervals, it scans the target's threads and stops those that are running. A sample weighs
 * the CPU time that its thread has used since the sample before, up to a bound; the rest stays
 * unsampled. The tracing thread never waits for one thread while another is stopped. */
#include "collect/sampler/backend/backend.h"
#include "collect/sampler/backend/refusals.h"
#include "collect/sampler/ptrace/thread_list.h"
#include "collect/sampler/ptrace/tracer.h"
#include "collect/system/clock.h"
#include "collect/system/priority.h"
#include "format/events/events.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/param.h>

/* Times are in nanoseconds. */
enum {
    DEFAULT_PERIOD = 9900990, /* 101 Hz */
    MAX_WAIT = 20000000,      /* until the tracing thread checks `ending` again */
    MAX_LATENESS = 80000,     /* of a wakeup that counts as on time */
    RETRY_DELAY = 400000,     /* after a late wakeup */
    /* The CPUs count as overloaded if a round finds this many threads runnable but not running. */
    OVERLOAD_THREADS = 8,
    /* A process is not stopped before it has used this much CPU time. Most call exec within it, and
     * a set-user-ID program that is started while it is traced would not get its privilege. */
    MIN_PROCESS_RUNTIME = 2000000,
    /* The bound on a sample's weight, in intervals. A thread that runs in short bursts is caught by
     * chance, on average once per interval of its CPU time. The bound costs it a quarter of a
     * percent of its time. */
    MAX_INTERVALS = 6,
    SCAN_COST_FACTOR = 10 /* scanning takes at most 1/SCAN_COST_FACTOR of a CPU */
};

struct ptrace_sampler {
    struct sampler sampler;
    pthread_t thread;
    bool running; /* the tracing thread has yet to be joined */

    /* These fields are constant while the tracing thread runs. */
    uint64_t period;
    uint32_t stack_size; /* bytes that a sample copies */
    pid_t child;         /* the launched target, or 0 */

    /* These are shared by both threads. */
    struct record_queue queue;
    atomic_bool enabled;
    atomic_bool ending;
    _Atomic uint32_t refused;        /* a process that could not be seized, or 0 */
    _Atomic(struct error *) failure; /* what ended the tracing thread */

    /* These belong to the tracing thread while it runs. */
    struct thread_list list;
    struct tracer tracer;
    struct capture capture;
    struct buffer whole_stack; /* of the last sample, if the capture could not hold it */
    runtime_frame_list runtime_frames;
    unsigned short random_state[3];
    size_t runnable;   /* threads that this round has found waiting for a CPU */
    bool overloaded;   /* the round before found at least OVERLOAD_THREADS */
    uint64_t interval; /* between rounds: the period, or more while rounds are costly */
};

/* ---- The tracing thread */

/* Reads all that needs the thread to be stopped. The kind of `record` becomes KERNEL_SAMPLE only
 * if a sample is taken. */
static struct error *read_sample(struct ptrace_sampler *ptrace, struct listed_thread *thread,
                                 struct kernel_record *record) {
    struct listed_process *process = thread->process;
    struct proc_stat status;
    if (!ptrace->enabled || !schedstat_read(process->pid, thread->tid, &thread->seen))
        return NULL;
    /* A thread that calls exec takes the main thread's id, and brings its own runtime along, which
     * may be lower. */
    uint64_t unsampled = thread->seen.runtime - MIN(thread->accounted, thread->seen.runtime);
    thread->accounted = thread->seen.runtime;
    /* Preemption takes the CPU away at a random instruction, which makes a fair sample. A thread
     * that gave it up in a system call would bias the profile towards that call. */
    if (thread->was_runnable && thread_is_in_syscall(process->pid, thread->tid))
        return NULL;
    if (!unsampled || !proc_read_thread_stat(process->pid, thread->tid, &status) ||
        !tracer_capture(&ptrace->capture, thread->tid, ptrace->stack_size, &record->sample))
        return NULL;
    record->kind = KERNEL_SAMPLE;
    record->pid = process->pid;
    record->cpu = status.cpu;
    struct stack_reader *stacks = ptrace->sampler.stacks;
    if (stacks && stack_reader_check(stacks, record, true, &(uint64_t){0}) == COPY_CUT)
        record->sample.unread = stack_reader_read(stacks, record, &ptrace->whole_stack);
    SCOPED(runtime_process)
    struct runtime_process *runtime =
        runtimes_hold(recording_runtimes(ptrace->sampler.recording), record);
    if (runtime)
        (void)runtime_process_read(runtime, record, 0, &ptrace->runtime_frames);
    record->sample.weight = MIN(unsampled, MAX_INTERVALS * ptrace->interval);
    return thread_list_refresh(&ptrace->list, thread, &status);
}

static struct error *handle_stop(struct ptrace_sampler *ptrace, const struct ptrace_stop *stop) {
    struct listed_thread *thread = map_get_pointer(&ptrace->list.threads, stop->tid, 0);
    struct kernel_record record = {.tid = stop->tid};
    struct error *error = thread && !stop->ended ? read_sample(ptrace, thread, &record) : NULL;
    tracer_release(stop);
    if (error || record.kind != KERNEL_SAMPLE)
        return error;
    return record_queue_push(&ptrace->queue, record);
}

/* Handles all threads that have stopped. It waits only for the first. */
static struct error *handle_stops(struct ptrace_sampler *ptrace, uint64_t timeout) {
    for (struct ptrace_stop stop; tracer_next_stop(&ptrace->tracer, timeout, &stop); timeout = 0)
        TRY(handle_stop(ptrace, &stop));
    return NULL;
}

/* A runnable thread stops only when it next gets a CPU, and stays seized until then, so it is
 * normally left alone. But on overloaded CPUs nearly all threads are runnable, and nearly all the
 * time would go unsampled without them. */
static bool should_stop(struct ptrace_sampler *ptrace, struct listed_thread *thread,
                        struct own_wakeup wakeup) {
    enum thread_state state = thread_state_read(thread->process->pid, thread->tid, wakeup);
    thread->was_runnable = state == THREAD_RUNNABLE;
    ptrace->runnable += thread->was_runnable;
    return state == THREAD_RUNNING || (thread->was_runnable && ptrace->overloaded);
}

/* Asks a thread to stop if it is to be sampled. Asking again does no harm to one that has yet to
 * stop. */
static void request_stop(struct ptrace_sampler *ptrace, struct listed_thread *thread,
                         struct own_wakeup wakeup) {
    uint32_t pid = thread->process->pid;
    if (!ptrace->enabled) {
        thread->accounted = thread->seen.runtime;
        return;
    }
    if ((thread->tid == pid && thread->seen.runtime < MIN_PROCESS_RUNTIME) ||
        !should_stop(ptrace, thread, wakeup))
        return;
    int number = tracer_interrupt(&ptrace->tracer, thread->tid);
    struct proc_stat status;
    if ((number != EPERM && number != EACCES) ||
        !proc_read_thread_stat(pid, thread->tid, &status) || status.exiting)
        return;
    thread->accounted = thread->seen.runtime;
    ptrace->refused = pid;
}

static struct error *run_round(struct ptrace_sampler *ptrace) {
    struct own_wakeup wakeup = own_wakeup_read();
    uint64_t before = clock_thread_cpu();
    TRY(thread_list_scan(&ptrace->list));
    uint64_t min_interval = (clock_thread_cpu() - before) * SCAN_COST_FACTOR;
    ptrace->overloaded = ptrace->runnable >= OVERLOAD_THREADS;
    ptrace->runnable = 0;
    for (size_t i = 0; i < ptrace->list.active.count; i++) {
        request_stop(ptrace, ptrace->list.active.items[i], wakeup);
        TRY(handle_stops(ptrace, 0));
    }
    /* The scheduler lets us preempt the target only while we use little CPU time, which a slow CPU
     * puts at risk. So unless the CPUs are overloaded anyway, the whole round's cost counts. */
    if (!ptrace->overloaded)
        min_interval = (clock_thread_cpu() - before) * SCAN_COST_FACTOR;
    ptrace->interval = MAX(ptrace->period, (3 * ptrace->interval + min_interval) / 4);
    return NULL;
}

static struct error *handle_stops_until(struct ptrace_sampler *ptrace, uint64_t due) {
    for (uint64_t now; !ptrace->ending && (now = clock_now()) < due;)
        TRY(handle_stops(ptrace, MIN(due - now, (uint64_t)MAX_WAIT)));
    return NULL;
}

/* Varies a time at random by up to half, so that sampling does not lock step with a periodic
 * target. */
static uint64_t jitter(struct ptrace_sampler *ptrace, uint64_t time) {
    return (uint64_t)((0.5 + erand48(ptrace->random_state)) * (double)time);
}

/* A late wakeup means that we got the CPU where another thread yielded it, and not at a random
 * instruction of its code. So this sleeps again, for up to an interval, until it wakes on time. */
static struct error *await_round(struct ptrace_sampler *ptrace, uint64_t due) {
    for (uint64_t last = due + ptrace->interval; !ptrace->ending;) {
        TRY(handle_stops_until(ptrace, due));
        uint64_t now = clock_now();
        if (now < due + MAX_LATENESS || now >= last)
            break;
        due = now + jitter(ptrace, RETRY_DELAY);
    }
    return NULL;
}

static struct error *run_rounds(struct ptrace_sampler *ptrace) {
    ptrace->interval = ptrace->period;
    for (uint64_t due = clock_now(); !ptrace->ending;) {
        TRY(run_round(ptrace));
        TRY(handle_stops(ptrace, 0));
        due = MAX(due + jitter(ptrace, ptrace->interval), clock_now());
        TRY(await_round(ptrace, due));
    }
    return NULL;
}

/* When this thread ends, the kernel releases any thread that it still holds. */
static void *run_tracing_thread(void *context) {
    struct ptrace_sampler *ptrace = context;
    /* While this thread waits for a CPU, so may a target thread that it has stopped. */
    priority_raise();
    struct error *error = tracer_open(&ptrace->tracer, ptrace->child);
    if (!error) {
        error = run_rounds(ptrace);
        tracer_close(&ptrace->tracer);
    }
    ptrace->failure = error;
    return NULL;
}

/* ---- The backend, in the main thread */

static void end_tracing_thread(struct ptrace_sampler *ptrace) {
    ptrace->ending = true;
    if (ptrace->running)
        (void)pthread_join(ptrace->thread, NULL);
    ptrace->running = false;
}

static void destroy(struct sampler *sampler) {
    struct ptrace_sampler *ptrace = (struct ptrace_sampler *)sampler;
    end_tracing_thread(ptrace);
    error_destroy(ptrace->failure);
    thread_list_cleanup(&ptrace->list);
    record_queue_cleanup(&ptrace->queue);
    buffer_cleanup(&ptrace->whole_stack);
    array_cleanup(&ptrace->runtime_frames);
    stack_reader_destroy(sampler->stacks);
    array_cleanup(&sampler->descriptors);
    free(ptrace);
}

static struct error *check_process(uint32_t pid) {
    uint32_t tracer = proc_read_status_pid(pid, "TracerPid");
    if (tracer)
        return error_new("ptrace is denied: pid %u is already traced by pid %u; end that debugger "
                         "or tracer",
                         pid, tracer);
    return tracer_probe_process(pid) ? explain_ptrace_error(pid) : NULL;
}

struct error *ptrace_backend_check(const struct target *target, const struct manifest *manifest) {
    if (!target_is_processes(target))
        return error_new("the ptrace sampler cannot sample a cgroup or the whole system; name "
                         "processes with -p, or use --sampler perf");
    if (!architecture_find(manifest->host.architecture, false))
        return error_new("the ptrace sampler does not know the registers of %s; use --sampler perf",
                         manifest->host.architecture);
    if (tracer_probe_calls())
        return explain_ptrace_error(0);
    for (size_t i = 0; i < target->attached.count; i++)
        if (target->attached.items[i].is_named)
            TRY(check_process(target->attached.items[i].pid));
    return target->launch.pid ? check_process((uint32_t)target->launch.pid) : NULL;
}

static struct error *add_descendants(struct target *target) {
    TRY(target_find_descendants(target));
    for (size_t i = 0; i < target->attached.count; i++) {
        struct attached_process *process = &target->attached.items[i];
        struct error *refusal = process->is_named ? NULL : check_process(process->pid);
        TRY(refusal ? target_deny(target, process, refusal) : NULL);
    }
    return NULL;
}

static struct error *open_ptrace(const struct sampler_options *options, struct target *target,
                                 struct manifest *manifest, struct sampler **sampler) {
    TRY(ptrace_backend_check(target, manifest));
    TRY(add_descendants(target));
    struct ptrace_sampler *ptrace = NULL;
    TRY_ALLOCATE(ptrace, 1);
    ptrace->sampler.backend = &ptrace_backend;
    *sampler = &ptrace->sampler;
    TRY(record_queue_open(&ptrace->queue));
    TRY(array_push(&ptrace->sampler.descriptors, ptrace->queue.eventfd));

    ptrace->period = options->events.period ? options->events.period : DEFAULT_PERIOD;
    ptrace->child = target->launch.pid;
    thread_list_init(&ptrace->list, &ptrace->queue);
    ptrace->stack_size = stack_copy_size(options->call_graph, MAX_CAPTURED_STACK);
    manifest->sampling.stack_bytes = ptrace->stack_size;
    TRY(create_stack_reader(&ptrace->sampler, options, manifest));
    return event_add_to_manifest(manifest, EVENT_CPU_TIME, ptrace->period);
}

static void enable(struct sampler *sampler, bool enabled) {
    ((struct ptrace_sampler *)sampler)->enabled = enabled;
}

/* In this order, the list notices any exec that comes after the recording has read the mappings. */
static struct error *add_root(struct ptrace_sampler *ptrace, struct recording *recording,
                              uint32_t pid) {
    TRY(thread_list_add_root(&ptrace->list, pid));
    return recording_track_process(recording, pid);
}

static struct error *start(struct sampler *sampler) {
    struct ptrace_sampler *ptrace = (struct ptrace_sampler *)sampler;
    struct recording *recording = sampler->recording;
    const struct target *target = recording_target(recording);
    if (target->launch.pid)
        TRY(add_root(ptrace, recording, (uint32_t)target->launch.pid));
    struct thread_list *list = &ptrace->list;
    for (size_t i = 0; i < target->attached.count; i++) {
        const struct attached_process *process = &target->attached.items[i];
        TRY(process->is_denied || process->ended
                ? thread_list_ignore(list, process->pid, process->last.parent_pid)
                : add_root(ptrace, recording, process->pid));
    }
    TRY(target->excludes_children ? NULL : thread_list_follow_children(list));
    TRY(recording_await_runtimes(recording));
    enable(sampler, recording_is_sampling(recording));
    int number = pthread_create(&ptrace->thread, NULL, run_tracing_thread, ptrace);
    if (number)
        return error_advise(error_system(number, "cannot start the ptrace sampler's thread"),
                            "raise the limit on processes (ulimit -u)");
    ptrace->running = true;
    return NULL;
}

static struct error *warn_of_refusal(uint32_t pid, warning_list *warnings) {
    if (!pid || warning_is_listed(warnings, "sampling-ended"))
        return NULL;
    return warning_add(
        warnings, "sampling-ended", 0,
        "pid %u could not be traced, because it is privileged, is traced by another, "
        "or is an orphan under kernel.yama.ptrace_scope; collect as root, with "
        "--sampler perf",
        pid);
}

static struct error *drain(struct sampler *sampler) {
    struct ptrace_sampler *ptrace = (struct ptrace_sampler *)sampler;
    struct recording *recording = sampler->recording;
    TRY(record_queue_drain(&ptrace->queue, recording));
    TRY(warn_of_refusal(ptrace->refused, &recording_manifest(recording)->warnings));
    return atomic_exchange(&ptrace->failure, NULL);
}

static struct error *stop(struct sampler *sampler) {
    end_tracing_thread((struct ptrace_sampler *)sampler);
    return drain(sampler);
}

const struct sampler_backend ptrace_backend = {
    .name = "ptrace",
    .open = open_ptrace,
    .start = start,
    .enable = enable,
    .drain = drain,
    .stop = stop,
    .destroy = destroy,
};
