#include "finalize/unwind/unwind_state.h"

#include "finalize/unwind/return_checks.h"
#include "finalize/unwind/runtime_frames.h"

const struct unwind_rule machine_frame_rule = {.kind = RULE_NONE};

/* Adds the Go frame that the rules skip between the last frame and `next`, whose rule is `rule`. If
 * it cannot be inferred from either side, the stack has a gap. */
static struct error *add_hidden_caller(struct unwind_state *state, uint32_t next,
                                       const struct unwind_rule *rule) {
    struct unwound_stack *stack = state->stack;
    if (state->callee_rule && state->callee_rule->go.site_as_callee)
        return array_push(&stack->frames,
                          inferred_frame(stack->frames.items[stack->frames.count - 2].position,
                                         state->callee_rule->go.site_as_callee));
    if (rule->go.site_as_caller)
        return array_push(&stack->frames, inferred_frame(next, rule->go.site_as_caller));
    mark_gap(stack, ENDING_OTHER_STACK);
    return NULL;
}

struct error *unwind_add_frame(struct unwind_state *state, uint32_t position, bool is_return,
                               uint64_t sp) {
    struct unwound_frame frame = user_frame(state->unwinder, position, is_return, sp);
    const struct unwind_rule *rule = NULL;
    TRY(state->unwinder->find_rule(state->unwinder->context, frame, &rule));
    if (state->rule && state->rule->go.hides_caller)
        TRY(add_hidden_caller(state, position, rule));
    state->callee_rule = state->rule;
    state->rule = rule;
    frame.is_return &= !state->rule->is_trampoline;
    return array_push(&state->stack->frames, frame);
}

struct error *unwind_add_current_frame(struct unwind_state *state) {
    const struct trace_sample *sample = state->walk.sample;
    uint64_t sp = 0;
    bool has_sp = walk_register(&state->walk, state->walk.architecture->sp, &sp);
    if (has_sp && sp - sample->sp <= sample->copied)
        state->last_sp = sp;
    return unwind_add_frame(state, state->walk.frame.pc, !state->walk.frame.interrupted,
                            has_sp && !(sp & VALUE_CODE) ? sp : 0);
}

bool step_by_runtime(struct unwind_state *state, bool is_rule_stuck, enum step_outcome *outcome) {
    if (!state->has_machine_frames ||
        !machine_frame_step((struct machine_step){&state->walk, state->rule, is_rule_stuck,
                                                  state->stack, &state->unreached},
                            outcome))
        return false;
    if (state->rule->kind == RULE_NO_TABLES)
        mark_gap(state->stack, ENDING_NO_TABLES);
    state->rule = &machine_frame_rule;
    return true;
}

struct error *unwind_follow_rows(struct unwind_state *state, enum step_outcome *outcome) {
    *outcome = STEP_DONE;
    while (state->stack->frames.count < MAX_FRAMES) {
        if (!step_by_runtime(state, false, outcome)) {
            if (state->rule->kind != RULE_ROW || state->rule->go.is_callback)
                break;
            if (state->rule->is_from_code)
                TRY(checked_step_by_rule(state->unwinder, &state->walk, state->rule, outcome));
            else
                *outcome = walk_step_by_rule(&state->walk, state->rule);
        }
        if (*outcome != STEP_DONE)
            break;
        TRY(unwind_add_current_frame(state));
    }
    return NULL;
}
