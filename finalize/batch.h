/* Finalizes several results together. What depends only on a binary is done once for all of them,
 * and the rest for several results at a time. It prints nothing but progress. */
#pragma once

#include "finalize/job.h"

/* Hears once of each input, and takes over the error if it failed. Calls never overlap, and those
 * for the results that succeed come in the order of the inputs. */
typedef void batch_listener(void *context, const struct job *job, struct error *error);

struct batch_plan {
    const struct settings *settings;
    struct locator *locator;
    struct source_finder *sources;
    batch_listener *listen;
    void *context;
};

/* Takes inputs from `*next` on, as many as may be in memory together. One that fails does not stop
 * the others. */
MUST_USE struct error *batch_run(const struct batch_plan *plan, size_t *next);
