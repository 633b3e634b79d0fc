/* The perf events behind --collect threading: a record of every switch, which any user may have,
 * and with privilege a sample at each. Those are thinned to a bounded rate, by taking none for a
 * while. What the records mean is for threading.h. */
#pragma once

#include "collect/sampler/events.h"
#include "collect/threading/threading.h"

/* A zeroed one is ready. */
struct switches {
    uint64_t paid_until; /* on clock_now(); each sample uses up a fixed time */
    bool paused;
    bool disabled;
};

/* Derives its events from those for tasks and samples, once these are negotiated. */
void switches_describe(struct events *events, struct channels *channels);
MUST_USE struct error *switches_deliver(struct switches *switches, const struct channel *channel,
                                        struct threading *threading, warning_list *warnings);
/* Called after each drain. */
void switches_thin(struct switches *switches, const struct events *events,
                   const struct channels *channels, const struct recording *recording);
