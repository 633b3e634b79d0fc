/* prof-report's command line. Whatever can be judged without a result is judged here; the names of
 * columns and events are not, for they depend on what the results hold. */
#pragma once

#include "report/output/formats.h"
#include "report/views/views.h"

struct sort_request {
    const char *column;
    bool descending;
};

/* Zeroed at first. Strings point into argv or `words`. */
struct report_settings {
    bool answered; /* --help or --version was printed, and nothing else is set */
    bool quiet;
    text_list results; /* empty for the newest */
    const struct view *view;
    const struct format *format;
    const char *output; /* or NULL */

    struct grouping grouping;
    const char *event; /* or NULL */
    bool inlining;
    ARRAY(struct sort_request) sorts;
    ARRAY(const char *) columns;
    size_t limit;       /* 0 for none */
    struct style style; /* without the width and colour */

    text_list words; /* the items of comma-separated lists */
};

MUST_USE struct error *report_settings_parse(struct report_settings *settings, int argc,
                                             char **argv);
void report_settings_cleanup(struct report_settings *settings);
