#include "report/table.h"

#include "format/support/buffer.h"

#include <strings.h>

struct error *table_find_column(const struct table *table, const char *name, size_t *column) {
    for (*column = 0; *column < table->columns.count; ++*column)
        if (!strcmp(table->columns.items[*column].id, name))
            return NULL;
    SCOPED(buffer) struct buffer valid = {0};
    for (*column = 0; *column < table->columns.count; ++*column) {
        if (!strcasecmp(table->columns.items[*column].title, name))
            return NULL;
        buffer_printf(&valid, "%s%s", valid.size ? ", " : "", table->columns.items[*column].id);
    }
    return error_misuse("this report has no column '%s'; use one of: %s", name,
                        buffer_text(&valid));
}

/* An absent cell comes last in either direction. */
static int compare_by(const struct table *table, struct sort_key key, size_t left_row,
                      size_t right_row) {
    struct cell left = table_cell(table, left_row, key.column);
    struct cell right = table_cell(table, right_row, key.column);
    if (!left.present || !right.present)
        return COMPARE(right.present, left.present);
    enum cell_type type = table->columns.items[key.column].type;
    int order = cell_is_text(type)     ? strcmp(left.text, right.text)
                : type == CELL_PERCENT ? COMPARE(left.percent, right.percent)
                                       : COMPARE(left.number, right.number);
    return key.descending ? COMPARE(0, order) : order;
}

static int compare_rows(const void *left_item, const void *right_item, void *context) {
    const struct table *table = context;
    size_t left = *(const size_t *)left_item;
    size_t right = *(const size_t *)right_item;
    int order = 0;
    for (size_t i = 0; !order && i < table->order.count; i++)
        order = compare_by(table, table->order.items[i], left, right);
    for (size_t i = 0; !order && i < table->columns.count; i++)
        order = compare_by(table, (struct sort_key){i, false}, left, right);
    return order;
}

struct error *table_arrange(struct table *table, size_t limit) {
    table->columns_chosen = table->shown_columns.count > 0;
    for (size_t i = 0; !table->columns_chosen && i < table->columns.count; i++)
        if (table->columns.items[i].need != COLUMN_ON_REQUEST)
            TRY(array_push(&table->shown_columns, i));
    size_t count = table_row_count(table);
    for (size_t i = 0; i < count; i++)
        TRY(array_push(&table->shown_rows, i));
    if (count > 1)
        qsort_r(table->shown_rows.items, count, sizeof(size_t), compare_rows, table);
    if (limit && limit < count)
        table->shown_rows.count = limit;
    return NULL;
}

void table_cleanup(struct table *table) {
    for (size_t i = 0; i < table->remarks.count; i++)
        free(table->remarks.items[i].text);
    array_cleanup(&table->columns);
    array_cleanup(&table->cells);
    array_cleanup(&table->order);
    array_cleanup(&table->facts);
    array_cleanup(&table->remarks);
    array_cleanup(&table->shown_columns);
    array_cleanup(&table->shown_rows);
}
