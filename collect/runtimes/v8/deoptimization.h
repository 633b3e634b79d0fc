/* Optimized code ends with its *exits*: one for each check that can fail, and one for each call
 * during which the code may be discarded. For each exit, V8 has a *translation*, which lists the
 * interpreter's frames that the optimized frame stands for there. */
#pragma once

#include "collect/runtimes/v8/code.h"

enum {
    V8_MAX_INLINING_DEPTH = 64
};

struct v8_inlined_frame {
    uint64_t shared; /* a value: the function's SharedFunctionInfo */
    int32_t bytecode_offset;
};

/* When V8 discards code that is still running, it changes each return address to that of an exit.
 * This gives the return address from before, or 0 if there is none. Any other address stays. */
uint64_t v8_undo_deoptimization(const struct v8_heap *heap, const struct v8_code *code,
                                uint64_t pc);

/* For code that has no table of positions. Lists the frames at a return address, outermost first,
 * and returns their number, which is 0 if they are unknown. Nothing tells which inlined
 * function a sampled address is in, so it gets only the outermost frame of the nearest call or
 * check.
 */
size_t v8_translate(const struct v8_heap *heap, const struct v8_code *code, uint64_t pc,
                    bool is_return, struct v8_inlined_frame frames[V8_MAX_INLINING_DEPTH]);
