/* Makes the plan: what -e and --collect ask for, less what this machine and user lack. Each event
 * is tried on the collector itself, so a refusal comes before the target starts. */
#pragma once

#include "collect/counters/plan.h"
#include "collect/settings.h"

/* `model` is an event for CPU time that the kernel is known to take. */
MUST_USE struct error *planning_run(struct plan *plan, const struct collect_settings *settings,
                                    const struct perf_event_attr *model, warning_list *warnings);
