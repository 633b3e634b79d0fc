/* --fail-above: whether a comparison shows that the results got slower. It prints nothing. */
#pragma once

#include "report/query/query.h"

/* `verdict` gets a line that says why. With nothing to compare, it is an error: a gate that a
 * mistyped filter has emptied must not pass. */
MUST_USE struct error *gate_judge(const struct answer *answer, double most_percent, bool *fails,
                                  struct buffer *verdict);
