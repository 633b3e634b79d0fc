/* The events of --collect uarch-exploration, chosen by what sysfs exports. None is tried here. */
#pragma once

#include "collect/counters/counter.h"
#include "format/manifest/manifest.h"

/* Adds them as optional ones. `*has_shares` tells whether the four top-level shares of the
 * pipeline follow from them. */
MUST_USE struct error *exploration_add(const pmu_list *pmus, counter_list *counters,
                                       bool *has_shares);
/* Warns if the shares that follow from these counters rest on a guess. */
MUST_USE struct error *exploration_explain(const counter_list *counters, warning_list *warnings);
