/* Chooses what the perf events record and how large their rings are, within what this kernel and
 * this user allow, and opens them. */
#include "collect/sampler/backend/refusals.h"
#include "collect/sampler/perf/off_cpu.h"
#include "collect/sampler/perf/perf.h"
#include "collect/system/perf_event.h"
#include "format/support/values.h"

#include <errno.h>
#include <sys/param.h>

enum {
    DEFAULT_PERIOD = 1003009, /* nanoseconds: 997 Hz */

    /* In bytes. */
    MAX_STACK_COPY = 65528, /* a record's size has 16 bits */
    MIN_STACK_COPY = 8192,
    SMALL_STACK_COPY = 2048, /* during a burst of new threads */
    SAMPLE_OVERHEAD = 512,   /* the rest of a sample, roughly */
    MAX_RING_SIZE = 64 << 20,
    MAX_SIDEBAND_RING_SIZE = 512 << 10,

    /* How many nanoseconds' worth of samples a ring should hold. If it cannot even hold the
     * minimum, a smaller copy of the stack does less harm than the lost samples would. */
    WANTED_RING_SPAN = 125000000,
    MIN_RING_SPAN = 30000000,
    MIN_PRIVILEGED_RING_SPAN = 16000000, /* for a collector that goes before the target */
    /* Likewise, how many samples the ring of an extension should hold at least. */
    MIN_EXTENSION_SAMPLES = 16,
};

static const struct perf_extension_type *const extension_types[] = {&off_cpu_extension};

/* ---- Opening */

static uint64_t register_mask(const struct architecture *architecture) {
    uint64_t mask = UINT64_C(1) << architecture->perf_pc;
    for (unsigned i = 0; i < architecture->register_count; i++)
        mask |= UINT64_C(1) << architecture->perf_numbers[i];
    return mask;
}

static void set_attributes(struct perf *perf, const struct sampler_options *options,
                           const struct architecture *architecture) {
    const struct target *target = perf->target;
    struct perf_event_attr common = perf_event_dummy();
    common.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    common.sample_id_all = 1;
    common.read_format = READ_FORMAT_LOST;
    common.inherit = target_is_processes(target);
    common.inherit_thread = target->excludes_children;
    common.enable_on_exec = target->kind == TARGET_LAUNCH;

    struct perf_event_attr *samples = evlist_add_kind(&perf->evlist, SAMPLE_RING_SIZING);
    /* A new mapping wakes the collector at once, so that it can open the file while the process
     * lives. */
    struct perf_event_attr *sideband = evlist_add_kind(
        &perf->evlist,
        (struct ring_sizing){.divisor = 16, .max = MAX_SIDEBAND_RING_SIZE, .wakes_at_once = true});
    *sideband = common;
    sideband->mmap = sideband->mmap2 = sideband->comm = sideband->comm_exec = sideband->task = 1;
    /* A thread that is born while others are being attached to must inherit a working event. */
    sideband->disabled = target->kind != TARGET_ATTACH;

    *samples = common;
    samples->config = PERF_COUNT_SW_CPU_CLOCK;
    samples->sample_period = options->events.period ? options->events.period : DEFAULT_PERIOD;
    samples->sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;
    samples->sample_type |= PERF_SAMPLE_IDENTIFIER;
    samples->enable_on_exec &= !options->start_paused;
    samples->exclude_kernel = 0;
    samples->exclude_idle = 1;
    samples->sample_regs_user = architecture ? register_mask(architecture) : 0;
    if (options->call_graph == CALL_GRAPH_NONE)
        return;
    samples->sample_type |= PERF_SAMPLE_CALLCHAIN;
    if (!architecture)
        return;
    samples->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    samples->sample_stack_user = stack_copy_size(options->call_graph, MAX_STACK_COPY);
}

/* Opens the sampling event on the collector itself, and drops one feature after another until this
 * kernel and user can have it. */
static struct error *drop_unsupported(struct perf *perf) {
    struct perf_event_attr *samples = &perf->evlist.attributes[RING_SAMPLES];
    for (;;) {
        SCOPED(descriptor) int probe = perf_event_open(samples, 0, -1, -1, 0);
        if (probe >= 0)
            return NULL;
        if (errno == EINVAL && samples->read_format) /* before Linux 6.0 */
            samples->read_format = perf->evlist.attributes[RING_SIDEBAND].read_format = 0;
        else if (errno == EINVAL && samples->inherit_thread) /* before Linux 5.13 */
            samples->inherit_thread = perf->evlist.attributes[RING_SIDEBAND].inherit_thread = 0;
        else if ((errno == EACCES || errno == EPERM) && !samples->exclude_kernel)
            samples->exclude_kernel = samples->exclude_callchain_kernel = 1;
        else
            return explain_perf_error(errno, NULL);
    }
}

