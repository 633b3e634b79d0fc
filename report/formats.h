/* The formats of --format: what each needs, and who prints it. Nothing is printed here. */
#pragma once

#include "report/output/printout.h"

struct format {
    const char *name;
    struct error *(*print)(const struct printout *printout, struct sink *sink);
    /* For a format of the whole profile: what its rows are grouped by. */
    struct error *(*add_keys)(struct grouping *grouping);
    unsigned parts;     /* of the answer that it prints instead of a table, or 0 */
    unsigned rows;      /* its default limit, or 0 */
    bool is_for_people; /* so a view may abridge, and choose other columns */
    bool is_for_files;  /* and would garble a terminal */
    bool is_delimited;  /* so it takes the --csv options */
};

/* NULL gives the default. */
MUST_USE struct error *format_find(const char *name, const struct format **format);
