/* The part of the summary about how well the CPUs were used. The histogram and the threads' times
 * need switch records; the average and the spin time do not. */
#pragma once

#include "report/query/overview.h"
#include "report/table.h"

MUST_USE struct error *concurrency_add_facts(const struct overview *overview, struct table *table);
MUST_USE struct error *concurrency_add_remarks(const struct overview *overview,
                                               struct table *table);