/* Samples the idle task too, if its softirqs can be told from its idling; see idle.h. */
static struct error *include_idle_task(struct perf *perf) {
    struct perf_event_attr *samples = &perf->evlist.attributes[RING_SAMPLES];
    TRY(samples->exclude_kernel ? NULL : idle_filter_load(&perf->idle));
    if (!idle_filter_is_usable(&perf->idle))
        return NULL;
    samples->exclude_idle = 0;
    perf->drops_call_chains = !(samples->sample_type & PERF_SAMPLE_CALLCHAIN);
    samples->sample_type |= PERF_SAMPLE_CALLCHAIN;
    samples->exclude_callchain_user = perf->drops_call_chains;
    return NULL;
}

static uint32_t fit_stack_copy(uint32_t wanted, uint64_t room) {
    return (uint32_t)MIN(wanted, MAX(room, (uint64_t)MIN_STACK_COPY) & ~7ULL);
}

/* True if the collector can raise its priority above the target's, as far as can be told. */
static bool is_privileged(const struct perf *perf) {
    return !geteuid() && !perf->evlist.attributes[RING_SAMPLES].exclude_kernel;
}

/* See thread_burst.h. An attached target does without, because it would take another descriptor
 * for each of its threads and CPUs. */
static uint32_t choose_small_window(const struct perf *perf, const char *kernel_release) {
    bool is_useful = perf->target->kind == TARGET_LAUNCH && !is_privileged(perf) &&
                     strverscmp(kernel_release, "6.6") < 0 &&
                     perf->evlist.attributes[RING_SAMPLES].sample_stack_user >= MIN_STACK_COPY;
    return is_useful ? SMALL_STACK_COPY : 0;
}

/* Opens the rings, and shrinks the stack copy if they turn out small. The kernel reserves the whole
 * copy for every sample, however little of it the stack fills. */
static struct error *open_rings(struct perf *perf, const struct manifest *manifest) {
    struct ring_set *rings = &perf->evlist.rings;
    struct perf_event_attr *samples = &perf->evlist.attributes[RING_SAMPLES];
    uint64_t size = MIN(samples->sample_stack_user + SAMPLE_OVERHEAD, UINT16_MAX);
    uint64_t interval = counter_set_interval(&perf->evlist.set);
    uint64_t wanted = size * MAX(WANTED_RING_SPAN / interval, 32U);
    TRY(ring_set_open(rings, (size_t)MIN(MAX(wanted, 1U << 20), (uint64_t)MAX_RING_SIZE)));
    uint32_t wanted_copy = samples->sample_stack_user;
    size_t ring_size = rings->kinds[RING_SAMPLES].size;
    uint64_t min_span = is_privileged(perf) ? MIN_PRIVILEGED_RING_SPAN : MIN_RING_SPAN;
    samples->sample_stack_user =
        fit_stack_copy(wanted_copy, ring_size / MAX(min_span / interval, 4U));
    /* A sample with registers needs at least a word of stack, even without call graphs. Otherwise
     * the recorder would take its registers for those from before an exec. */
    for (unsigned kind = FIRST_EXTENSION_RING; kind < rings->kind_count; kind++)
        if (perf->evlist.attributes[kind].sample_type & PERF_SAMPLE_STACK_USER)
            perf->evlist.attributes[kind].sample_stack_user = fit_stack_copy(
                MAX(wanted_copy, 8U), rings->kinds[kind].size / MIN_EXTENSION_SAMPLES);
    return pressure_open(&perf->pressure, rings, manifest->host.available_cpus,
                         ring_size / (samples->sample_stack_user + SAMPLE_OVERHEAD) * interval);
}

struct error *perf_open_events(struct perf *perf, const struct sampler_options *options,
                               struct manifest *manifest) {
    struct target *target = perf->target;
    set_attributes(perf, options, architecture_find(manifest->host.architecture, false));
    TRY(drop_unsupported(perf));
    TRY(target->kind == TARGET_SYSTEM ? include_idle_task(perf) : NULL);
    const struct perf_event_attr *samples = &perf->evlist.attributes[RING_SAMPLES];
    TRY(counter_set_create(&perf->evlist.set, &options->events, samples, &manifest->warnings));
    for (size_t i = 0; i < COUNT_OF(extension_types) && !perf->extension; i++)
        TRY(extension_types[i]->open(&options->events, manifest, &perf->evlist, &perf->extension));
    TRY(open_rings(perf, manifest));
    return evlist_open(&perf->evlist, target, choose_small_window(perf, manifest->host.kernel));
}
