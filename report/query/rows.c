#include "report/query/rows.h"

static uint64_t pair(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}

uint32_t rows_look_up(const struct rows *rows, struct row_key key) {
    return (uint32_t)map_get(&rows->numbers, pair(key.context, key.parent),
                             pair(key.tag, key.frame));
}

struct error *rows_find(struct rows *rows, struct row_key key, uint32_t *number) {
    *number = rows_look_up(rows, key);
    if (*number)
        return NULL;
    if (rows->list.count >= UINT32_MAX - 1)
        return error_new("the report would have too many rows; narrow it with --filter");
    TRY(array_push(&rows->list, (struct row){key}));
    *number = (uint32_t)rows->list.count;
    return map_put(&rows->numbers, pair(key.context, key.parent), pair(key.tag, key.frame),
                   *number);
}

struct error *rows_add(struct rows *rows, struct row more) {
    uint32_t number = 0;
    TRY(rows_find(rows, more.key, &number));
    amount_add(&rows_at(rows, number)->self, more.self);
    amount_add(&rows_at(rows, number)->total, more.total);
    return NULL;
}

void rows_sum_totals(struct rows *rows) {
    for (size_t i = 0; i < rows->list.count; i++)
        rows->list.items[i].total = rows->list.items[i].self;
    for (size_t i = rows->list.count; i--;)
        if (rows->list.items[i].key.parent)
            amount_add(&rows_at(rows, rows->list.items[i].key.parent)->total,
                       rows->list.items[i].total);
}

void rows_cleanup(struct rows *rows) {
    array_cleanup(&rows->list);
    map_cleanup(&rows->numbers);
}
