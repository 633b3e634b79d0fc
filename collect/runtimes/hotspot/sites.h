/* A site is an address in the code cache, either as a sample's pc or as a return address. This is
 * the cache of all that the walk needs to know about one. A site is used only if its blob is still
 * there at some time after the sample. */
#pragma once

#include "collect/runtimes/hotspot/control_flow.h"
#include "collect/runtimes/hotspot/frame_rule.h"
#include "collect/runtimes/hotspot/interpreter.h"
#include "collect/runtimes/hotspot/methods.h"

/* What a return address returns from. */
enum callee {
    CALLEE_NONE, /* it is no return address */
    CALLEE_JAVA, /* a method, or a stub that has a safepoint */
    CALLEE_STUB,
    CALLEE_NATIVE, /* or whatever is called through a register */
};

struct site {
    uint64_t call_target; /* 0 if it is not known */
    struct frame_rule rule;
    uint32_t blob;     /* its index in the cache */
    uint32_t location; /* in a method; 0 elsewhere */
    uint8_t callee;    /* enum callee */
    uint8_t state;     /* in the interpreter or an adapter: enum interpreter_state */
    struct interpreter_exit exit;
    /* The JVM has put this address in place of a return address, to deoptimize the frame. It keeps
     * the real one in the frame, at `rule.offset` from sp. */
    bool is_deopt_handler;
};

struct cached_blob {
    struct blob blob;
    struct sightings sightings;
};

/* A zeroed cache is empty. */
struct site_cache {
    struct map site_indexes; /* (address, whether it is a return address) -> index + 1 */
    ARRAY(struct site) sites;
    struct map blob_indexes; /* address -> index + 1 */
    ARRAY(struct cached_blob) blobs;
    struct map stub_locations; /* (blob's identity, entry) -> location */
    struct method_cache methods;
    struct interpreter interpreter;
    struct unloading unloading;
    struct control_flow control_flow;
};

/* Call it before each sample. */
void site_cache_begin(struct site_cache *cache, const struct jvm *jvm);
/* Both results are copies. False if the address is in no blob, or its blob fails a check. */
bool site_find(struct site_cache *cache, const struct jvm *jvm, uint64_t address, bool is_return,
               struct site *site, struct cached_blob *blob);
/* Names a stub that its caller has entered at `entry`, which may be 0. */
uint32_t site_stub_location(struct site_cache *cache, const struct jvm *jvm,
                            const struct blob *blob, uint64_t entry);
void site_cache_cleanup(struct site_cache *cache);
