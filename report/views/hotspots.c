/* One row for each group: its keys, its self and total amounts, and what else is known of it. */
#include "report/views/views.h"

enum measure {
    SELF_AMOUNT,
    SELF_PERCENT,
    TOTAL_AMOUNT,
    TOTAL_PERCENT,
    SAMPLES,
    MEASURE_COUNT,
};

static const struct column time_measures[MEASURE_COUNT] = {
    {"self_seconds", "CPU Time", CELL_SECONDS},
    {"self_percent", "Self %", CELL_PERCENT, .has_bar = true},
    {"total_seconds", "Total Time", CELL_SECONDS, COLUMN_EXTRA},
    {"total_percent", "Total %", CELL_PERCENT, COLUMN_VALUABLE},
    {"samples", "Samples", CELL_COUNT, COLUMN_EXTRA},
};

static struct error *add_measure_columns(const struct answer *answer, struct table *table) {
    size_t first = table->columns.count;
    for (size_t i = 0; i < MEASURE_COUNT; i++)
        TRY(array_push(&table->columns, time_measures[i]));
    if (answer->unit == UNIT_COUNT) {
        struct column *measures = table->columns.items + first;
        measures[SELF_AMOUNT] = (struct column){"self_count", "Count", CELL_COUNT};
        measures[TOTAL_AMOUNT] =
            (struct column){"total_count", "Total Count", CELL_COUNT, COLUMN_EXTRA};
    }
    TRY(array_push(&table->order, (struct sort_key){first + SELF_AMOUNT, true}));
    return array_push(&table->order, (struct sort_key){first + TOTAL_AMOUNT, true});
}

static struct error *add_measure_cells(const struct answer *answer, const struct group *group,
                                       struct table *table) {
    uint64_t whole = answer->overview.all.weight;
    const struct cell cells[MEASURE_COUNT] = {
        [SELF_AMOUNT] = number_cell(group->self.weight),
        [SELF_PERCENT] = percent_cell(group->self.weight, whole),
        [TOTAL_AMOUNT] = number_cell(group->total.weight),
        [TOTAL_PERCENT] = percent_cell(group->total.weight, whole),
        [SAMPLES] = number_cell(group->self.samples),
    };
    for (size_t i = 0; i < MEASURE_COUNT; i++)
        TRY(array_push(&table->cells, cells[i]));
    return NULL;
}

/* Adds a group's cells, or without a group the columns, so that the two cannot fall out of step. */
static struct error *add_row(const struct answer *answer, const struct group *group,
                             struct table *table) {
    const struct grouping *grouping = answer->groups.grouping;
    for (enum field_place place = PLACE_KEY; place < PLACE_NOWHERE; place++) {
        if (place == PLACE_AFTER_MEASURES)
            TRY(group ? add_measure_cells(answer, group, table)
                      : add_measure_columns(answer, table));
        for (size_t i = 0; i < grouping->fields.count; i++) {
            if (grouping->fields.items[i].place != place)
                continue;
            if (group)
                TRY(array_push(&table->cells, groups_cell(&answer->groups, group, i)));
            else
                TRY(array_push(&table->columns, grouping->fields.items[i].column));
        }
    }
    return NULL;
}

struct error *hotspots_build(const struct answer *answer, struct table *table) {
    TRY(add_row(answer, NULL, table));
    for (size_t i = 0; i < answer->groups.rows.count; i++)
        TRY(add_row(answer, &answer->groups.rows.items[i], table));
    return NULL;
}
