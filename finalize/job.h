/* One input of the command line, from opening it to saving it. Between job_begin() and job_finish()
 * the catalog names the addresses of all the jobs that were begun. */
#pragma once

#include "finalize/finalization.h"
#include "finalize/import/import.h"
#include "finalize/settings.h"

/* A zeroed one can be cleaned up. It must not move once it has begun. */
struct job {
    const char *input;
    bool bundles;
    struct import import;
    char *destination; /* NULL for in place */
    struct result *result;
    struct finalization work;
};

MUST_USE struct error *job_begin(struct job *job, const struct settings *settings,
                                 struct locator *locator, struct catalog *catalog,
                                 const char *input);
/* Afterwards job_profile() is what the result has, and the work has the warnings to print. */
MUST_USE struct error *job_finish(struct job *job);
const struct profile *job_profile(const struct job *job);
/* Where the finalized result is. */
const char *job_outcome(const struct job *job);
void job_cleanup(struct job *job);
