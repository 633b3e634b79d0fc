/* A result's whole trace, opened for reading: its sound chunks in order, the last word on every
 * process, thread and module, and a count of what is damaged. Samples stay in their chunks. */
#pragma once

#include "format/result/result.h"
#include "format/support/interner.h"
#include "format/trace/chunk.h"
#include "format/trace/records.h"

struct trace {
    ARRAY(struct chunk) chunks;
    size_t event_count; /* the manifest's */
    /* In the order in which they were first stated. */
    ARRAY(struct trace_process) processes;
    ARRAY(struct trace_thread) threads;
    ARRAY(struct trace_module) modules;
    ARRAY(struct trace_moment) moments;
    ARRAY(struct trace_symbol) symbols;
    /* Sums over the sound chunks. */
    ARRAY(struct trace_count) counts;
    struct trace_usage usage;
    ARRAY(struct trace_thread_times) thread_times; /* one for each thread that has any */
    ARRAY(struct trace_concurrency) concurrency;

    uint64_t damaged_chunks; /* or missing; an interrupted result's cut last chunk is neither */
    uint64_t damaged_samples;
    bool damaged_symbols;
    bool has_stray_bytes; /* between or after its chunks, but for that cut one */
    bool is_counted;      /* by the manifest, so that no chunk can go missing unseen */

    uint64_t stored_bytes; /* of its files, which the limits on these grow with: */
    uint64_t state_bytes;
    uint64_t samples;

    struct map positions; /* (id, record type) -> position + 1 */
    ARRAY(struct mapped_file) files;
    struct interner copied;  /* the strings and bytes that the records point to */
    ARRAY(uint8_t *) copies; /* each at an address that stays */
};

/* Damage is counted, and is no error. `result` must outlive the trace. */
MUST_USE struct error *trace_open(const struct result *result, struct trace *trace);
MUST_USE struct error *trace_warn_of_damage(const struct trace *trace, warning_list *warnings);
void trace_cleanup(struct trace *trace);

/* Where a process, thread or module stands in its array. */
bool trace_position(const struct trace *trace, enum record_type type, uint64_t id,
                    size_t *position);
