/* Picks a sampler and opens it. */
#pragma once

#include "collect/sampler/sampler.h"

/* `*sampler` is to be destroyed even after a failure. */
MUST_USE struct error *sampler_open(const struct collect_settings *settings, struct target *target,
                                    struct manifest *manifest, struct sampler **sampler);
/* Takes NULL. */
void sampler_destroy(struct sampler *sampler);
