/* How far to trust the results, as facts for programs and remarks for people, over the hotspots. */
#pragma once

#include "report/query/query.h"

/* The remarks alone, without facts or rows. */
MUST_USE struct error *summary_add_remarks(const struct answer *answer, struct table *table);
