#include "format/trace/trace.h"

#include <inttypes.h>

bool trace_position(const struct trace *trace, enum record_type type, uint64_t id,
                    size_t *position) {
    uint64_t found = map_get(&trace->positions, id, type);
    *position = (size_t)found - 1;
    return found;
}

/* Points `bytes` at a copy that the trace owns. Chunks repeat many records, so equal bytes share
 * one copy. */
static struct error *intern_bytes(struct trace *trace, struct bytes *bytes) {
    uint32_t number = 0;
    TRY(interner_add(&trace->copied, *bytes, &number));
    if (number == trace->copies.count) {
        SCOPED(memory) uint8_t *copy = NULL;
        TRY_ALLOCATE(copy, bytes->size + 1);
        memcpy(copy, interner_get(&trace->copied, number).data, bytes->size);
        TRY(array_reserve(&trace->copies, 1));
        trace->copies.items[trace->copies.count++] = TAKE(copy);
    }
    bytes->data = trace->copies.items[number];
    return NULL;
}

static struct error *intern_text(struct trace *trace, const char **text) {
    struct bytes bytes = bytes_of_text(*text);
    TRY(intern_bytes(trace, &bytes));
    *text = (const char *)bytes.data;
    return NULL;
}

/* Adds a record to its array, or replaces the one with its id. */
#define ADD_OR_REPLACE(trace, array, type, record)                                                 \
    ({                                                                                             \
        size_t position_ = 0;                                                                      \
        if (trace_position(trace, type, (record)->id, &position_)) {                               \
            (trace)->array.items[position_] = *(record);                                           \
        } else {                                                                                   \
            TRY(array_push(&(trace)->array, *(record)));                                           \
            TRY(map_put(&(trace)->positions, (record)->id, type, (trace)->array.count));           \
        }                                                                                          \
    })

static struct error *take_module(struct trace *trace, struct trace_module *module) {
    TRY(intern_text(trace, &module->path));
    TRY(intern_text(trace, &module->identity));
    TRY(intern_text(trace, &module->problem));
    TRY(intern_text(trace, &module->bundled));
    TRY(intern_bytes(trace, &module->segments));
    ADD_OR_REPLACE(trace, modules, RECORD_MODULE, module);
    return NULL;
}

static struct error *take_runtime_function(struct trace *trace,
                                           struct trace_runtime_function *function) {
    TRY(intern_text(trace, &function->name));
    TRY(intern_text(trace, &function->full_name));
    TRY(intern_text(trace, &function->source_file));
    ADD_OR_REPLACE(trace, runtime_functions, RECORD_RUNTIME_FUNCTION, function);
    return NULL;
}

static struct error *take_symbol(struct trace *trace, struct trace_symbol *symbol) {
    TRY(intern_text(trace, &symbol->name));
    TRY(intern_text(trace, &symbol->function_file));
    TRY(intern_text(trace, &symbol->source_file));
    TRY(intern_bytes(trace, &symbol->row));
    return array_push(&trace->symbols, *symbol);
}

static struct error *add_thread_times(struct trace *trace, struct trace_thread_times more) {
    size_t position = 0;
    if (!trace_position(trace, RECORD_THREAD_TIMES, more.thread, &position)) {
        TRY(array_push(&trace->thread_times, more));
        return map_put(&trace->positions, more.thread, RECORD_THREAD_TIMES,
                       trace->thread_times.count);
    }
    struct trace_thread_times *sum = &trace->thread_times.items[position];
    sum->running += more.running;
    sum->ready += more.ready;
    sum->blocked += more.blocked;
    sum->waits += more.waits;
    sum->preemptions += more.preemptions;
    return NULL;
}

static struct error *add_concurrency(struct trace *trace, struct trace_concurrency more) {
    size_t position = 0;
    if (trace_position(trace, RECORD_CONCURRENCY, more.threads, &position)) {
        trace->concurrency.items[position].time += more.time;
        return NULL;
    }
    TRY(array_push(&trace->concurrency, more));
    return map_put(&trace->positions, more.threads, RECORD_CONCURRENCY, trace->concurrency.count);
}

