/* The names and line tables of Java methods, cached by the address of HotSpot's Method. */
#pragma once

#include "collect/runtimes/hotspot/unloading.h"

struct method {
    uint32_t function;  /* its id */
    uint64_t bytecodes; /* their address */
    uint64_t bytecode_size;
    uint64_t class_version; /* each redefinition raises it */
    struct sightings sightings;
    uint64_t rounds; /* of unloading that it is known to have outlived */
    size_t line_table_size;
    uint8_t line_table[];
};

/* A zeroed cache is empty. */
struct method_cache {
    struct map methods;
    size_t bytes;
    struct buffer scratch;
    struct buffer text;
};

/* The method that was at that address at `time` or later, or NULL. The result is valid until the
 * next call. */
const struct method *method_find(struct method_cache *cache, const struct jvm *jvm,
                                 struct unloading *unloading, uint64_t address, uint64_t time);
/* The location of a bytecode. With NO_BYTECODE it has no line, and with a lower index, which stands
 * for the method's entry, the first one. */
uint32_t method_add_location(const struct method *method, const struct jvm *jvm, int32_t index,
                             uint32_t inlined_into);
void method_cache_cleanup(struct method_cache *cache);

enum {
    NO_BYTECODE = INT32_MAX
};
