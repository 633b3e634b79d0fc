#include "finalize/unwind/return_checks.h"

#include "finalize/unwind/paths.h"

struct error *check_return_address(const struct unwinder *unwinder, const struct walk *caller,
                                   bool *is_valid) {
    enum call_evidence call = unwinder->find_call(unwinder->context, caller->frame.pc);
    if ((*is_valid = call == CALL_FOUND))
        return NULL;
    const struct unwind_rule *rule = NULL;
    TRY(unwinder->find_rule(unwinder->context, return_address_at(caller->frame.pc), &rule));
    struct walk next = *caller;
    if (rule->is_trampoline || rule->is_function_start || call != CALL_NOT_KNOWN)
        *is_valid = rule->is_signal_frame;
    else
        *is_valid = rule->kind != RULE_ROW || rule->is_go || walk_lacks_fp(caller) ||
                    walk_step_by_rule(&next, rule) != STEP_STUCK;
    return NULL;
}

struct error *checked_step_by_rule(const struct unwinder *unwinder, struct walk *walk,
                                   const struct unwind_rule *rule, enum step_outcome *outcome) {
    struct walk caller = *walk;
    bool is_valid = false;
    if ((*outcome = walk_step_by_rule(&caller, rule)) != STEP_DONE)
        return NULL;
    TRY(check_return_address(unwinder, &caller, &is_valid));
    if (is_valid)
        *walk = caller;
    else
        *outcome = STEP_STUCK;
    return NULL;
}

static bool may_follow_call(const struct unwinder *unwinder, uint64_t value) {
    return value & VALUE_CODE &&
           unwinder->find_call(unwinder->context, (uint32_t)value) != CALL_ABSENT;
}

static bool has_return_address_below_fp(const struct unwinder *unwinder, const struct walk *walk) {
    const struct trace_sample *sample = walk->sample;
    uint64_t sp = 0;
    uint64_t fp = 0;
    if (!walk_register(walk, walk->architecture->sp, &sp) ||
        !walk_register(walk, walk->architecture->fp, &fp))
        return false;
    size_t above = stack_words_from(sample->words, sample->word_count, sp);
    while (above-- && sample->words[above].address < fp)
        if (may_follow_call(unwinder, sample->words[above].value))
            return true;
    return false;
}

/* Frame records are all that leads through JIT code, so one is enough to lead into it. */
static bool may_be_in_record(const struct unwinder *unwinder, uint32_t position) {
    enum call_evidence call = unwinder->find_call(unwinder->context, position);
    return call == CALL_NOT_LISTED ? unwinder->frame_types[position] == FRAME_JIT
                                   : call != CALL_ABSENT;
}

struct error *checked_step_by_fp(const struct unwinder *unwinder, struct walk *walk,
                                 enum step_outcome *outcome) {
    struct walk caller = *walk;
    enum step_outcome by_fp = walk_step_by_fp(&caller);
    uint64_t link = 0;
    *outcome = STEP_STUCK;
    if (by_fp == STEP_STUCK || has_return_address_below_fp(unwinder, walk) ||
        (walk->frame.interrupted && walk_register(walk, walk->architecture->link, &link) &&
         may_follow_call(unwinder, link) && (uint32_t)link != caller.frame.pc))
        return NULL;
    if (by_fp == STEP_DONE && !may_be_in_record(unwinder, caller.frame.pc)) {
        const struct unwind_rule *rule = NULL;
        TRY(unwinder->find_rule(unwinder->context, return_address_at(caller.frame.pc), &rule));
        if (!rule->is_trampoline)
            return NULL;
    }
    *outcome = by_fp;
    *walk = caller;
    return NULL;
}
