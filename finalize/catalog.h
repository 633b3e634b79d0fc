/* The binaries of all the results that are finalized together. Each is found and indexed once, and
 * the addresses of all the results are named in one pass over its debug info. */
#pragma once

#include "finalize/disassembly/code.h"
#include "finalize/kernel/kernel_files.h"
#include "finalize/locate/locate.h"
#include "finalize/resolver/sandbox.h"
#include "finalize/unwind/tables.h"

typedef ARRAY(struct name_query) query_list;

/* Sorts by address, and drops repeats. */
void query_list_settle(query_list *queries);

struct binary {
    char *name; /* for the progress bar */
    struct module_files files;
    struct buffer segments; /* the recorded ones, or else those of its file; or none */
    struct unwind_tables tables;
    struct kernel_files kernel;
    bool may_download; /* set before loading it again, once frames are known to lie in it */
    bool loaded;
    bool unusable; /* files were found, but without segments they count as missing */

    query_list queries; /* anyone may add to them, until catalog_name() */
    struct module_names names;
    struct naming_task task;
    struct code_request request;
    struct module_code code; /* from catalog_disassemble() on */
};

/* A zeroed one is empty. */
struct catalog {
    struct interner keys;
    ARRAY(struct binary *) binaries; /* by the key's number */
    struct sandbox sandbox;
};

/* Results share a binary only if looking for it would go the same way for each. */
MUST_USE struct error *catalog_find(struct catalog *catalog, const struct result *result,
                                    const struct trace_module *module, const char *name,
                                    struct binary **binary);
/* Finds its files and loads its unwind tables. Different binaries may be loaded at once. */
MUST_USE struct error *binary_load(struct binary *binary, struct locator *locator,
                                   const struct result *result, const struct trace_module *module);
/* `annotates` tells whether catalog_disassemble() will have anything to do. */
MUST_USE struct error *catalog_name(struct catalog *catalog, unsigned jobs, bool annotates);
/* Tells of an address that has been named. The flags are those of code_wish. */
MUST_USE struct error *binary_wish(struct binary *binary, uint64_t address, bool is_wanted,
                                   bool is_sampled);
MUST_USE struct error *catalog_disassemble(struct catalog *catalog);
void catalog_cleanup(struct catalog *catalog);
