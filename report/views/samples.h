/* samples: a row for each sample. The rows pass through the table a batch at a time, so memory
 * does not follow their number, and they cannot be sorted. */
#pragma once

#include "report/views/views.h"

struct sample_stream {
    const struct view_input *input;
    struct table *table; /* that samples_build() made */
    bool wants_stacks;   /* they cost more than all other columns together */
    size_t rows;         /* so far */
    /* Prints the table's rows, of which there are some, and clears them. */
    struct error *(*flush)(void *context);
    void *context;
};

/* Adds one result. What is beyond the limit is counted in the table's `omitted`. */
MUST_USE struct error *samples_stream(struct sample_stream *stream, struct tuple_cache *cache,
                                      struct selection *selection, bool is_last);
