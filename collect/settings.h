/* What the command line asks of the collector. Nothing here looks at the system. */
#pragma once

#include "format/manifest/manifest.h"
#include "format/support/options.h"

struct analysis {
    const char *name;
    const char *code; /* what {at} stands for in a result's name */
};

/* Strings point into argv. Times are nanoseconds, and 0 means that none was given. */
struct settings {
    const struct analysis *analysis;
    const char *result_name; /* a pattern, or NULL for the default */
    const char *temp_dir;
    uint64_t period; /* between two samples; 0 leaves it to the sampler */
    enum call_graph call_graph;
    enum bundle bundle;
    uint64_t duration;
    ARRAY(const char *) labels; /* KEY=VALUE */
    ARRAY(const char *) search_dirs;

    enum target_kind target;
    char **command; /* launched; a NULL ends it */
    const char *working_dir;

    struct command_line line;
};

MUST_USE struct error *settings_parse(int argc, char **argv, struct settings *settings);
void settings_cleanup(struct settings *settings);
