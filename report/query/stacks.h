/* The whole profile in full detail, for the formats that hand it to another program: one call tree
 * of locations, and the amounts at its rows by thread and, if asked for, by slice of time. */
#pragma once

#include "report/query/call_tree.h"
#include "report/query/comparison.h"
#include "report/query/timeline.h"

/* A zeroed one is empty. */
struct stacks {
    struct grouping grouping; /* the fields that stacks.c lists */
    struct tuples tuples;
    ARRAY(uint32_t) functions; /* by a frame's tuple: that of its function among the query's own */
    struct rows tree;          /* without contexts or amounts */
    /* Self amounts. The parent is a row of `tree`, and the frame is an enum side. The tag is
     * the slice, or 0 without a timeline. */
    struct rows cells;
};

/* `own` numbers the functions. `timeline` may be NULL. */
MUST_USE struct error *stacks_add(struct stacks *stacks, struct tuples *own,
                                  struct timeline *timeline, struct selection *selection);
void stacks_cleanup(struct stacks *stacks);
