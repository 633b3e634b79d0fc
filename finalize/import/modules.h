/* The modules that a perf.data file maps, each with the identity that can be proved for it.
 *
 * perf often stores no build ID: never in a pipe or with -z, and seldom for a library that only
 * appears as a caller. Such a file is identified only if it is still in place, unchanged since it
 * was mapped. The IDs that perf does store are those of the files that were at each path when perf
 * ended. */
#pragma once

#include "finalize/import/local_files.h"
#include "finalize/import/perf_metadata.h"

struct imported_modules {
    const struct perf_metadata *metadata;
    struct interner keys;
    ARRAY(struct imported_module *) all; /* by the key's number */
    struct interner paths;
    struct map latest; /* (a path's number, device) -> id of the module last mapped from there */
    struct map latest_jit;    /* pid -> id of the JIT module of the last process that had it */
    struct map jit_addresses; /* the set of (module id, address) that samples refer to */
    struct map jitdumps;      /* pid -> id of the jitdump file that it mapped last */
    struct map jvms;          /* the set of pids that have mapped libjvm.so */
};

/* The metadata must outlive the modules. */
void imported_modules_init(struct imported_modules *modules, const struct perf_metadata *metadata);
/* Call it after cleaning up the tracker, whose mappings refer to the modules. */
void imported_modules_cleanup(struct imported_modules *modules);

/* Adds a mapping to a process. Times are on perf's clock. */
MUST_USE struct error *imported_modules_map(struct imported_modules *modules,
                                            struct tracked_process *process,
                                            const struct raw_mapping *mapping, uint64_t time);
/* Gives a forked process a JIT module of its own, since its code can differ from then on. */
MUST_USE struct error *imported_modules_fork(struct imported_modules *modules,
                                             struct tracked_process *child, uint64_t time);
/* Takes a mapping of the kernel or of one of its modules. */
MUST_USE struct error *imported_modules_map_kernel(struct imported_modules *modules,
                                                   struct kernel_space *kernel,
                                                   const struct raw_mapping *mapping);
/* The hooks by which a recorder tells which modules and JIT addresses its samples refer to. */
struct recorder_hooks imported_modules_hooks(struct imported_modules *modules);

/* Identifies the modules that samples refer to, and writes their records again. */
MUST_USE struct error *imported_modules_identify(struct imported_modules *modules,
                                                 const struct recording_times *times,
                                                 struct recorder *recorder);
/* Stores the names of the JIT code that was sampled, with the trace's time `seen`. */
MUST_USE struct error *imported_modules_name_jit_code(struct imported_modules *modules,
                                                      const struct recording_times *times,
                                                      uint64_t seen, struct recorder *recorder);
