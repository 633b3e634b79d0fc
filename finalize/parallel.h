/* Runs numbered tasks on several threads. Tasks start in order, and may end in any. */
#pragma once

#include "format/support/error.h"

/* `thread` is below `jobs`, and no two tasks that run at once have the same. */
typedef struct error *parallel_task(void *context, size_t task, unsigned thread);

/* After a failure no more tasks start, and the error of the lowest task is returned. */
MUST_USE struct error *parallel_run(unsigned jobs, size_t count, parallel_task *run, void *context);
