#include "report/query/tuple_cache.h"

struct error *tuple_cache_context(struct tuple_cache *cache, uint32_t thread, uint32_t cpu,
                                  uint32_t stack, uint32_t *context) {
    unsigned scopes = cache->tuples->grouping->scopes;
    struct site site = {cache->source, thread, scopes & SCOPE_CPU ? cpu : 0};
    site.wait = scopes & SCOPE_WAIT ? cache->source->profile.stacks.items[stack].wait : 0;
    uint64_t subkey = (uint64_t)site.wait << 32 | site.cpu;
    uint64_t known = map_get(&cache->contexts, thread, subkey);
    *context = (uint32_t)(known - 1);
    if (known)
        return NULL;
    TRY(tuples_find(cache->tuples, SCOPES_OF_CONTEXT, &site, context));
    return map_put(&cache->contexts, thread, subkey, (uint64_t)*context + 1);
}

struct error *tuple_cache_frame(struct tuple_cache *cache, uint32_t location, uint32_t *frame) {
    const struct profile *profile = &cache->source->profile;
    uint32_t function = profile->locations.items[location].function;
    bool by_location = cache->tuples->grouping->scopes & SCOPE_LOCATION;
    if (!cache->frames)
        TRY_ALLOCATE(cache->frames,
                     by_location ? profile->locations.count : profile->functions.count);
    uint32_t *known = &cache->frames[by_location ? location : function];
    if (!*known) {
        struct site site = {cache->source, .function = function, .location = location};
        TRY(tuples_find(cache->tuples, SCOPES_OF_FRAME, &site, frame));
        *known = *frame + 1;
    }
    *frame = *known - 1;
    return NULL;
}

void tuple_cache_cleanup(struct tuple_cache *cache) {
    map_cleanup(&cache->contexts);
    free(cache->frames);
}
