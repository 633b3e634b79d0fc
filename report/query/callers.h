/* What is derived from a call tree whose totals are summed: the same stacks from the sampled frame
 * outward, and each frame's direct callers and callees. A sample counts once in a row's total. */
#pragma once

#include "report/query/rows.h"

/* Adds a root for each frame with self time, with its callers below it. A row's self and total are
 * those of its root, as far as they came through that chain of callers. */
MUST_USE struct error *callers_invert(struct rows *rows, const struct rows *call_tree);

/* The tag of a row of neighbours. */
enum relation {
    RELATION_FUNCTION, /* a root */
    RELATION_CALLER,
    RELATION_CALLEE,
};

/* Adds a root for each frame, with a row below it for each call into it or out of it. A call's self
 * and total are those of the called frame, as far as they came through that call. */
MUST_USE struct error *callers_list_neighbours(struct rows *rows, const struct rows *call_tree);
