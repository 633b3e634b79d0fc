/* Names the kernel's own code from a copy of /proc/kallsyms that perf has filed under its build ID.
 * The copy may be from another boot, so only distances from the base symbol count, and the symbols
 * of modules, which may be other builds, are left out. */
#pragma once

#include "finalize/symbols/names.h"

/* As names_resolve(), for offsets from the symbol `base`. A useless copy names nothing. */
MUST_USE struct error *symbol_list_resolve(const char *path, const char *base,
                                           const struct name_query *queries, size_t count,
                                           struct module_names *names);
