/* Objects on V8's heap. A *value* is a word as V8 stores it: an integer in the upper half, or a
 * pointer with bit 0 set. An *object* is a plain address, where 0 stands for none. */
#pragma once

#include "collect/runtimes/v8/layout.h"

struct v8_heap {
    const struct v8_layout *layout;
    struct target_memory *memory;
};

static inline bool v8_is_integer(uint64_t value) {
    return !(uint32_t)value;
}

static inline int32_t v8_integer(uint64_t value) {
    return (int32_t)(value >> 32);
}

static inline uint64_t v8_field(const struct v8_heap *heap, uint64_t object, int64_t offset) {
    return object ? target_pointer(heap->memory, object + (uint64_t)offset) : 0;
}

static inline uint64_t v8_element(const struct v8_heap *heap, uint64_t array, int64_t index) {
    return v8_field(heap, array, V8_ARRAY_DATA + index * V8_WORD);
}

static inline uint32_t v8_length(const struct v8_heap *heap, uint64_t array) {
    return (uint32_t)v8_integer(v8_field(heap, array, V8_ARRAY_LENGTH));
}

/* The object that a value points to, and its type, which is -1 if there is none. An object that
 * the garbage collector is moving counts as a failed read. */
uint64_t v8_object(const struct v8_heap *heap, uint64_t value, int32_t *type);
/* Likewise, but 0 unless the object has this type. */
uint64_t v8_typed(const struct v8_heap *heap, uint64_t value, int32_t type);
/* Likewise, for an object of any type. */
uint64_t v8_untyped(const struct v8_heap *heap, uint64_t value);

/* Fetches the starts of the objects that these values point to in one system call, before they are
 * read. A value may be 0. */
void v8_announce(const struct v8_heap *heap, uint64_t first, uint64_t second, uint64_t third);

/* The address of V8's `Heap` that owns the page of this address; anything if there is none. */
uint64_t v8_page_owner(const struct v8_heap *heap, uint64_t address);

enum {
    V8_PAGE_SIZE = 1 << 18
};

/* A script can have megabytes, and the thread stands still while they are read. So code units are
 * handled in groups. */
enum {
    V8_GROUP_UNITS = 8
};

typedef uint16_t v8_unit_group __attribute__((vector_size(V8_GROUP_UNITS * sizeof(uint16_t))));

/* The number of UTF-16 code units; 0 for a value that is no string, or whose characters V8 can
 * reach only by a call. */
uint32_t v8_string_length(const struct v8_heap *heap, uint64_t value);
/* Reads `count` code units, from the one at `from` on. */
bool v8_string_units(const struct v8_heap *heap, uint64_t value, uint32_t from, uint32_t count,
                     uint16_t *units);
/* The start of a string, as UTF-8. A value that has no length gives "". */
bool v8_string_text(const struct v8_heap *heap, uint64_t value, char *text, size_t capacity);

/* Reads a range of the target's memory byte by byte, and fetches only the pieces that it reaches.
 */
struct v8_bytes {
    struct target_memory *memory;
    uint64_t next, end; /* what is not yet in `piece` */
    size_t at, size;
    uint8_t piece[4096]; /* it never spans two pages */
};

void v8_bytes_start(struct v8_bytes *bytes, const struct v8_heap *heap, uint64_t address,
                    uint64_t size);
/* Both return false at the end. */
bool v8_bytes_next(struct v8_bytes *bytes, uint8_t *byte);
bool v8_bytes_varint(struct v8_bytes *bytes, uint64_t *value);
