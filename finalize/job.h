/* One input of the command line, from opening it to saving it. The catalog serves all the jobs that
 * were begun at once: it names before job_name(), and disassembles before job_finish().
 * Different jobs may unwind, name and finish at the same time; the other steps change the catalog.
 */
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
                                 struct locator *locator, struct source_finder *sources,
                                 struct catalog *catalog, const char *input);
MUST_USE struct error *job_unwind(struct job *job);
MUST_USE struct error *job_ask_names(struct job *job);
MUST_USE struct error *job_name(struct job *job);
MUST_USE struct error *job_ask_code(struct job *job);
/* Afterwards job_profile() is what the result has, and the work has the warnings to print. */
MUST_USE struct error *job_finish(struct job *job);
const struct profile *job_profile(const struct job *job);
/* Where the finalized result is. */
const char *job_outcome(const struct job *job);
void job_cleanup(struct job *job);
