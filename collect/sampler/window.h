/* How much of a thread's stack a sample takes, in either sampler. */
#pragma once

#include "format/manifest/manifest.h"

enum {
    LEAF_WINDOW = 1024 /* with frame pointers, enough to step out of a function that has none */
};

/* In bytes. `largest` is the most that the sampler can copy. */
static inline uint32_t window_size(enum call_graph call_graph, uint32_t largest) {
    if (call_graph == CALL_GRAPH_NONE)
        return 0;
    return call_graph == CALL_GRAPH_FP ? LEAF_WINDOW : largest;
}
