/* The live status on a terminal. A launched target shares that terminal, so then the status keeps
 * to the right edge, leaves the cursor alone, and shows only while the target is silent. */
#pragma once

#include "collect/recording.h"

/* A zeroed one is ready. */
struct status_line {
    uint64_t next_time;
    uint64_t written; /* by the target, in bytes, when it was last looked at */
    uint64_t silence; /* how long the target must write nothing for the status to return */
    bool shown;
};

void status_line_update(struct status_line *line, const struct recording *recording);
