/* A hash map from a pair of 64-bit numbers to a nonzero 64-bit number or a pointer. A zeroed map
 * is empty. It owns nothing that its values point to, and has no useful order. */
#pragma once

#include "format/support/error.h"

#include <stdint.h>

struct map_slot {
    uint64_t key;
    uint64_t subkey;
    uint64_t value; /* 0 in a free slot */
};

struct map {
    struct map_slot *slots;
    size_t capacity; /* 0 or a power of two, more than count */
    size_t count;
};

/* 0 if the key is absent. */
uint64_t map_get(const struct map *map, uint64_t key, uint64_t subkey);
/* Adds or replaces. `value` is not 0. Replacing cannot fail. */
MUST_USE struct error *map_put(struct map *map, uint64_t key, uint64_t subkey, uint64_t value);
void map_remove(struct map *map, uint64_t key, uint64_t subkey);
/* The next used slot from `*position` (0 at first), or NULL. The map must not change meanwhile. */
const struct map_slot *map_next(const struct map *map, size_t *position);
/* Empties the map and keeps its memory. */
void map_clear(struct map *map);
void map_cleanup(struct map *map);

static inline uint64_t map_hash(uint64_t key, uint64_t subkey) {
    uint64_t hash = key * 0x9e3779b97f4a7c15U + subkey;
    hash = (hash ^ (hash >> 32)) * 0xd6e8feb86659fd93U;
    return hash ^ (hash >> 32);
}

/* Starts to bring into the CPU's cache what a look-up will need. */
static inline void map_prefetch(const struct map *map, uint64_t key, uint64_t subkey) {
    if (map->count)
        __builtin_prefetch(&map->slots[map_hash(key, subkey) & (map->capacity - 1)]);
}

static inline void *map_pointer(uint64_t value) {
    return (void *)(uintptr_t)value; // NOLINT(performance-no-int-to-ptr)
}

static inline void *map_get_pointer(const struct map *map, uint64_t key, uint64_t subkey) {
    return map_pointer(map_get(map, key, subkey));
}

MUST_USE static inline struct error *map_put_pointer(struct map *map, uint64_t key, uint64_t subkey,
                                                     void *pointer) {
    return map_put(map, key, subkey, (uintptr_t)pointer);
}

/* The next value as a pointer, or NULL. */
static inline void *map_next_pointer(const struct map *map, size_t *position) {
    const struct map_slot *slot = map_next(map, position);
    return slot ? map_pointer(slot->value) : NULL;
}
