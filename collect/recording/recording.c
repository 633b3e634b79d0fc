#include "collect/recording/recording.h"

#include "collect/recording/tracking.h"
#include "collect/system/clock.h"
#include "format/events/events.h"
#include "format/support/values.h"

#include <sys/param.h>

/* The target's CPU time is read for each chunk, and more often early on, so that a short run's
 * timeline shows when time went unsampled. */
enum {
    MIN_READING_INTERVAL = 50000000, /* nanoseconds */
    READING_AGE_FACTOR = 16,         /* the next is due after 1/16 of the time so far */
    READING_COST_FACTOR = 1000       /* the additional ones take at most 1/1000 of the time */
};

/* ---- Opening and closing */

static struct error *put_symbols(void *writer, struct buffer *records) {
    return trace_writer_put_symbols(writer, records);
}

static struct error *open_result(struct recording *recording, struct manifest *manifest,
                                 const char *directory) {
    recording->manifest = manifest;
    recorder_init(&recording->recorder, &recording->tracker, (struct recorder_hooks){0});
    TRY(moved_code_create(&recording->tracker, recording->modules, &recording->recorder,
                          &manifest->warnings, &recording->moved));
    TRY(trace_writer_create(directory, manifest->sampling.keep_nanoseconds, &recording->writer));
    return bundler_create(&recording->recorder, directory, manifest->sampling.bundle,
                          (struct symbol_output){put_symbols, recording->writer},
                          &recording->bundler);
}

struct error *recording_create(struct manifest *manifest, struct target *target,
                               const char *directory, struct recording **recording) {
    TRY_ALLOCATE(*recording, 1);
    TRY(tracking_open(*recording, manifest, target));
    return open_result(*recording, manifest, directory);
}

static struct error *set_time_zero(struct recording *recording) {
    SCOPED(cpu_reading) struct cpu_reading before = {0};
    TRY(target_read_cpu_time(recording->target, &recording->tracker, &before));
    TRY(cpu_intervals_end(&recording->intervals, &recording->dispatcher, &before, 0, 0, false));
    recording->recorder.zero = clock_now();
    recording->next_cpu_reading = recording->recorder.zero + MIN_READING_INTERVAL;
    recording->wall_zero = clock_wall();
    recording->manifest->start_seconds = recording->wall_zero / NANOSECONDS_PER_SECOND;
    recording->manifest->start_nanoseconds = recording->wall_zero % NANOSECONDS_PER_SECOND;
    bundler_begin(recording->bundler, recording->wall_zero);
    return NULL;
}

struct error *recording_begin(struct recording *recording, bool paused) {
    TRY(set_time_zero(recording));
    recording->sampling = true;
    if (paused)
        recording_add_marker(recording, MARKER_PAUSE, NULL);
    return NULL;
}

/* The files of a whole system take so long to open that the rings would overflow meanwhile. */
struct error *recording_await_runtimes(struct recording *recording) {
    if (recording->runtimes && target_is_processes(recording->target))
        TRY(module_table_await_runtimes(recording->modules));
    return set_time_zero(recording);
}

void recording_destroy(struct recording *recording) {
    if (!recording)
        return;
    moved_code_destroy(recording->moved);
    bundler_destroy(recording->bundler);
    trace_writer_destroy(recording->writer);
    recorder_cleanup(&recording->recorder);
    cpu_intervals_cleanup(&recording->intervals);
    tracking_cleanup(recording);
    free(recording);
}

/* ---- What other stages read */

struct target *recording_target(const struct recording *recording) {
    return recording->target;
}

struct manifest *recording_manifest(const struct recording *recording) {
    return recording->manifest;
}

const struct tracker *recording_tracker(const struct recording *recording) {
    return &recording->tracker;
}

const struct dispatcher *recording_dispatcher(const struct recording *recording) {
    return &recording->dispatcher;
}

bool recording_is_sampling(const struct recording *recording) {
    return recording->sampling;
}

