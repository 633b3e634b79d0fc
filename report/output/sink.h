/* Where a report goes. A regular file appears whole or not at all; standard output, pipes and
 * devices are written as the report is made. Every write is checked. */
#pragma once

#include "format/support/staged.h"

/* Zeroed, it takes nothing out of `pending`. */
struct sink {
    struct buffer pending; /* formats append to it */
    const char *name;      /* for messages; NULL until it is opened */
    int descriptor;
    bool must_close;
    struct staged staged;
};

/* NULL and "-" are standard output. `path` must outlive the sink. */
MUST_USE struct error *sink_open(struct sink *sink, const char *path);
/* Called between rows: writes what is pending once there is enough of it. */
MUST_USE struct error *sink_drain(struct sink *sink);
/* Writes the rest and puts a file in its place. */
MUST_USE struct error *sink_finish(struct sink *sink);
void sink_cleanup(struct sink *sink);
