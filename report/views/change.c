#include "report/views/change.h"

#include "report/views/measures.h"

static struct error *add_facts(const struct answer *answer, struct change change,
                               struct table *table) {
    const struct filler filler = {&(struct view_input){answer}};
    struct column baseline = amount_column(&filler, AMOUNT_BASELINE, COLUMN_ESSENTIAL);
    struct column current = amount_column(&filler, AMOUNT_SELF, COLUMN_ESSENTIAL);
    struct column delta = amount_column(&filler, AMOUNT_DELTA, COLUMN_ESSENTIAL);
    const struct fact facts[] = {
        {"baseline_runs", CELL_COUNT, number_cell(answer->comparison.runs[SIDE_BASELINE])},
        {"runs", CELL_COUNT, number_cell(answer->comparison.runs[SIDE_CURRENT])},
        {baseline.id, delta.type, real_cell(change.baseline)},
        {current.id, delta.type, real_cell(change.current)},
        {delta.id, delta.type, real_cell(change.delta)},
        {"delta_percent", CELL_PERCENT_CHANGE, ratio_cell(100 * change.delta, change.baseline)},
        {"noise_percent", CELL_PERCENT, ratio_cell(100 * change.noise, change.baseline)},
        {"significant", CELL_FLAG, number_cell(change.significant)},
    };
    TRY(array_push(&table->facts,
                   (struct fact){"comparison", .is_group = true, .members = COUNT_OF(facts)}));
    return table_add_facts(table, facts, COUNT_OF(facts));
}

static struct error *add_side(const struct answer *answer, enum side side, double mean,
                              struct table *table) {
    SCOPED(buffer) struct buffer text = {0};
    size_t runs = answer->comparison.runs[side];
    buffer_put_text(&text, amount_phrase(answer, mean_cell(mean).number).text);
    if (runs > 1)
        buffer_printf(&text, ", the mean of %zu runs", runs);
    return table_add_remark(table, side == SIDE_BASELINE ? "Baseline" : "Now", &text, false);
}

struct error *change_describe(const struct answer *answer, struct table *table) {
    struct change change = comparison_judge(&answer->comparison, &answer->comparison.whole);
    SCOPED(buffer) struct buffer text = {0};
    TRY(add_facts(answer, change, table));
    TRY(table->remarks.count ? table_add_remark(table, NULL, &text, false) : NULL);
    TRY(add_side(answer, SIDE_BASELINE, change.baseline, table));
    TRY(add_side(answer, SIDE_CURRENT, change.current, table));
    if (change.baseline == 0)
        return NULL;
    buffer_printf(&text, "%+.1f%%, %s the noise of ±%.1f%%", 100 * change.delta / change.baseline,
                  change.significant ? "beyond" : "within", 100 * change.noise / change.baseline);
    return table_add_remark(table, "Change", &text, change.significant && change.delta > 0);
}
