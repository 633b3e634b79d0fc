/* Combines the filters, and evaluates them once for each thread and stack of a result, so that a
 * sample costs only a lookup. */
#include "report/query/select/evaluate.h"

#include <sys/param.h>

/* Where in one result a filter on code, or on a thread's name or id, matches. */
struct match_summary {
    bool anywhere;
    bool in_jit_code;
    bool *by_module;
    bool *by_process;
};

struct evaluator {
    struct filter_outcomes *outcomes;
    struct criteria *criteria;
    const struct opened_profile *opened;
    struct match_summary *matches; /* by filter */
    bool is_at_unsampled;          /* the thread and the CPU are those of an unsampled row */
};

static void evaluator_cleanup(struct evaluator *evaluator) {
    for (size_t i = 0; evaluator->matches && i < evaluator->criteria->filters.count; i++) {
        free(evaluator->matches[i].by_module);
        free(evaluator->matches[i].by_process);
    }
    free(evaluator->matches);
}

static struct profile_ref ref_at(const struct opened_profile *opened, uint32_t location) {
    return (struct profile_ref){opened,
                                .function = opened->profile.locations.items[location].function,
                                .location = location};
}

/* Records for the gate whether a matching function is inlined anywhere, and whether one is in a
 * module without debug info, where inlining cannot be seen. */
static void record_inlining(struct filter_outcomes *outcomes, const struct profile *profile,
                            const bool *function_matches) {
    for (uint32_t i = 1; i < profile->locations.count; i++) {
        const struct profile_location *location = &profile->locations.items[i];
        if (!function_matches[location->function])
            continue;
        outcomes->matches_inlined |= location->inlined_into != 0;
        outcomes->misses_inlining |=
            profile->modules.items[profile_function_at(profile, i)->module].status !=
            MODULE_DEBUG_INFO;
    }
}

static struct error *find_matches(struct evaluator *evaluator, struct filter *filter,
                                  struct match_summary *matches) {
    const struct profile *profile = &evaluator->opened->profile;
    bool by_location = filter->scopes & SCOPE_LOCATION;
    SCOPED(memory) bool *function_matches = NULL;
    TRY_ALLOCATE(function_matches, profile->functions.count);
    TRY_ALLOCATE(matches->by_module, profile->modules.count);
    for (uint32_t i = 1; i < (by_location ? profile->locations.count : profile->functions.count);
         i++) {
        struct profile_ref ref = by_location
                                     ? ref_at(evaluator->opened, i)
                                     : (struct profile_ref){evaluator->opened, .function = i};
        if (!function_matches[ref.function])
            TRY(filter_test(filter, &ref, &function_matches[ref.function]));
        if (!function_matches[ref.function])
            continue;
        uint32_t module = profile->functions.items[ref.function].module;
        matches->anywhere = matches->by_module[module] = true;
        matches->in_jit_code |= profile->modules.items[module].kind == MODULE_JIT;
    }
    if (filter->scopes != SCOPE_MODULE)
        record_inlining(evaluator->outcomes, profile, function_matches);
    return NULL;
}

/* True if a frame that does not match might do so if it had a name. Nearly every stack has unnamed
 * frames of a stripped C library, and they must not make every sample undecided. So if the filter
 * matches some named code, only unnamed code like that can be meant. */
static bool may_match(const struct filter *filter, const struct match_summary *matches,
                      const struct profile_ref *ref) {
    const struct profile *profile = &ref->opened->profile;
    uint32_t module = profile->functions.items[ref->function].module;
    uint32_t kind = profile->modules.items[module].kind;
    /* Unsampled time may have been spent in any code, unless the filter is about such time. */
    if (kind == MODULE_UNSAMPLED)
        return !matches->by_module[module];
    if (!filter_lacks_value(filter, ref))
        return false;
    if (!matches->anywhere || kind == MODULE_UNKNOWN)
        return true;
    if (filter->pattern)
        return matches->by_module[module] || !is_system_code(profile, ref->function);
    return kind == MODULE_JIT && matches->in_jit_code;
}

static bool filter_tests_thread(const struct filter *filter) {
    return filter->scopes & SCOPE_THREAD && (filter->key.fields.items[0].id == FIELD_THREAD ||
                                             filter->key.fields.items[0].id == FIELD_TID);
}

