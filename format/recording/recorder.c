#include "format/recording/recorder.h"

enum {
    FULL_CHUNK_BYTES = 1 << 20
};

void recorder_init(struct recorder *recorder, const struct tracker *tracker,
                   struct recorder_hooks hooks) {
    *recorder = (struct recorder){.tracker = tracker, .hooks = hooks, .zero = UINT64_MAX};
}

void recorder_cleanup(struct recorder *recorder) {
    map_cleanup(&recorder->written);
    buffer_cleanup(&recorder->state);
    sample_encoder_cleanup(&recorder->encoder);
    for (size_t i = 0; i < STACK_CACHES; i++)
        stack_cache_cleanup(&recorder->stack_caches[i]);
    array_cleanup(&recorder->kept);
    array_cleanup(&recorder->unpruned);
    array_cleanup(&recorder->words);
    array_cleanup(&recorder->kernel_chain);
    array_cleanup(&recorder->user_chain);
    buffer_cleanup(&recorder->runtime_names);
    map_cleanup(&recorder->named);
    array_cleanup(&recorder->is_location_named);
    array_cleanup(&recorder->runtime_frames);
}

/* ---- State records */

void recorder_add_record(struct recorder *recorder, enum record_type type, const void *fields) {
    record_put(&recorder->state, type, fields);
}

void recorder_add_loss(struct recorder *recorder, uint64_t time, uint64_t count) {
    recorder_add_record(recorder, RECORD_MARKER, &(struct trace_marker){time, MARKER_LOSS, count});
    recorder->usage.lost_samples += count;
}

void recorder_update_module(struct recorder *recorder, const struct tracked_module *module) {
    struct trace_module record = module->record;
    if (recorder->hooks.complete_module)
        recorder->hooks.complete_module(recorder->hooks.context, &record);
    recorder_add_record(recorder, RECORD_MODULE, &record);
}

static struct error *add_thread_records(struct recorder *recorder,
                                        const struct tracked_thread *thread) {
    const struct tracked_process *process = thread->process;
    uint64_t version = process->renames + 1;
    if (map_get(&recorder->written, process->record.id, RECORD_PROCESS) != version) {
        struct trace_process record = process->record;
        record.start = recorder_time(recorder, process->start_time);
        record.cgroup = process->cgroup;
        recorder_add_record(recorder, RECORD_PROCESS, &record);
        TRY(map_put(&recorder->written, record.id, RECORD_PROCESS, version));
    }
    if (map_get(&recorder->written, thread->record.id, RECORD_THREAD))
        return NULL;
    recorder_add_record(recorder, RECORD_THREAD, &thread->record);
    return map_put(&recorder->written, thread->record.id, RECORD_THREAD, 1);
}

struct error *recorder_add_thread(struct recorder *recorder, const struct tracked_thread *thread) {
    struct recent_thread *recent = &recorder->recent_threads[thread->record.id % RECENT_THREADS];
    if (recent->id == thread->record.id && recent->renames == thread->process->renames)
        return NULL;
    TRY(add_thread_records(recorder, thread));
    *recent = (struct recent_thread){thread->record.id, thread->process->renames};
    return NULL;
}

/* ---- Chunks */

bool recorder_has_data(const struct recorder *recorder) {
    return recorder->state.size;
}

bool recorder_is_full(const struct recorder *recorder) {
    return recorder->state.size + recorder->encoder.records.size + recorder->runtime_names.size >=
           FULL_CHUNK_BYTES;
}

struct error *recorder_take_chunk(struct recorder *recorder, struct chunk_draft *draft) {
    struct trace_usage *usage = &recorder->usage;
    recorder_add_record(recorder, RECORD_USAGE, usage);
    *usage = (struct trace_usage){.start = usage->end, .end = usage->end};
    map_clear(&recorder->written);
    memset(recorder->recent_threads, 0, sizeof recorder->recent_threads);
    uint32_t count = recorder->encoder.sample_count;
    draft->header = (struct chunk_header){.number = recorder->chunks++,
                                          .first_sample = recorder->samples - count,
                                          .sample_count = count,
                                          .state_size = (uint32_t)recorder->state.size};
    draft->contents = recorder->state;
    recorder->state = (struct buffer){0};
    return sample_encoder_finish(&recorder->encoder, &draft->contents);
}
