/* The formats of --format. Text, CSV and JSON print any table and know no report by name; a format
 * for the whole profile prints the answer itself. None sums, sorts or drops a row. */
#pragma once

#include "report/output/sink.h"
#include "report/query/query.h"

enum header_style {
    HEADER_USUAL, /* for the format */
    HEADER_IDS,
    HEADER_TITLES,
    HEADER_NONE,
};

struct style {
    enum header_style header;
    char delimiter;
    bool raw;       /* CSV without the apostrophe before a formula */
    unsigned width; /* that text must fit, or 0 */
    bool colour;
    bool limit_is_default; /* so text says how many rows it hid */
};

struct printout {
    const char *report;
    const struct answer *answer;
    const struct table *table; /* arranged; empty for a format of the whole profile */
    struct style style;
};

struct format {
    const char *name;
    unsigned parts; /* of the answer that it prints instead of a table, or 0 */
    size_t rows;    /* its default limit, or 0 */
    struct error *(*print)(const struct printout *printout, struct sink *sink);
};

/* NULL gives the default. */
MUST_USE struct error *format_find(const char *name, const struct format **format);

MUST_USE struct error *text_print(const struct printout *printout, struct sink *sink);
MUST_USE struct error *csv_print(const struct printout *printout, struct sink *sink);
MUST_USE struct error *json_print(const struct printout *printout, struct sink *sink);
MUST_USE struct error *folded_print(const struct printout *printout, struct sink *sink);

/* A cell that is present and is no text, as programs read it. */
struct phrase exact_number(enum cell_type type, struct cell cell);

enum {
    SECONDS_DECIMALS = 6,
    PERCENT_DECIMALS = 4
};
