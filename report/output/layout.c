#include "report/output/layout.h"

#include "report/output/fit.h"

#include <sys/param.h>

enum {
    NARROWEST_TEXT = 5,
    WIDEST_PADDING = 60, /* with no width to fit, one long name does not push every row out */
    /* What a function's name is to have before a column is kept beside it. Other texts get half. */
    TIGHT_NAME = 22,
    ROOMY_NAME = 48,
};

void layout_put_cell(struct buffer *out, enum cell_type type, struct cell cell) {
    if (!cell.present)
        buffer_put_text(out, "-");
    else if (cell_is_text(type))
        text_put_printable(out, cell.text);
    else if (type == CELL_SECONDS)
        buffer_printf(out, "%.3fs", (double)cell.number / 1e9);
    else if (type == CELL_PERCENT)
        buffer_printf(out, "%.1f%%", cell.percent);
    else
        buffer_put_text(out, exact_number(type, cell).text);
}

static struct error *widen_for(struct placed_column *placed, enum cell_type type, struct cell cell,
                               struct buffer *scratch) {
    scratch->size = 0;
    layout_put_cell(scratch, type, cell);
    placed->width = MAX(placed->width, fit_width(buffer_bytes(scratch)));
    return buffer_check(scratch);
}

/* A column that can be spared is left out if it has no value at all. */
static struct error *place(const struct table *table, const struct style *style, size_t position,
                           layout *columns) {
    const struct column *column = &table->columns.items[position];
    bool wanted =
        table->columns_chosen || (table->order.count && table->order.items[0].column == position);
    struct placed_column placed = {
        position, column, style->header == HEADER_IDS ? column->id : column->title,
        wanted ? COLUMN_ESSENTIAL : column->need, .has_bar = column->has_bar};
    SCOPED(buffer) struct buffer scratch = {0};
    if (style->header != HEADER_NONE)
        TRY(widen_for(&placed, CELL_NAME, text_cell(placed.heading), &scratch));
    bool has_value = false;
    for (size_t i = 0; i < table->shown_rows.count; i++) {
        struct cell cell = table_cell(table, table->shown_rows.items[i], position);
        TRY(widen_for(&placed, column->type, cell, &scratch));
        has_value |= cell.present;
        if (cell.present && column->has_bar)
            placed.largest = MAX(placed.largest, cell.percent);
    }
    if (!style->width)
        placed.width = MIN(placed.width, (size_t)WIDEST_PADDING);
    return has_value || placed.need == COLUMN_ESSENTIAL ? array_push(columns, placed) : NULL;
}

static bool is_measure(const struct table *table, size_t position) {
    enum cell_type type = table->columns.items[position].type;
    return type == CELL_COUNT || type == CELL_SECONDS || type == CELL_PERCENT;
}

/* How many columns of the terminal a text gets for each one that a function's name gets. */
static double claim(const struct placed_column *placed) {
    return placed->column->type == CELL_CODE_NAME ? 1 : 0.5;
}

/* The length of a line if no function's name took more than `name_width`. */
static size_t line_width(const layout *columns, size_t name_width) {
    size_t width = 0;
    for (size_t i = 0; i < columns->count; i++) {
        const struct placed_column *placed = &columns->items[i];
        size_t most = MAX((size_t)((double)name_width * claim(placed)), (size_t)NARROWEST_TEXT);
        width += cell_is_text(placed->column->type) ? MIN(placed->width, most) : placed->width;
        width += (i ? COLUMN_GAP : 0U) + (placed->has_bar ? 1U + BAR_WIDTH : 0U);
    }
    return width;
}

static void drop_columns(layout *columns, size_t width) {
    for (enum column_need need = COLUMN_DETAIL; need > COLUMN_ESSENTIAL; need--) {
        size_t name_width = need >= COLUMN_EXTRA ? ROOMY_NAME : TIGHT_NAME;
        for (size_t i = columns->count; i-- && line_width(columns, name_width) > width;) {
            if (columns->items[i].need != need)
                continue;
            columns->count--;
            memmove(&columns->items[i], &columns->items[i + 1],
                    (columns->count - i) * sizeof *columns->items);
        }
    }
    for (size_t i = 0; i < columns->count && line_width(columns, TIGHT_NAME) > width; i++)
        columns->items[i].has_bar = false;
}

/* Takes a column at a time from the text that is furthest over its claim. */
static void narrow_texts(layout *columns, size_t width) {
    for (size_t i = 0; i < columns->count; i++)
        if (cell_is_text(columns->items[i].column->type))
            columns->items[i].width = MIN(columns->items[i].width, width);
    while (line_width(columns, 2 * width) > width) {
        struct placed_column *widest = NULL;
        for (size_t i = 0; i < columns->count; i++) {
            struct placed_column *placed = &columns->items[i];
            if (cell_is_text(placed->column->type) && placed->width > NARROWEST_TEXT &&
                (!widest ||
                 (double)placed->width / claim(placed) > (double)widest->width / claim(widest)))
                widest = placed;
        }
        if (!widest)
            return;
        widest->width--;
    }
}

struct error *layout_make(const struct table *table, const struct style *style, layout *columns) {
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < table->shown_columns.count; i++) {
            size_t position = table->shown_columns.items[i];
            bool comes_first = table->columns_chosen || is_measure(table, position);
            if (comes_first == !pass)
                TRY(place(table, style, position, columns));
        }
    }
    if (style->width) {
        drop_columns(columns, style->width);
        narrow_texts(columns, style->width);
    }
    return NULL;
}
