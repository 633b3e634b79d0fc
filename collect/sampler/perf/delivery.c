/* The way of one record from a ring to the recording: which records are dropped, and what changes
 * a sample's weight or stack. */
#include "collect/sampler/perf/perf.h"
#include "collect/system/clock.h"

/* ---- Delivering records */

static void report_lost(struct perf *perf, unsigned kind, uint64_t time, uint64_t count) {
    perf->reported_lost[kind] += count;
    if (kind == RING_SAMPLES)
        recording_lose_samples(perf->sampler.recording, time, count);
    else
        recording_lose_records(perf->sampler.recording, count);
}

/* Warns if this exit is not a real one. */
static struct error *check_privileged_exec(struct recording *recording,
                                           const struct kernel_record *record) {
    const struct tracked_process *process =
        tracker_process(recording_tracker(recording), record->pid);
    warning_list *warnings = &recording_manifest(recording)->warnings;
    if (!tracker_exit_is_privileged_exec(process) || warning_is_listed(warnings, "sampling-ended"))
        return NULL;
    return warning_add(
        warnings, "sampling-ended", 0,
        "%s (pid %u) is set-user-ID or otherwise privileged, so the kernel ended "
        "sampling of it and its children; collect as root with -a, or attach with -p",
        process->name, record->pid);
}

/* True for a record that is to be dropped. The fork of a child during the attach is dropped so that
 * the child is read from /proc instead, because it may have called exec before it had events. */
static bool is_unwanted(const struct perf *perf, const struct kernel_record *record) {
    if (record->kind == KERNEL_FORK && record->time < recording_zero(perf->sampler.recording))
        return true;
    return record->kind != KERNEL_LOST && target_excludes(perf->target, record->pid);
}

/* Among busy threads one drain can last for seconds, so the window may be restored in its midst. */
static void note_small_sample(struct perf *perf, const struct kernel_record *record,
                              bool is_dropped) {
    struct timers *timers = &perf->evlist.timers;
    if (record->time < timers->window_changed)
        return;
    thread_burst_note_sample(&perf->burst, !perf->reader || is_dropped || record->sample.unread ||
                                               record->sample.stack.size > timers->small_window);
    if (!perf->disabled && clock_now() >= thread_burst_latest_end(&perf->burst))
        timers_use_small_window(timers, false);
}

/* What the reader drops and never passes on to a later sample counts as unsampled time. */
static struct error *pass_to_reader(struct perf *perf, struct kernel_record *record,
                                    bool *is_dropped) {
    bool is_cpu_time = record->kind == KERNEL_SAMPLE &&
                       counter_is_clock(&perf->evlist.set.counters.items[record->event]);
    uint64_t taken = record->kind == KERNEL_SAMPLE ? record->sample.weight : 0;
    TRY(reader_take(perf->reader, record, is_dropped));
    if (record->kind != KERNEL_SAMPLE)
        return NULL;
    uint64_t kept = *is_dropped ? 0 : record->sample.weight;
    /* An event's count is spread over the weight that is in the trace. */
    perf->evlist.totals[record->event].latest.sampled += kept - taken;
    if (is_cpu_time && perf->evlist.timers.uses_small_window)
        note_small_sample(perf, record, *is_dropped);
    if (is_cpu_time)
        recording_note_carried(perf->sampler.recording, taken, kept);
    return NULL;
}

static struct error *deliver(void *context, struct cpu_ring *ring) {
    struct perf *perf = context;
    perf->sideband.bytes += ring->kind == RING_SIDEBAND ? ring->bytes.size : 0;
    if (is_unwanted(perf, &ring->record))
        return NULL;
    if (ring->kind >= FIRST_EXTENSION_RING) {
        reader_take_switch(perf->reader, &ring->record);
        return perf->extension->type->take(perf->extension, ring);
    }
    if (evlist_is_overlap(&perf->evlist, &ring->record))
        return NULL;
    thread_burst_take(&perf->burst, &ring->record);
    bool drop = false;
    TRY(target_is_processes(perf->target) ? short_lived_take(&perf->short_lived, ring, &drop)
                                          : NULL);
    if (drop)
        return NULL;
    struct kernel_record *record = &ring->record;
    if (record->kind == KERNEL_SAMPLE) {
        unsigned factor = pressure_thin(&perf->pressure, ring);
        if (!factor)
            return NULL;
        record->sample.weight *= factor;
        evlist_resolve_sample(&perf->evlist, recording_tracker(perf->sampler.recording), record);
        if (counter_is_clock(&perf->evlist.set.counters.items[record->event]) &&
            idle_filter_drops(&perf->idle, record))
            return NULL;
        if (perf->drops_call_chains)
            record->sample.call_chain = (struct bytes){0};
    }
    /* The kernel limits the samples between two ticks. An idle CPU may have no tick for long, and
     * would stay throttled. */
    if (record->kind == KERNEL_THROTTLE && !record->pid && idle_filter_is_usable(&perf->idle)) {
        if (!perf->disabled)
            evlist_unthrottle(&perf->evlist, record->id);
        return NULL;
    }
    if (record->kind == KERNEL_LOST) {
        report_lost(perf, ring->kind, record->time, record->lost);
        return NULL;
    }
    if (record->kind == KERNEL_EXIT && target_is_processes(perf->target)) {
        if ((pid_t)record->tid == perf->target->launch.pid)
            perf->expects_end_until = record->time + NANOSECONDS_PER_SECOND;
        timers_note_exit(&perf->evlist.timers, perf->evlist.attributes[RING_SAMPLES].sample_period);
        TRY(check_privileged_exec(perf->sampler.recording, record));
    }
    bool duplicate = false;
    TRY(evlist_is_duplicate(&perf->evlist, record, &duplicate));
    bool is_dropped = duplicate;
    TRY(duplicate ? NULL : pass_to_reader(perf, record, &is_dropped));
    if (is_dropped)
        return NULL;
    recording_apply_runtimes(perf->sampler.recording, record);
    return perf->extension ? perf->extension->type->take(perf->extension, ring)
                           : recording_take(perf->sampler.recording, record);
}

struct error *perf_drain_rings(struct perf *perf) {
    pressure_begin_drain(&perf->pressure,
                         recording_tracker(perf->sampler.recording)->threads.count);
    return ring_set_drain(&perf->evlist.rings, deliver, perf);
}

void perf_report_last_losses(struct perf *perf) {
    for (unsigned kind = 0; kind < FIRST_EXTENSION_RING; kind++) {
        uint64_t lost = evlist_read_lost(&perf->evlist, kind);
        if (lost > perf->reported_lost[kind])
            report_lost(perf, kind, clock_now(), lost - perf->reported_lost[kind]);
    }
}
