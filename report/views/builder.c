#include "report/views/builder.h"

#include "format/support/nearest.h"

#include <sys/param.h>

void builder_put(struct table_builder *builder, struct column column, struct cell cell) {
    if (!builder->error)
        builder->error = builder->in_rows ? array_push(&builder->table->cells, cell)
                                          : array_push(&builder->table->columns, column);
}

/* Adds the column with this index to the sort keys. */
static void builder_sort_by(struct table_builder *builder, size_t column, bool descending) {
    if (!builder->error && !builder->in_rows)
        builder->error = array_push(&builder->table->order, (struct sort_key){column, descending});
}

void builder_sort(struct table_builder *builder, bool descending) {
    builder_sort_by(builder, builder->table->columns.count - 1, descending);
}

struct error *builder_end_row(struct table_builder *builder) {
    builder->in_rows = true;
    return TAKE(builder->error);
}

enum column_priority only_in_text(const struct table_builder *builder,
                                  enum column_priority priority) {
    return builder->input->human_readable ? priority : COLUMN_ON_REQUEST;
}

enum column_priority except_in_text(const struct table_builder *builder) {
    return builder->input->human_readable ? COLUMN_ON_REQUEST : COLUMN_ESSENTIAL;
}

void builder_put_fields(struct table_builder *builder, struct row_key key, enum field_place place,
                        unsigned scopes, enum column_priority priority) {
    const struct key_table *keys = &builder->input->answer->keys;
    for (size_t i = 0; i < keys->grouping->fields.count; i++) {
        const struct grouped_field *grouped = &keys->grouping->fields.items[i];
        unsigned scope = fields[grouped->id].scope;
        if (grouped->place != place || !(scope & scopes))
            continue;
        struct column column = grouped->column;
        column.priority = MAX(column.priority, priority);
        /* Many functions of a runtime share their names, so a reader of text needs the file. */
        if (grouped->id == FIELD_DECLARING_FILE && builder->input->human_readable &&
            builder->input->answer->namesakes.results)
            column.priority = COLUMN_HELPFUL;
        uint32_t key_id = scope & SCOPES_OF_FRAME ? key.frame : key.context;
        builder_put(builder, column,
                    builder->in_rows ? key_table_cell(keys, key_id, i) : (struct cell){0});
    }
}

/* ---- Columns of amounts */

struct column amount_column(const struct answer *answer, enum amount_column which,
                            enum column_priority priority) {
    static const struct column columns[][UNIT_COUNT + 1] = {
        [AMOUNT_SELF] = {{"self_seconds", "CPU Time", CELL_SECONDS},
                         {"self_count", "Count", CELL_COUNT}},
        [AMOUNT_TOTAL] = {{"total_seconds", "Total Time", CELL_SECONDS},
                          {"total_count", "Total Count", CELL_COUNT}},
        [AMOUNT_BASELINE] = {{"baseline_seconds", "Baseline", CELL_SECONDS},
                             {"baseline_count", "Baseline", CELL_COUNT}},
        [AMOUNT_DELTA] = {{"delta_seconds", "Delta", CELL_SECONDS_CHANGE},
                          {"delta_count", "Delta", CELL_COUNT_CHANGE}},
        [AMOUNT_CHANGE] = {{"change_seconds", "Change", CELL_SECONDS},
                           {"change_count", "Change", CELL_COUNT}},
        [AMOUNT_BASELINE_TOTAL] = {{"baseline_total_seconds", "Baseline Total", CELL_SECONDS},
                                   {"baseline_total_count", "Baseline Total", CELL_COUNT}},
        [AMOUNT_DELTA_TOTAL] = {{"delta_total_seconds", "Delta Total", CELL_SECONDS_CHANGE},
                                {"delta_total_count", "Delta Total", CELL_COUNT_CHANGE}},
    };
    struct column column = columns[which][answer->unit];
    column.priority = priority;
    if (which == AMOUNT_SELF && answer->descriptor->title)
        column.title = answer->descriptor->title;
    return column;
}

