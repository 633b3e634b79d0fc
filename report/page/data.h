/* What the page's script reads: one JSON object, which profile.js describes. It is the answer's
 * stacks as they are; the script does all the summing, for it must sum any selection anyway. */
#pragma once

#include "report/query/query.h"

MUST_USE struct error *page_write_data(const struct query *query, const struct answer *answer,
                                       struct buffer *out);
