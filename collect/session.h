/* One collection, from the command line to the exit status. */
#pragma once

#include "collect/output/output.h"
#include "collect/sampler/sampler.h"
#include "collect/signals.h"

/* Why sampling ended. */
enum end_reason {
    END_NOT_YET,
    END_EXIT,
    END_DURATION,
    END_SIGNAL,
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
    enum end_reason end;
};

/* `*exit_status` is set whether or not there is an error. */
MUST_USE struct error *session_run(const struct settings *settings, int *exit_status);
