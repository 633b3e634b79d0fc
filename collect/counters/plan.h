/* The events of one collection, and how each is put to the kernel. Which they are is for planning.h
 * to choose. A `model` is the event for CPU time, from which the others differ as little as can be.
 */
#pragma once

#include "collect/counters/counter.h"
#include "format/manifest/manifest.h"

struct plan {
    pmu_list pmus;
    counter_list counters; /* in the order of the manifest's events */
    uint64_t frequency;    /* of a counted event that has no rate of its own */
};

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
