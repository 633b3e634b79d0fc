#include "collect/sampler/perf/off_cpu.h"

#include "collect/system/clock.h"
#include "collect/system/perf_event.h"
#include "collect/threading/threading.h"
#include "format/support/values.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/param.h>

enum {
    /* The rate limit on switch samples, in nanoseconds: 4,000 a second over all CPUs, and after a
     * quiet time a burst of a quarter second's worth. */
    SAMPLE_INTERVAL = 250000,
    MAX_BURST = 250000000,
    /* With more inherited copies of the event than this, disabling it costs too much. */
    MAX_DISABLED_COPIES = 2048,
    /* The kernel is taken to lack the preemption flag after this many switches without it. */
    ENOUGH_SWITCHES = 16,
    MAX_SWITCH_RING_SIZE = 2 << 20, /* bytes */
};

enum {
    RING_SWITCHES = FIRST_EXTENSION_RING, /* a record of each context switch */
    RING_SWITCH_SAMPLES,                  /* samples taken at switches, which need privilege */
};

struct off_cpu {
    struct perf_extension extension; /* next_update is the next poll of blocked threads */
    struct evlist *evlist;
    struct recording *recording;
    struct threading *threading;
    bool samples_switches;
    uint64_t limited_until; /* on clock_now(); each switch sample adds SAMPLE_INTERVAL */
    bool rings_paused;      /* the rate limit has paused the rings of switch samples */
    bool events_disabled;   /* it has disabled their events too */
};

/* ---- Checking the kernel */

struct probe {
    atomic_bool is_over;
    bool has_flag;
    struct error *error;
};

/* Keeps the probing thread's CPU busy, so that its yields lead to context switches. */
static void *compete(void *context) {
    struct probe *probe = context;
    while (!probe->is_over)
        (void)sched_yield();
    return NULL;
}

/* A thread that only yields never blocks, so each of its switches should have the flag. */
static struct error *read_own_switches(struct ring_buffer *ring, bool *has_flag) {
    uint64_t deadline = clock_now() + NANOSECONDS_PER_SECOND;
    for (int switches = 0; !*has_flag && switches < ENOUGH_SWITCHES && clock_now() < deadline;) {
        struct bytes bytes;
        ring_buffer_refresh(ring);
        TRY(ring_buffer_peek(ring, &bytes));
        if (!bytes.size) {
            (void)sched_yield();
            continue;
        }
        struct kernel_record record;
        TRY(kernel_record_decode(&(struct record_shape){0}, bytes, &record));
        ring_buffer_consume(ring, bytes);
        *has_flag = record.kind == KERNEL_PREEMPTED;
        switches += record.kind == KERNEL_BLOCKED;
    }
    return NULL;
}

/* Confines the calling thread to one CPU, so call this in a thread of its own. */
static struct error *run_probe(struct probe *probe) {
    static const char action[] = "cannot try the kernel's records of switches";
    int cpu = sched_getcpu();
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((size_t)cpu, &only);
    SCOPED(ring_buffer) struct ring_buffer ring = {0};
    if (sched_setaffinity(0, sizeof only, &only) ||
        (errno = ring_buffer_open(&ring, cpu, (size_t)sysconf(_SC_PAGESIZE), 0)))
        return error_system(errno, "%s", action);
    struct perf_event_attr attributes = perf_event_dummy();
    attributes.disabled = 0;
    attributes.context_switch = 1;
    SCOPED(descriptor) int event = perf_event_open(&attributes, 0, cpu, -1, 0);
    if (event < 0 && errno == EINVAL) /* before 4.3 there are no such records at all */
        return NULL;
    pthread_t competitor = 0;
    if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, ring.descriptor) ||
        (errno = pthread_create(&competitor, NULL, compete, probe)))
        return error_system(errno, "%s", action);
    struct error *error = read_own_switches(&ring, &probe->has_flag);
    probe->is_over = true;
    (void)pthread_join(competitor, NULL);
    return error;
}

static void *run_probe_in_thread(void *context) {
    struct probe *probe = context;
    probe->error = run_probe(probe);
    return NULL;
}

static struct error *probe_preemption_flag(bool *has_flag) {
    struct probe probe = {0};
    pthread_t thread = 0;
    if ((errno = pthread_create(&thread, NULL, run_probe_in_thread, &probe)))
        return error_system(errno, "cannot start a thread");
    (void)pthread_join(thread, NULL);
    *has_flag = probe.has_flag;
    return probe.error;
}

struct error *off_cpu_check_kernel(const char *release) {
    bool has_flag = strverscmp(release, "4.17") >= 0;
    TRY(has_flag ? NULL : probe_preemption_flag(&has_flag));
    if (has_flag)
        return NULL;
    return error_new("Linux %s does not tell a thread that is preempted from one that blocks, so "
                     "waits would be wrong; use Linux 4.17 or later, or --collect hotspots",
                     release);
}

/* ---- Tracing */

static void add_switch_records(struct evlist *evlist) {
    struct perf_event_attr *records =
        evlist_add_kind(evlist, (struct ring_sizing){.divisor = 2, .max = MAX_SWITCH_RING_SIZE});
    *records = evlist->attributes[RING_SIDEBAND];
    records->mmap = records->mmap2 = records->comm = records->comm_exec = records->task = 0;
    records->context_switch = 1;
}

/* Where memory is short, these get the largest rings: they come in bursts, and a stack that their
 * window cuts cannot be read later. */
