/* The perf sampler's operations, and when it drains next. */
#include "collect/sampler/perf/perf.h"

#include "collect/system/clock.h"
#include "collect/system/priority.h"

#include <sys/param.h>

enum {
    /* See limit_sideband_wakeups(). */
    SIDEBAND_BURST = 256,
    SIDEBAND_INTERVAL = 2000000, /* nanoseconds */

    WINDOW_CHECK_INTERVAL = 20000000, /* nanoseconds */
};

static void destroy(struct sampler *sampler) {
    struct perf *perf = (struct perf *)sampler;
    if (perf->extension)
        perf->extension->type->destroy(perf->extension);
    pressure_cleanup(&perf->pressure);
    short_lived_cleanup(&perf->short_lived);
    if (!reader_destroy(perf->reader))
        return;
    stack_reader_destroy(sampler->stacks);
    evlist_cleanup(&perf->evlist);
    array_cleanup(&sampler->descriptors);
    free(perf);
}

/* Each side-band record wakes the collector, so that it can open a file while the process that has
 * mapped it lives. But a wakeup can preempt the target in a system call, and the scheduler then
 * charges the rest of that call to the collector. With several wakeups for each short process, the
 * samples of kernel mode would exceed the target's CPU time. So a flood is drained at intervals. */
static void limit_sideband_wakeups(struct perf *perf, uint64_t now) {
    struct sideband_flow *flow = &perf->sideband;
    if (flow->bytes && !perf->evlist.attributes[RING_SAMPLES].exclude_kernel) {
        if (now >= flow->wakeups.allowed_at)
            rate_limit_count(&flow->wakeups, now, SIDEBAND_INTERVAL, SIDEBAND_BURST);
        /* At the present rates, no ring may get more than a quarter full meanwhile. */
        uint64_t span = MIN(now - flow->last_drain, (uint64_t)SIDEBAND_INTERVAL) *
                        perf->evlist.rings.kinds[RING_SIDEBAND].size / flow->bytes;
        flow->unpolled_until =
            MIN(flow->wakeups.allowed_at, now + MIN(span, perf->pressure.ring_span) / 4);
    }
    flow->last_drain = now;
    flow->bytes = 0;
}

static void drain_no_later_than(struct sampler *sampler, uint64_t time) {
    sampler->next_drain = sampler->next_drain ? MIN(sampler->next_drain, time) : time;
}

/* Lists what the caller is to poll, and brings the next drain forward for the rings left out. */
static struct error *list_descriptors(struct perf *perf) {
    struct sampler *sampler = &perf->sampler;
    const struct ring_set *rings = &perf->evlist.rings;
    uint64_t next_drain = 0;
    int instead_of_samples = reader_descriptor(perf->reader, &next_drain);
    pressure_replace_wakeups(&perf->pressure, instead_of_samples);
    sampler->descriptors.count = 0;
    TRY(array_push(&sampler->descriptors, perf->pressure.drain_request));
    bool is_flood = clock_now() < perf->sideband.unpolled_until;
    /* The exit of a thread also wakes whoever polls a sample ring, once for each of its events. */
    bool is_left_out[MAX_RING_KINDS] = {
        [RING_SAMPLES] = is_flood || instead_of_samples >= 0,
        [RING_SIDEBAND] = is_flood,
    };
    for (size_t i = 0; i < rings->all.count; i++)
        if (!is_left_out[rings->all.items[i].kind])
            TRY(array_push(&sampler->descriptors, rings->all.items[i].buffer.descriptor));
    if (is_flood)
        drain_no_later_than(sampler, perf->sideband.unpolled_until);
    sampler->samples_send_signals =
        instead_of_samples >= 0 && clock_now() >= perf->expects_end_until;
    if (instead_of_samples < 0)
        return NULL;
    drain_no_later_than(sampler, next_drain);
    return array_push(&sampler->descriptors, instead_of_samples);
}

