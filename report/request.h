/* Joins the settings to the engine and the views: the query that they call for, and the table that
 * they make of its answer. It opens nothing and prints nothing. */
#pragma once

#include "report/settings.h"

/* The query points into the settings. */
struct query request_query(const struct report_settings *settings);
/* Builds the view, then sorts, narrows and limits it. A format of the whole profile needs none. */
MUST_USE struct error *request_table(const struct report_settings *settings,
                                     const struct answer *answer, struct table *table);
