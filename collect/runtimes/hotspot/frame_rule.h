/* Where the frame of generated code ends, at any of its instructions. HotSpot knows that only at
 * calls. So the instructions are followed from there on, with their effects on sp and fp, to a
 * point where the frame is known: a return, a jump to other code, or a method's body. */
#pragma once

#include "collect/runtimes/hotspot/code_cache.h"

enum frame_base {
    BASE_UNKNOWN,
    BASE_SP,
    BASE_FP,
};

/* The address just above the frame is that register plus the offset. */
struct frame_rule {
    enum frame_base base;
    int32_t offset;
};

struct frame_rule frame_rule_at(const struct jvm *jvm, const struct blob *blob, uint64_t pc);