static struct error *find_thread_matches(const struct opened_profile *opened, struct filter *filter,
                                         struct match_summary *matches) {
    TRY_ALLOCATE(matches->by_process, opened->profile.processes.count);
    for (uint32_t i = 1; i < opened->unsampled.first_thread; i++) {
        bool is_match = false;
        TRY(filter_test(filter, &(struct profile_ref){opened, .thread = i}, &is_match));
        matches->anywhere |= is_match;
        matches->by_process[opened->profile.threads.items[i].process] |= is_match;
    }
    return NULL;
}

/* True if an unsampled row that does not match might do so if its process, thread or CPU were
 * known. If the filter matches some threads, only those of their processes can be meant. */
static bool unsampled_may_match(const struct filter *filter, const struct match_summary *matches,
                                const struct profile_ref *ref) {
    const struct shown_unsampled *shown = &ref->opened->unsampled;
    uint32_t process = ref->opened->profile.threads.items[ref->thread].process;
    if (filter->scopes & SCOPE_CPU)
        return true;
    if (!(filter->scopes & SCOPE_THREAD) || ref->thread < shown->first_thread)
        return false;
    return process >= shown->first_process ||
           (filter_tests_thread(filter) && (!matches->anywhere || matches->by_process[process]));
}

/* The outcome of one filter at `ref`, ignoring its negation. */
static struct error *evaluate_filter(struct evaluator *evaluator, size_t position,
                                     const struct profile_ref *ref, enum filter_outcome *outcome) {
    struct filter *filter = &evaluator->criteria->filters.items[position];
    bool matches = false;
    TRY(filter_test_and_record(filter, ref, &matches));
    *outcome = matches ? FILTER_PASSES : FILTER_FAILS;
    if (!matches && evaluator->is_at_unsampled &&
        unsampled_may_match(filter, &evaluator->matches[position], ref))
        *outcome = FILTER_MAY_PASS;
    if (!filter_tests_code(filter) || !evaluator->matches)
        return NULL;
    if (matches && filter_matches_in_part(filter, ref))
        *outcome = FILTER_MAY_FAIL;
    if (!matches && may_match(filter, &evaluator->matches[position], ref))
        *outcome = FILTER_MAY_PASS;
    return NULL;
}

static enum filter_outcome negate(enum filter_outcome outcome) {
    return FILTER_PASSES - outcome;
}

/* Lowers *outcome by all the filters that have the key of filter `first`: none of the negated may
 * match, and one of the others must. Does nothing unless `first` is the first with its key. */
static struct error *evaluate_key(struct evaluator *evaluator, size_t first,
                                  const struct profile_ref *ref, enum filter_outcome *outcome) {
    const struct criteria *criteria = evaluator->criteria;
    bool has_positive = false;
    enum filter_outcome found = FILTER_FAILS;
    for (size_t i = 0; i < criteria->filters.count; i++) {
        const struct filter *filter = &criteria->filters.items[i];
        enum filter_outcome match = FILTER_FAILS;
        if (!filters_share_key(filter, &criteria->filters.items[first]))
            continue;
        if (i < first)
            return NULL;
        TRY(evaluate_filter(evaluator, i, ref, &match));
        if (filter->negated)
            *outcome = MIN(*outcome, negate(match));
        else
            found = MAX(found, match);
        has_positive |= !filter->negated;
    }
    *outcome = has_positive ? MIN(*outcome, found) : *outcome;
    return NULL;
}

static struct error *evaluate_scopes(struct evaluator *evaluator, unsigned scopes,
                                     struct profile_ref ref, enum filter_outcome *outcome) {
    *outcome = FILTER_PASSES;
    for (size_t i = 0; i < evaluator->criteria->filters.count; i++)
        if (evaluator->criteria->filters.items[i].scopes & scopes)
            TRY(evaluate_key(evaluator, i, &ref, outcome));
    return NULL;
}

/* Evaluates the filters of scopes other than a frame's. A sample's values for those are always
 * known, so none is undecided. */
static struct error *passes_scopes(struct evaluator *evaluator, unsigned scopes,
                                   struct profile_ref ref, bool *passes) {
    enum filter_outcome outcome = FILTER_FAILS;
    TRY(evaluate_scopes(evaluator, scopes, ref, &outcome));
    *passes = outcome == FILTER_PASSES;
    return NULL;
}

/* Evaluates the filters on frames for each stack that has samples, at its innermost shown frame.
 * Stacks without samples fail. */
