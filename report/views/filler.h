/* Fills a table so that columns and cells cannot fall out of step. A view writes one function that
 * puts each column with its cell, and calls it once for the heading and then for each row. The
 * columns that several views share are here. */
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
/* Ends the heading or a row. */
MUST_USE struct error *filler_end(struct filler *filler);

/* The need of a column that only people get unasked, and of one that only programs do. */
enum column_need need_of_people(const struct filler *filler, enum column_need need);
enum column_need need_of_programs(const struct filler *filler);

/* The grouping's fields of one place and some scopes, each with at least the need given. */
void filler_put_fields(struct filler *filler, struct row_key key, enum field_place place,
                       unsigned scopes, enum column_need need);

/* Columns whose id and type follow the event's unit. */
enum amount_column {
    AMOUNT_SELF,
    AMOUNT_TOTAL,
    AMOUNT_BASELINE,
    AMOUNT_DELTA,
    AMOUNT_CHANGE,
    AMOUNT_BASELINE_TOTAL,
    AMOUNT_DELTA_TOTAL,
};

struct column amount_column(const struct filler *filler, enum amount_column which,
                            enum column_need need);
/* A weight in the answer's unit, for a remark. */
struct phrase amount_phrase(const struct answer *answer, uint64_t weight);

enum emphasis {
    BY_SELF,
    BY_TOTAL,
    BY_SELF_ALONE, /* and people get no totals unasked */
};

/* The measures of one of the answer's rows, or of a comparison its change, with their order. The
 * heading has the number 0. */
void filler_put_measures(struct filler *filler, size_t number, enum emphasis emphasis);
