/* How the results as a whole differ from the baseline, for programs and for people. */
#pragma once

#include "report/query/query.h"

MUST_USE struct error *change_describe(const struct answer *answer, struct table *table);