static struct error *add_interval(struct trace *trace, struct trace_interval interval) {
    size_t count = trace->intervals.count;
    bool is_usable = interval.first_sample >= trace->first_unbroken_sample &&
                     interval.start < interval.end &&
                     (!count || interval.start >= trace->intervals.items[count - 1].end);
    return is_usable ? array_push(&trace->intervals, interval) : NULL;
}

static struct error *take_record(struct trace *trace, struct trace_record *record) {
    switch (record->type) {
    case RECORD_PROCESS:
        TRY(intern_text(trace, &record->process.name));
        TRY(intern_text(trace, &record->process.cgroup));
        ADD_OR_REPLACE(trace, processes, RECORD_PROCESS, &record->process);
        return NULL;
    case RECORD_THREAD:
        TRY(intern_text(trace, &record->thread.name));
        ADD_OR_REPLACE(trace, threads, RECORD_THREAD, &record->thread);
        return NULL;
    case RECORD_MODULE:
        return take_module(trace, &record->module);
    case RECORD_USAGE:
        usage_add(&trace->usage, &record->usage);
        return NULL;
    case RECORD_MARKER:
        TRY(intern_text(trace, &record->marker.text));
        return array_push(&trace->markers, record->marker);
    case RECORD_SYMBOL:
        return take_symbol(trace, &record->symbol);
    case RECORD_RETURN_ADDRESSES:
        trace->return_address_bytes += 1 + record->return_addresses.steps.size;
        TRY(intern_bytes(trace, &record->return_addresses.steps));
        return array_push(&trace->return_addresses, record->return_addresses);
    case RECORD_THREAD_TIMES:
        return add_thread_times(trace, record->thread_times);
    case RECORD_CONCURRENCY:
        return add_concurrency(trace, record->concurrency);
    case RECORD_COUNT:
        return array_push(&trace->counts, record->count);
    case RECORD_INTERVAL:
        return add_interval(trace, record->interval);
    case RECORD_PROCESS_TIME:
        return array_push(&trace->process_times, record->process_time);
    case RECORD_RUNTIME_FUNCTION:
        return take_runtime_function(trace, &record->runtime_function);
    case RECORD_RUNTIME_LOCATION:
        ADD_OR_REPLACE(trace, runtime_locations, RECORD_RUNTIME_LOCATION,
                       &record->runtime_location);
        return NULL;
    default:
        return NULL;
    }
}

static struct error *check_limit(const struct trace *trace, const char *what, uint64_t count,
                                 uint64_t allowance, uint64_t per_byte) {
    uint64_t max = limit_for(trace->stored_bytes, allowance, per_byte);
    if (count <= max)
        return NULL;
    return error_new("its trace is refused: it has more than %" PRIu64 " %s in %s, which no "
                     "collector writes; ask for the original result",
                     max, what, size_phrase(trace->stored_bytes).text);
}

static uint64_t count_records(const struct trace *trace) {
    return trace->positions.count + trace->markers.count + trace->symbols.count +
           trace->counts.count + trace->intervals.count + trace->process_times.count +
           trace->copies.count + trace->return_address_bytes;
}

/* `*sound` turns false if the records are malformed in spite of their checksum. */
static struct error *read_state(struct trace *trace, const struct chunk *chunk, bool *intact) {
    TRY(check_limit(trace, "bytes of state", trace->state_bytes += chunk->header.state_size,
                    BASE_STATE_BYTES, STATE_PER_BYTE));
    TRY(check_limit(trace, "samples", trace->samples += chunk->header.sample_count, BASE_SAMPLES,
                    SAMPLES_PER_BYTE));
    SCOPED(buffer) struct buffer state = {0};
    SCOPED(error) struct error *error = chunk_inflate(chunk, chunk->header.state_size, &state);
    if (error_is_no_memory(error))
        return TAKE(error);
    struct cursor cursor = cursor_over(error ? (struct bytes){0} : buffer_bytes(&state));
    struct trace_record record;
    while (record_next(&cursor, &record)) {
        TRY(take_record(trace, &record));
        TRY(check_limit(trace, "records", count_records(trace), BASE_RECORDS, RECORDS_PER_BYTE));
    }
    *intact = !error && !cursor.problem;
    return NULL;
}

