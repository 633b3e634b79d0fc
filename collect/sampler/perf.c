/* Samples through perf_event: the kernel interrupts a thread, and copies its registers and the top
 * of its stack into a ring. The target is never stopped. */
#include "collect/clock.h"
#include "collect/intake.h"
#include "collect/sampler/channels.h"
#include "collect/sampler/denial.h"
#include "collect/sampler/sampler.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/param.h>

enum {
    DEFAULT_PERIOD = 1003009, /* 997 Hz */
    LARGEST_WINDOW = 65528,   /* a record's size has 16 bits */
    SMALLEST_WINDOW = 8192,
    LEAF_WINDOW = 1024, /* with frame pointers, enough to step out of a function that has none */
    SAMPLE_OVERHEAD = 512,
    LARGEST_RING = 64 << 20,
    WANTED_SLACK = 125000000, /* nanoseconds of samples that a ring should hold */
    LEAST_SLACK = 30000000,   /* with less, a smaller window does less harm than the losses */
};

/* PERF_FORMAT_LOST, which headers before Linux 6.0 lack. */
enum {
    READ_LOST = 1 << 4
};

struct event {
    int descriptor;
    enum channel_kind kind;
};

struct perf {
    struct sampler sampler;
    struct target *target;
    struct channels channels;
    struct perf_event_attr attributes[CHANNEL_KINDS];
    ARRAY(struct event) events;
    struct recording *recording;      /* while it is drained */
    uint64_t reported[CHANNEL_KINDS]; /* losses that records have told of */
};

static void destroy(struct sampler *sampler) {
    struct perf *perf = (struct perf *)sampler;
    for (size_t i = 0; i < perf->events.count; i++)
        descriptor_cleanup(&perf->events.items[i].descriptor);
    array_cleanup(&perf->events);
    channels_cleanup(&perf->channels);
    array_cleanup(&sampler->descriptors);
    free(perf);
}

static uint64_t register_mask(const struct architecture *architecture) {
    uint64_t mask = UINT64_C(1) << architecture->perf_pc;
    for (unsigned i = 0; i < architecture->register_count; i++)
        mask |= UINT64_C(1) << architecture->perf_numbers[i];
    return mask;
}

static void describe_events(struct perf *perf, const struct settings *settings,
                            const struct architecture *architecture) {
    struct perf_event_attr common = idle_event();
    common.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    common.sample_id_all = 1;
    common.read_format = READ_LOST;
    common.inherit = 1;
    common.enable_on_exec = 1;

    struct perf_event_attr *tasks = &perf->attributes[CHANNEL_TASKS];
    *tasks = common;
    tasks->mmap = tasks->mmap2 = tasks->comm = tasks->comm_exec = tasks->task = 1;

    struct perf_event_attr *samples = &perf->attributes[CHANNEL_SAMPLES];
    *samples = common;
    samples->config = PERF_COUNT_SW_CPU_CLOCK;
    samples->sample_period = settings->period ? settings->period : DEFAULT_PERIOD;
    samples->sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;
    samples->exclude_kernel = 0;
    samples->exclude_idle = 1;
    if (settings->call_graph == CALL_GRAPH_NONE)
        return;
    samples->sample_type |= PERF_SAMPLE_CALLCHAIN;
    if (!architecture)
        return;
    samples->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    samples->sample_regs_user = register_mask(architecture);
    samples->sample_stack_user =
        settings->call_graph == CALL_GRAPH_FP ? LEAF_WINDOW : LARGEST_WINDOW;
}

/* Tries the sampling event on the collector itself, and drops what this kernel or user lacks. */
static struct error *negotiate(struct perf *perf) {
    struct perf_event_attr *samples = &perf->attributes[CHANNEL_SAMPLES];
    for (;;) {
        SCOPED(descriptor) int trial = perf_event_open(samples, 0, -1, 0);
        if (trial >= 0)
            return NULL;
        if (errno == EINVAL && samples->read_format)
            samples->read_format = perf->attributes[CHANNEL_TASKS].read_format = 0;
        else if ((errno == EACCES || errno == EPERM) && !samples->exclude_kernel)
            samples->exclude_kernel = samples->exclude_callchain_kernel = 1;
        else
            return denial_of_events(errno);
    }
}

