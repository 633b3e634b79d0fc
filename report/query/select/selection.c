#include "report/query/select/evaluate.h"

#include "format/sources/runtime_source.h"

#include <math.h>
#include <sys/param.h>

/* ---- Shown frames */

const struct choice stack_mode_names[] = {{"all", STACKS_ALL},
                                          {"user-only", STACKS_USER_ONLY},
                                          {"user-plus-one", STACKS_USER_PLUS_ONE},
                                          {0}};

/* The state after the frames from the root down to one node of the profile's stacks. */
struct stack_state {
    uint32_t node; /* the innermost frame that is shown so far, or 0 */
    bool in_user_code;
    uint32_t fallback; /* while no frame is shown: the best location by fallback_rank() */
};

struct frames_builder {
    struct frames *frames;
    const struct profile *profile;
    struct frame_style style;
    bool *is_system;              /* by function */
    struct stack_state *states;   /* by stack */
    ARRAY(uint32_t) inline_chain; /* the locations of the current stack node, innermost first */
};

static void frames_builder_cleanup(struct frames_builder *builder) {
    free(builder->is_system);
    free(builder->states);
    array_cleanup(&builder->inline_chain);
}

static struct error *add_node(struct frames *frames, uint32_t location, uint32_t *node) {
    if (frames->nodes.count >= UINT32_MAX)
        return error_new("there are too many distinct stacks; use --inline-mode off");
    TRY(array_push(&frames->nodes, (struct shown_frame){*node, location}));
    *node = (uint32_t)frames->nodes.count - 1;
    return NULL;
}

static struct error *list_inline_chain(struct frames_builder *builder, uint32_t location) {
    const struct profile_location *locations = builder->profile->locations.items;
    builder->inline_chain.count = 0;
    do {
        if (builder->style.inlining || !locations[location].inlined_into)
            TRY(array_push(&builder->inline_chain, location));
        location = locations[location].inlined_into;
    } while (location);
    return NULL;
}

/* Ranks the frames of a stack without user code, whose sample has attributes. Such a sample is
 * taken in a blocking call. All of those end in the kernel and nearly all pass through the C
 * library, so the frames of both rank lowest. A runtime's frames rank highest, and of those a
 * package's, since the program itself may be installed as one. */
static int fallback_rank(const struct profile *profile, uint32_t location) {
    uint32_t function = profile->locations.items[location].function;
    const struct profile_module *module =
        &profile->modules.items[profile->functions.items[function].module];
    if (!location || module_kind_is_kernel(module->kind))
        return 0;
    if (module->kind == MODULE_RUNTIME) {
        const char *path = profile_text(profile, profile->functions.items[function].source_file);
        return runtime_source_origin(path) == ORIGIN_PACKAGE ? 4 : 3;
    }
    return text_starts_with(profile_text(profile, module->name), "libc.so") ? 1 : 2;
}

static struct error *add_stack(struct frames_builder *builder, size_t stack) {
    const struct profile *profile = builder->profile;
    struct stack_state state = builder->states[profile->stacks.items[stack].caller];
    TRY(list_inline_chain(builder, profile->stacks.items[stack].location));
    for (size_t i = builder->inline_chain.count; i--;) {
        uint32_t location = builder->inline_chain.items[i];
        bool is_user = !builder->is_system[profile->locations.items[location].function];
        if (is_user || (state.in_user_code && builder->style.mode == STACKS_USER_PLUS_ONE))
            TRY(add_node(builder->frames, location, &state.node));
        state.in_user_code = is_user;
        if (!state.node &&
            fallback_rank(profile, location) >= fallback_rank(profile, state.fallback))
            state.fallback = location;
    }
    builder->states[stack] = state;
    if (!state.node && builder->inline_chain.count)
        TRY(add_node(builder->frames,
                     profile->stacks.items[stack].attributes ? state.fallback
                                                             : builder->inline_chain.items[0],
                     &state.node));
    builder->frames->by_stack[stack] = state.node;
    return NULL;
}

static struct error *frames_build(struct frames *frames, const struct profile *profile,
                                  struct frame_style style) {
    SCOPED(frames_builder) struct frames_builder builder = {frames, profile, style};
    TRY_ALLOCATE(frames->by_stack, profile->stacks.count);
    TRY_ALLOCATE(builder.states, profile->stacks.count);
    TRY_ALLOCATE(builder.is_system, profile->functions.count);
    for (uint32_t i = 0; i < profile->functions.count; i++) {
        uint32_t kind = profile->modules.items[profile->functions.items[i].module].kind;
        builder.is_system[i] = style.mode == STACKS_ALL
                                   ? style.hides_kernel && module_kind_is_kernel(kind)
                                   : is_system_code(profile, i);
    }
    TRY(array_push(&frames->nodes, (struct shown_frame){0}));
    for (size_t stack = 1; stack < profile->stacks.count; stack++)
        TRY(add_stack(&builder, stack));
    return NULL;
}

