/* Adds a selection to a list of rows by context and frame, by the cheapest way that is exact: the
 * stored totals by function, or else a walk over the stacks. A sample counts once in a row's total,
 * however many of its frames belong to that row. */
#pragma once

#include "report/query/rows.h"
#include "report/query/selection.h"
#include "report/query/tuple_cache.h"

MUST_USE struct error *tally_add(struct rows *rows, struct tuple_cache *cache,
                                 struct selection *selection);
