/* An isolate is one instance of V8, with a heap of its own. Node has one for its main thread, and
 * one for each worker. */
#pragma once

#include "collect/runtimes/v8/objects.h"

struct v8_isolate {
    uint64_t address; /* 0 until the thread has been seen to run JavaScript */
    uint64_t heap;
    uint64_t number;   /* its first epoch. A later isolate may get the same address. */
    uint64_t builtins; /* where this isolate runs them, which may be a copy of the file's */
    uint64_t builtins_size;

    /* Code, bytecode and the descriptions of functions move or die only in a full garbage
     * collection. What is known of their addresses therefore holds until the next one begins or
     * ends. An *epoch* is such a time in one isolate, and has a number of its own in the process.
     */
    uint64_t epoch;
    uint64_t collections; /* twice the count of full collections, plus 1 during one */
};

/* Where V8's code last called native code. A field is 0 if there is no such call. */
struct v8_exits {
    uint64_t exit_fp;   /* of an exit frame, which V8 builds for most calls */
    uint64_t c_call_fp; /* of a frame that calls a C function directly */
    uint64_t c_call_pc; /* at or just before the return address of that call */
};

enum v8_search {
    V8_NOT_RUNNING,
    V8_FOUND,
    V8_MISMATCH, /* the thread runs a function, but its isolate fails the checks */
};

/* Looks on the thread's stack for the frame of a function, which leads to its isolate. */
enum v8_search v8_isolate_find(const struct v8_heap *heap, const struct runtime_thread *thread,
                               struct v8_isolate *isolate);
/* True if JavaScript is running above `sp`. */
bool v8_isolate_is_entered(const struct v8_heap *heap, const struct v8_isolate *isolate,
                           uint64_t sp);
/* Begins a new epoch if need be. `last_epoch` is the process's counter. */
void v8_isolate_update_epoch(const struct v8_heap *heap, struct v8_isolate *isolate,
                             uint64_t *last_epoch);
struct v8_exits v8_isolate_exits(const struct v8_heap *heap, const struct v8_isolate *isolate);

static inline bool v8_is_builtin(const struct v8_layout *layout, const struct v8_isolate *isolate,
                                 uint64_t pc) {
    return pc - isolate->builtins < isolate->builtins_size ||
           (layout->builtins && pc - layout->builtins < isolate->builtins_size);
}

/* An entry frame is where native code calls JavaScript. */
static inline bool v8_is_entry_marker(const struct v8_layout *layout, uint64_t marker) {
    return marker == 2 * (uint64_t)layout->entry_frame ||
           marker == 2 * (uint64_t)layout->construct_entry_frame;
}
