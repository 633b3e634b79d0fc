/* Makes the weights of a counted event add up to what the kernel counted. Its samples fall short of
 * that when it shares a counter with others, when some are lost, and by what each thread does after
 * its last one. It cannot tell where the rest happened, and warns where that is much. */
#pragma once

#include "format/profile/profile.h"
#include "format/trace/trace.h"

struct event_scale {
    struct trace_count sum;
    double carry; /* what rounding has left over, within half a unit */
};

struct scaling {
    struct event_scale *events; /* as many as the profile has */
};

/* Sums the trace's counts, and enters them in the profile's events. */
MUST_USE struct error *scaling_begin(struct scaling *scaling, const struct trace *trace,
                                     struct profile *profile);
/* To be shown every sample in turn. */
void scaling_apply(struct scaling *scaling, struct profile_sample *sample);
MUST_USE struct error *scaling_explain(const struct scaling *scaling, const struct profile *profile,
                                       warning_list *warnings);
void scaling_cleanup(struct scaling *scaling);
