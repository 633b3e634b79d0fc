/* Walks the samples of one chunk of an open trace. Chunks may be walked side by side. */
#pragma once

#include "format/trace/sample.h"
#include "format/trace/trace.h"

/* `thread` is a position among the trace's. */
typedef struct error *sample_visitor(void *context, const struct trace_sample *sample,
                                     size_t thread);

/* Inflates the chunk into `contents`, and makes the decoder ready. An error means damage. */
MUST_USE struct error *chunk_samples_begin(const struct chunk *chunk, struct buffer *contents,
                                           struct sample_decoder *decoder);
/* Visits at most as many samples as the header states. It fails at one that is malformed or that
 * refers to no thread or event, and at the visitor's first error. */
MUST_USE struct error *chunk_samples_visit(const struct trace *trace, const struct chunk *chunk,
                                           struct sample_decoder *decoder, sample_visitor *visit,
                                           void *context);
/* Counts as damage those that were not visited. It changes the trace. */
void chunk_samples_count_missing(struct trace *trace, const struct chunk *chunk, size_t visited);