uint64_t recording_zero(const struct recording *recording) {
    return recording->recorder.zero;
}

uint64_t recording_time(const struct recording *recording, uint64_t clock) {
    return recorder_time(&recording->recorder, clock);
}

bool recording_is_cpu_time(const struct recording *recording, uint32_t event) {
    return !strcmp(recording->manifest->events.items[event].name,
                   event_by_id(EVENT_CPU_TIME)->name);
}

/* ---- What samplers deliver */

static struct error *flush_if_full(struct recording *recording) {
    return recorder_is_full(&recording->recorder) ? recording_flush(recording) : NULL;
}

struct error *recording_take(struct recording *recording, const struct kernel_record *record) {
    if (record->kind != KERNEL_SAMPLE) {
        /* All processes outside our PID namespace have pid 0, so they cannot be told apart. */
        bool is_usable = record->pid || record->kind == KERNEL_THROTTLE;
        TRY(is_usable ? dispatcher_take(&recording->dispatcher, record) : NULL);
        return record->kind == KERNEL_EXIT && recording->sampling &&
                       target_is_processes(recording->target)
                   ? cpu_intervals_note_exit(&recording->intervals, &recording->dispatcher, record)
                   : NULL;
    }
    if (!recording->sampling)
        return NULL;
    TRY(dispatcher_take(&recording->dispatcher, record));
    recording->sampler_samples++;
    if (recording_is_cpu_time(recording, record->event))
        recording->sampled_time += record->sample.weight;
    return flush_if_full(recording);
}

struct error *recording_add_sample(struct recording *recording, uint32_t pid, uint32_t tid,
                                   const struct sample_header *header,
                                   const struct raw_sample *sample) {
    TRY(dispatcher_add_sample(&recording->dispatcher, pid, tid, header, sample));
    return flush_if_full(recording);
}

void recording_add_record(struct recording *recording, enum record_type type, const void *fields) {
    recorder_add_record(&recording->recorder, type, fields);
}

void recording_lose_samples(struct recording *recording, uint64_t clock, uint64_t count) {
    recorder_add_loss(&recording->recorder, recording_time(recording, clock), count);
}

void recording_note_carried(struct recording *recording, uint64_t taken, uint64_t kept) {
    uint64_t carried = recording->intervals.carried + taken;
    recording->intervals.carried = carried - MIN(carried, kept);
}

/* ---- Steps of the main loop */

void recording_add_marker(struct recording *recording, enum marker_kind kind, const char *text) {
    struct trace_marker marker = {recording_time(recording, clock_now()), kind, 0, text};
    recorder_add_record(&recording->recorder, RECORD_MARKER, &marker);
    if (kind == MARKER_PAUSE || kind == MARKER_RESUME)
        recording->sampling = kind == MARKER_RESUME;
}

struct error *recording_poll(struct recording *recording) {
    if (recording->sampling && clock_now() >= recording->next_cpu_reading)
        TRY(recording_count_cpu_time(recording));
    TRY(module_table_poll(recording->modules));
    TRY(moved_code_poll(recording->moved));
    TRY(bundler_poll(recording->bundler));
    return trace_writer_poll(recording->writer);
}

struct error *recording_count_cpu_time(struct recording *recording) {
    uint64_t began = clock_thread_cpu();
    SCOPED(cpu_reading) struct cpu_reading reading = {0};
    TRY(target_read_cpu_time(recording->target, &recording->tracker, &reading));
    struct trace_usage *usage = &recording->recorder.usage;
    uint64_t now = recording_time(recording, clock_now());
    TRY(cpu_intervals_end(&recording->intervals, &recording->dispatcher, &reading, usage->end, now,
                          recording->sampling));
    uint64_t delay =
        MAX(now / READING_AGE_FACTOR, (clock_thread_cpu() - began) * READING_COST_FACTOR);
    recording->next_cpu_reading = clock_now() + MAX(delay, (uint64_t)MIN_READING_INTERVAL);
    if (recording->sampling) {
        usage->user += reading.used.user;
        usage->system += reading.used.system;
    } else {
        usage->paused += now - usage->end;
    }
    usage->end = now;
    return NULL;
}

