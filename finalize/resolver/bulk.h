/* Names many small modules in a few child processes. A fork costs as much as there are mapped
 * files, so one for each of thousands of modules would take quadratic time. It deals with no
 * failure: what a child has not answered is left for the sandbox to try alone. */
#pragma once

#include "finalize/resolver/task.h"

/* `named` has a flag for each task, which is set where its names were filled. */
MUST_USE struct error *bulk_resolve(struct naming_task *const *tasks, size_t count, unsigned jobs,
                                    bool *named);
