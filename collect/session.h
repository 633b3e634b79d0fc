/* One collection, from the command line to the exit status. */
#pragma once

#include "collect/control/commands.h"
#include "collect/output/output.h"
#include "collect/sampler/sampler.h"
#include "collect/signals.h"

/* Why sampling ended. */
enum end_reason {
    END_NOT_YET,
    END_EXIT,
    END_DURATION,
    END_SIGNAL,
    END_STOP,
    END_DETACH,
    END_DATA_LIMIT,
    END_FAILURE,
};

struct session {
    const struct settings *settings;
    struct target target;
    struct signals signals;
    struct output output;
    struct manifest manifest;
    struct sampler *sampler;
    struct recording recording;
    struct commands commands;
    uint64_t start_time;       /* on clock_now() */
    uint64_t resume_time;      /* the same; 0 if none is set */
    size_t announced_warnings; /* the manifest's first, which were printed at the start */
    enum end_reason end;
};

/* `*exit_status` is set whether or not there is an error. */
MUST_USE struct error *session_run(const struct settings *settings, int *exit_status);
