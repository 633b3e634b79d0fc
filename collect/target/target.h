/* What is profiled. It knows how the target begins and ends, and nothing of sampling. */
#pragma once

#include "collect/settings.h"
#include "collect/target/launch.h"
#include "collect/target/procfs.h"

struct target {
    enum target_kind kind;
    struct launch launch;
};

/* Call it before the collector changes anything that a child inherits. */
MUST_USE struct error *target_open(const struct settings *settings, struct target *target);
/* Fills in the manifest's target, and the CPUs that are available to it. */
MUST_USE struct error *target_describe(const struct target *target, struct manifest *manifest);
bool target_has_ended(struct target *target);
void target_cleanup(struct target *target);
