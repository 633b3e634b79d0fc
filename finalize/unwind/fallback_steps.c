#include "finalize/unwind/fallback_steps.h"

#include "finalize/unwind/expression.h"
#include "finalize/unwind/jit_rules.h"
#include "finalize/unwind/python_jit.h"
#include "finalize/unwind/return_checks.h"

enum {
    /* Words that assembly code without a rule may have pushed: the callee-saved registers, and one
     * spare. */
    MAX_PUSHES = 8,
    /* Kept words among which a saved sp is sought. */
    MAX_SAVED_SP_WORDS = 512,
};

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
    TRY(unwind_add_current_frame(state));
    TRY(unwind_follow_rows(state, &outcome));
    *is_plausible = outcome != STEP_STUCK;
    backtrack(state, &before);
    return NULL;
}

struct error *step_by_saved_sp(struct unwind_state *state, enum step_outcome *outcome) {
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
    return unwind_add_current_frame(state);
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
        TRY(unwind_add_current_frame(state));
        bool is_call = !state->rule->is_trampoline || state->rule->is_signal_frame;
        TRY(unwind_follow_rows(state, &outcome));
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
    return succeeded ? NULL : unwind_add_current_frame(state);
}

struct error *step_after_reading_code(struct unwind_state *state, enum step_outcome *outcome) {
    TRY(checked_step_by_fp(state->unwinder, &state->walk, outcome));
    return *outcome == STEP_DONE ? unwind_add_current_frame(state) : NULL;
}

struct error *step_without_row(struct unwind_state *state, enum step_outcome *outcome) {
    bool may_be_leaf = state->walk.frame.interrupted && state->rule->kind != RULE_NO_TABLES;
    bool succeeded = false;
    if (state->rule->jit_step != JIT_STEP_BY_FP) {
        if ((*outcome = jit_rule_step(&state->walk, state->rule)) == STEP_DONE)
            return unwind_add_current_frame(state);
        /* A runtime's rows are less reliable than its frame pointers. */
        if (*outcome != STEP_STUCK || state->rule->jit_step != JIT_STEP_BY_ROW)
            return NULL;
    }
    *outcome = STEP_DONE;
    TRY(python_jit_step(state->unwinder, &state->walk, &succeeded));
    if (succeeded)
        return unwind_add_current_frame(state);
    if (may_be_leaf && state->rule->kind == RULE_STUB) {
        TRY(try_as_leaf(state, &succeeded));
        if (succeeded)
            return NULL;
        if (walk_step_out_of_leaf(&state->walk, 0) == STEP_DONE)
            return unwind_add_current_frame(state);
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
        return unwind_add_current_frame(state);
    }
    if (may_be_leaf)
        TRY(try_as_leaf(state, &succeeded));
    if (succeeded)
        *outcome = STEP_DONE;
    return NULL;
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
        TRY(unwind_add_current_frame(state));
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
        TRY(unwind_add_current_frame(state));
        TRY(unwind_follow_rows(state, outcome));
        if (state->rule->kind == RULE_ROOT)
            return NULL;
    }
    *outcome = STEP_STUCK;
    backtrack(state, &before);
    return NULL;
}

struct error *step_without_registers(struct unwind_state *state, enum step_outcome *outcome) {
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
