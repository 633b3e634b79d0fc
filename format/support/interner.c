#include "format/support/interner.h"

/* Leaves in `*rank` the first subkey that is free for this hash, if the key is absent. */
static bool search(const struct interner *interner, struct bytes key, uint64_t hash, uint64_t *rank,
                   uint32_t *number) {
    for (uint64_t found; (found = map_get(&interner->index, hash, *rank)); ++*rank) {
        if (bytes_equal(interner_get(interner, (uint32_t)(found - 1)), key)) {
            *number = (uint32_t)(found - 1);
            return true;
        }
    }
    return false;
}

bool interner_find(const struct interner *interner, struct bytes key, uint32_t *number) {
    uint64_t rank = 0;
    return search(interner, key, bytes_hash(key), &rank, number);
}

struct error *interner_append(struct interner *interner, struct bytes key, uint32_t *number) {
    if (interner_count(interner) >= UINT32_MAX)
        return error_no_memory();
    size_t offset = interner->store.size;
    TRY(array_reserve(&interner->offsets, 1));
    uint8_t *room = buffer_extend(&interner->store, key.size + 1);
    if (!room)
        return error_no_memory();
    if (key.size)
        memcpy(room, key.data, key.size);
    room[key.size] = 0;
    *number = (uint32_t)interner_count(interner);
    interner->offsets.items[interner->offsets.count++] = offset;
    return NULL;
}

struct error *interner_add(struct interner *interner, struct bytes key, uint32_t *number) {
    uint64_t hash = bytes_hash(key);
    uint64_t rank = 0;
    if (search(interner, key, hash, &rank, number))
        return NULL;
    TRY(interner_append(interner, key, number));
    struct error *error = map_put(&interner->index, hash, rank, (uint64_t)*number + 1);
    if (error)
        interner->store.size = interner->offsets.items[--interner->offsets.count];
    return error;
}

struct bytes interner_get(const struct interner *interner, uint32_t number) {
    size_t start = interner->offsets.items[number];
    size_t end = number + 1 < interner_count(interner) ? interner->offsets.items[number + 1]
                                                       : interner->store.size;
    return (struct bytes){interner->store.data + start, end - start - 1};
}

void interner_cleanup(struct interner *interner) {
    buffer_cleanup(&interner->store);
    array_cleanup(&interner->offsets);
    map_cleanup(&interner->index);
}
