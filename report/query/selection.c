#include "report/query/selection.h"

#include <sys/param.h>

/* Of the filters on one key, one of those that are not negated must match. */
static struct error *passes_key(struct criteria *criteria, size_t first, const struct site *site,
                                bool *passes) {
    bool wants = false;
    bool found = false;
    for (size_t i = 0; i < criteria->filters.count; i++) {
        struct filter *filter = &criteria->filters.items[i];
        bool matches = false;
        if (!filters_share_key(filter, &criteria->filters.items[first]))
            continue;
        if (i < first)
            return NULL;
        TRY(filter_match(filter, site, &matches));
        *passes &= !(filter->negated && matches);
        wants |= !filter->negated;
        found |= !filter->negated && matches;
    }
    *passes &= found || !wants;
    return NULL;
}

static struct error *passes_scopes(struct criteria *criteria, unsigned scopes, struct site site,
                                   bool *passes) {
    *passes = true;
    for (size_t i = 0; i < criteria->filters.count; i++)
        if (criteria->filters.items[i].scopes & scopes)
            TRY(passes_key(criteria, i, &site, passes));
    return NULL;
}

static unsigned filtered_scopes(const struct criteria *criteria) {
    unsigned scopes = 0;
    for (size_t i = 0; i < criteria->filters.count; i++)
        scopes |= criteria->filters.items[i].scopes;
    return scopes;
}

/* Judges the stacks that have samples by their innermost frames. The others fail. */
static struct error *judge_leaves(struct selection *selection) {
    const struct profile *profile = &selection->source->profile;
    bool by_location = filtered_scopes(selection->criteria) & SCOPE_LOCATION;
    SCOPED(memory) uint8_t *verdicts = NULL; /* 1 + whether it passes */
    TRY_ALLOCATE(verdicts, by_location ? profile->locations.count : profile->functions.count);
    for (size_t i = 0; i < profile->stack_totals.count; i++) {
        uint32_t stack = profile->stack_totals.items[i].stack;
        struct site site = {selection->source, .location = selection_leaf(selection, stack)};
        site.function = profile->locations.items[site.location].function;
        uint8_t *verdict = &verdicts[by_location ? site.location : site.function];
        bool passes = *verdict > 1;
        if (!*verdict)
            TRY(passes_scopes(selection->criteria, SCOPES_OF_FRAME, site, &passes));
        *verdict = (uint8_t)(1 + passes);
        selection->stack_passes[stack] = passes;
    }
    return NULL;
}

static struct error *judge_waits(struct selection *selection) {
    const struct profile *profile = &selection->source->profile;
    SCOPED(memory) bool *passes = NULL;
    TRY_ALLOCATE(passes, profile->waits.count);
    for (uint32_t i = 0; i < profile->waits.count; i++)
        TRY(passes_scopes(selection->criteria, SCOPE_WAIT,
                          (struct site){selection->source, .wait = i}, &passes[i]));
    for (size_t stack = 0; stack < profile->stacks.count; stack++)
        selection->stack_passes[stack] &= passes[profile->stacks.items[stack].wait];
    return NULL;
}

/* Looks at every frame, also those that the style hides. */
static struct error *judge_stacks(struct selection *selection, struct filter *filter) {
    const struct profile *profile = &selection->source->profile;
    SCOPED(memory) bool *matches = NULL;
    SCOPED(memory) bool *holds = NULL;
    TRY_ALLOCATE(matches, profile->functions.count);
    TRY_ALLOCATE(holds, profile->stacks.count);
    for (uint32_t i = 1; i < profile->functions.count; i++)
        TRY(filter_match(filter, &(struct site){selection->source, .function = i}, &matches[i]));
    for (size_t stack = 1; stack < profile->stacks.count; stack++) {
        holds[stack] = holds[profile->stacks.items[stack].caller];
        for (uint32_t at = profile->stacks.items[stack].location; at && !holds[stack];
             at = profile->locations.items[at].inlined_into)
            holds[stack] = matches[profile->locations.items[at].function];
        selection->stack_passes[stack] &= holds[stack] != filter->negated;
    }
    return NULL;
}

static struct error *judge(struct selection *selection) {
    const struct profile *profile = &selection->source->profile;
    struct criteria *criteria = selection->criteria;
    TRY_ALLOCATE(selection->thread_passes, profile->threads.count);
    TRY_ALLOCATE(selection->stack_passes, profile->stacks.count);
    for (uint32_t i = 1; i < profile->threads.count; i++)
        TRY(passes_scopes(criteria, SCOPE_RESULT | SCOPE_THREAD,
                          (struct site){selection->source, .thread = i},
                          &selection->thread_passes[i]));
    TRY(passes_scopes(criteria, SCOPE_RESULT | SCOPE_THREAD, (struct site){selection->source},
                      &selection->thread_passes[0]));
    TRY(judge_leaves(selection));
    TRY(filtered_scopes(criteria) & SCOPE_WAIT ? judge_waits(selection) : NULL);
    for (size_t i = 0; i < criteria->filters.count; i++)
        if (filter_is_of_stack(&criteria->filters.items[i]))
            TRY(judge_stacks(selection, &criteria->filters.items[i]));
    return NULL;
}

static struct error *passes_cpu(struct selection *selection, uint32_t cpu, bool *passes) {
    uint64_t verdict = map_get(&selection->cpu_verdicts, cpu, 0);
    *passes = verdict > 1;
    if (verdict)
        return NULL;
    TRY(passes_scopes(selection->criteria, SCOPE_CPU, (struct site){selection->source, .cpu = cpu},
                      passes));
    return map_put(&selection->cpu_verdicts, cpu, 0, 1U + *passes);
}