/* The chunk number and sample number that the next chunk should have. If the next intact chunk has
 * higher ones, the difference is missing. */
struct chunk_sequence {
    bool started;
    uint64_t chunk;
    uint64_t sample;
};

static void count_gap(struct trace *trace, struct chunk_sequence *next, uint64_t chunk,
                      uint64_t sample) {
    if (next->started && chunk > next->chunk) {
        trace->damaged_chunks += chunk - next->chunk;
        trace->damaged_samples += sample > next->sample ? sample - next->sample : 0;
    }
    *next = (struct chunk_sequence){true, chunk, sample};
}

static struct error *map_file(struct trace *trace, const struct result *result, const char *name,
                              struct bytes *bytes) {
    TRY(array_push(&trace->files, (struct mapped_file){0}));
    struct mapped_file *file = &trace->files.items[trace->files.count - 1];
    TRY(result_map_member(result, name, file));
    *bytes = mapped_file_bytes(file);
    trace->stored_bytes += file->size;
    return NULL;
}

/* Removes an intact chunk from the front of `rest`, if it is there. So what remains of a file in
 * the end begins with the first byte that belongs to no intact chunk. */
static void consume_chunk(struct bytes *rest, const struct chunk *chunk) {
    size_t size = CHUNK_HEADER_SIZE + chunk->stored.size;
    if (chunk->stored.data == rest->data + CHUNK_HEADER_SIZE)
        *rest = (struct bytes){rest->data + size, rest->size - size};
}

static bool has_stray_bytes(struct bytes rest, bool complete) {
    return rest.size && (complete || !chunk_is_cut(rest));
}

static struct error *read_trace_file(struct trace *trace, struct bytes file, bool complete,
                                     struct chunk_sequence *next) {
    struct chunk chunk;
    size_t at = 0;
    struct bytes rest = file;
    for (enum chunk_status status; (status = chunk_find(file, &at, &chunk)) != CHUNK_NONE;) {
        const struct chunk_header *header = &chunk.header;
        if (status == CHUNK_CUT || (next->started && header->number < next->chunk))
            continue;
        count_gap(trace, next, header->number, header->first_sample);
        next->chunk++;
        next->sample += header->sample_count;
        size_t count = trace->chunks.count;
        if (!count || trace->chunks.items[count - 1].header.number + 1 != header->number)
            trace->first_unbroken_sample = header->first_sample;
        bool intact = status == CHUNK_INTACT;
        if (intact)
            TRY(read_state(trace, &chunk, &intact));
        if (intact) {
            TRY(array_push(&trace->chunks, chunk));
            consume_chunk(&rest, &chunk);
        } else {
            trace->damaged_chunks++;
            trace->damaged_samples += header->sample_count;
        }
    }
    trace->has_stray_bytes |= has_stray_bytes(rest, complete);
    return NULL;
}

static struct error *read_symbols(struct trace *trace, struct bytes file, bool complete,
                                  uint64_t *chunks) {
    struct chunk chunk;
    size_t at = 0;
    struct bytes rest = file;
    for (enum chunk_status status; (status = chunk_find(file, &at, &chunk)) != CHUNK_NONE;) {
        bool intact = status == CHUNK_INTACT;
        if (intact)
            TRY(read_state(trace, &chunk, &intact));
        *chunks += intact && chunk.header.number == *chunks;
        if (intact)
            consume_chunk(&rest, &chunk);
    }
    trace->damaged_symbols |= has_stray_bytes(rest, complete);
    return NULL;
}

struct error *trace_open(const struct result *result, struct trace *trace) {
    const struct manifest *manifest = result_manifest(result);
    trace->event_count = manifest->events.count;
    trace->is_counted = manifest->state != STATE_COLLECTING;
    /* Only the manifest's ending can tell where a flight recorder's trace should begin. */
    struct chunk_sequence next = {
        .started = trace->is_counted || !manifest->sampling.keep_nanoseconds,
        .chunk = manifest->end.first_chunk,
        .sample = manifest->end.first_sample,
    };
    bool complete = manifest->state == STATE_COMPLETE;
    uint64_t symbol_chunks = 0;
    const char *name = NULL;
    struct bytes file;
    for (size_t i = 0; (name = result_member_name(result, i)); i++) {
        if (name_is_trace(name)) {
            TRY(map_file(trace, result, name, &file));
            TRY(read_trace_file(trace, file, complete, &next));
        } else if (!strcmp(name, MEMBER_SYMBOLS)) {
            TRY(map_file(trace, result, name, &file));
            TRY(read_symbols(trace, file, complete, &symbol_chunks));
        }
    }
    count_gap(trace, &next, manifest->end.chunks, manifest->end.samples);
    trace->damaged_symbols |= symbol_chunks < manifest->end.symbol_chunks;
    return NULL;
}

