/* The general path of the unwinder, which follows every register and copes with code that has no
 * rule. This file chooses each step, and says why a stack ends. */
#include "finalize/unwind/fallback_steps.h"
#include "finalize/unwind/runtime_frames.h"

/* musl leaves a link register of 0 to the function that calls main, where others have a row that
 * claims to be a root. */
static bool has_null_return_address(const struct unwind_state *state, uint64_t *cfa) {
    const struct unwind_rule *rule = state->rule;
    uint64_t word = 0;
    return rule->is_from_code && rule->kind == RULE_ROW &&
           rule->return_address.kind == RECOVER_AT_OFFSET &&
           state->walk.architecture->link != NO_REGISTER &&
           walk_cfa(&state->walk, rule, cfa) == STEP_DONE &&
           walk_word(&state->walk, *cfa + (uint64_t)rule->return_address.offset, &word) ==
               STEP_STUCK;
}

/* Counts the entries of the kernel's frame-pointer chain that belong to frames already unwound.
 * Returns false if the chain has diverged by then: its next frame record is not the one that fp
 * points to. */
static bool find_position_in_chain(const struct unwind_state *state, size_t *passed) {
    /* Go's frame records may lie below sp or on another stack, so they cannot be followed in the
     * copy. */
    if (state->rule->is_go) {
        *passed = state->walk.frame.chain_passed;
        return !state->walk.frame.chain_lost;
    }
    const struct trace_sample *sample = state->walk.sample;
    unsigned fp = state->walk.architecture->fp;
    bool known = sample->register_mask >> fp & 1;
    uint64_t record = known ? sample->registers[fp] : 0;
    uint64_t frame_fp = 0;
    bool has_frame_fp = walk_register(&state->walk, fp, &frame_fp);
    /* With a link register, a frame record lies at the bottom of its frame. It can then be passed
     * even if the caller's sp is beyond the copy, so fp is the better limit. */
    bool at_bottom = state->walk.architecture->link != NO_REGISTER;
    uint64_t limit = has_frame_fp && at_bottom ? frame_fp : state->last_sp;
    for (*passed = 0;
         known && *passed < sample->chain.count && record >= sample->sp && record < limit;
         ++*passed)
        known = walk_word(&state->walk, record, &record) == STEP_DONE;
    return has_frame_fp ? known && frame_fp == record : !known;
}

/* Continues with the kernel's frame-pointer chain where the copy of the stack ends. An entry is the
 * caller of the frame before it only if that frame has a frame record. If not, frames are missing,
 * which only --call-graph fp tolerates. */
static struct error *follow_chain(struct unwind_state *state) {
    struct call_chain chain = state->walk.sample->chain;
    bool allows_gaps = state->unwinder->call_graph == CALL_GRAPH_FP;
    size_t passed = 0;
    if (!find_position_in_chain(state, &passed))
        return NULL;
    for (; passed < chain.count && state->rule->kind != RULE_ROOT; passed++) {
        uint32_t entry = chain.entries[chain.count - 1 - passed];
        enum rule_kind kind = state->rule->kind;
        const unwound_frame_list *frames = &state->stack->frames;
        if (!allows_gaps && frames->items[frames->count - 1].type == FRAME_JIT &&
            needs_machine_frames(state->walk.sample))
            return NULL;
        if (kind == RULE_ROW ? !state->rule->has_frame_record : kind != RULE_NONE) {
            if (!allows_gaps)
                return NULL;
            state->stack->has_gap = true;
            state->stack->ending = ENDING_FRAME_POINTER;
        }
        bool was_injected =
            state->rule->is_go && state->rule->is_signal_frame && !state->rule->is_trampoline;
        TRY(unwind_add_frame(state, entry, !was_injected, 0));
    }
    return NULL;
}

/* The C code that called back into Go is on another stack, and only the frame-pointer chain shows
 * it. If that reaches no root, the goroutine's stack continues where it called C. */
static struct error *step_out_of_callback(struct unwind_state *state, enum step_outcome *outcome) {
    const struct checkpoint before = checkpoint_of(state);
    TRY(follow_chain(state));
    if (state->rule->kind == RULE_ROOT)
        return NULL;
    backtrack(state, &before);
    if ((*outcome = walk_step_by_rule(&state->walk, state->rule)) != STEP_DONE)
        return NULL;
    TRY(unwind_add_current_frame(state));
    if (state->rule->is_trampoline || state->rule->kind == RULE_ROOT)
        mark_gap(state->stack, ENDING_FRAME_POINTER);
    return NULL;
}

static bool was_polled(const struct trace_sample *sample) {
    return sample->has_attributes && (sample->attributes.flags & SAMPLE_WAS_POLLED);
}