static bool is_selected(const struct selection *selection, uint32_t event, uint32_t thread,
                        uint32_t stack) {
    return source_covers(selection->source, event) && selection->thread_passes[thread] &&
           selection->stack_passes[stack];
}

struct scan {
    struct selection *selection;
    sample_visitor *visit;
    void *context;
    bool filters_cpu;
    bool visitor_failed; /* so the error is no damage */
};

uint64_t sample_weight_before(const struct profile_sample *sample, uint64_t time) {
    if (time <= sample->time)
        return 0;
    if (time - sample->time >= sample->span)
        return sample->weight;
    return (uint64_t)((double)(time - sample->time) / (double)sample->span *
                      (double)MIN(sample->weight, (uint64_t)INT64_MAX));
}

/* A wait is counted where it begins. */
static struct error *visit_part(const struct scan *scan, const struct profile_sample *sample) {
    const struct criteria *criteria = scan->selection->criteria;
    struct profile_sample part = *sample;
    part.time = MAX(sample->time, criteria->begin);
    part.span = MIN(sample->time + sample->span, criteria->end) - part.time;
    part.weight =
        sample_weight_before(sample, criteria->end) - sample_weight_before(sample, criteria->begin);
    part.waits = part.time == sample->time ? sample->waits : 0;
    return scan->visit(scan->context, &part);
}

static struct error *scan_block(void *context, const struct profile_sample *samples, size_t count) {
    struct scan *scan = context;
    const struct criteria *criteria = scan->selection->criteria;
    struct error *error = NULL;
    for (const struct profile_sample *at = samples; !error && at < samples + count; at++) {
        bool passes = !criteria->timed ||
                      (at->time + MAX(at->span, 1U) > criteria->begin && at->time < criteria->end);
        if (passes && scan->filters_cpu)
            TRY(passes_cpu(scan->selection, at->cpu, &passes));
        if (passes && is_selected(scan->selection, at->event, at->thread, at->stack))
            error =
                at->span && criteria->timed ? visit_part(scan, at) : scan->visit(scan->context, at);
    }
    scan->visitor_failed = error;
    return error;
}

struct error *selection_scan(struct selection *selection, sample_visitor *visit, void *context) {
    struct scan scan = {selection, visit, context,
                        filtered_scopes(selection->criteria) & SCOPE_CPU};
    struct error *error = profile_scan_samples(&selection->source->profile, scan_block, &scan);
    return scan.visitor_failed ? error : source_explain_damage(selection->source, error);
}

struct summing {
    struct selection *selection;
    uint32_t *last_entry;     /* by stack: position + 1, which spares most lookups */
    struct map entry_numbers; /* (thread and CPU, stack) -> position + 1 */
};

static void summing_cleanup(struct summing *summing) {
    free(summing->last_entry);
    map_cleanup(&summing->entry_numbers);
}

static struct error *sum_sample(void *context, const struct profile_sample *sample) {
    struct summing *summing = context;
    __auto_type entries = &summing->selection->entries;
    struct entry entry = {sample->thread, summing->selection->by_cpu ? sample->cpu : 0,
                          sample->stack};
    uint64_t key = (uint64_t)entry.thread << 32 | entry.cpu;
    uint64_t number = summing->last_entry[entry.stack];
    if (number && (entries->items[number - 1].thread != entry.thread ||
                   entries->items[number - 1].cpu != entry.cpu))
        number = map_get(&summing->entry_numbers, key, entry.stack);
    if (!number) {
        TRY(array_push(entries, entry));
        number = entries->count;
        TRY(map_put(&summing->entry_numbers, key, entry.stack, number));
    }
    summing->last_entry[entry.stack] = (uint32_t)number;
    amount_add(&entries->items[number - 1].amount, (struct amount){1, sample->weight});
    entries->items[number - 1].waits += sample->waits;
    return NULL;
}

static struct error *list_entries(struct selection *selection) {
    const struct profile *profile = &selection->source->profile;
    if (selection->by_cpu || selection->criteria->timed ||
        (filtered_scopes(selection->criteria) & SCOPE_CPU)) {
        SCOPED(summing) struct summing summing = {selection};
        TRY_ALLOCATE(summing.last_entry, profile->stacks.count);
        return selection_scan(selection, sum_sample, &summing);
    }
    for (size_t i = 0; i < profile->stack_totals.count; i++) {
        const struct profile_stack_total *row = &profile->stack_totals.items[i];
        if (is_selected(selection, row->event, row->thread, row->stack))
            TRY(array_push(
                &selection->entries,
                (struct entry){
                    row->thread, 0, row->stack, {row->samples, row->weight}, row->waits}));
    }
    return NULL;
}

struct error *selection_load(struct selection *selection) {
    if (selection->loaded)
        return NULL;
    selection->loaded = true;
    TRY(source_load_stacks(selection->source));
    TRY(frames_build(&selection->frames, &selection->source->profile, selection->style));
    TRY(judge(selection));
    TRY(list_entries(selection));
    for (size_t i = 0; i < selection->entries.count; i++)
        amount_add(&selection->all, selection->entries.items[i].amount);
    return NULL;
}

void selection_cleanup(struct selection *selection) {
    frames_cleanup(&selection->frames);
    array_cleanup(&selection->entries);
    free(selection->thread_passes);
    free(selection->stack_passes);
    map_cleanup(&selection->cpu_verdicts);
}
