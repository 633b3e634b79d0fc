/* The general path of the unwinder, which follows every register and copes with code that has no
 * rule. */
#include "finalize/unwind/expression.h"
#include "finalize/unwind/jit_rules.h"
#include "finalize/unwind/paths.h"
#include "finalize/unwind/return_checks.h"
#include "finalize/unwind/runtime_frames.h"

enum {
    /* Words that assembly code without a rule may have pushed: the callee-saved registers, and one
     * spare. */
    MAX_PUSHES = 8,
    /* Kept words among which a saved sp is sought. */
    MAX_SAVED_SP_WORDS = 512,
};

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
static const struct unwind_rule machine_frame_rule = {.kind = RULE_NONE};

/* What is saved in order to backtrack from an attempt that leads nowhere. */
struct checkpoint {
    struct unwind_state state;
    struct unwound_stack stack;
};

static struct checkpoint checkpoint_of(const struct unwind_state *state) {
    return (struct checkpoint){*state, *state->stack};
}

static void backtrack(struct unwind_state *state, const struct checkpoint *checkpoint) {
    *state = checkpoint->state;
    state->stack->frames.count = checkpoint->stack.frames.count;
    state->stack->placements.count = checkpoint->stack.placements.count;
    state->stack->has_gap = checkpoint->stack.has_gap;
    state->stack->ending = checkpoint->stack.ending;
    state->stack->runtime_ending = checkpoint->stack.runtime_ending;
}

static struct unwound_frame inferred_frame(uint32_t neighbour, uint64_t address) {
    return (struct unwound_frame){neighbour, FRAME_NATIVE, .is_inferred = true,
                                  .inferred_address = address};
}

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

