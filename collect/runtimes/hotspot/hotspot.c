#include "collect/runtimes/hotspot/hotspot.h"

#include "collect/runtimes/hotspot/walk.h"
#include "format/support/scope.h"

struct hotspot {
    struct jvm jvm;
    struct site_cache cache;
};

static void hotspot_detach(void *state) {
    struct hotspot *hotspot = state;
    site_cache_cleanup(&hotspot->cache);
    free(hotspot);
}

static enum attach_outcome hotspot_attach(const struct runtime_image *image,
                                          struct target_memory *memory, void **state,
                                          char problem[RUNTIME_PROBLEM_SIZE]) {
    SCOPED(memory) struct hotspot *hotspot = calloc(1, sizeof *hotspot);
    if (!hotspot)
        return ATTACH_LATER;
    struct jvm *jvm = &hotspot->jvm;
    enum attach_outcome outcome = jvm_layout_read(image, memory, &jvm->layout, problem);
    if (outcome != ATTACH_DONE)
        return outcome;
    jvm->image = image;
    jvm->memory = memory;
    /* The call stub is generated after the options are set and the code cache is reserved. */
    jvm->call_stub_return = jvm_pointer(jvm, 0, STATIC_CALL_STUB_RETURN);
    jvm->code_start = jvm_pointer(jvm, 0, STATIC_CODE_START);
    jvm->code_end = jvm_pointer(jvm, 0, STATIC_CODE_END);
    if (!jvm->call_stub_return || !jvm_is_generated_code(jvm, jvm->call_stub_return))
        return ATTACH_LATER;
    jvm->has_all_scopes = jvm_layout_flag(&jvm->layout, memory, "DebugNonSafepoints");
    /* With no time yet, this only notes the counts. */
    unloading_poll(&hotspot->cache.unloading, jvm, 0);
    *state = TAKE(hotspot);
    return ATTACH_DONE;
}

static enum runtime_gap hotspot_read(void *state, const struct runtime_read *read) {
    struct hotspot *hotspot = state;
    struct jvm *jvm = &hotspot->jvm;
    jvm->memory = read->memory;
    jvm->names = read->names;
    jvm->sample_time = read->thread->time;
    jvm->now = read->now;
    site_cache_begin(&hotspot->cache, jvm);
    return walk_stack(&hotspot->cache, jvm, read);
}

const struct runtime_reader hotspot_reader = {
    .id = RUNTIME_JAVA,
    .title = "Java",
    .markers = (const char *const[]){"gHotSpotVMStructs", NULL},
    .symbol_prefixes = (const char *const[]){"gHotSpotVM", NULL},
    .attach = hotspot_attach,
    .detach = hotspot_detach,
    .read = hotspot_read,
};