static struct error *step(struct unwind_state *state, enum step_outcome *outcome) {
    if (state->rule->kind != RULE_ROW)
        return (state->rule->is_from_code ? step_after_reading_code : step_without_row)(state,
                                                                                        outcome);
    if (state->rule->go.is_callback)
        return step_out_of_callback(state, outcome);
    TRY(unwind_follow_rows(state, outcome));
    if (*outcome != STEP_STUCK || state->rule == &machine_frame_rule)
        return NULL;
    if (state->rule->is_from_code && step_by_runtime(state, true, outcome))
        return *outcome == STEP_DONE ? unwind_add_current_frame(state) : NULL;
    if (was_polled(state->walk.sample))
        return step_without_registers(state, outcome);
    return (state->rule->is_from_code ? step_after_reading_code : step_by_saved_sp)(state, outcome);
}

/* Why the walk stopped short of a root. `outcome` is that of its last step. */
static enum stack_ending explain_ending(const struct unwind_state *state,
                                        enum step_outcome outcome) {
    const struct trace_sample *sample = state->walk.sample;
    uint64_t sp = 0;
    if (!state->unwinder->addresses->items[state->walk.frame.pc].module)
        return ENDING_UNKNOWN_CODE;
    if (state->rule->kind == RULE_NO_TABLES)
        return ENDING_NO_TABLES;
    if (!sample->has_stack ||
        (state->unwinder->call_graph == CALL_GRAPH_FP && outcome == STEP_PAST_COPY))
        return ENDING_FRAME_POINTER;
    if (state->rule->go.switches_stack)
        return ENDING_OTHER_STACK;
    if (state->walk.frame.interrupted &&
        (!walk_register(&state->walk, state->walk.architecture->sp, &sp) || sp != state->last_sp))
        return ENDING_OTHER_STACK;
    if (outcome == STEP_DONE)
        return ENDING_TOO_DEEP;
    bool polled = was_polled(sample);
    if (polled && !sample->copied)
        return ENDING_NOT_COLLECTED;
    if (outcome == STEP_PAST_COPY || !sample->copied)
        return sample->window_full ? ENDING_TOO_DEEP : ENDING_ABSENT_PAGE;
    if (polled)
        return ENDING_NO_REGISTERS;
    return state->rule->kind == RULE_ROW && !state->rule->is_from_code ? ENDING_BAD_RULE
                                                                       : ENDING_NO_RULE;
}

static struct error *walk_to_end(struct unwind_state *state) {
    walk_start(&state->walk);
    TRY(unwind_add_current_frame(state));
    enum step_outcome outcome = STEP_DONE;
    while (outcome == STEP_DONE && state->stack->frames.count < MAX_FRAMES) {
        if (step_by_runtime(state, false, &outcome))
            TRY(outcome == STEP_DONE ? unwind_add_current_frame(state) : NULL);
        else if (state->rule->kind == RULE_ROOT)
            break;
        else
            TRY(step(state, &outcome));
    }
    if (!walk_register(&state->walk, state->walk.architecture->sp, &state->stack->root_sp))
        state->stack->root_sp = 0;
    static const struct unwind_rule likely_root = {RULE_ROOT, ROOT_LIKELY};
    uint64_t cfa = 0;
    if (has_null_return_address(state, &cfa)) {
        state->rule = &likely_root;
        state->stack->root_sp = cfa;
    }
    if (state->rule->kind == RULE_ROOT)
        return NULL;
    enum stack_ending ending = explain_ending(state, outcome);
    size_t frames_before_chain = state->stack->frames.count;
    /* The chain would make the very step by fp that was just refused, or one out of a runtime's
     * frame, which need not keep fp. */
    if (state->rule != &machine_frame_rule &&
        (!state->rule->is_from_code || outcome != STEP_STUCK || !state->walk.sample->has_stack))
        TRY(follow_chain(state));
    if (state->stack->frames.count > frames_before_chain)
        state->stack->root_sp = 0;
    if (state->rule->kind != RULE_ROOT && !state->stack->has_gap)
        state->stack->ending = ending;
    return NULL;
}

struct error *general_path_unwind(const struct unwinder *unwinder,
                                  const struct trace_sample *sample, struct unwound_stack *stack) {
    struct unwind_state state = {
        unwinder, stack, {unwinder->architecture, sample, unwinder->addresses}};
    state.has_machine_frames = has_machine_frames(sample) || needs_machine_frames(sample);
    state.unreached = sample->runtime_frame_count;
    TRY(walk_to_end(&state));
    stack->root_rule = state.rule;
    return NULL;
}
