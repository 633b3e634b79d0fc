/* The stage that lists the modules of one result and attaches each to its binary in the binary
 * cache, with its files located and its unwind tables loaded. It looks at no samples. */
#pragma once

#include "finalize/runtimes/runtimes.h"
#include "finalize/symbolize/symbolize.h"
#include "format/trace/trace.h"

/* One file, or other piece of code. A trace may record the same file under several ids. */
struct module {
    /* The first record with a bundled file, or else the first. */
    const struct trace_module *recorded;
    char *name;                   /* as reports show it */
    struct binary *binary;        /* owned by the binary cache, and shared with other results */
    struct symbol_map symbols;    /* the kernel or JIT symbols that the trace holds */
    interpreter_code interpreter; /* empty unless the trace has runtime frames */
};

/* Later stages refer to a module by its index here. Module 0 holds the unmapped addresses. */
struct module_list {
    struct module *items;
    size_t count;
    size_t capacity;
    struct map indexes;          /* (an id of the trace, 0) -> index */
    struct map return_addresses; /* (index, offset) -> 1 if the collector found a call before it */
    uint32_t runtimes[RUNTIME_COUNT]; /* by enum runtime_id: the module of its functions; these come
                                         last */
    struct trace_module runtime_records[RUNTIME_COUNT]; /* no trace has records of those */
    bool has_runtime_names;                             /* the trace names runtime frames */
};

/* Fills a zeroed list, on up to `threads` threads. `trace` and `binaries` must outlive it. */
MUST_USE struct error *modules_locate(const struct result *result, const struct trace *trace,
                                      struct locator *locator, struct binary_cache *binaries,
                                      unsigned threads, struct module_list *modules);
void module_list_cleanup(struct module_list *modules);

/* The index of the module that the trace calls `id`, or 0. */
static inline uint32_t module_list_find(const struct module_list *modules, uint64_t id) {
    return (uint32_t)map_get(&modules->indexes, id, 0);
}

/* True if debuginfod is configured, and has not been asked for some module that lacks a file. */
bool modules_could_download(const struct module_list *modules);
/* Asks debuginfod for the modules whose index is set in `needed`, and reloads their binaries. Sets
 * `*has_new_tables` if that brought unwind tables. */
MUST_USE struct error *modules_download(const struct result *result,
                                        const struct module_list *modules, const bool *needed,
                                        struct locator *locator, bool *has_new_tables);
