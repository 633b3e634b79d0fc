/* Finds the variables at some addresses, in one pass over a module's symbols. It demangles nothing,
 * and reads no DWARF. */
#pragma once

#include "finalize/locate/module_files.h"
#include "finalize/symbols/names.h"

struct variable {
    size_t query;
    const char *name; /* in the file's memory */
    uint64_t start;
    uint32_t size;
};

typedef ARRAY(struct variable) variable_list;

/* Adds at most one for each query that is of a variable. `queries` are sorted by address. */
MUST_USE struct error *variables_find(const struct module_files *files,
                                      const struct name_query *queries, size_t count,
                                      variable_list *variables);
