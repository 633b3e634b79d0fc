#include "finalize/unwind/unwinder.h"

#include "finalize/unwind/paths.h"
#include "finalize/unwind/runtime_frames.h"

enum {
    /* Words in the frame of a function as small as a thread's entry, with its return address. */
    MAX_ENTRY_WORDS = 8
};

/* ---- Roots */

/* Sets `*found` if one of the `words` words from `sp` up is a return address. A pointer to the
 * start of a function does not count, since a thread's entry may have one there. */
static struct error *find_return_address(const struct unwinder *unwinder,
                                         const struct trace_sample *sample, uint64_t sp,
                                         unsigned words, bool *found) {
    uint64_t end = sp + (uint64_t)words * unwinder->architecture->word_size;
    size_t above = sp ? stack_words_from(sample->words, sample->word_count, sp) : 0;
    *found = false;
    while (!*found && above-- && sample->words[above].address < end) {
        uint64_t value = sample->words[above].value;
        const struct unwind_rule *rule = NULL;
        if (!(value & VALUE_CODE))
            continue;
        TRY(unwinder->find_rule(unwinder->context, return_address_at((uint32_t)value), &rule));
        *found = !rule->is_function_start &&
                 unwinder->find_call(unwinder->context, (uint32_t)value) != CALL_ABSENT;
    }
    return NULL;
}

/* For a stack of one frame. A function such as clone is the entry in the new thread, but has a
 * caller in the old one. */
static struct error *judge_single_frame(const struct unwinder *unwinder,
                                        const struct trace_sample *sample,
                                        struct unwound_stack *stack) {
    bool has_caller = !sample->has_stack || !sample->copied;
    TRY(has_caller ? NULL : find_return_address(unwinder, sample, sample->sp, 1, &has_caller));
    stack->root_evidence = has_caller ? ROOT_IMPOSSIBLE : ROOT_UNKNOWN;
    return NULL;
}

/* Sets the stack's root evidence. Any hand-written function can claim to have no caller, so a stack
 * whose root is not proven gets an ending other than complete. The last `user_frames` frames, at
 * least one, are in user mode. */
static struct error *judge_root(const struct unwinder *unwinder, const struct trace_sample *sample,
                                size_t user_frames, struct unwound_stack *stack) {
    if (stack->ending != ENDING_COMPLETE)
        return user_frames == 1 ? judge_single_frame(unwinder, sample, stack) : NULL;
    const struct unwound_frame *outermost = &stack->frames.items[stack->frames.count - 1];
    const struct unwind_rule *rule = stack->root_rule;
    stack->root_evidence = rule->root;
    if (stack->root_evidence == ROOT_PROVEN)
        return NULL;
    stack->ending = ENDING_BAD_RULE;
    /* If no row said that the word is a return address, it may be any pointer to a function. */
    if (rule->is_trampoline && user_frames > 1) {
        const struct unwind_rule *callee = NULL;
        TRY(unwinder->find_rule(unwinder->context, outermost[-1], &callee));
        if (callee->kind != RULE_ROW) {
            stack->root_evidence = ROOT_UNKNOWN;
            stack->ending = ENDING_NO_RULE;
        }
    }
    bool has_caller = false;
    if (stack->root_evidence == ROOT_LIKELY)
        TRY(find_return_address(unwinder, sample, stack->root_sp, MAX_ENTRY_WORDS, &has_caller));
    if (has_caller)
        stack->root_evidence = ROOT_DECLARED;
    return NULL;
}

/* ---- Whole samples */

/* The last entry of the chain is the sampled address. */
static struct error *add_kernel_frames(struct unwound_stack *stack, struct call_chain chain) {
    for (size_t i = chain.count; i--;)
        TRY(array_push(&stack->frames, (struct unwound_frame){chain.entries[i], FRAME_KERNEL,
                                                              .is_return = i + 1 < chain.count}));
    return NULL;
}

/* Takes the sampled address and the frame-pointer chain as they are. */
static struct error *add_user_frames_without_rules(const struct unwinder *unwinder,
                                                   const struct trace_sample *sample,
                                                   struct unwound_stack *stack) {
    TRY(array_push(&stack->frames,
                   user_frame(unwinder, sample->pc, false, sample->has_stack ? sample->sp : 0)));
    for (size_t i = sample->chain.count; i--;)
        TRY(array_push(&stack->frames, user_frame(unwinder, sample->chain.entries[i], true, 0)));
    return NULL;
}

/* Where a stack ends with its copy, and the collector has said why it did not read on, that is the
 * cause which the user can do something about. */
static enum stack_ending ending_with_unread_cause(enum stack_ending ending, uint64_t unread) {
    static const enum stack_ending by_cause[] = {[UNREAD_DENIED] = ENDING_READ_DENIED,
                                                 [UNREAD_LATE] = ENDING_READ_LATE,
                                                 [UNREAD_FAILED] = ENDING_READ_FAILED};
    bool ends_with_copy =
        ending == ENDING_TOO_DEEP || ending == ENDING_ABSENT_PAGE || ending == ENDING_OTHER_STACK;
    return ends_with_copy && unread && unread < COUNT_OF(by_cause) ? by_cause[unread] : ending;
}

static struct error *add_user_frames(const struct unwinder *unwinder,
                                     const struct trace_sample *sample,
                                     struct unwound_stack *stack) {
    size_t kernel_frames = stack->frames.count;
    bool done = false;
    if (unwinder->fast_steps && sample->has_stack && !has_machine_frames(sample))
        TRY(fast_path_unwind(unwinder, sample, stack, &done));
    if (!done)
        TRY(general_path_unwind(unwinder, sample, stack));
    stack->ending = ending_with_unread_cause(stack->ending, sample->unread);
    return judge_root(unwinder, sample, stack->frames.count - kernel_frames, stack);
}

struct error *unwinder_run(const struct unwinder *unwinder, const struct trace_sample *sample,
                           struct unwound_stack *stack) {
    bool collected = unwinder->call_graph != CALL_GRAPH_NONE;
    stack->frames.count = stack->placements.count = 0;
    stack->runtime = RUNTIME_NONE;
    stack->runtime_ending = ENDING_COMPLETE;
    if (sample->runtime)
        TRY(array_reserve(&stack->placements, sample->runtime_frame_count));
    stack->has_gap = false;
    stack->root_evidence = ROOT_UNKNOWN;
    stack->ending = collected ? ENDING_COMPLETE : ENDING_NOT_COLLECTED;
    TRY(add_kernel_frames(stack, sample->kernel));
    if (sample->has_pc && collected && unwinder->architecture) {
        TRY(add_user_frames(unwinder, sample, stack));
    } else if (sample->has_pc) {
        stack->ending = collected ? ENDING_FRAME_POINTER : ENDING_NOT_COLLECTED;
        TRY(add_user_frames_without_rules(unwinder, sample, stack));
    } else if (collected) {
        stack->ending = ENDING_KERNEL_CHAIN;
    }
    if (sample->runtime && sample->has_pc)
        TRY(runtime_frames_merge(unwinder, sample, stack));
    if (collected && sample->kernel_cut)
        mark_gap(stack, ENDING_KERNEL_CHAIN);
    return NULL;
}

void unwound_stack_cleanup(struct unwound_stack *stack) {
    array_cleanup(&stack->frames);
    array_cleanup(&stack->placements);
    array_cleanup(&stack->spare);
}
