/* Walks the frames of a thread state, and gives each an address within the native frame of
 * _PyEval_EvalFrameDefault that runs it. That is the address of a local variable, which CPython
 * links into its own lists: a cframe in 3.10 to 3.12, and then an entry frame. 3.9 has none. */
#pragma once

#include "collect/runtimes/python/code.h"

/* Appends to the read's frames. A walk that is inconsistent can leave wrong ones there. */
enum runtime_gap python_walk_frames(struct python_code_cache *cache, struct python_heap heap,
                                    const struct runtime_read *read, uint64_t thread_state);