static void add_switch_samples(struct evlist *evlist) {
    evlist->rings.kinds[RING_SAMPLES].sizing.divisor *= 2;
    evlist->rings.kinds[RING_SWITCHES].sizing.divisor *= 2;
    struct perf_event_attr *samples = evlist_add_kind(evlist, SAMPLE_RING_SIZING);
    *samples = evlist->attributes[RING_SAMPLES];
    samples->config = PERF_COUNT_SW_CONTEXT_SWITCHES;
    samples->sample_period = 1;
    /* The call chain and the registers are needed even without call graphs: the kernel's frames
     * tell which system call blocks, and the registers tell on what. */
    samples->exclude_callchain_user = !(samples->sample_type & PERF_SAMPLE_CALLCHAIN);
    samples->sample_type |= PERF_SAMPLE_CALLCHAIN;
    samples->sample_type |=
        samples->sample_regs_user ? PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER : 0;
}

static struct error *open_off_cpu(const struct event_options *options,
                                  const struct manifest *manifest, struct evlist *evlist,
                                  struct perf_extension **extension) {
    if (!options->analysis->traces_off_cpu)
        return NULL;
    TRY(off_cpu_check_kernel(manifest->host.kernel));
    struct off_cpu *off_cpu = NULL;
    TRY_ALLOCATE(off_cpu, 1);
    *extension = &off_cpu->extension;
    off_cpu->extension.type = &off_cpu_extension;
    off_cpu->evlist = evlist;
    off_cpu->samples_switches = !evlist->attributes[RING_SAMPLES].exclude_kernel;
    add_switch_records(evlist);
    if (off_cpu->samples_switches)
        add_switch_samples(evlist);
    return NULL;
}

static void destroy(struct perf_extension *extension) {
    threading_destroy(((struct off_cpu *)extension)->threading);
    free(extension);
}

static struct error *start(struct perf_extension *extension, struct recording *recording,
                           struct stack_reader *stacks) {
    struct off_cpu *off_cpu = (struct off_cpu *)extension;
    off_cpu->recording = recording;
    extension->next_update = clock_now();
    TRY(threading_create(recording, stacks, &off_cpu->threading));
    if (recording_target(recording)->kind == TARGET_LAUNCH)
        return NULL;
    evlist_enable(off_cpu->evlist, RING_SWITCHES, true);
    return threading_add_existing_threads(off_cpu->threading);
}

static struct error *warn_of_loss(warning_list *warnings) {
    if (warning_is_listed(warnings, "lost-switches"))
        return NULL;
    return warning_add(warnings, "lost-switches", 0,
                       "threads switched faster than the collector could follow, so some of their "
                       "waits and times are wrong; collect as root, or with a higher ulimit -l");
}

static struct error *take(struct perf_extension *extension, const struct cpu_ring *ring) {
    struct off_cpu *off_cpu = (struct off_cpu *)extension;
    const struct kernel_record *record = &ring->record;
    if (ring->kind < RING_SWITCHES)
        return threading_take(off_cpu->threading, record);
    /* A lost switch sample does no more harm than one that the rate limit drops. */
    if (record->kind == KERNEL_LOST)
        return ring->kind == RING_SWITCHES
                   ? warn_of_loss(&recording_manifest(off_cpu->recording)->warnings)
                   : NULL;
    if (record->kind == KERNEL_SAMPLE)
        off_cpu->limited_until =
            MAX(off_cpu->limited_until + MAX_BURST, record->time) - MAX_BURST + SAMPLE_INTERVAL;
    return threading_take_switch(off_cpu->threading, record);
}

/* Takes no switch samples while they are over their rate. Pausing the rings spares the kernel the
 * copy of the stack. Disabling the event spares it the call chain too, but the kernel then has to
 * visit each thread's copy of the event on each CPU. */
static void limit_rate(struct off_cpu *off_cpu) {
    const struct recording *recording = off_cpu->recording;
    const struct ring_set *rings = &off_cpu->evlist->rings;
    bool over_limit = off_cpu->limited_until > clock_now();
    if (over_limit == off_cpu->rings_paused)
        return;
    off_cpu->rings_paused = over_limit;
    ring_set_pause(rings, RING_SWITCH_SAMPLES, over_limit);
    size_t threads = target_is_processes(recording_target(recording))
                         ? recording_tracker(recording)->threads.count
                         : 1;
    bool disables = over_limit && threads * rings->cpu_count <= MAX_DISABLED_COPIES;
    if (recording_is_sampling(recording) && disables != off_cpu->events_disabled)
        evlist_enable(off_cpu->evlist, RING_SWITCH_SAMPLES, !disables);
    off_cpu->events_disabled = disables;
}

static struct error *poll_blocked_threads(struct off_cpu *off_cpu, bool all) {
    return threading_poll_blocked(off_cpu->threading, off_cpu->samples_switches, all,
                                  &off_cpu->extension.next_update);
}

/* A second drain after a poll tells which threads woke up while they were being polled. */
static struct error *update(struct perf_extension *extension, uint64_t drained_until,
                            bool *drain_again) {
    struct off_cpu *off_cpu = (struct off_cpu *)extension;
    TRY(threading_advance(off_cpu->threading, drained_until));
    limit_rate(off_cpu);
    *drain_again = clock_now() >= extension->next_update;
    return *drain_again ? poll_blocked_threads(off_cpu, false) : NULL;
}

static struct error *prepare_flush(struct perf_extension *extension, bool all) {
    return poll_blocked_threads((struct off_cpu *)extension, all);
}

static struct error *flush(struct perf_extension *extension, bool all) {
    return threading_flush(((struct off_cpu *)extension)->threading, all);
}

const struct perf_extension_type off_cpu_extension = {
    .open = open_off_cpu,
    .describe = threading_add_events,
    .start = start,
    .take = take,
    .update = update,
    .prepare_flush = prepare_flush,
    .flush = flush,
    .destroy = destroy,
};