static void frames_cleanup(struct frames *frames) {
    array_cleanup(&frames->nodes);
    free(frames->by_stack);
}

/* ---- Samples */

static bool is_in_kernel(const struct profile *profile, uint32_t stack) {
    uint32_t module = profile_function_at(profile, profile->stacks.items[stack].location)->module;
    return module_kind_is_kernel(profile->modules.items[module].kind);
}

static void hide_kernel_mode(struct selection *selection) {
    const struct profile *profile = &selection->opened->profile;
    for (size_t i = 0; i < profile->stack_totals.count; i++) {
        const struct profile_stack_total *row = &profile->stack_totals.items[i];
        if (!is_in_kernel(profile, row->stack))
            continue;
        selection->outcomes.by_stack[row->stack] = FILTER_FAILS;
        if (opened_includes_event(selection->opened, row->event))
            selection->hidden_kernel_weight += row->weight;
    }
}

/* The outcome of an unsampled row's stack covers its thread and CPU. */
static bool is_selected(const struct selection *selection, enum filter_outcome min_outcome,
                        uint32_t event, uint32_t thread, uint32_t stack) {
    return opened_includes_event(selection->opened, event) &&
           (selection->outcomes.thread_passes[thread] ||
            opened_stack_is_unsampled(selection->opened, stack)) &&
           selection->outcomes.by_stack[stack] >= min_outcome;
}

struct scan {
    struct selection *selection;
    sample_visitor *visit;
    void *context;
    enum filter_outcome min_outcome; /* the lowest outcome of a stack whose samples are visited */
    bool filters_cpu;
    bool visitor_failed; /* the error is the visitor's, and no damage of the profile */
};

uint64_t sample_weight_before(const struct profile_sample *sample, uint64_t time) {
    if (time <= sample->time)
        return 0;
    if (time - sample->time >= sample->span)
        return sample->weight;
    return (uint64_t)((double)(time - sample->time) / (double)sample->span *
                      (double)MIN(sample->weight, (uint64_t)INT64_MAX));
}

/* How many of a sample's occurrences begin before `time`. They are taken to begin evenly over its
 * span. */
static uint32_t occurrences_before(const struct profile_sample *sample, uint64_t time) {
    if (time <= sample->time)
        return 0;
    double share = fmin((double)(time - sample->time) / (double)sample->span, 1);
    return (uint32_t)ceil(share * sample->occurrences);
}

/* Visits the part of a span that lies within the time filter. */
static struct error *visit_part(const struct scan *scan, const struct profile_sample *sample) {
    const struct criteria *criteria = scan->selection->criteria;
    struct profile_sample part = *sample;
    part.time = MAX(sample->time, criteria->begin);
    part.span = MIN(sample->time + sample->span, criteria->end) - part.time;
    part.weight =
        sample_weight_before(sample, criteria->end) - sample_weight_before(sample, criteria->begin);
    part.occurrences =
        occurrences_before(sample, criteria->end) - occurrences_before(sample, criteria->begin);
    return scan->visit(scan->context, &part);
}

static struct error *scan_block(void *context, const struct profile_sample *samples, size_t count) {
    struct scan *scan = context;
    const struct criteria *criteria = scan->selection->criteria;
    struct error *error = NULL;
    for (const struct profile_sample *at = samples; !error && at < samples + count; at++) {
        bool passes = !criteria->has_time_filter ||
                      (at->time + MAX(at->span, 1U) > criteria->begin && at->time < criteria->end);
        if (passes && scan->filters_cpu &&
            !opened_stack_is_unsampled(scan->selection->opened, at->stack))
            TRY(filters_evaluate_cpu(&scan->selection->outcomes, scan->selection->criteria,
                                     &(struct profile_ref){scan->selection->opened, .cpu = at->cpu},
                                     &passes));
        if (passes &&
            is_selected(scan->selection, scan->min_outcome, at->event, at->thread, at->stack))
            error = at->span && criteria->has_time_filter ? visit_part(scan, at)
                                                          : scan->visit(scan->context, at);
    }
    scan->visitor_failed = error;
    return error;
}

static struct error *scan_samples(struct selection *selection, enum filter_outcome min_outcome,
                                  sample_visitor *visit, void *context) {
    struct scan scan = {selection, visit, context, min_outcome,
                        criteria_scopes(selection->criteria) & SCOPE_CPU};
    struct error *error = opened_scan_samples(selection->opened, scan_block, &scan);
    return scan.visitor_failed ? error : opened_explain_damage(selection->opened, error);
}

