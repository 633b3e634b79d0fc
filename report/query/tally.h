/* Adds one result's samples to the rows of a grouping, by the cheapest way that is exact: the
 * totals by function, else the totals by stack, and the samples only to tell CPUs apart. A sample
 * counts once in a row's total, however many of its frames belong to that row. */
#pragma once

#include "report/query/groups.h"

MUST_USE struct error *tally_source(struct groups *groups, struct source *source);
