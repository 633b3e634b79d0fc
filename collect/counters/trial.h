/* Opens each event of a plan on the collector itself, and words why the kernel refuses one. The
 * errors have no number, for no other sampler would do better. */
#pragma once

#include "collect/counters/plan.h"

/* Takes out, with a warning, the optional events that fail, and the kinds of core on which an event
 * fails. */
MUST_USE struct error *trial_run(struct plan *plan, const struct perf_event_attr *model,
                                 warning_list *warnings);
/* Says that there are no counters for `subject`, and what works without. */
NEW_ERROR struct error *trial_refuse_machine(const char *subject);