static struct error *evaluate_leaves(struct evaluator *evaluator, const struct frames *frames,
                                     bool hides_system_code) {
    const struct profile *profile = &evaluator->opened->profile;
    bool by_location = criteria_scopes(evaluator->criteria) & SCOPE_LOCATION;
    SCOPED(memory) uint8_t *cached = NULL; /* by location or function: 1 + the outcome, or 0 */
    TRY_ALLOCATE(cached, by_location ? profile->locations.count : profile->functions.count);
    for (size_t i = 0; i < profile->stack_totals.count; i++) {
        uint32_t stack = profile->stack_totals.items[i].stack;
        struct profile_ref ref =
            ref_at(evaluator->opened, frames->nodes.items[frames->by_stack[stack]].location);
        uint8_t *known = &cached[by_location ? ref.location : ref.function];
        enum filter_outcome outcome = *known ? *known - 1U : FILTER_FAILS;
        if (!*known)
            TRY(evaluate_scopes(evaluator, SCOPES_OF_FRAME, ref, &outcome));
        *known = (uint8_t)(1 + outcome);
        /* The sample should be charged to user code, but that part of its stack is cut off. */
        if (hides_system_code && profile->stacks.items[stack].ending != ENDING_COMPLETE &&
            !frames->nodes.items[frames->by_stack[stack]].caller &&
            is_system_code(profile, ref.function))
            outcome = MIN(MAX(outcome, FILTER_MAY_PASS), FILTER_MAY_FAIL);
        evaluator->outcomes->by_stack[stack] = (uint8_t)outcome;
    }
    return NULL;
}

static struct error *evaluate_attributes(struct evaluator *evaluator) {
    const struct profile *profile = &evaluator->opened->profile;
    SCOPED(memory) bool *passes = NULL;
    TRY_ALLOCATE(passes, profile->attributes.count);
    for (uint32_t i = 0; i < profile->attributes.count; i++)
        TRY(passes_scopes(evaluator, SCOPE_ATTRIBUTES,
                          (struct profile_ref){evaluator->opened, .attributes = i}, &passes[i]));
    for (size_t stack = 0; stack < profile->stacks.count; stack++)
        if (!passes[profile->stacks.items[stack].attributes])
            evaluator->outcomes->by_stack[stack] = FILTER_FAILS;
    return NULL;
}

/* Whether a `stack` filter matches in one frame, or in the frames from the root down to one. */
struct stack_match {
    uint8_t outcome; /* enum filter_outcome */
    bool has_user_code;
};

/* Extends a match by one frame. Unnamed system frames outside all user code only start the process
 * or thread, so they leave nothing undecided. */
static struct stack_match add_callee(struct stack_match callers, struct stack_match callee) {
    if (!callers.has_user_code && callee.has_user_code && callers.outcome == FILTER_MAY_PASS)
        return callee;
    return (struct stack_match){MAX(callers.outcome, callee.outcome),
                                callers.has_user_code || callee.has_user_code};
}

/* Evaluates one `stack` filter. It looks at every frame, also those that the frame style hides. */
static struct error *evaluate_stack_filter(struct evaluator *evaluator, size_t position) {
    const struct profile *profile = &evaluator->opened->profile;
    SCOPED(memory) struct stack_match *by_function = NULL;
    SCOPED(memory) struct stack_match *by_stack = NULL;
    TRY_ALLOCATE(by_function, profile->functions.count);
    TRY_ALLOCATE(by_stack, profile->stacks.count);
    for (uint32_t i = 1; i < profile->functions.count; i++) {
        enum filter_outcome outcome = FILTER_FAILS;
        TRY(evaluate_filter(evaluator, position,
                            &(struct profile_ref){evaluator->opened, .function = i}, &outcome));
        by_function[i] = (struct stack_match){(uint8_t)outcome, !is_system_code(profile, i)};
    }
    for (size_t stack = 1; stack < profile->stacks.count; stack++) {
        const struct profile_stack *row = &profile->stacks.items[stack];
        by_stack[stack] = by_stack[row->caller];
        for (uint32_t at = row->location; at; at = profile->locations.items[at].inlined_into)
            by_stack[stack] =
                add_callee(by_stack[stack], by_function[profile->locations.items[at].function]);
        enum filter_outcome outcome = by_stack[stack].outcome;
        if (row->ending != ENDING_COMPLETE)
            outcome = MAX(outcome, FILTER_MAY_PASS);
        if (evaluator->criteria->filters.items[position].negated)
            outcome = negate(outcome);
        uint8_t *overall = &evaluator->outcomes->by_stack[stack];
        *overall = MIN(*overall, (uint8_t)outcome);
    }
    evaluator->outcomes->needs_callers = true;
    return NULL;
}

