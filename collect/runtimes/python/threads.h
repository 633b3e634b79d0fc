/* Finds the thread states that a thread runs, whether or not it holds the GIL. A thread has one in
 * each interpreter that it has entered. */
#pragma once

#include "collect/runtimes/python/layout.h"

enum {
    MAX_THREAD_STATES = 8
};

struct python_thread_states {
    uint64_t addresses[MAX_THREAD_STATES]; /* those that have frames, newest interpreter first */
    size_t count;
};

/* `cache` is a map that only these two functions use. */
enum runtime_gap python_find_thread_states(struct map *cache, const struct runtime_image *image,
                                           struct python_heap heap,
                                           const struct runtime_thread *thread,
                                           struct python_thread_states *states);
void python_forget_thread(struct map *cache, uint32_t tid);
