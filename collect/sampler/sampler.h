/* A source of samples. It is opened before the target runs, and delivers to intake.h. */
#pragma once

#include "collect/recording.h"

/* The first member of each sampler's own struct. */
struct sampler {
    const struct sampler_type *type;
    ARRAY(int) descriptors; /* one becomes readable when there is something to drain */
    uint64_t next_drain;    /* on clock_now(), if it must be drained by then; or 0 */
};

struct sampler_type {
    const char *name;
    /* Enters its event and what it chose in the manifest. Nothing is sampled yet. */
    struct error *(*open)(const struct collect_settings *settings, struct target *target,
                          struct manifest *manifest, struct sampler **sampler);
    /* Called once the recording is open, and before a launched target is released. Sampling begins
     * now, or when that target runs, unless the recording is paused. */
    struct error *(*start)(struct sampler *sampler, struct recording *recording);
    /* Pauses or resumes. Processes and mappings are followed either way. */
    void (*enable)(struct sampler *sampler, bool enabled);
    /* Delivers all that has happened up to now. */
    struct error *(*drain)(struct sampler *sampler, struct recording *recording);
    /* Records the times that it has counted up to now; with `wholly`, also those that it would keep
     * for a later sample. NULL if it counts none. */
    struct error *(*settle)(struct sampler *sampler, bool wholly);
    /* Lets go of the target, and delivers the rest. */
    struct error *(*stop)(struct sampler *sampler, struct recording *recording);
    void (*destroy)(struct sampler *sampler);
};

extern const struct sampler_type perf_sampler;
extern const struct sampler_type ptrace_sampler;
/* What would keep the ptrace sampler from this target, or NULL. It does not touch the target. */
MUST_USE struct error *ptrace_sampler_check(const struct target *target,
                                            const struct manifest *manifest);
