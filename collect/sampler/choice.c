#include "collect/sampler/choice.h"

void sampler_destroy(struct sampler *sampler) {
    if (sampler)
        sampler->type->destroy(sampler);
}

struct error *sampler_open(const struct settings *settings, struct target *target,
                           struct manifest *manifest, struct sampler **sampler) {
    TRY(perf_sampler.open(settings, target, manifest, sampler));
    return text_copy(&manifest->sampling.sampler, perf_sampler.name);
}
