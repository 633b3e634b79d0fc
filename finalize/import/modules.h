/* The modules that a perf.data file maps, each with the identity that can be proved for it.
 *
 * perf often stores no build ID: never in a pipe or with -z, and seldom for a library that only
 * appears as a caller. Such a file is identified only if it is still in place on the machine that
 * recorded it, with the inode that the kernel reported, and has not been written to since. */
#pragma once

#include "finalize/import/facts.h"
#include "format/recording/recorder.h"

struct imported_modules {
    /* Set by the caller. */
    const struct perf_facts *facts;
    uint64_t recorded_by; /* in seconds since 1970, the latest time at which perf can have run */

    struct interner keys;
    ARRAY(struct imported_module *) all; /* by the key's number */
    struct interner paths;
    struct map latest; /* (a path's number, device) -> id of the module last mapped from there */
};

MUST_USE struct error *imported_modules_map(struct imported_modules *modules,
                                            struct live_process *process,
                                            const struct raw_mapping *mapping);
/* For the kernel's own mappings. */
MUST_USE struct error *imported_modules_map_kernel(struct imported_modules *modules,
                                                   struct recorder *recorder,
                                                   const struct raw_mapping *mapping);
/* Identifies the modules that samples refer to, and restates them. */
MUST_USE struct error *imported_modules_identify(struct imported_modules *modules,
                                                 struct recorder *recorder);
/* After everything that maps them. */
void imported_modules_cleanup(struct imported_modules *modules);