static struct error *open_perf(const struct sampler_options *options, struct target *target,
                               struct manifest *manifest, struct sampler **sampler) {
    struct perf *perf = NULL;
    TRY_ALLOCATE(perf, 1);
    perf->sampler.backend = &perf_backend;
    perf->target = target;
    *sampler = &perf->sampler;
    TRY(perf_open_events(perf, options, manifest));
    thread_burst_init(&perf->burst, perf->pressure.cpus, perf->pressure.ring_span);
    if (target_is_processes(target))
        short_lived_init(&perf->short_lived, &perf->evlist);

    const struct perf_event_attr *samples = &perf->evlist.attributes[RING_SAMPLES];
    manifest->sampling.kernel = !samples->exclude_kernel;
    manifest->sampling.stack_bytes = samples->sample_stack_user;
    manifest->sampling.ring_bytes = perf->evlist.rings.kinds[RING_SAMPLES].size;
    TRY(create_stack_reader(&perf->sampler, options, manifest));
    TRY(list_descriptors(perf));
    /* The reader needed the window of its own samples. The result names the largest. */
    for (unsigned kind = 0; samples->sample_stack_user && kind < MAX_RING_KINDS; kind++)
        manifest->sampling.stack_bytes =
            MAX(manifest->sampling.stack_bytes, perf->evlist.attributes[kind].sample_stack_user);
    TRY(counter_set_describe(&perf->evlist.set, manifest));
    return perf->extension ? perf->extension->type->describe(manifest) : NULL;
}

/* Events that take no samples stay enabled, so that the target is followed in a pause too. */
static void enable(struct sampler *sampler, bool enabled) {
    struct perf *perf = (struct perf *)sampler;
    perf->disabled = !enabled;
    for (unsigned kind = 0; kind < perf->evlist.rings.kind_count; kind++)
        if (perf->evlist.attributes[kind].sample_period)
            evlist_enable(&perf->evlist, kind, enabled);
    /* A burst of threads may have ended during the pause. */
    if (enabled && perf->evlist.timers.uses_small_window)
        drain_no_later_than(sampler, clock_now());
}

static struct error *start(struct sampler *sampler) {
    struct perf *perf = (struct perf *)sampler;
    struct recording *recording = sampler->recording;
    const struct target *target = perf->target;
    struct reader_inputs inputs = {&perf->evlist, sampler->stacks, recording_runtimes(recording)};
    if ((inputs.stacks || inputs.runtimes) &&
        perf->evlist.attributes[RING_SAMPLES].sample_stack_user)
        TRY(reader_create(inputs, target_is_processes(target),
                          &recording_manifest(recording)->warnings, &perf->reader));
    TRY(reader_update(perf->reader, true));
    pressure_begin_drain(&perf->pressure, perf->evlist.attached_tids.count);
    /* The events of a launched target are enabled by its exec. */
    if (target->kind != TARGET_LAUNCH)
        evlist_enable(&perf->evlist, RING_SIDEBAND, true);
    if (perf->extension) {
        TRY(perf->extension->type->start(perf->extension, recording, sampler->stacks));
        sampler->next_drain = perf->extension->next_update;
    }
    TRY(list_descriptors(perf));
    if (target->kind == TARGET_LAUNCH)
        return NULL;
    /* Have the files of attached processes opened now, while the processes are sure to exist. */
    SCOPED(array) pid_list pids = {0};
    TRY(target->kind == TARGET_ATTACH ? target_list_processes(target, &pids) : NULL);
    for (size_t i = 0; i < pids.count; i++)
        TRY(recording_track_process(recording, pids.items[i]));
    TRY(recording_await_runtimes(recording));
    /* Enabling the events of many threads takes long, and meanwhile the rings fill. */
    priority_raise();
    enable(sampler, recording_is_sampling(recording));
    return NULL;
}

static struct error *check_cpus(struct perf *perf) {
    char now[CPU_LIST_SIZE];
    perf->next_cpu_check = clock_now() + NANOSECONDS_PER_SECOND / 10;
    if (!ring_set_cpus_changed(&perf->evlist.rings, now))
        return NULL;
    perf->next_cpu_check = NO_DEADLINE;
    return warning_add(
        &recording_manifest(perf->sampler.recording)->warnings, "cpus-changed", 0,
        "the online CPUs changed from %s to %s; a CPU that is added is not sampled, "
        "nor with -a or --cgroup one that comes back, so collect again to cover them",
        perf->evlist.rings.online_cpus, now);
}

