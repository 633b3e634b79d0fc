#include "collect/runtimes/hotspot/sites.h"

#include "collect/runtimes/hotspot/instruction.h"

#include <stdio.h>

enum {
    /* At either limit the cache starts anew. It then holds about 3 MB. */
    MAX_SITES = 24000,
    MAX_BLOBS = 12000,
};

static bool succeeds(struct error *error) {
    error_destroy(error);
    return !error;
}

/* ---- Blobs */

/* A JVM that has exited cannot be asked. Its last samples are given the benefit of what was true
 * shortly before. */
static bool is_still_there(struct site_cache *cache, const struct jvm *jvm,
                           struct cached_blob *cached, bool is_return) {
    uint64_t seen = cached->sightings.last;
    if (seen >= jvm->sample_time || cached->blob.kind == BLOB_INTERPRETER)
        return true;
    if (blob_identity(jvm, &cached->blob) == cached->blob.identity) {
        cached->sightings.last = jvm->now;
        return true;
    }
    bool is_recent = jvm->sample_time - seen < ONE_SECOND;
    if (jvm_has_exited(jvm))
        return seen > cache->unloading.code_freed_at &&
               (is_recent || is_return || !blob_is_method(&cached->blob));
    if (is_recent && blob_is_method(&cached->blob))
        cache->unloading.code_freed_at = jvm->now;
    return false;
}

/* Gives its index plus 1, or 0. */
static uint32_t add_blob(struct site_cache *cache, const struct jvm *jvm, uint64_t address) {
    struct blob blob;
    bool is_interpreter = interpreter_holds(&cache->interpreter, address);
    if (is_interpreter)
        blob = (struct blob){cache->interpreter.start, 1, BLOB_INTERPRETER};
    else if (!blob_find(jvm, address, &blob))
        return 0;
    if (blob.kind == BLOB_INTERPRETER && !is_interpreter) {
        interpreter_read(&cache->interpreter, jvm);
        return interpreter_holds(&cache->interpreter, address) ? add_blob(cache, jvm, address) : 0;
    }
    uint32_t known = (uint32_t)map_get(&cache->blob_indexes, blob.address, 0);
    struct cached_blob *old = known ? &cache->blobs.items[known - 1] : NULL;
    if (old && old->blob.identity == blob.identity) {
        old->sightings.last = jvm->now;
        return known;
    }
    if (old)
        (void)is_still_there(cache, jvm, old, false);
    unloading_watch(&cache->unloading, jvm, &blob);
    bool is_added =
        succeeds(array_push(&cache->blobs, (struct cached_blob){blob, {jvm->now, jvm->now}})) &&
        succeeds(map_put(&cache->blob_indexes, blob.address, 0, cache->blobs.count));
    return is_added ? (uint32_t)cache->blobs.count : 0;
}

/* ---- Sites */

/* With an empty chain, this is the compiled method itself, at `bytecode`. */
static uint32_t add_locations(struct site_cache *cache, const struct jvm *jvm,
                              const struct blob *blob, struct scope_chain *chain,
                              int32_t bytecode) {
    if (!chain->count) {
        chain->scopes[0].method = jvm_pointer(jvm, blob->address, NMETHOD_METHOD);
        chain->scopes[chain->count++].bytecode = bytecode;
    }
    uint32_t location = 0;
    for (size_t i = 0; i < chain->count; i++) {
        const struct method *method =
            method_find(&cache->methods, jvm, &cache->unloading, chain->scopes[i].method, jvm->now);
        location =
            method ? method_add_location(method, jvm, chain->scopes[i].bytecode, location) : 0;
        if (!location)
            break;
    }
    return location;
}

/* With -XX:+DebugNonSafepoints the JVM has a scope for the instruction. But C2 gives an unrelated
 * one to many that it has made up itself, such as address arithmetic. So that scope counts only if
 * it lies within what the control flow shows. */
