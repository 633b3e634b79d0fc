/* Facts and remarks that go with any report: how the whole has changed from the baseline, and how
 * many samples the filters could not decide. */
#include "report/views/builder.h"

#include <inttypes.h>
#include <math.h>

/* ---- The change of the whole */

/* If the samples cover less than this share of the time, a remark says so. */
static const double MIN_SAMPLED_SHARE = 0.95;

static struct error *add_names(const struct runs *runs, enum side side, struct table *table) {
    size_t list = table->facts.count;
    TRY(array_push(&table->facts,
                   (struct fact){side == SIDE_BASELINE ? "baseline_results" : "results",
                                 .is_list = true, .is_group = true}));
    for (size_t i = 0; i < runs->list.count; i++)
        if (runs->list.items[i].side == side)
            TRY(array_push(&table->facts,
                           (struct fact){NULL, CELL_NAME, text_cell(runs->list.items[i].name)}));
    table_end_group(table, list);
    return NULL;
}

static struct error *add_facts(const struct answer *answer, struct table *table) {
    struct change change = answer->runs.change;
    struct column baseline = amount_column(answer, AMOUNT_BASELINE, COLUMN_ESSENTIAL);
    struct column current = amount_column(answer, AMOUNT_SELF, COLUMN_ESSENTIAL);
    struct column delta = amount_column(answer, AMOUNT_DELTA, COLUMN_ESSENTIAL);
    const struct fact facts[] = {
        {"comparison", .is_group = true},
        {"baseline_runs", CELL_COUNT, number_cell(answer->comparison.runs[SIDE_BASELINE])},
        {"runs", CELL_COUNT, number_cell(answer->comparison.runs[SIDE_CURRENT])},
        {baseline.id, delta.type, real_cell(change.baseline)},
        {current.id, delta.type, real_cell(change.current)},
        {delta.id, delta.type, real_cell(change.delta)},
        {"delta_percent", CELL_PERCENT_CHANGE, ratio_cell(100 * change.delta, change.baseline)},
        {"noise_percent", CELL_PERCENT, ratio_cell(100 * change.noise, change.baseline)},
        {"significant", CELL_FLAG, number_cell(change.significant)},
        {"measure", CELL_NAME,
         text_cell(answer->runs.by_kernel_totals ? "kernel-totals" : "samples")},
    };
    size_t group = table->facts.count;
    TRY(table_add_facts(table, facts, COUNT_OF(facts)));
    TRY(add_names(&answer->runs, SIDE_BASELINE, table));
    TRY(add_names(&answer->runs, SIDE_CURRENT, table));
    table_end_group(table, group);
    return NULL;
}

static struct error *add_side_remark(const struct answer *answer, enum side side, double mean,
                                     struct table *table) {
    SCOPED(buffer) struct buffer text = {0};
    size_t runs = answer->comparison.runs[side];
    buffer_put_text(&text, mean_phrase(answer, mean).text);
    if (runs > 1)
        buffer_printf(&text, ", the mean of %zu runs", runs);
    const char *separator = runs > 1 ? ": " : " in ";
    for (size_t i = 0; i < answer->runs.list.count; i++) {
        if (answer->runs.list.items[i].side != side)
            continue;
        buffer_printf(&text, "%s%s", separator, answer->runs.list.items[i].name);
        separator = ", ";
    }
    return table_add_remark(table, side == SIDE_BASELINE ? "Baseline" : "Now", &text, false);
}

/* Says that the rows, which are made of samples, explain only part of the kernel's totals. */
static struct error *add_sampled_remark(const struct answer *answer, struct table *table) {
    const struct runs *runs = &answer->runs;
    if (answer->comparison.has_unsampled_rows ||
        (runs->sampled.baseline >= MIN_SAMPLED_SHARE * runs->change.baseline &&
         runs->sampled.current >= MIN_SAMPLED_SHARE * runs->change.current))
        return NULL;
    SCOPED(buffer) struct buffer text = {0};
    buffer_printf(&text, "only %s in the baseline and %s now%s; the rows show no more",
                  mean_phrase(answer, runs->sampled.baseline).text,
                  mean_phrase(answer, runs->sampled.current).text,
                  answer->narrowed && !answer->filtered ? ", in user mode" : "");
    return table_add_remark(table, "Sampled", &text, true);
}

/* Says that unsampled time has changed, which a comparison of samples cannot show. */
static struct error *add_unsampled_remark(const struct answer *answer, struct table *table) {
    struct change unsampled = answer->runs.unsampled;
    if (!unsampled.significant ||
        fabs(unsampled.delta) < (1 - MIN_SAMPLED_SHARE) * answer->runs.change.baseline)
        return NULL;
    SCOPED(buffer) struct buffer text = {0};
    buffer_printf(&text, "%s in the baseline and %s now, which the change leaves out",
                  mean_phrase(answer, unsampled.baseline).text,
                  mean_phrase(answer, unsampled.current).text);
    return table_add_remark(table, "Unsampled", &text, true);
}

