/* What a format is given, and those that print it. Text, CSV and JSON print any table and know no
 * report by name; a format for the whole profile prints the answer itself. None sums, sorts or
 * drops a row. */
#pragma once

#include "report/output/layout.h"
#include "report/output/sink.h"
#include "report/query/query.h"

struct printout {
    const char *report;
    const struct query *query;
    const struct answer *answer;
    const struct table *table; /* arranged; empty for a format of the whole profile */
    struct style style;
    bool resumed;    /* rows of a stream were printed before these */
    bool unfinished; /* and more calls follow */
    layout *columns; /* text keeps its own here from call to call; empty at first */
};

MUST_USE struct error *text_print(const struct printout *printout, struct sink *sink);
MUST_USE struct error *csv_print(const struct printout *printout, struct sink *sink);
MUST_USE struct error *json_print(const struct printout *printout, struct sink *sink);
MUST_USE struct error *folded_print(const struct printout *printout, struct sink *sink);
MUST_USE struct error *folded_add_keys(struct grouping *grouping);
MUST_USE struct error *pprof_print(const struct printout *printout, struct sink *sink);
