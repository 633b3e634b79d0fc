/* The events of one collection: what -e and --collect ask for, less what this machine and user
 * lack. Each is tried on the collector itself, so a refusal comes before the target starts. */
#pragma once

#include "collect/counters/counter.h"
#include "collect/settings.h"

#include <linux/perf_event.h>

struct plan {
    pmu_list pmus;
    counter_list counters; /* in the order of the manifest's events */
    uint64_t frequency;    /* of a counted event that has no rate of its own */
};

/* `model` is an event for CPU time that the kernel is known to take. */
MUST_USE struct error *plan_make(struct plan *plan, const struct settings *settings,
                                 const struct perf_event_attr *model, warning_list *warnings);
void plan_cleanup(struct plan *plan);

struct perf_event_attr plan_attributes(const struct plan *plan, const struct counter *counter,
                                       const struct encoding *encoding,
                                       const struct perf_event_attr *model);
/* About how many nanoseconds pass between two samples of a busy CPU. */
uint64_t plan_interval(const struct plan *plan, const struct perf_event_attr *model);
/* Whether some event needs one of the CPU's counters, and so may have to share it. */
bool plan_uses_hardware(const struct plan *plan);
MUST_USE struct error *plan_describe(const struct plan *plan, const struct perf_event_attr *model,
                                     struct manifest *manifest);
