/* Runs names_resolve() in child processes, several at once. Whatever a damaged file makes libdw do,
 * crash, loop or block, costs only that child: the module is then named again without its debug
 * info, and failing that without any file. */
#pragma once

#include "finalize/symbols/names.h"

/* The arguments of one call. */
struct naming_task {
    const char *name; /* for the progress bar */
    const struct module_files *files;
    const struct name_query *queries;
    size_t count;
    struct module_names *names;
};

/* No other thread may be running. */
MUST_USE struct error *sandbox_resolve(const struct naming_task *tasks, size_t count,
                                       unsigned jobs);
