#include "report/output/layout.h"

#include "report/numbers.h"
#include "report/output/fit.h"

#include <sys/param.h>

enum {
    NARROWEST_TEXT = 5,
    WIDEST_PADDING = 60, /* with no width to fit, one long name does not push every row out */
    /* What a function's name is to have before a column is kept beside it. Other texts get half. */
    TIGHT_NAME = 22,
    ROOMY_NAME = 48,
    TAB_WIDTH = 4,
};

static void put_line(struct buffer *out, const char *text) {
    SCOPED(memory) char *copy = strdup(text);
    size_t start = out->size;
    out->failed |= !copy;
    for (char *rest = copy; rest;) {
        text_put_printable(out, strsep(&rest, "\t"));
        if (rest)
            buffer_printf(out, "%*s", (int)(TAB_WIDTH - (out->size - start) % TAB_WIDTH), "");
    }
}

void layout_put_cell(struct buffer *out, const struct table *table, size_t row, size_t column) {
    enum cell_type type = table->columns.items[column].type;
    bool sparse = table->columns.items[column].sparse;
    size_t folded = table->branches.count ? table->branches.items[row].folded : 0;
    struct cell cell = table_cell(table, row, column);
    if (folded && column == table->tree_column)
        buffer_printf(out, "… %zu more", folded);
    else if (!cell.present)
        buffer_put_text(out, sparse || folded ? "" : "-");
    else if (type == CELL_LINE)
        put_line(out, cell.text);
    else if (cell_is_text(type))
        text_put_printable(out, cell.text);
    else if (!sparse || (cell_is_real(type) ? cell.real != 0 : cell.number != 0))
        buffer_put_text(out, rounded_number(type, cell).text);
}

/* Empties the text. */
static struct error *widen_for(struct placed_column *placed, struct buffer *text, size_t indent) {
    placed->width = MAX(placed->width, indent + fit_width(buffer_bytes(text)));
    text->size = 0;
    return buffer_check(text);
}

static bool has_value(const struct table *table, size_t position) {
    for (size_t i = 0; i < table->shown_rows.count; i++)
        if (table_cell(table, table->shown_rows.items[i], position).present)
            return true;
    return false;
}

/* A column that can be spared is left out if it has no value at all, and can get none. */
static struct error *place(const struct table *table, const struct style *style, size_t position,
                           layout *columns) {
    const struct column *column = &table->columns.items[position];
    bool wanted =
        table->columns_chosen || (table->order.count && table->order.items[0].column == position);
    struct placed_column placed = {position,
                                   column,
                                   style->header == HEADER_IDS ? column->id : column->title,
                                   wanted ? COLUMN_ESSENTIAL : column->need,
                                   .has_bar = column->has_bar,
                                   .has_tree =
                                       table->branches.count && position == table->tree_column};
    SCOPED(buffer) struct buffer scratch = {0};
    text_put_printable(&scratch, style->header == HEADER_NONE ? "" : placed.heading);
    TRY(widen_for(&placed, &scratch, 0));
    bool stays = placed.need == COLUMN_ESSENTIAL || table->continues || has_value(table, position);
    return stays ? array_push(columns, placed) : NULL;
}

static struct error *place_all(const struct table *table, const struct style *style,
                               layout *columns) {
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < table->shown_columns.count; i++) {
            size_t position = table->shown_columns.items[i];
            enum cell_type type = table->columns.items[position].type;
            bool comes_first = table->columns_chosen || cell_is_amount(type) || type == CELL_FLAG ||
                               type == CELL_INSTANT;
            if (comes_first == !pass)
                TRY(place(table, style, position, columns));
        }
    }
    return NULL;
}

static struct error *measure(const struct table *table, const struct style *style,
                             const struct tree_lines *tree, struct placed_column *placed) {
    SCOPED(buffer) struct buffer scratch = {0};
    for (size_t i = 0; i < table->shown_rows.count; i++) {
        struct cell cell = table_cell(table, table->shown_rows.items[i], placed->position);
        layout_put_cell(&scratch, table, table->shown_rows.items[i], placed->position);
        TRY(widen_for(placed, &scratch, placed->has_tree ? tree_lines_width(tree, i) : 0));
        if (cell.present && placed->has_bar)
            placed->largest = MAX(placed->largest, cell.real);
    }
    if (!style->width && placed->column->type != CELL_LINE)
        placed->width = MIN(placed->width, (size_t)WIDEST_PADDING * (placed->has_tree ? 2U : 1U));
    return NULL;
}

/* How many columns of the terminal a text gets for each one that a function's name gets. */
static double claim(const struct placed_column *placed) {
    if (placed->has_tree || placed->column->type == CELL_LINE)
        return 2;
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

struct error *layout_make(const struct table *table, const struct style *style,
                          const struct tree_lines *tree, layout *columns) {
    bool is_new = !columns->count;
    TRY(is_new ? place_all(table, style, columns) : NULL);
    for (size_t i = 0; i < columns->count; i++)
        TRY(measure(table, style, tree, &columns->items[i]));
    if (style->width && is_new)
        drop_columns(columns, style->width);
    if (style->width)
        narrow_texts(columns, style->width);
    return NULL;
}