/* Switches the timer pairs if that is due, and sets the time of the next drain. */
static void switch_timers(struct perf *perf) {
    struct timers *timers = &perf->evlist.timers;
    uint64_t next_switch = 0;
    if (!perf->disabled) {
        /* A switch that is interrupted leaves threads with both timers on, or with neither. */
        if (timers_are_due(timers) && pressure_competing_threads(&perf->pressure))
            timers_postpone(timers);
        timers_switch(timers);
        next_switch = timers->next_switch;
    }
    uint64_t next_update = perf->extension ? perf->extension->next_update : 0;
    perf->sampler.next_drain =
        next_switch && next_update ? MIN(next_switch, next_update) : MAX(next_switch, next_update);
}

/* Makes the window small during a burst of new threads. Returns when to check again, or 0. */
static uint64_t update_window(struct perf *perf, uint64_t drained_until) {
    struct timers *timers = &perf->evlist.timers;
    if (!timers->small_window || perf->disabled)
        return 0;
    uint64_t now = clock_now();
    if (timers->window_changed > drained_until)
        return now;
    thread_burst_note_load(
        &perf->burst, timers->uses_small_window ? pressure_competing_threads(&perf->pressure) : 0);
    uint64_t end = thread_burst_end(&perf->burst);
    timers_use_small_window(timers, now < end);
    return now < end || !timers->is_window_settled ? now + WINDOW_CHECK_INTERVAL : 0;
}

static struct error *drain(struct sampler *sampler) {
    struct perf *perf = (struct perf *)sampler;
    bool has_totals = evlist_read_totals(&perf->evlist);
    uint64_t began = clock_now();
    TRY(perf_drain_rings(perf));
    uint64_t next_window_check = update_window(perf, began);
    if (has_totals)
        evlist_record_totals(&perf->evlist, sampler->recording);
    bool drain_again = false;
    if (perf->extension)
        TRY(perf->extension->type->update(perf->extension, began, &drain_again));
    TRY(drain_again ? perf_drain_rings(perf) : NULL);
    bool is_thinning = began < perf->pressure.thinning_until;
    bool may_add_samples =
        !perf->disabled && recording_is_sampling(sampler->recording) && !is_thinning;
    TRY(short_lived_update(&perf->short_lived, recording_tracker(sampler->recording), began,
                           may_add_samples));
    switch_timers(perf);
    if (next_window_check)
        drain_no_later_than(sampler, next_window_check);
    TRY(reader_update(perf->reader, !is_thinning));
    limit_sideband_wakeups(perf, began);
    TRY(list_descriptors(perf));
    return clock_now() >= perf->next_cpu_check ? check_cpus(perf) : NULL;
}

static struct error *prepare_extension_flush(struct perf *perf, bool all) {
    if (!perf->extension || perf->has_stopped || !recording_is_sampling(perf->sampler.recording))
        return NULL;
    TRY(drain(&perf->sampler));
    TRY(perf->extension->type->prepare_flush(perf->extension, all));
    return perf_drain_rings(perf);
}

static struct error *flush(struct sampler *sampler, bool all) {
    struct perf *perf = (struct perf *)sampler;
    /* If a pause is beginning, what is held back now will be recorded as it is. */
    TRY(prepare_extension_flush(perf, all || perf->disabled));
    TRY(pressure_warn(&perf->pressure, &recording_manifest(sampler->recording)->warnings));
    return perf->extension ? perf->extension->type->flush(perf->extension, all) : NULL;
}

static struct error *stop(struct sampler *sampler) {
    struct perf *perf = (struct perf *)sampler;
    TRY(prepare_extension_flush(perf, true));
    for (unsigned kind = 0; kind < perf->evlist.rings.kind_count; kind++)
        evlist_enable(&perf->evlist, kind, false);
    perf->disabled = perf->has_stopped = true;
    /* Make the last drain check the CPUs and read the totals. */
    if (perf->next_cpu_check != NO_DEADLINE)
        perf->next_cpu_check = 0;
    perf->evlist.next_totals_read = 0;
    TRY(drain(sampler));
    perf_report_last_losses(perf);
    return NULL;
}

const struct sampler_backend perf_backend = {
    .name = "perf",
    .open = open_perf,
    .start = start,
    .enable = enable,
    .drain = drain,
    .flush = flush,
    .stop = stop,
    .destroy = destroy,
};
