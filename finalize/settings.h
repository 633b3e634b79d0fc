/* What the command line asks of the finalizer. */
#pragma once

#include "finalize/locate/locate.h"
#include "format/support/options.h"

struct settings {
    text_list results;      /* at least one */
    bool result_was_chosen; /* as the newest, because none was named */
    const char *output;     /* NULL for in place */
    struct locator_settings locator;
    text_list source_dirs;
    uint64_t most_annotated; /* functions of each result */
    unsigned jobs;
    bool afresh;
    bool bundles; /* the files that were used go into the result */
    bool strict;
    bool only_check;
    struct command_line line;
};

MUST_USE struct error *settings_parse(int argc, char **argv, struct settings *settings);
void settings_cleanup(struct settings *settings);
