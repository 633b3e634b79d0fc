/* The names that JIT compilers give their code in /tmp/perf-PID.map and in jitdump files. For each
 * process it gathers the JIT addresses of the current chunk. After each chunk, another thread looks
 * them up in the files of the process and of those that it was forked from, and only their names
 * are stored. */
#pragma once

#include "collect/bundle/bundle.h"
#include "collect/bundle/jit_file.h"

struct jit_maps;

/* The tracker must outlive the maps. */
MUST_USE struct error *jit_maps_create(struct symbol_output output, const struct tracker *tracker,
                                       struct jit_maps **maps);
void jit_maps_destroy(struct jit_maps *maps);
/* Call it before the first address or fork. */
void jit_maps_set_clock(struct jit_maps *maps, struct jit_clock clock);

/* Tells that a sample refers to the JIT module of a process. See struct jit_hit for the last two
 * arguments. */
MUST_USE struct error *jit_maps_use(struct jit_maps *maps, uint64_t module, uint32_t pid,
                                    uint64_t address, bool is_frame);
/* Tells that a process which has just been forked has inherited JIT code. */
MUST_USE struct error *jit_maps_fork(struct jit_maps *maps, const struct tracked_process *parent,
                                     uint64_t parent_module, const struct tracked_process *child,
                                     uint64_t child_module);
/* Ends the current chunk, whose samples are no older than `earliest`, and starts to read the maps.
 */
MUST_USE struct error *jit_maps_flush(struct jit_maps *maps, uint64_t earliest);
/* See bundler_set_names_urgent(). */
void jit_maps_set_urgent(struct jit_maps *maps, bool urgent);
/* Stores the names that are ready; with `wait`, all of them. */
MUST_USE struct error *jit_maps_poll(struct jit_maps *maps, bool wait);
bool jit_maps_are_busy(const struct jit_maps *maps);
/* See bundler_next_awaited_jvm(). */
uint32_t jit_maps_next_awaited_jvm(const struct jit_maps *maps, size_t *position);