static void put_amounts(struct table_builder *builder, const struct row *row,
                        enum main_measure measure) {
    const struct answer *answer = builder->input->answer;
    uint64_t whole = answer->selected.weight;
    bool by_total = measure == BY_TOTAL;
    enum column_priority min =
        measure == BY_SELF_ALONE ? except_in_text(builder) : COLUMN_ESSENTIAL;
    size_t self = builder->table->columns.count;
    builder_put(builder,
                amount_column(answer, AMOUNT_SELF, by_total ? COLUMN_VALUABLE : COLUMN_ESSENTIAL),
                number_cell(row->self.weight));
    builder_put(builder,
                (struct column){"self_percent", "Self %", CELL_PERCENT,
                                by_total ? except_in_text(builder) : COLUMN_ESSENTIAL, !by_total},
                percent_cell(row->self.weight, whole));
    size_t total = builder->table->columns.count;
    builder_put(builder, amount_column(answer, AMOUNT_TOTAL, MAX(min, COLUMN_EXTRA)),
                number_cell(row->total.weight));
    builder_put(builder,
                (struct column){"total_percent", "Total %", CELL_PERCENT,
                                by_total ? COLUMN_ESSENTIAL : MAX(min, COLUMN_VALUABLE), by_total},
                percent_cell(row->total.weight, whole));
    builder_put(builder,
                (struct column){"samples", "Samples", CELL_COUNT,
                                measure == BY_SELF ? COLUMN_EXTRA : except_in_text(builder)},
                number_cell(row->self.samples));
    builder_sort_by(builder, by_total ? total : self, true);
    builder_sort_by(builder, by_total ? self : total, true);
}

/* Puts the columns of a comparison. A bottom-up tree is compared by self amounts alone. */
static void put_change(struct table_builder *builder, const struct compared_row *row,
                       enum main_measure measure) {
    const struct answer *answer = builder->input->answer;
    const struct comparison *comparison = &answer->comparison;
    struct change self = comparison_row_change(comparison, &row->self);
    struct change total = comparison_row_change(comparison, &row->total);
    bool by_total = measure == BY_TOTAL;
    enum column_priority self_priority = by_total ? except_in_text(builder) : COLUMN_ESSENTIAL;
    enum column_priority total_priority = by_total ? COLUMN_ESSENTIAL : COLUMN_ON_REQUEST;
    builder_put(builder,
                amount_column(answer, AMOUNT_BASELINE, MAX(self_priority, COLUMN_VALUABLE)),
                magnitude_cell(self.baseline));
    size_t current_column = builder->table->columns.count;
    builder_put(builder, amount_column(answer, AMOUNT_SELF, MAX(self_priority, COLUMN_VALUABLE)),
                magnitude_cell(self.current));
    builder_put(builder,
                amount_column(answer, AMOUNT_DELTA, by_total ? COLUMN_HELPFUL : COLUMN_ESSENTIAL),
                real_cell(self.delta));
    builder_put(builder,
                (struct column){"delta_percent", "Delta %", CELL_PERCENT_CHANGE, self_priority},
                ratio_cell(100 * self.delta, self.baseline));
    builder_put(builder, (struct column){"significant", "Significant", CELL_FLAG, self_priority},
                number_cell(self.significant));
    if (measure != BY_SELF_ALONE) {
        builder_put(builder,
                    amount_column(answer, AMOUNT_BASELINE_TOTAL, MAX(total_priority, COLUMN_EXTRA)),
                    magnitude_cell(total.baseline));
        current_column = by_total ? builder->table->columns.count : current_column;
        builder_put(builder,
                    amount_column(answer, AMOUNT_TOTAL, MAX(total_priority, COLUMN_HELPFUL)),
                    magnitude_cell(total.current));
        builder_put(builder, amount_column(answer, AMOUNT_DELTA_TOTAL, total_priority),
                    real_cell(total.delta));
        builder_put(
            builder,
            (struct column){"total_significant", "Total Significant", CELL_FLAG, total_priority},
            number_cell(total.significant));
    }
    builder_put(builder, amount_column(answer, AMOUNT_CHANGE, COLUMN_ON_REQUEST),
                magnitude_cell(by_total ? total.delta : self.delta));
    builder_sort(builder, true);
    builder_sort_by(builder, current_column, true);
}