struct error *selection_scan(struct selection *selection, sample_visitor *visit, void *context) {
    return scan_samples(selection, FILTER_MAY_FAIL, visit, context);
}

struct entry_summer {
    struct selection *selection;
    uint32_t *last_entry;     /* by stack: its latest entry's index + 1, which saves most lookups */
    struct map entry_numbers; /* (thread and CPU, stack) -> index + 1 */
};

static void entry_summer_cleanup(struct entry_summer *summer) {
    free(summer->last_entry);
    map_cleanup(&summer->entry_numbers);
}

static struct error *sum_sample(void *context, const struct profile_sample *sample) {
    struct entry_summer *summer = context;
    __auto_type entries = &summer->selection->entries;
    struct selection_entry entry = {sample->thread, summer->selection->by_cpu ? sample->cpu : 0,
                                    sample->stack};
    uint64_t key = (uint64_t)entry.thread << 32 | entry.cpu;
    uint64_t number = summer->last_entry[entry.stack];
    if (number && (entries->items[number - 1].thread != entry.thread ||
                   entries->items[number - 1].cpu != entry.cpu))
        number = map_get(&summer->entry_numbers, key, entry.stack);
    if (!number) {
        TRY(array_push(entries, entry));
        number = entries->count;
        TRY(map_put(&summer->entry_numbers, key, entry.stack, number));
    }
    summer->last_entry[entry.stack] = (uint32_t)number;
    amount_add(&entries->items[number - 1].amount,
               opened_sample_amount(summer->selection->opened, sample));
    entries->items[number - 1].occurrences += sample->occurrences;
    return NULL;
}

/* Lists the entries that pass the filters, and those that may pass. */
static struct error *list_entries(struct selection *selection) {
    const struct profile *profile = &selection->opened->profile;
    if (selection->by_cpu || selection->criteria->has_time_filter ||
        (criteria_scopes(selection->criteria) & SCOPE_CPU)) {
        SCOPED(entry_summer) struct entry_summer summer = {selection};
        TRY_ALLOCATE(summer.last_entry, profile->stacks.count);
        return scan_samples(selection, FILTER_MAY_PASS, sum_sample, &summer);
    }
    for (size_t i = 0; i < profile->stack_totals.count; i++) {
        const struct profile_stack_total *row = &profile->stack_totals.items[i];
        if (is_selected(selection, FILTER_MAY_PASS, row->event, row->thread, row->stack))
            TRY(array_push(
                &selection->entries,
                (struct selection_entry){
                    row->thread, 0, row->stack, {row->samples, row->weight}, row->occurrences}));
    }
    return NULL;
}

/* Sums the entries and the undecided samples, and drops the entries that only may pass. */
static void sum_entries(struct selection *selection) {
    struct undecided *undecided = &selection->undecided;
    size_t kept = 0;
    for (size_t i = 0; i < selection->entries.count; i++) {
        struct selection_entry entry = selection->entries.items[i];
        enum filter_outcome outcome = selection->outcomes.by_stack[entry.stack];
        bool is_unsampled = opened_stack_is_unsampled(selection->opened, entry.stack);
        if (outcome != FILTER_PASSES && is_unsampled) {
            undecided->unsampled += entry.amount.weight;
        } else if (outcome != FILTER_PASSES) {
            amount_add(outcome == FILTER_MAY_FAIL ? &undecided->kept : &undecided->dropped,
                       entry.amount);
            if (selection->outcomes.needs_callers && !selection_is_complete(selection, entry.stack))
                undecided->cut_samples += entry.amount.samples;
        }
        if (outcome == FILTER_MAY_PASS)
            continue;
        if (is_unsampled)
            selection->unsampled += entry.amount.weight;
        else
            amount_add(&selection->all, entry.amount);
        selection->entries.items[kept++] = entry;
    }
    selection->entries.count = kept;
}

struct error *selection_load(struct selection *selection) {
    if (selection->loaded)
        return NULL;
    selection->loaded = true;
    TRY(opened_load_stacks(selection->opened));
    TRY(frames_build(&selection->frames, &selection->opened->profile, selection->style));
    TRY(filters_evaluate(&selection->outcomes, selection->criteria, selection->opened,
                         &selection->frames, selection->style));
    if (selection->criteria->user_mode_only)
        hide_kernel_mode(selection);
    TRY(list_entries(selection));
    sum_entries(selection);
    return NULL;
}

void selection_cleanup(struct selection *selection) {
    frames_cleanup(&selection->frames);
    array_cleanup(&selection->entries);
    filter_outcomes_cleanup(&selection->outcomes);
}
