/* Merges stacks into a forest of rows that runs from the roots to the sampled frames. Stacks that
 * did not reach their root hang under a stand-in. Where the grouping has no function, frames with
 * one tuple that follow each other make one row, so a tree of modules shows each call between two.
 */
#pragma once

#include "report/query/rows.h"
#include "report/query/selection.h"
#include "report/query/tuple_cache.h"

#define INCOMPLETE_NAME "[incomplete]"

enum {
    TAG_STAND_IN = 1 /* the tag of any other row is 0 */
};

/* For one selection, which is loaded. Zeroed but for the first three members. */
struct grafting {
    struct rows *rows;
    struct tuple_cache *cache;
    const struct selection *selection;

    /* Private to call_tree.c. */
    struct graft *grafts;    /* by node of the selection */
    ARRAY(uint32_t) pending; /* nodes that are still to be grafted, the outermost last */
};

/* Gives the row of a stack's innermost frame in the tree of `context`, and adds no amount. */
MUST_USE struct error *grafting_find(struct grafting *grafting, uint32_t context, uint32_t stack,
                                     uint32_t *row);
void grafting_cleanup(struct grafting *grafting);

/* Appends a name to a stack that is spelt "root;...;leaf". There is no way to quote a semicolon, so
 * one inside a name becomes a colon. */
void call_tree_fold_name(struct buffer *line, const char *name);

/* Adds the self amounts, with a tree for each context. Totals are left to rows_sum_totals(). */
MUST_USE struct error *call_tree_add(struct rows *rows, struct tuple_cache *cache,
                                     struct selection *selection);
