/* Fills a table so that columns and cells cannot fall out of step. A view writes one function that
 * puts each column with its cell, and calls it once for the heading and then for each row. It
 * chooses no columns of its own. */
#pragma once

#include "report/views/views.h"

/* Zeroed but for the first two members. The heading comes first. */
struct filler {
    const struct view_input *input;
    struct table *table;
    bool in_rows;
    struct error *error; /* the first of the row in hand */
};

void filler_put(struct filler *filler, struct column column, struct cell cell);
/* Sorts by the column that was put last, after those that were named before. */
void filler_sort(struct filler *filler, bool descending);
/* The same for an earlier column, by its position. */
void filler_sort_by(struct filler *filler, size_t column, bool descending);
/* Ends the heading or a row. */
MUST_USE struct error *filler_end(struct filler *filler);

/* The need of a column that only people get unasked, and of one that only programs do. */
enum column_need need_of_people(const struct filler *filler, enum column_need need);
enum column_need need_of_programs(const struct filler *filler);

/* The grouping's fields of one place and some scopes, each with at least the need given. */
void filler_put_fields(struct filler *filler, struct row_key key, enum field_place place,
                       unsigned scopes, enum column_need need);
