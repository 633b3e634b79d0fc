/* Remembers the tuples of one result's threads and frames, so that each is looked for once. It
 * holds only their numbers: tuples.h has the values. */
#pragma once

#include "report/query/tuples.h"

/* Zeroed but for the first two members. */
struct tuple_cache {
    struct tuples *tuples;
    const struct source *source;
    struct map contexts; /* (thread, wait and CPU) -> tuple + 1 */
    uint32_t *frames;    /* by location or by function: tuple + 1, or 0 until it is needed */
};

MUST_USE struct error *tuple_cache_context(struct tuple_cache *cache, uint32_t thread, uint32_t cpu,
                                           uint32_t stack, uint32_t *context);
/* The source's stacks are loaded. */
MUST_USE struct error *tuple_cache_frame(struct tuple_cache *cache, uint32_t location,
                                         uint32_t *frame);
void tuple_cache_cleanup(struct tuple_cache *cache);
