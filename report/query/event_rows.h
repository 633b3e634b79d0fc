/* Sums every event of the results side by side, where other queries take one. A row is a group's
 * amount of one event, whose number + 1 is the row's tag. No ratios are taken here. */
#pragma once

#include "report/query/rows.h"
#include "report/query/selection.h"
#include "report/query/tuple_cache.h"

/* Sums over the results, whatever the filters. */
struct event_sum {
    enum event_unit unit;
    size_t results;  /* that have the event */
    size_t measured; /* that have samples of it, or a count */
    uint64_t samples;
    uint64_t whole; /* the samples' weight, or without any the count */
};

struct event_sums {
    struct interner names;
    ARRAY(struct event_sum) all; /* by the number of the name */
};

MUST_USE struct error *event_rows_add(struct event_sums *sums, struct rows *rows,
                                      struct tuple_cache *cache, const struct selection *model);
void event_sums_cleanup(struct event_sums *sums);

static inline const char *event_sums_name(const struct event_sums *sums, size_t number) {
    return (const char *)interner_get(&sums->names, (uint32_t)number).data;
}
