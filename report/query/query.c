#include "report/query/query.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_STACKS_SLICES = 500
};

static const char *list_events(const struct opened_profile *opened, struct buffer *out) {
    const struct profile *profile = &opened->profile;
    for (size_t i = 0; i < profile->events.count; i++)
        buffer_printf(out, "%s%s", i ? ", " : "",
                      profile_text(profile, profile->events.items[i].name));
    for (size_t i = 0; i < opened->derived.count; i++)
        buffer_printf(out, ", %s", opened->derived.items[i].name);
    return buffer_text(out);
}

/* The first result decides the event of the answer. */
static struct error *choose_event(const struct query *query, struct opened_profile *opened,
                                  struct answer *answer) {
    SCOPED(buffer) struct buffer events = {0};
    opened->event = opened_main_event(opened);
    if (query->event && !opened_find_event(opened, query->event, &opened->event))
        return error_misuse("--event: %s has no event '%s'; use one of: %s",
                            result_name(opened->result), query->event,
                            list_events(opened, &events));
    answer->descriptor = opened_descriptor(opened);
    answer->unit = opened_event(opened)->unit;
    TRY(text_copy(&answer->first_result, result_name(opened->result)));
    return text_copy(&answer->event, opened_event_name(opened));
}

/* Finds the answer's event in a later result. */
static struct error *match_event(struct opened_profile *opened, const struct answer *answer) {
    SCOPED(buffer) struct buffer events = {0};
    if (opened_find_event(opened, answer->event, &opened->event) &&
        opened_event(opened)->unit == answer->unit)
        return NULL;
    return error_new("cannot merge unlike events: %s has %s, but %s has %s; report them one by "
                     "one, or name an event that they share with --event",
                     answer->first_result, answer->event, result_name(opened->result),
                     list_events(opened, &events));
}

static struct error *intern_labels(struct answer *answer, struct opened_profile *opened) {
    SCOPED(buffer) struct buffer set = {0};
    for (size_t i = 0; i < opened->manifest->labels.count; i++) {
        const struct manifest_label *label = &opened->manifest->labels.items[i];
        buffer_put(&set, label->key, strlen(label->key) + 1);
        buffer_put(&set, label->value, strlen(label->value) + 1);
    }
    TRY(buffer_check(&set));
    return interner_add(&answer->label_sets, buffer_bytes(&set), &opened->label_set);
}

static struct error *fill_parts(const struct query *query, struct selection *selection,
                                struct answer *answer) {
    SCOPED(key_cache) struct key_cache cache = key_cache_init(&answer->keys, selection->opened);
    unsigned parts = query->parts;
    if ((parts & QUERY_LISTINGS) && selection->opened->side == SIDE_CURRENT)
        TRY(listings_add(&answer->listings, &answer->keys, selection->opened));
    if (parts & QUERY_FLAT)
        TRY(flat_add(&answer->rows, &cache, selection));
    if (parts & (QUERY_TOP_DOWN | QUERY_BOTTOM_UP | QUERY_NEIGHBOURS))
        TRY(call_tree_add(parts & QUERY_TOP_DOWN ? &answer->rows : &answer->call_tree, &cache,
                          selection));
    if (parts & QUERY_EVENTS) {
        TRY(flat_add_all_events(&answer->events, &answer->rows, &cache, selection));
        TRY(answer->narrowed ? selection_load(selection) : NULL);
    }
    if (parts & QUERY_TIMELINE)
        TRY(timeline_add(&answer->timeline, &answer->rows, &cache, selection));
    if (query->sum_rows) {
        TRY(selection_load(selection));
        TRY(query->sum_rows(&answer->rows, &cache, selection));
    }
    if (parts & QUERY_STACKS)
        TRY(stacks_add(&answer->stacks, &answer->keys,
                       parts & QUERY_SLICES ? &answer->timeline : NULL, selection));
    if (parts & QUERY_SAMPLES) {
        TRY(selection_load(selection));
        TRY(query->stream(query->stream_context, &cache, selection));
    }
    return NULL;
}

/* Computes what needs a finished call tree: totals, and the inverted or neighbour rows. It runs
 * once, or in a comparison once for each run. */
static struct error *finish_trees(const struct query *query, struct answer *answer) {
    SCOPED(rows) struct rows call_tree = answer->call_tree;
    answer->call_tree = (struct rows){0};
    rows_sum_totals(query->parts & QUERY_TOP_DOWN ? &answer->rows : &call_tree);
    if (query->parts & QUERY_BOTTOM_UP)
        return call_tree_invert(&answer->rows, &call_tree);
    return query->parts & QUERY_NEIGHBOURS ? call_tree_list_neighbours(&answer->rows, &call_tree)
                                           : NULL;
}

/* Adds a result to its run, and a run that is complete to the comparison. A result that a filter
 * drops as a whole is no run, because it would only lower its side's mean. */
