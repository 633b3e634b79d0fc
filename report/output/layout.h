/* Decides which columns of a table a terminal has room for, in what order and how wide, and what a
 * cell looks like there. Columns that say least give way first, and then names are shortened;
 * numbers are never cut. It prints no line. */
#pragma once

#include "report/output/style.h"
#include "report/output/tree_lines.h"

enum {
    COLUMN_GAP = 2,
    BAR_WIDTH = 8 /* it stands one space after its number */
};

struct placed_column {
    size_t position; /* in the table */
    const struct column *column;
    const char *heading;
    enum column_need need;
    size_t width; /* without the bar */
    bool has_bar;
    bool has_tree;
    double largest; /* percentage, which fills the bar */
};

typedef ARRAY(struct placed_column) layout;

/* If `columns` are those of a stream's earlier rows, they stay, and are only made to fit. */
MUST_USE struct error *layout_make(const struct table *table, const struct style *style,
                                   const struct tree_lines *tree, layout *columns);
/* Appends a cell for people to read: printable, and not yet shortened. */
void layout_put_cell(struct buffer *out, const struct table *table, size_t row, size_t column);
