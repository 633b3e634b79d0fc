/* The formats of --format. Text, CSV and JSON print any table and know no report by name; a format
 * for the whole profile prints the answer itself. None sums, sorts or drops a row. */
#pragma once

#include "report/output/layout.h"
#include "report/output/sink.h"
#include "report/query/query.h"

struct report_settings;

struct printout {
    const char *report;
    const struct answer *answer;
    const struct table *table; /* arranged; empty for a format of the whole profile */
    struct style style;
    bool resumed;    /* rows of a stream were printed before these */
    bool unfinished; /* and more calls follow */
    layout *columns; /* text keeps its own here from call to call; empty at first */
    const struct report_settings *settings; /* for a format that quotes the command */
};

struct format {
    const char *name;
    unsigned parts;    /* of the answer that it prints instead of a table, or 0 */
    bool is_for_files; /* and would garble a terminal */
    size_t rows;       /* its default limit, or 0 */
    struct error *(*print)(const struct printout *printout, struct sink *sink);
    /* For a format of the whole profile: what its rows are grouped by, if not by function. */
    struct error *(*add_keys)(struct grouping *grouping);
};

/* NULL gives the default. */
MUST_USE struct error *format_find(const char *name, const struct format **format);

MUST_USE struct error *text_print(const struct printout *printout, struct sink *sink);
MUST_USE struct error *csv_print(const struct printout *printout, struct sink *sink);
MUST_USE struct error *json_print(const struct printout *printout, struct sink *sink);
MUST_USE struct error *page_print(const struct printout *printout, struct sink *sink);
MUST_USE struct error *folded_print(const struct printout *printout, struct sink *sink);
MUST_USE struct error *folded_add_keys(struct grouping *grouping);
MUST_USE struct error *pprof_print(const struct printout *printout, struct sink *sink);
