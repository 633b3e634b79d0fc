/* The state of the general path within one stack, and the steps that need no search: by a row of an
 * unwind table, and by a runtime's machine frame. */
#pragma once

#include "finalize/unwind/paths.h"
#include "finalize/unwind/registers.h"

struct unwind_state {
    const struct unwinder *unwinder;
    struct unwound_stack *stack;
    struct walk walk;
    const struct unwind_rule *rule;        /* of the last frame */
    const struct unwind_rule *callee_rule; /* of the frame before the last */
    uint64_t last_sp;                      /* of the last frame whose sp lay in the copied stack */
    bool has_machine_frames;
    size_t unreached; /* see struct machine_step */
};

/* Takes the place of a frame's rule once a runtime has described the frame. */
extern const struct unwind_rule machine_frame_rule;

MUST_USE struct error *unwind_add_frame(struct unwind_state *state, uint32_t position,
                                        bool is_return, uint64_t sp);
/* Adds the frame that the walk has reached. */
MUST_USE struct error *unwind_add_current_frame(struct unwind_state *state);
/* Returns false, and takes no step, unless the walk has arrived at a runtime's machine frame. */
bool step_by_runtime(struct unwind_state *state, bool is_rule_stuck, enum step_outcome *outcome);
/* Steps and adds frames for as long as each has a row that can be followed, or is a runtime's. */
MUST_USE struct error *unwind_follow_rows(struct unwind_state *state, enum step_outcome *outcome);

static inline struct unwound_frame inferred_frame(uint32_t neighbour, uint64_t address) {
    return (struct unwound_frame){neighbour, FRAME_NATIVE, .is_inferred = true,
                                  .inferred_address = address};
}

/* What is saved in order to backtrack from an attempt that leads nowhere. */
struct checkpoint {
    struct unwind_state state;
    struct unwound_stack stack;
};

static inline struct checkpoint checkpoint_of(const struct unwind_state *state) {
    return (struct checkpoint){*state, *state->stack};
}

static inline void backtrack(struct unwind_state *state, const struct checkpoint *checkpoint) {
    *state = checkpoint->state;
    state->stack->frames.count = checkpoint->stack.frames.count;
    state->stack->placements.count = checkpoint->stack.placements.count;
    state->stack->has_gap = checkpoint->stack.has_gap;
    state->stack->ending = checkpoint->stack.ending;
    state->stack->runtime_ending = checkpoint->stack.runtime_ending;
}