static void find_scope_between_safepoints(struct site_cache *cache, const struct jvm *jvm,
                                          const struct blob *blob, uint64_t address, bool is_return,
                                          struct scope_chain *chain) {
    control_flow_scope(&cache->control_flow, jvm, blob, address, chain);
    if (!jvm->has_all_scopes)
        return;
    struct scope_chain stated;
    scope_chain_read(jvm, blob, pc_desc_from(jvm, blob, address + !is_return).scope, &stated);
    if (stated.count && scope_chain_shared(chain, &stated) == chain->count)
        *chain = stated;
}

static bool describe_method_site(struct site_cache *cache, const struct jvm *jvm,
                                 const struct blob *blob, uint64_t address, bool is_return,
                                 struct site *site) {
    bool is_compiled = blob->kind == BLOB_COMPILED;
    if (is_return && is_compiled &&
        (address == blob_address_field(jvm, blob, NMETHOD_DEOPT_HANDLER) ||
         address == blob_address_field(jvm, blob, NMETHOD_DEOPT_MH_HANDLER))) {
        site->is_deopt_handler = true;
        site->callee = CALLEE_JAVA;
        site->rule.offset = (int32_t)jvm_number(jvm, blob->address, NMETHOD_ORIGINAL_PC, 4);
        return true;
    }
    uint32_t scope = is_return ? scope_at(jvm, blob, address) : 0;
    /* The wrapper that enters a virtual thread calls a method too. */
    if (scope ? site->callee != CALLEE_NATIVE || !jvm->has_all_scopes
              : !is_compiled && site->callee == CALLEE_STUB)
        site->callee = CALLEE_JAVA;
    if (is_return && site->callee == CALLEE_NONE)
        return true;
    site->rule = is_return && (site->callee == CALLEE_JAVA || !is_compiled)
                     ? (struct frame_rule){BASE_SP, (int32_t)blob->frame_size}
                     : frame_rule_at(jvm, blob, address);
    /* The stubs at the end run between this method and its callee, whose frame this is. */
    if (is_compiled && !is_return && site->rule.offset == 8 &&
        address >= blob->address + jvm_number(jvm, blob->address, NMETHOD_STUBS, 4))
        return true;
    struct scope_chain chain;
    scope_chain_read(jvm, blob, scope, &chain);
    if (scope && !chain.count)
        return false;
    if (!scope && is_compiled)
        find_scope_between_safepoints(cache, jvm, blob, address, is_return, &chain);
    bool is_prologue = address < blob->body_start;
    site->location = add_locations(cache, jvm, blob, &chain, is_prologue ? 0 : NO_BYTECODE);
    return site->location;
}

static bool describe_site(struct site_cache *cache, const struct jvm *jvm, uint64_t address,
                          bool is_return, struct site *site) {
    const struct blob *blob = &cache->blobs.items[site->blob].blob;
    unsigned failures = target_failures(jvm->memory);
    if (is_return && instruction_is_after_call(jvm, address, &site->call_target))
        site->callee = jvm_is_generated_code(jvm, site->call_target) ? CALLEE_STUB : CALLEE_NATIVE;
    if (blob->kind == BLOB_INTERPRETER) {
        /* It pushes the return address of a method itself, and jumps. */
        site->callee = site->callee == CALLEE_NONE ? CALLEE_JAVA : site->callee;
        site->state = interpreter_state_at(&cache->interpreter, jvm, address, &site->exit);
        return true;
    }
    if (blob_is_method(blob))
        return describe_method_site(cache, jvm, blob, address, is_return, site) &&
               target_failures(jvm->memory) == failures;
    if (blob->kind == BLOB_ADAPTER && adapter_is_entering(jvm, blob->code_start, address))
        site->state = INTERPRETER_ENTERING;
    if (address == jvm->call_stub_return || (blob->kind == BLOB_CONTINUATIONS && !site->callee))
        site->callee = CALLEE_JAVA;
    else if (!is_return || site->callee)
        site->rule = frame_rule_at(jvm, blob, address);
    return target_failures(jvm->memory) == failures;
}