static struct error *add_frame(struct unwind_state *state, uint32_t position, bool is_return,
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

/* Adds the frame that the walk has reached. */
static struct error *add_current_frame(struct unwind_state *state) {
    const struct trace_sample *sample = state->walk.sample;
    uint64_t sp = 0;
    bool has_sp = walk_register(&state->walk, state->walk.architecture->sp, &sp);
    if (has_sp && sp - sample->sp <= sample->copied)
        state->last_sp = sp;
    return add_frame(state, state->walk.frame.pc, !state->walk.frame.interrupted,
                     has_sp && !(sp & VALUE_CODE) ? sp : 0);
}

/* Returns false, and takes no step, unless the walk has arrived at a runtime's machine frame. */
static bool step_by_runtime(struct unwind_state *state, bool is_rule_stuck,
                            enum step_outcome *outcome) {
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

/* Steps and adds frames for as long as each has a row that can be followed, or is a runtime's. */
static struct error *follow_rows(struct unwind_state *state, enum step_outcome *outcome) {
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
        TRY(add_current_frame(state));
    }
    return NULL;
}

/* Sets `*is_plausible` if, with this CFA, rules lead to a root or to the end of the copy. */
static struct error *try_cfa(struct unwind_state *state, uint64_t cfa, bool *is_plausible) {
    *is_plausible = false;
    struct walk caller = state->walk;
    if (walk_step_from_cfa(&caller, state->rule, &cfa) != STEP_DONE)
        return NULL;
    TRY(check_return_address(state->unwinder, &caller, is_plausible));
    if (!*is_plausible)
        return NULL;
    const struct checkpoint before = checkpoint_of(state);
    enum step_outcome outcome = STEP_DONE;
    state->walk = caller;
    TRY(add_current_frame(state));
    TRY(follow_rows(state, &outcome));
    *is_plausible = outcome != STEP_STUCK;
    backtrack(state, &before);
    return NULL;
}

/* Assembly code that realigns the stack saves its first sp in its frame. The row may load that from
 * where no sample has it: from below sp, or by an index in a register, which is data and so was
 * dropped. But the saved sp is a stack address, and was kept. It is the one word that points up to
 * a return address; if two of them differ, one is stale, and neither is taken. */
static struct error *step_by_saved_sp(struct unwind_state *state, enum step_outcome *outcome) {
    const struct trace_sample *sample = state->walk.sample;
    const struct recovery *rule = &state->rule->cfa;
    uint64_t addend = 0;
    uint64_t sp = 0;
    uint64_t cfa = 0;
    if (rule->kind != RECOVER_EXPRESSION ||
        !expression_ends_with_load((struct bytes){rule->expression, rule->expression_size},
                                   &addend) ||
        walk_cfa(&state->walk, state->rule, &cfa) != STEP_STUCK ||
        !walk_register(&state->walk, state->walk.architecture->sp, &sp))
        return NULL;
    uint64_t found = 0;
    size_t above = stack_words_from(sample->words, sample->word_count, sp);
    for (size_t tried = 0; above-- && tried < MAX_SAVED_SP_WORDS; tried++) {
        struct stack_word word = sample->words[above];
        if (found && word.address >= found)
            break;
        bool is_plausible = false;
        cfa = word.value + addend;
        if (!(word.value & VALUE_CODE) && word.value > word.address && cfa != found)
            TRY(try_cfa(state, cfa, &is_plausible));
        if (is_plausible && found)
            return NULL;
        found = is_plausible ? cfa : found;
    }
    if (!found)
        return NULL;
    *outcome = walk_step_from_cfa(&state->walk, state->rule, &found);
    return add_current_frame(state);
}

/* Stubs and small assembly functions have no rule and no frame pointer, and their return address is
 * on top of the stack or under a few saved registers. A candidate counts only if rules alone then
 * lead from it all the way to a root. */
static struct error *try_as_leaf(struct unwind_state *state, bool *succeeded) {
    const struct checkpoint before = checkpoint_of(state);
    for (unsigned pushed = 0; pushed <= MAX_PUSHES; pushed++) {
        enum step_outcome outcome = walk_step_out_of_leaf(&state->walk, pushed);
        if (outcome != STEP_DONE)
            continue;
        TRY(add_current_frame(state));
        bool is_call = !state->rule->is_trampoline || state->rule->is_signal_frame;
        TRY(follow_rows(state, &outcome));
        if ((*succeeded = is_call && state->rule->kind == RULE_ROOT))
            return NULL;
        backtrack(state, &before);
    }
    return NULL;
}

/* Where a call puts its return address in a link register, a leaf makes no frame record, and no
 * function has one yet in its prologue. A step by fp would then skip the caller. That is the case
 * if the link register points into code that has a row (the current code has none), and fp's record
 * has another return address. Gives that caller's rule then, and otherwise NULL. */
static struct error *find_linked_caller(const struct unwind_state *state,
                                        const struct unwind_rule **caller) {
    struct walk by_link = state->walk;
    struct walk by_fp = state->walk;
    *caller = NULL;
    if (walk_step_by_link(&by_link) != STEP_DONE ||
        (walk_step_by_fp(&by_fp) == STEP_DONE && by_fp.frame.pc == by_link.frame.pc))
        return NULL;
    const struct unwind_rule *rule = NULL;
    TRY(state->unwinder->find_rule(state->unwinder->context, return_address_at(by_link.frame.pc),
                                   &rule));
    *caller = rule->kind == RULE_ROW ? rule : NULL;
    return NULL;
}

static struct error *step_to_linked_caller(struct unwind_state *state,
                                           const struct unwind_rule *caller,
                                           enum step_outcome *outcome) {
    bool succeeded = false;
    /* A caller's frame record tells where its frame is. Without one, sp has to be found. */
    if (!caller->has_frame_record)
        TRY(try_as_leaf(state, &succeeded));
    *outcome = succeeded ? STEP_DONE : walk_step_by_link(&state->walk);
    return succeeded ? NULL : add_current_frame(state);
}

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

/* For code whose instructions gave no row, or one that led to no return address. */
static struct error *step_after_reading_code(struct unwind_state *state,
                                             enum step_outcome *outcome) {
    TRY(checked_step_by_fp(state->unwinder, &state->walk, outcome));
    return *outcome == STEP_DONE ? add_current_frame(state) : NULL;
}

/* Tries what is left for code without a row whose instructions are not at hand: treating it as a
 * leaf, the link register, and fp. */
static struct error *step_without_row(struct unwind_state *state, enum step_outcome *outcome) {
    bool may_be_leaf = state->walk.frame.interrupted && state->rule->kind != RULE_NO_TABLES;
    bool succeeded = false;
    if (state->rule->jit_step != JIT_STEP_BY_FP) {
        if ((*outcome = jit_rule_step(&state->walk, state->rule)) == STEP_DONE)
            return add_current_frame(state);
        /* A runtime's rows are less reliable than its frame pointers. */
        if (*outcome != STEP_STUCK || state->rule->jit_step != JIT_STEP_BY_ROW)
            return NULL;
    }
    *outcome = STEP_DONE;
    if (may_be_leaf && state->rule->kind == RULE_STUB) {
        TRY(try_as_leaf(state, &succeeded));
        if (succeeded)
            return NULL;
        if (walk_step_out_of_leaf(&state->walk, 0) == STEP_DONE)
            return add_current_frame(state);
    }
    const struct unwind_rule *caller = NULL;
    if (may_be_leaf)
        TRY(find_linked_caller(state, &caller));
    if (caller)
        return step_to_linked_caller(state, caller, outcome);
    /* Without its tables, nothing says that the code keeps a frame pointer. */
    bool lacks_tables = state->rule->kind == RULE_NO_TABLES;
    if ((*outcome = walk_step_by_fp(&state->walk)) == STEP_DONE) {
        if (lacks_tables)
            mark_gap(state->stack, ENDING_NO_TABLES);
        return add_current_frame(state);
    }
    if (may_be_leaf)
        TRY(try_as_leaf(state, &succeeded));
    if (succeeded)
        *outcome = STEP_DONE;
    return NULL;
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
        TRY(add_frame(state, entry, !was_injected, 0));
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
    TRY(add_current_frame(state));
    if (state->rule->is_trampoline || state->rule->kind == RULE_ROOT)
        mark_gap(state->stack, ENDING_FRAME_POINTER);
    return NULL;
}

static bool was_polled(const struct trace_sample *sample) {
    return sample->has_attributes && (sample->attributes.flags & SAMPLE_WAS_POLLED);
}

/* Recovers fp from sp and the function's machine code. The result counts only if it leads to a
 * return address and, if that caller has a frame record, to a saved fp further up the stack. */
static struct error *step_by_frame_size(struct unwind_state *state, uint64_t sp,
                                        enum step_outcome *outcome) {
    const struct checkpoint before = checkpoint_of(state);
    struct unwound_frame frame = {state->walk.frame.pc,
                                  .is_return = !state->walk.frame.interrupted};
    int32_t size = FRAME_SIZE_UNKNOWN;
    TRY(state->unwinder->find_frame_size(state->unwinder->context, frame, &size));
    if (size == FRAME_SIZE_UNKNOWN)
        return NULL;
    uint64_t frame_fp = sp + (uint64_t)size;
    walk_set_fp(&state->walk, frame_fp);
    if ((*outcome = walk_step_by_rule(&state->walk, state->rule)) == STEP_DONE) {
        TRY(add_current_frame(state));
        uint64_t caller_fp = 0;
        if (!state->rule->has_frame_record ||
            state->rule->cfa.base != state->walk.architecture->fp || state->rule->is_go ||
            (walk_register(&state->walk, state->walk.architecture->fp, &caller_fp) &&
             caller_fp > frame_fp && !(caller_fp & VALUE_CODE)))
            return NULL;
        *outcome = STEP_STUCK;
    }
    backtrack(state, &before);
    return NULL;
}

/* A leaf's return address is only in the link register, which a polled sample lacks, so its caller
 * is unknown. GCC puts that caller's frame record at the bottom of its frame. A record found there
 * counts only if rules then lead from it all the way to a root. The call that it returns to may
 * name the missing caller, but that function may have made a tail call, so the gap stays. */
static struct error *step_over_linked_caller(struct unwind_state *state, uint64_t sp,
                                             enum step_outcome *outcome) {
    const struct checkpoint before = checkpoint_of(state);
    walk_set_fp(&state->walk, sp + (uint64_t)state->rule->cfa.offset);
    if (walk_step_by_fp(&state->walk) == STEP_DONE) {
        const struct unwind_rule *rule = NULL;
        struct unwound_frame frame = return_address_at(state->walk.frame.pc);
        TRY(state->unwinder->find_rule(state->unwinder->context, frame, &rule));
        if (rule->callee)
            TRY(array_push(&state->stack->frames, inferred_frame(frame.position, rule->callee)));
        mark_gap(state->stack, ENDING_NO_REGISTERS);
        TRY(add_current_frame(state));
        TRY(follow_rows(state, outcome));
        if (state->rule->kind == RULE_ROOT)
            return NULL;
    }
    *outcome = STEP_STUCK;
    backtrack(state, &before);
    return NULL;
}

/* For a row that needs more registers than the sp and pc that a polled sample has. */
static struct error *step_without_registers(struct unwind_state *state,
                                            enum step_outcome *outcome) {
    const struct unwind_rule *rule = state->rule;
    const struct architecture *architecture = state->walk.architecture;
    uint64_t sp = 0;
    if (rule->is_go || !walk_lacks_fp(&state->walk) ||
        !walk_register(&state->walk, architecture->sp, &sp))
        return NULL;
    if (rule->cfa.kind != RECOVER_REGISTER || rule->cfa.base != architecture->sp)
        return step_by_frame_size(state, sp, outcome);
    bool is_leaf = state->walk.frame.interrupted && rule->return_address.kind == RECOVER_REGISTER &&
                   rule->return_address.base == architecture->link;
    return is_leaf ? step_over_linked_caller(state, sp, outcome) : NULL;
}

static struct error *step(struct unwind_state *state, enum step_outcome *outcome) {
    if (state->rule->kind != RULE_ROW)
        return (state->rule->is_from_code ? step_after_reading_code : step_without_row)(state,
                                                                                        outcome);
    if (state->rule->go.is_callback)
        return step_out_of_callback(state, outcome);
    TRY(follow_rows(state, outcome));
    if (*outcome != STEP_STUCK || state->rule == &machine_frame_rule)
        return NULL;
    if (state->rule->is_from_code && step_by_runtime(state, true, outcome))
        return *outcome == STEP_DONE ? add_current_frame(state) : NULL;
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
    TRY(add_current_frame(state));
    enum step_outcome outcome = STEP_DONE;
    while (outcome == STEP_DONE && state->stack->frames.count < MAX_FRAMES) {
        if (step_by_runtime(state, false, &outcome))
            TRY(outcome == STEP_DONE ? add_current_frame(state) : NULL);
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