static struct error *add_to_comparison(const struct query *query, const struct input *input,
                                       const struct selection *selection, struct amount selected,
                                       struct answer *answer) {
    bool passes = !answer->narrowed || selection->outcomes.result_passes;
    if (passes)
        TRY(runs_add(&answer->runs, selection, selected));
    if (!input->ends_run || !answer->runs.last_is_open)
        return NULL;
    answer->runs.last_is_open = false;
    const struct run *run = &answer->runs.list.items[answer->runs.list.count - 1];
    TRY(finish_trees(query, answer));
    return comparison_add_run(&answer->comparison, input->side, &answer->rows, run->selected,
                              run->all);
}

static struct error *add_result(const struct query *query, struct input *input,
                                struct answer *answer) {
    SCOPED(opened_profile) struct opened_profile opened = {0};
    TRY(input_open(input, &opened));
    TRY(opened_choose_runtime_view(&opened, query->style.runtime_view));
    TRY(namesakes_identify(&answer->namesakes, &opened, query->baselines->count));
    TRY(off_cpu_check_event(&opened, query->event));
    TRY(answer->event ? match_event(&opened, answer) : choose_event(query, &opened, answer));
    /* If only some runs sampled kernel mode, the comparison leaves out the kernel's samples, or for
     * spans its frames. */
    bool hides_kernel = query->baselines->count && answer->inputs.mixes_privilege;
    query->criteria->user_mode_only = hides_kernel && !event_has_spans(answer->descriptor);
    answer->narrowed = criteria_narrow(query->criteria);
    /* Unsampled rows that only some runs can have would look like a change. */
    if (!hides_kernel && !(query->baselines->count && answer->inputs.lacks_intervals))
        TRY(opened_show_unsampled(&opened));
    answer->comparison.has_unsampled_rows |= opened_unsampled_weight(&opened) != 0;
    TRY(intern_labels(answer, &opened));
    TRY(overview_add(opened.side == SIDE_BASELINE ? &answer->baseline : &answer->overview,
                     &opened));

    SCOPED(selection)
    struct selection selection =
        selection_init(&opened, query->criteria, query->style, query->grouping->scopes & SCOPE_CPU);
    selection.style.hides_kernel = hides_kernel;
    TRY(fill_parts(query, &selection, answer));
    TRY(merged_warnings_add(&answer->warnings, &opened));
    struct amount selected = {opened_event(&opened)->samples, opened_event(&opened)->weight};
    if (answer->narrowed)
        selected = selection.all;
    uint64_t unsampled = answer->narrowed ? selection.unsampled : opened_unsampled_weight(&opened);
    if (input->side == SIDE_CURRENT)
        amount_add(&answer->selected,
                   (struct amount){selected.samples, selected.weight + unsampled});
    undecided_add(&answer->undecided[input->side], &selection.undecided);
    return query->baselines->count ? add_to_comparison(query, input, &selection, selected, answer)
                                   : NULL;
}

static bool texts_differ(const struct merged_text *left, const struct merged_text *right) {
    return left->varies || right->varies || strcmp(left->first, right->first) != 0;
}

static struct error *warn_of_comparison(struct answer *answer) {
    warning_list *warnings = &answer->warnings.list;
    const size_t *runs = answer->comparison.runs;
    if (runs[SIDE_BASELINE] == 1 && runs[SIDE_CURRENT] == 1)
        TRY(warning_add(warnings, "single-run", 1,
                        "with one run a side only sampling noise is known, which is far smaller "
                        "than that between runs; give several on each side: OLD... --vs NEW..."));
    if (answer->inputs.on_both_sides[SIDE_BASELINE])
        TRY(warning_add(warnings, "overlapping-results", 1,
                        "%s in the baseline and %s on the new side hold the same samples; give "
                        "each run on one side only",
                        answer->inputs.on_both_sides[SIDE_BASELINE],
                        answer->inputs.on_both_sides[SIDE_CURRENT]));
    if (answer->inputs.mixes_privilege)
        TRY(warning_add(warnings, "unlike-runs", 1,
                        "only some of the runs have samples of kernel mode, so the rows compare "
                        "user code alone; collect all with the same privilege"));
    if (texts_differ(&answer->baseline.sampler, &answer->overview.sampler))
        TRY(warning_add(warnings, "unlike-runs", 1,
                        "only some of the runs were sampled with ptrace, which charges kernel time "
                        "to the calling code; collect all with the same --sampler"));
    if (texts_differ(&answer->baseline.cpu_model, &answer->overview.cpu_model) &&
        *answer->baseline.cpu_model.first && *answer->overview.cpu_model.first)
        TRY(warning_add(warnings, "unlike-runs", 1,
                        "the runs are from different models of CPU, on which the same work takes "
                        "different times; collect both sides on one machine"));
    return NULL;
}

