/* The step from one frame of generated code to its caller. */
#pragma once

#include "collect/runtimes/hotspot/sites.h"

struct stack_walk {
    struct site_cache *cache;
    const struct jvm *jvm;
    const struct runtime_thread *thread;
    bool is_past_copy; /* a step has needed a word beyond the copy of the stack */
};

/* A frame that the walk has reached. */
struct position {
    uint64_t pc;
    uint64_t sp; /* the address just above the callee's frame */
    /* The frame's own sp. It is above `sp` if an interpreted callee has made room for its locals.
     */
    uint64_t own_sp;
    bool is_sampled; /* pc is no return address, and the thread's registers are this frame's */
    struct site site;
    struct cached_blob blob;
};

enum step_result {
    STEP_FAILED,
    STEP_TO_CALLER,
    STEP_TO_NATIVE, /* the run ends with this frame */
};

struct step {
    struct runtime_frame frame;
    struct position caller; /* with STEP_TO_CALLER */
    /* With STEP_TO_NATIVE: no earlier run lies below this address. It is 0 if there is none. */
    uint64_t earlier_run;
};

/* 0 beyond the copy. */
uint64_t stack_word(struct stack_walk *walk, uint64_t address);
/* False unless `pc` is a return address in generated code. */
bool position_of_return(struct stack_walk *walk, uint64_t pc, uint64_t sp,
                        struct position *position);
/* Where the sampled native code's chain of frame records has its first return address in generated
 * code; 0 if it has none. */
uint64_t follow_frame_pointers(struct stack_walk *walk);
enum step_result step_from(struct stack_walk *walk, const struct position *position,
                           struct step *step);