struct error *chunk_samples_begin(const struct chunk *chunk, struct buffer *contents,
                                  struct sample_decoder *decoder) {
    const struct chunk_header *header = &chunk->header;
    TRY(chunk_inflate(chunk, header->size, contents));
    return sample_decoder_begin(decoder, (struct bytes){contents->data + header->state_size,
                                                        header->size - header->state_size});
}

struct error *chunk_samples_visit(const struct trace *trace, const struct chunk *chunk,
                                  struct sample_decoder *decoder, sample_visitor *visit,
                                  void *context) {
    struct trace_sample sample = {0};
    for (uint32_t left = chunk->header.sample_count; left; left--) {
        bool found = false;
        size_t thread = 0;
        TRY(sample_decoder_next(decoder, &sample, &found));
        if (!found)
            return NULL;
        if (!trace_position(trace, RECORD_THREAD, sample.thread, &thread) ||
            sample.event >= trace->event_count)
            return error_new("a sample refers to nothing");
        TRY(visit(context, &sample, thread));
    }
    return NULL;
}

void chunk_samples_count_missing(struct trace *trace, const struct chunk *chunk, size_t visited) {
    size_t missing = chunk->header.sample_count - visited;
    trace->damaged_chunks += missing > 0;
    trace->damaged_samples += missing;
}

struct error *trace_warn_of_damage(const struct trace *trace, warning_list *warnings) {
    SCOPED(memory) char *text = NULL;
    if (trace->damaged_chunks) {
        TRY(text_format(&text,
                        "%" PRIu64 " chunk%s of the trace, with %" PRIu64 " sample%s, could not be "
                        "read and %s left out; copy the result again",
                        trace->damaged_chunks, plural(trace->damaged_chunks),
                        trace->damaged_samples, plural(trace->damaged_samples),
                        trace->damaged_chunks == 1 ? "is" : "are"));
        TRY(warning_add_serious(warnings, "damaged-trace", text));
    } else if (trace->has_stray_bytes) {
        TRY(text_format(&text,
                        "the trace has bytes that belong to none of its chunks, %s; copy the "
                        "result again",
                        trace->is_counted ? "though no sample is lost"
                                          : "and any samples in them are lost"));
        TRY(warning_add_serious(warnings, "damaged-trace", text));
    }
    if (trace->damaged_symbols)
        TRY(warning_add_serious(warnings, "damaged-trace",
                                MEMBER_SYMBOLS
                                " is damaged or missing, so some kernel, JIT or runtime code has "
                                "no name, and some stacks may be cut; copy the result again"));
    return NULL;
}

void trace_cleanup(struct trace *trace) {
    for (size_t i = 0; i < trace->files.count; i++)
        mapped_file_cleanup(&trace->files.items[i]);
    for (size_t i = 0; i < trace->copies.count; i++)
        free(trace->copies.items[i]);
    array_cleanup(&trace->files);
    array_cleanup(&trace->copies);
    array_cleanup(&trace->chunks);
    array_cleanup(&trace->processes);
    array_cleanup(&trace->threads);
    array_cleanup(&trace->modules);
    array_cleanup(&trace->markers);
    array_cleanup(&trace->symbols);
    array_cleanup(&trace->return_addresses);
    array_cleanup(&trace->runtime_functions);
    array_cleanup(&trace->runtime_locations);
    array_cleanup(&trace->thread_times);
    array_cleanup(&trace->concurrency);
    array_cleanup(&trace->counts);
    array_cleanup(&trace->intervals);
    array_cleanup(&trace->process_times);
    map_cleanup(&trace->positions);
    interner_cleanup(&trace->copied);
}