bool site_find(struct site_cache *cache, const struct jvm *jvm, uint64_t address, bool is_return,
               struct site *site, struct cached_blob *blob) {
    if (!jvm_is_generated_code(jvm, address))
        return false;
    uint64_t known = map_get(&cache->site_indexes, address, is_return);
    if (known)
        *site = cache->sites.items[known - 1];
    if (!known || !is_still_there(cache, jvm, &cache->blobs.items[site->blob], is_return)) {
        uint32_t added = add_blob(cache, jvm, address);
        *site = (struct site){.blob = added - 1};
        if (!added || !describe_site(cache, jvm, address, is_return, site) ||
            !succeeds(array_push(&cache->sites, *site)) ||
            !succeeds(map_put(&cache->site_indexes, address, is_return, cache->sites.count)))
            return false;
    }
    *blob = cache->blobs.items[site->blob];
    return !is_return || site->callee != CALLEE_NONE;
}

static void stub_name(const struct jvm *jvm, const struct blob *blob, uint64_t entry,
                      char name[MAX_BLOB_NAME]) {
    if (blob->kind <= BLOB_ADAPTER) { /* code between a caller and its callee */
        (void)stpcpy(name, "call");
        return;
    }
    blob_name(jvm, blob, name);
    if (blob->kind == BLOB_CALLED_BY_NATIVE && name[0] != 'j')
        (void)stpcpy(name, "upcall");
    if (blob->kind == BLOB_DISPATCH)
        (void)stpcpy(name, "virtual call");
    if (blob->kind == BLOB_CONTINUATIONS)
        (void)stpcpy(name, "virtual thread");
    if (blob->kind != BLOB_INTRINSICS)
        return;
    for (size_t i = 0; entry && i < jvm->layout.intrinsic_count; i++) {
        const struct intrinsic_field *field = &jvm->layout.intrinsics[i];
        /* Its name begins with an underscore. */
        if (target_pointer(jvm->memory, field->address) == entry &&
            target_string(jvm->memory, field->name + 1, name, MAX_BLOB_NAME))
            return;
    }
    (void)stpcpy(name, "intrinsic");
}

uint32_t site_stub_location(struct site_cache *cache, const struct jvm *jvm,
                            const struct blob *blob, uint64_t entry) {
    entry = blob->kind == BLOB_INTRINSICS ? entry : 0;
    uint32_t location = (uint32_t)map_get(&cache->stub_locations, blob->identity, entry);
    if (location)
        return location;
    char name[MAX_BLOB_NAME];
    char label[MAX_BLOB_NAME + 16];
    stub_name(jvm, blob, entry, name);
    (void)snprintf(label, sizeof label, name[0] ? "[stub: %s]" : "[stub%s]", name);
    location = jvm_add_label(jvm, label);
    if (location)
        error_destroy(map_put(&cache->stub_locations, blob->identity, entry, location));
    return location;
}

void site_cache_begin(struct site_cache *cache, const struct jvm *jvm) {
    if (cache->sites.count >= MAX_SITES || cache->blobs.count >= MAX_BLOBS) {
        map_clear(&cache->site_indexes);
        map_clear(&cache->blob_indexes);
        map_clear(&cache->stub_locations);
        cache->sites.count = cache->blobs.count = 0;
    }
    unloading_poll(&cache->unloading, jvm, jvm->sample_time);
}

void site_cache_cleanup(struct site_cache *cache) {
    map_cleanup(&cache->site_indexes);
    map_cleanup(&cache->blob_indexes);
    map_cleanup(&cache->stub_locations);
    array_cleanup(&cache->sites);
    array_cleanup(&cache->blobs);
    method_cache_cleanup(&cache->methods);
    interpreter_cleanup(&cache->interpreter);
    control_flow_cleanup(&cache->control_flow);
}