static void finish_comparison(const struct query *query, struct answer *answer) {
    size_t *runs = answer->comparison.runs;
    /* A side whose results the filters all drop has a mean of 0. */
    for (enum side side = 0; side < SIDE_COUNT; side++)
        runs[side] += !runs[side];
    comparison_restore(&answer->comparison, &answer->rows);
    runs_compare(&answer->runs, &answer->comparison,
                 answer->descriptor->id == EVENT_CPU_TIME &&
                     criteria_keep_results_whole(query->criteria));
}

/* Explains filters that match nothing, and a selection that is empty. */
static struct error *warn_of_selection(const struct query *query, struct answer *answer) {
    const struct criteria *criteria = query->criteria;
    warning_list *warnings = &answer->warnings.list;
    size_t before = warnings->count;
    if (amount_is_empty(answer->overview.all) || !answer->filtered)
        return NULL;
    TRY(criteria_warn(criteria, warnings));
    bool has_other_events = (query->parts & QUERY_EVENTS) && answer->rows.list.count;
    if (!amount_is_empty(answer->selected) || has_other_events || warnings->count > before)
        return NULL;
    if (answer->comparison.selected.sums[SIDE_BASELINE].samples)
        return warning_add(warnings, "empty-selection", 1,
                           "only the baseline has samples that pass the filters; check that the "
                           "code or thread has not been renamed");
    if (!criteria->has_time_filter && criteria->filters.count == 1)
        return warning_add(warnings, "empty-selection", 1,
                           "no sample passes --filter %s; leave it out, or collect for longer",
                           criteria->filters.items->text);
    if (!criteria->has_time_filter)
        return warning_add(warnings, "empty-selection", 1,
                           "no sample passes all the filters at once; leave one out");
    if (criteria->end <= answer->overview.earliest_start)
        return warning_add(warnings, "empty-selection", 1,
                           "no sample lies within --time-filter, for samples were kept only from "
                           "%s on; give a later span",
                           duration_phrase(answer->overview.earliest_start).text);
    return warning_add(warnings, "empty-selection", 1,
                       "no sample %slies within --time-filter, and the collection lasted %s; -R "
                       "timeline shows when there are some",
                       criteria->filters.count ? "that passes the filters " : "",
                       duration_phrase(answer->overview.latest_end).text);
}

struct error *query_run(const struct query *query, struct answer *answer) {
    answer->keys = key_table_init(query->grouping);
    answer->filtered = criteria_are_given(query->criteria);
    answer->listings = listings_init(query->source_dirs, query->source_dirs_only);
    answer->timeline = timeline_init(
        query->slice_width, query->parts & QUERY_SLICES ? MAX_STACKS_SLICES : query->max_slices);
    TRY(inputs_list(&answer->inputs, query->baselines, query->results));
    for (size_t i = 0; i < answer->inputs.list.count; i++) {
        struct input *input = &answer->inputs.list.items[i];
        if (input->side == SIDE_CURRENT && !answer->overview.results)
            key_table_expire_descriptions(&answer->keys);
        TRY(add_result(query, input, answer));
    }
    if (query->baselines->count)
        finish_comparison(query, answer);
    else
        TRY(finish_trees(query, answer));

    if (query->results->count + query->baselines->count > 1)
        TRY(merged_warnings_name_results(&answer->warnings));
    TRY(warning_add_copies(&answer->warnings.list, &answer->inputs.warnings));
    TRY(answer_compares(answer) ? warn_of_comparison(answer) : NULL);
    return warn_of_selection(query, answer);
}

void answer_cleanup(struct answer *answer) {
    free(answer->event);
    free(answer->first_result);
    overview_cleanup(&answer->overview);
    overview_cleanup(&answer->baseline);
    merged_warnings_cleanup(&answer->warnings);
    interner_cleanup(&answer->label_sets);
    namesakes_cleanup(&answer->namesakes);
    key_table_cleanup(&answer->keys);
    rows_cleanup(&answer->rows);
    inputs_cleanup(&answer->inputs);
    runs_cleanup(&answer->runs);
    comparison_cleanup(&answer->comparison);
    timeline_cleanup(&answer->timeline);
    event_sums_cleanup(&answer->events);
    stacks_cleanup(&answer->stacks);
    listings_cleanup(&answer->listings);
    rows_cleanup(&answer->call_tree);
}

struct phrase amount_phrase(const struct answer *answer, uint64_t weight) {
    struct phrase phrase = duration_phrase(weight);
    if (answer->unit == UNIT_COUNT)
        (void)snprintf(phrase.text, sizeof phrase.text, "%" PRIu64, weight);
    return phrase;
}

struct phrase mean_phrase(const struct answer *answer, double mean) {
    return amount_phrase(answer, magnitude_cell(mean).number);
}