static struct error *evaluate_threads(struct evaluator *evaluator) {
    const struct opened_profile *opened = evaluator->opened;
    struct filter_outcomes *outcomes = evaluator->outcomes;
    TRY_ALLOCATE(outcomes->thread_passes, opened->profile.threads.count);
    for (uint32_t i = 0; i < opened->profile.threads.count; i++)
        TRY(passes_scopes(evaluator, SCOPE_RESULT | SCOPE_THREAD,
                          (struct profile_ref){opened, .thread = i}, &outcomes->thread_passes[i]));
    return passes_scopes(evaluator, SCOPE_RESULT, (struct profile_ref){opened},
                         &outcomes->result_passes);
}

/* Each unsampled row has a stack of its own, which gets the outcome for its thread and CPU too. */
static struct error *evaluate_unsampled(struct evaluator *evaluator) {
    const struct opened_profile *opened = evaluator->opened;
    struct criteria *criteria = evaluator->criteria;
    for (size_t i = 0; i < criteria->filters.count; i++)
        if (filter_tests_thread(&criteria->filters.items[i]))
            TRY(find_thread_matches(opened, &criteria->filters.items[i], &evaluator->matches[i]));
    evaluator->is_at_unsampled = true;
    for (size_t i = 0; i < opened->profile.unsampled.count; i++) {
        struct profile_ref ref = {opened, .thread = opened->profile.unsampled.items[i].thread,
                                  .cpu = UINT32_MAX};
        enum filter_outcome outcome = FILTER_FAILS;
        TRY(evaluate_scopes(evaluator, SCOPE_RESULT | SCOPE_THREAD | SCOPE_CPU, ref, &outcome));
        uint8_t *overall = &evaluator->outcomes->by_stack[opened->unsampled.first_stack + i];
        *overall = MIN(*overall, (uint8_t)outcome);
    }
    return NULL;
}

struct error *filters_evaluate(struct filter_outcomes *outcomes, struct criteria *criteria,
                               const struct opened_profile *opened, const struct frames *frames,
                               struct frame_style style) {
    SCOPED(evaluator) struct evaluator evaluator = {outcomes, criteria, opened};
    TRY(evaluate_threads(&evaluator));
    TRY_ALLOCATE(outcomes->by_stack, opened->profile.stacks.count);
    TRY_ALLOCATE(evaluator.matches, criteria->filters.count);
    for (size_t i = 0; i < criteria->filters.count; i++)
        if (filter_tests_code(&criteria->filters.items[i]))
            TRY(find_matches(&evaluator, &criteria->filters.items[i], &evaluator.matches[i]));
    outcomes->needs_callers =
        style.mode != STACKS_ALL && (criteria_scopes(criteria) & SCOPES_OF_FRAME);
    TRY(evaluate_leaves(&evaluator, frames, outcomes->needs_callers));
    TRY(criteria_scopes(criteria) & SCOPE_ATTRIBUTES ? evaluate_attributes(&evaluator) : NULL);
    for (size_t i = 0; i < criteria->filters.count; i++)
        if (filter_tests_stack(&criteria->filters.items[i]))
            TRY(evaluate_stack_filter(&evaluator, i));
    return opened->unsampled.first_stack ? evaluate_unsampled(&evaluator) : NULL;
}

struct error *filters_evaluate_cpu(struct filter_outcomes *outcomes, struct criteria *criteria,
                                   const struct profile_ref *ref, bool *passes) {
    uint64_t known = map_get(&outcomes->cpu_passes, ref->cpu, 0);
    *passes = known > 1;
    if (known)
        return NULL;
    TRY(passes_scopes(&(struct evaluator){outcomes, criteria, ref->opened}, SCOPE_CPU, *ref,
                      passes));
    return map_put(&outcomes->cpu_passes, ref->cpu, 0, 1U + *passes);
}

void filter_outcomes_cleanup(struct filter_outcomes *outcomes) {
    free(outcomes->thread_passes);
    free(outcomes->by_stack);
    map_cleanup(&outcomes->cpu_passes);
}
