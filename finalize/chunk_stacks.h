/* Unwinds the samples of one chunk into a prefix tree of its own. It changes nothing that is
 * shared, so chunks can be done side by side. */
#pragma once

#include "finalize/finalization.h"
#include "finalize/stack_tree.h"
#include "finalize/unwind/rule_cache.h"
#include "finalize/unwind/unwinder.h"

/* A zeroed one is ready, and it can be used again. */
struct chunk_stacks {
    ARRAY(struct frame) frames;
    struct interner wait_sites; /* as in struct finalization */
    uint64_t estimated_waits;   /* as in the overview */
    uint64_t unseen_waits;
    /* With a null row. A location is a position in `frames`. */
    stack_list stacks;
    /* A stack is a row above. */
    ARRAY(struct profile_sample) samples;
};

void chunk_stacks_cleanup(struct chunk_stacks *stacks);

/* What one thread keeps from chunk to chunk. A zeroed one is ready. */
struct unwind_cache {
    struct rule_cache rules;
    struct map frame_sizes; /* by the same keys; the size is in the low 32 bits */
    struct buffer contents;
};

void unwind_cache_cleanup(struct unwind_cache *cache);

/* A malformed chunk is no error: it gives fewer samples than its header states. */
MUST_USE struct error *chunk_stacks_make(const struct finalization *work, const struct chunk *chunk,
                                         struct unwind_cache *cache, struct chunk_stacks *stacks);
