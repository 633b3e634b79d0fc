/* The names that a JIT compiler gives its code in /tmp/perf-PID.map. The file is followed as it
 * grows, from the first sample in a process's anonymous code until the process has gone, and each
 * line becomes a symbol with the time at which it was read. The target controls that file, so only
 * a plain file of the target's own user is read, and only well-formed lines of it are stored. */
#pragma once

#include "collect/output/store.h"

struct jit_maps;

/* The store must outlive it. */
MUST_USE struct error *jit_maps_create(struct store *store, struct jit_maps **maps);
void jit_maps_destroy(struct jit_maps *maps);

/* Tells that a sample refers to a process's JIT module. `zero` is time 0 on clock_now(). */
MUST_USE struct error *jit_maps_use(struct jit_maps *maps, uint64_t module, uint32_t pid,
                                    uint64_t zero);
/* Has the files read on, in another thread. */
void jit_maps_flush(struct jit_maps *maps);
/* Stores the names that are ready; with `wait`, all of them. */
MUST_USE struct error *jit_maps_collect(struct jit_maps *maps, bool wait);
bool jit_maps_are_busy(const struct jit_maps *maps);