void builder_put_measures(struct table_builder *builder, size_t number, enum main_measure measure) {
    const struct answer *answer = builder->input->answer;
    if (answer_compares(answer))
        put_change(builder,
                   number ? &answer->comparison.rows.items[number - 1] : &(struct compared_row){0},
                   measure);
    else
        put_amounts(builder, number ? rows_at(&answer->rows, number) : &(struct row){0}, measure);
}

/* ---- --function */

static int compare_self_weights(const void *left_item, const void *right_item) {
    const struct focus *left = left_item;
    const struct focus *right = right_item;
    int order = COMPARE(right->self.weight, left->self.weight);
    return order ? order : COMPARE(left->function, right->function);
}

static struct error *list_functions(const struct answer *answer, focus_list *functions) {
    SCOPED(map) struct map numbers = {0};
    for (size_t i = 0; i < answer->rows.list.count; i++) {
        const struct row *row = &answer->rows.list.items[i];
        uint32_t function = key_table_function(&answer->keys, row->key.frame);
        if (row->key.parent)
            continue;
        size_t position = map_get(&numbers, function, 0) - 1;
        if (position >= functions->count) {
            position = functions->count;
            TRY(array_push(functions, (struct focus){function}));
            TRY(map_put(&numbers, function, 0, functions->count));
        }
        amount_add(&functions->items[position].self, row->self);
    }
    array_sort(functions, compare_self_weights);
    return NULL;
}

static struct error *refuse_unknown_function(const struct view_input *input,
                                             const focus_list *functions) {
    const struct answer *answer = input->answer;
    SCOPED(nearest) struct nearest nearest = {0};
    SCOPED(buffer) struct buffer names = {0};
    for (size_t i = 0; i < functions->count; i++)
        TRY(nearest_offer(
            &nearest, input->function,
            key_table_text(&answer->keys, functions->items[i].function, FIELD_FUNCTION)));
    nearest_put(&nearest, &names);
    return error_misuse("--function: no sample%s has a function '%s'; the nearest are: %s",
                        answer->narrowed ? " that passes the filters" : "", input->function,
                        buffer_text(&names));
}

static bool is_named(const char *name, const char *wanted) {
    return !strcmp(name, wanted) || folded_name_includes(name, wanted);
}

struct error *focus_choose(const struct view_input *input, focus_list *focused) {
    const struct key_table *keys = &input->answer->keys;
    SCOPED(array) focus_list functions = {0};
    if (!grouping_find(keys->grouping, FIELD_FUNCTION, NULL))
        return error_misuse("--function needs the key function; add it to --group-by");
    TRY(list_functions(input->answer, &functions));
    if (!functions.count)
        return NULL;
    for (size_t i = 0; !input->function && i < functions.count; i++)
        if (!focus_is_unsampled(&functions.items[i]))
            return array_push(focused, functions.items[i]);
    if (!input->function)
        return NULL;
    for (size_t i = 0; i < functions.count; i++) {
        uint32_t function = functions.items[i].function;
        if (is_named(key_table_text(keys, function, FIELD_FUNCTION), input->function) ||
            is_named(key_table_text(keys, function, FIELD_FULL_NAME), input->function))
            TRY(array_push(focused, functions.items[i]));
    }
    return focused->count ? NULL : refuse_unknown_function(input, &functions);
}
