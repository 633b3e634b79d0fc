/* Moved code is a file's code that a process has copied to other memory at the same address, mostly
 * to have it in huge pages. Such memory is first mapped as what it seems to be: JIT code, or a file
 * that is not ELF. Another thread compares it with the files that it may have come from. The pages
 * that are equal then become the file's again, also in the samples of the current chunk. Code that
 * cannot be compared never gets a file's names.
 *
 * A nameless file that turns out to hold generated code becomes anonymous memory in the same way.
 */
#pragma once

#include "collect/modules/modules.h"
#include "format/recording/recorder.h"
#include "format/warning.h"

struct moved_code;

/* The arguments must outlive it. After a failure, `*moved` must still be destroyed. */
MUST_USE struct error *moved_code_create(struct tracker *tracker, struct module_table *modules,
                                         struct recorder *recorder, warning_list *warnings,
                                         struct moved_code **moved);
/* Comparisons that are stuck in the file system are leaked. */
void moved_code_destroy(struct moved_code *moved);

/* Calls module_table_map(), and starts a comparison if the mapping may be moved code. */
MUST_USE struct error *moved_code_map(struct moved_code *moved, struct tracked_process *process,
                                      uint32_t tid, const struct raw_mapping *mapping,
                                      uint64_t wall_time);
/* To be called when a module's file has been opened, or could not be. */
MUST_USE struct error *moved_code_note_opened(struct moved_code *moved,
                                              const struct tracked_module *module);
/* To be called once a forked process has its own JIT module. */
MUST_USE struct error *moved_code_note_fork(struct moved_code *moved,
                                            struct tracked_process *child);
/* Looks for memory that mremap has put over a file's code, which no record tells. To be called
 * before each sample of a process that has `remap_checks` left. */
MUST_USE struct error *moved_code_find_remapped(struct moved_code *moved,
                                                struct tracked_process *process, uint32_t tid);

/* Applies the comparisons that have ended, and starts those that are due. */
MUST_USE struct error *moved_code_poll(struct moved_code *moved);
/* Waits a moment for the comparisons that are due, so that the last chunk can have their names.
 * None starts after that. */
MUST_USE struct error *moved_code_finish(struct moved_code *moved);
bool moved_code_is_busy(const struct moved_code *moved);
