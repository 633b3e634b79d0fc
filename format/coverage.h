/* Says why a result has no samples, few, or fewer than the target's CPU time called for, and what
 * to try. The collector says it at once, and the finalizer stores it for every report. */
#pragma once

#include "format/manifest/manifest.h"
#include "format/trace/records.h"

struct coverage {
    const struct manifest *manifest;
    struct trace_usage usage;
    uint64_t samples;  /* of all events but those of time off the CPU */
    uint64_t cpu_time; /* that the samples stand for */
};

/* The CPU time that the kernel counted and no sample stands for; 0 if none was to. */
uint64_t coverage_unsampled(const struct coverage *coverage);
MUST_USE struct error *coverage_explain(const struct coverage *coverage, warning_list *warnings);
