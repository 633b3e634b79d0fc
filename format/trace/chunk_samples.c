#include "format/trace/chunk_samples.h"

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
