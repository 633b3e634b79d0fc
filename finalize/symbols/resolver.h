/* A module's sources of names while they are open, for those who have more to ask than one call of
 * names_resolve() answers. It is for one thread at a time. */
#pragma once

#include "finalize/symbols/dwarf/debug_frames.h"
#include "finalize/symbols/plt.h"
#include "format/go/tables.h"

/* A zeroed one can be cleaned up. It must not move once it is open. */
struct resolver {
    const struct module_files *files;
    struct module_names *names;
    struct function_table functions;
    struct symbol_table symbols;
    struct plt plt;
    struct go_tables go;
    struct debug_frames debug; /* its info is NULL without DWARF */
    struct source_name name;
    bool used_symbols;
};

/* `files` and `names` must outlive it. */
MUST_USE struct error *resolver_open(struct resolver *resolver, const struct module_files *files,
                                     struct module_names *names);
/* Replaces the frames in the names. Their strings and functions stay, and may get more. */
MUST_USE struct error *resolver_name(struct resolver *resolver, const struct name_query *queries,
                                     size_t count);
void resolver_cleanup(struct resolver *resolver);
