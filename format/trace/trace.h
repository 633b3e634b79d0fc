/* Reads a result's trace. Opening it lists the intact chunks in order, gathers their state records,
 * and counts what is damaged. Samples stay compressed in their chunks until a caller visits them.
 *
 * This header includes the others of the folder, so a reader needs no other. */
#pragma once

#include "format/result/result.h"
#include "format/support/interner.h"
#include "format/trace/chunk.h"
#include "format/trace/sample.h"

struct trace {
    ARRAY(struct chunk) chunks;
    size_t event_count; /* the number of events in the manifest */
    /* In the order of their first records. Each process, thread and module is as its last record
     * describes it. */
    ARRAY(struct trace_process) processes;
    ARRAY(struct trace_thread) threads;
    ARRAY(struct trace_module) modules;
    ARRAY(struct trace_marker) markers;
    ARRAY(struct trace_symbol) symbols;
    ARRAY(struct trace_return_addresses) return_addresses;
    ARRAY(struct trace_runtime_function) runtime_functions;
    ARRAY(struct trace_runtime_location) runtime_locations;
    /* Sums over the intact chunks. */
    ARRAY(struct trace_count) counts;
    struct trace_usage usage;
    ARRAY(struct trace_thread_times) thread_times; /* one for each thread that has any */
    ARRAY(struct trace_concurrency) concurrency;
    /* The intervals whose samples are all there. They are in order of time, and do not overlap. */
    ARRAY(struct trace_interval) intervals;
    ARRAY(struct trace_process_time) process_times;
    uint64_t first_unbroken_sample; /* while opening: no chunk is missing since this sample */

    /* Damaged or missing. The cut last chunk of an interrupted result does not count. */
    uint64_t damaged_chunks;
    uint64_t damaged_samples;
    bool damaged_symbols;
    bool has_stray_bytes; /* there are bytes outside any chunk, other than such a cut last one */
    bool is_counted;      /* the manifest counts the chunks, so none can go missing unnoticed */

    /* For the limits against crafted input, which grow with `stored_bytes`. */
    uint64_t stored_bytes; /* the size of the trace's files */
    uint64_t state_bytes;  /* inflated */
    uint64_t samples;
    uint64_t return_address_bytes; /* each counts as a record */

    struct map positions; /* (id, record type) -> position + 1 */
    ARRAY(struct mapped_file) files;
    struct interner copied;  /* the strings and bytes that the records point to */
    ARRAY(uint8_t *) copies; /* by number in `copied`: a copy that never moves */
};

/* Damage is counted, and is no error. `result` must outlive the trace. */
MUST_USE struct error *trace_open(const struct result *result, struct trace *trace);
MUST_USE struct error *trace_warn_of_damage(const struct trace *trace, warning_list *warnings);
void trace_cleanup(struct trace *trace);

/* Finds the index in its array of a record that has an id. False if the id is unknown. */
bool trace_position(const struct trace *trace, enum record_type type, uint64_t id,
                    size_t *position);

/* ---- Samples. Those of different chunks may be visited in different threads at once. */

/* `thread` is the index of the sample's thread in trace.threads. */
typedef struct error *sample_visitor(void *context, const struct trace_sample *sample,
                                     size_t thread);

/* Inflates the chunk into `contents`, and makes the decoder ready. An error means damage. */
MUST_USE struct error *chunk_samples_begin(const struct chunk *chunk, struct buffer *contents,
                                           struct sample_decoder *decoder);
/* Visits at most as many samples as the chunk's header counts. It fails at a sample that is
 * malformed or refers to an unknown thread or event, and at the visitor's first error. */
MUST_USE struct error *chunk_samples_visit(const struct trace *trace, const struct chunk *chunk,
                                           struct sample_decoder *decoder, sample_visitor *visit,
                                           void *context);
/* Counts the chunk's samples beyond the first `visited` as damaged. It is not thread-safe. */
void chunk_samples_count_missing(struct trace *trace, const struct chunk *chunk, size_t visited);