static struct error *write_chunk(struct recording *recording) {
    TRY(trace_writer_put_symbols(recording->writer, &recording->recorder.runtime_names));
    usage_add(&recording->total, &recording->recorder.usage);
    struct chunk_draft draft;
    struct error *error = recorder_take_chunk(&recording->recorder, &draft);
    if (!error)
        error = trace_writer_put_chunk(recording->writer, &draft, recording->recorder.usage.end);
    buffer_cleanup(&draft.contents);
    return error;
}

static struct error *note_bundling_failure(struct recording *recording) {
    const char *failure = bundler_failure(recording->bundler);
    warning_list *warnings = &recording->manifest->warnings;
    if (!failure || warning_is_listed(warnings, "bundle-failed"))
        return NULL;
    return warning_add(warnings, "bundle-failed", 0,
                       "%s; until then, finalize where the target's files are", failure);
}

struct error *recording_flush(struct recording *recording) {
    TRY(module_table_poll(recording->modules));
    TRY(moved_code_poll(recording->moved));
    TRY(bundler_poll(recording->bundler));
    TRY(write_chunk(recording));
    TRY(bundler_flush(recording->bundler));
    TRY(note_bundling_failure(recording));
    return tracking_sweep(recording);
}

struct error *recording_finish(struct recording *recording) {
    bundler_set_names_urgent(recording->bundler, true);
    struct error *error = moved_code_finish(recording->moved);
    /* The samples go first, because bundling can take long, or fill the disk. */
    error = error_first(error, recording_flush(recording));
    error = error_first(error, module_table_wait(recording->modules));
    error = error_first(error, bundler_wait(recording->bundler));
    error = error_first(error, note_bundling_failure(recording));
    if (recorder_has_data(&recording->recorder))
        error = error_first(error, write_chunk(recording));
    return error_first(error, trace_writer_sync(recording->writer));
}

struct error *recording_reread_jit_maps(struct recording *recording) {
    bool has_read = false;
    TRY(bundler_reread_jit_maps(recording->bundler, &has_read));
    return has_read ? trace_writer_sync(recording->writer) : NULL;
}

void recording_close_files(struct recording *recording) {
    trace_writer_close_files(recording->writer);
}

void recording_set_names_urgent(struct recording *recording, bool urgent) {
    bundler_set_names_urgent(recording->bundler, urgent);
}

void recording_hold_files(struct recording *recording, bool held) {
    trace_writer_hold(recording->writer, held);
}

/* ---- Progress */

uint32_t recording_next_awaited_jvm(const struct recording *recording, size_t *position) {
    return bundler_next_awaited_jvm(recording->bundler, position);
}

void recording_describe_files(const struct recording *recording, struct manifest *manifest) {
    trace_writer_describe(recording->writer, manifest);
}

struct recording_progress recording_progress(const struct recording *recording) {
    bool is_finding_names = bundler_is_finding_names(recording->bundler);
    return (struct recording_progress){
        .samples = recording->recorder.samples,
        .sampler_samples = recording->sampler_samples,
        .sampled_time = recording->sampled_time,
        .lost_samples = recording->total.lost_samples + recording->recorder.usage.lost_samples,
        .usage = recording->total,
        .flushed_chunks = recording->recorder.chunks,
        .stored_chunks = trace_writer_chunks(recording->writer),
        .bytes = trace_writer_bytes(recording->writer) + bundler_bytes(recording->bundler),
        .is_finding_names = is_finding_names,
        .is_bundling = is_finding_names || module_table_is_busy(recording->modules) ||
                       moved_code_is_busy(recording->moved) ||
                       bundler_is_copying(recording->bundler),
        .is_writing = trace_writer_is_busy(recording->writer)};
}