struct error *change_describe(const struct answer *answer, struct table *table) {
    struct change change = answer->runs.change;
    SCOPED(buffer) struct buffer text = {0};
    TRY(add_facts(answer, table));
    TRY(table->remarks.count ? table_add_remark(table, NULL, &text, false) : NULL);
    TRY(add_side_remark(answer, SIDE_BASELINE, change.baseline, table));
    TRY(add_side_remark(answer, SIDE_CURRENT, change.current, table));
    if (change.baseline == 0)
        return NULL;
    buffer_printf(&text, "%+.1f%%, %s the noise of ±%.1f%%", 100 * change.delta / change.baseline,
                  change.significant ? "beyond" : "within", 100 * change.noise / change.baseline);
    TRY(table_add_remark(table, "Change", &text, change.significant && change.delta > 0));
    return answer->runs.by_kernel_totals ? add_sampled_remark(answer, table)
                                         : add_unsampled_remark(answer, table);
}

/* ---- Undecided samples */

static struct cell percent_of_side(const struct answer *answer, enum side side) {
    const struct overview *overview = side == SIDE_BASELINE ? &answer->baseline : &answer->overview;
    return percent_cell(undecided_total(&answer->undecided[side]).weight, overview->all.weight);
}

static uint64_t samples_of_side(const struct answer *answer, enum side side) {
    return undecided_total(&answer->undecided[side]).samples;
}

size_t undecided_list_facts(const struct answer *answer, struct fact facts[UNDECIDED_FACTS]) {
    const struct undecided *undecided = &answer->undecided[SIDE_CURRENT];
    uint64_t samples = samples_of_side(answer, SIDE_CURRENT);
    size_t count = answer_compares(answer) ? UNDECIDED_FACTS : UNDECIDED_FACTS - 2;
    const struct fact all[UNDECIDED_FACTS] = {
        {"undecided", .is_group = true, .members = (uint32_t)count - 1},
        {"samples", CELL_COUNT, number_cell(samples)},
        {"percent", CELL_PERCENT, percent_of_side(answer, SIDE_CURRENT)},
        {"cut_samples", CELL_COUNT, number_cell(undecided->cut_samples)},
        {"unnamed_samples", CELL_COUNT, number_cell(samples - undecided->cut_samples)},
        {"kept_samples", CELL_COUNT, number_cell(undecided->kept.samples)},
        {"unsampled_seconds", CELL_SECONDS, number_cell(undecided->unsampled)},
        {"baseline_samples", CELL_COUNT, number_cell(samples_of_side(answer, SIDE_BASELINE))},
        {"baseline_percent", CELL_PERCENT, percent_of_side(answer, SIDE_BASELINE)},
    };
    memcpy(facts, all, sizeof all);
    return count;
}

static void put_side(const struct answer *answer, enum side side, struct buffer *out) {
    uint64_t samples = samples_of_side(answer, side);
    buffer_printf(out, "%" PRIu64 " sample%s (%.1f%% of all)", samples, plural(samples),
                  percent_of_side(answer, side).real);
}

/* Appends how many samples are undecided and why. Returns false, with nothing appended, if there
 * are none. */
static bool describe_undecided(const struct answer *answer, struct buffer *out) {
    struct undecided both = answer->undecided[SIDE_CURRENT];
    undecided_add(&both, &answer->undecided[SIDE_BASELINE]);
    uint64_t samples = undecided_total(&both).samples;
    if (!samples)
        return false;
    if (answer_compares(answer)) {
        put_side(answer, SIDE_BASELINE, out);
        buffer_put_text(out, " in the baseline, and now ");
    }
    put_side(answer, SIDE_CURRENT, out);
    buffer_printf(out, ", whose stacks are %s; they are %s",
                  !both.cut_samples             ? "not fully named"
                  : both.cut_samples == samples ? "cut"
                                                : "cut or not fully named",
                  !both.kept.samples      ? "left out"
                  : !both.dropped.samples ? "kept"
                                          : "partly kept");
    return true;
}

struct error *undecided_add_remark(const struct answer *answer, struct table *table) {
    SCOPED(buffer) struct buffer text = {0};
    bool any = describe_undecided(answer, &text);
    buffer_put_text(&text, any ? "" : "none of the samples");
    uint64_t unsampled = answer->undecided[SIDE_CURRENT].unsampled;
    if (unsampled)
        buffer_printf(&text, "; %s of unsampled time may or may not match",
                      duration_phrase(unsampled).text);
    return table_add_remark(table, "Undecided", &text, any);
}

static struct error *warn_of_undecided_time(struct answer *answer) {
    uint64_t unsampled = answer->undecided[SIDE_CURRENT].unsampled;
    if (!unsampled)
        return NULL;
    return warning_add(&answer->warnings.list, "undecided-time",
                       (double)unsampled /
                           ((double)answer->overview.all.weight + (double)unsampled),
                       "%s of unsampled time may or may not match the filters, which ask for its "
                       "code, thread or CPU; -R summary tells why it went unsampled",
                       duration_phrase(unsampled).text);
}

struct error *undecided_warn(struct answer *answer) {
    SCOPED(buffer) struct buffer text = {0};
    TRY(warn_of_undecided_time(answer));
    if (!describe_undecided(answer, &text))
        return NULL;
    TRY(buffer_check(&text));
    return warning_add(&answer->warnings.list, "undecided-samples",
                       percent_of_side(answer, SIDE_CURRENT).real / 100,
                       "the filters cannot decide %s; -R summary tells what stacks and names lack",
                       buffer_text(&text));
}