/* The kernel sets the whole window aside for every sample, however little of it the stack fills. */
static struct error *open_channels(struct perf *perf) {
    struct perf_event_attr *samples = &perf->attributes[CHANNEL_SAMPLES];
    uint64_t size = MIN(samples->sample_stack_user + SAMPLE_OVERHEAD, UINT16_MAX);
    uint64_t wanted = size * MAX(WANTED_SLACK / samples->sample_period, 32U);
    TRY(channels_open(&perf->channels, (size_t)MIN(MAX(wanted, 1U << 20), (uint64_t)LARGEST_RING)));
    uint64_t room = perf->channels.ring_size / MAX(LEAST_SLACK / samples->sample_period, 4U);
    samples->sample_stack_user =
        (uint32_t)MIN(samples->sample_stack_user, MAX(room, (uint64_t)SMALLEST_WINDOW) & ~7ULL);
    for (size_t kind = 0; kind < CHANNEL_KINDS; kind++)
        perf->channels.shapes[kind] = (struct record_shape){
            perf->attributes[kind].sample_type, perf->attributes[kind].sample_regs_user, true};
    for (size_t i = 0; i < perf->channels.all.count; i++)
        TRY(array_push(&perf->sampler.descriptors, perf->channels.all.items[i].ring.descriptor));
    return NULL;
}

/* An inherited event needs a ring for each CPU, and so a descriptor for each. */
static struct error *follow(struct perf *perf, pid_t tid) {
    TRY(array_reserve(&perf->events, perf->channels.all.count));
    for (size_t i = 0; i < perf->channels.all.count; i++) {
        const struct channel *channel = &perf->channels.all.items[i];
        int descriptor = perf_event_open(&perf->attributes[channel->kind], tid, channel->cpu, 0);
        if (descriptor < 0)
            return denial_of_events(errno);
        perf->events.items[perf->events.count++] = (struct event){descriptor, channel->kind};
        if (ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, channel->ring.descriptor))
            return denial_of_events(errno);
    }
    return NULL;
}

static struct error *open_perf(const struct settings *settings, struct target *target,
                               struct manifest *manifest, struct sampler **sampler) {
    struct perf *perf = NULL;
    TRY_ALLOCATE(perf, 1);
    perf->sampler.type = &perf_sampler;
    perf->target = target;
    *sampler = &perf->sampler;
    describe_events(perf, settings, architecture_find(manifest->host.architecture, false));
    TRY(negotiate(perf));
    TRY(open_channels(perf));
    TRY(follow(perf, target->launch.pid));

    const struct perf_event_attr *samples = &perf->attributes[CHANNEL_SAMPLES];
    manifest->sampling.kernel = !samples->exclude_kernel;
    manifest->sampling.stack_bytes = samples->sample_stack_user;
    manifest->sampling.ring_bytes = perf->channels.ring_size;
    return manifest_add_event(manifest, CPU_TIME_EVENT, UNIT_NANOSECONDS, samples->sample_period);
}

static struct error *start(struct sampler *sampler, struct recording *recording) {
    (void)sampler;
    (void)recording;
    return NULL;
}

static void lose(struct perf *perf, enum channel_kind kind, uint64_t time, uint64_t count) {
    perf->reported[kind] += count;
    if (kind == CHANNEL_SAMPLES)
        intake_lose_samples(perf->recording, time, count);
    else
        intake_lose_records(perf->recording, count);
}

static struct error *deliver(void *context, const struct channel *channel) {
    struct perf *perf = context;
    const struct kernel_record *record = &channel->record;
    if (record->kind != KERNEL_LOST)
        return intake_take(perf->recording, record);
    lose(perf, channel->kind, record->time, record->lost);
    return NULL;
}

static struct error *drain(struct sampler *sampler, struct recording *recording) {
    struct perf *perf = (struct perf *)sampler;
    perf->recording = recording;
    return channels_drain(&perf->channels, deliver, perf);
}

/* A loss is announced with the next record that fits, and at the end there may be none. */
static void count_last_losses(struct perf *perf) {
    uint64_t lost[CHANNEL_KINDS] = {0};
    for (size_t i = 0; i < perf->events.count; i++) {
        uint64_t values[2];
        if (read(perf->events.items[i].descriptor, values, sizeof values) == sizeof values)
            lost[perf->events.items[i].kind] += values[1];
    }
    for (enum channel_kind kind = 0; kind < CHANNEL_KINDS; kind++)
        if (lost[kind] > perf->reported[kind])
            lose(perf, kind, clock_now(), lost[kind] - perf->reported[kind]);
}

static struct error *stop(struct sampler *sampler, struct recording *recording) {
    struct perf *perf = (struct perf *)sampler;
    for (size_t i = 0; i < perf->events.count; i++)
        (void)ioctl(perf->events.items[i].descriptor, PERF_EVENT_IOC_DISABLE, 0);
    TRY(drain(sampler, recording));
    count_last_losses(perf);
    return NULL;
}

const struct sampler_type perf_sampler = {"perf", open_perf, start, drain, stop, destroy};
