/* The short way through a stack that needs nothing special, as nearly all do: each frame is sp or
 * fp plus a constant, and the last is a root. It gives what unwinder.h would, or gives up. */
#pragma once

#include "finalize/unwind/unwound.h"

enum plain_kind {
    PLAIN_NOT_YET_KNOWN,
    PLAIN_FROM_SP,
    PLAIN_FROM_FP,
    PLAIN_ROOT,
    PLAIN_NOT,
};

/* A rule cut down to sp, fp and the return address. */
struct plain_step {
    int32_t cfa_offset;
    int32_t return_offset; /* from the CFA; 0 if it is still in the link register */
    int32_t fp_offset;     /* from the CFA; 0 if fp is unchanged */
    enum plain_kind kind;
};

/* Adds the frames of the user side, or if `*done` is false, none. The sample has a stack, and the
 * unwinder an architecture and its steps. */
MUST_USE struct error *plain_unwind(const struct unwinder *unwinder,
                                    const struct trace_sample *sample, struct unwound_stack *stack,
                                    bool *done);
