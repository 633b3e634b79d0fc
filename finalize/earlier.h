/* The profile that a result has from an earlier finalizing. Files that were at hand then may be out
 * of reach now, and what they gave is not to be lost. */
#pragma once

#include "finalize/catalog.h"
#include "format/trace/sample.h"

/* A zeroed one stands for none. */
struct earlier {
    struct mapped_file file;
    struct profile profile;
    position_list *innermost; /* for each module's row, the locations that stacks refer to */
};

/* A damaged profile counts as none, since finalizing again is its cure. */
MUST_USE struct error *earlier_open(const struct result *result, struct earlier *earlier);
void earlier_cleanup(struct earlier *earlier);

/* The row of the module with this name and identity, or 0. */
uint32_t earlier_find(const struct earlier *earlier, const char *name, const char *identity);
/* What it had for a module, as names_resolve() would give it for `queries`, which are made here. */
MUST_USE struct error *earlier_names(const struct earlier *earlier, uint32_t row,
                                     query_list *queries, struct module_names *names);
/* Its instructions. All the copies of a function count as one. */
MUST_USE struct error *earlier_code(const struct earlier *earlier, uint32_t row,
                                    struct module_code *code);
