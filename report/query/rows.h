/* Amounts summed by key, as a list or as a forest. Every report is made from such rows, and what a
 * key's members mean is said by whoever fills them. A zeroed set is empty. */
#pragma once

#include "format/support/array.h"
#include "format/support/map.h"
#include "report/query/amount.h"

struct row_key {
    uint32_t parent;  /* the number of an earlier row, or 0 */
    uint32_t context; /* a tuple */
    uint32_t frame;   /* a tuple */
    uint32_t tag;
};

struct row {
    struct row_key key;
    struct amount self;
    struct amount total;
};

/* A row's number is its position + 1. */
struct rows {
    ARRAY(struct row) list;
    struct map numbers;
};

/* Makes the row if it is new. */
MUST_USE struct error *rows_find(struct rows *rows, struct row_key key, uint32_t *number);
/* 0 if there is none. */
uint32_t rows_look_up(const struct rows *rows, struct row_key key);
MUST_USE struct error *rows_add(struct rows *rows, struct row more);
/* Makes each total the sum of the self amounts of the row and all below it. */
void rows_sum_totals(struct rows *rows);
void rows_cleanup(struct rows *rows);

static inline struct row *rows_at(const struct rows *rows, size_t number) {
    return &rows->list.items[number - 1];
}
