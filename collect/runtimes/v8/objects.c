#include "collect/runtimes/v8/objects.h"

#include <sys/param.h>

enum {
    TAG_MASK = 3, /* bit 1 marks a weak pointer */
    MAX_STRING_DEPTH = 64,
    MAX_TEXT_UNITS = 1024,
    PAGE_METADATA = 8,
    ANNOUNCED_SIZE = 512,
};

/* An object begins with a pointer to its map. The collector overwrites that with the plain address
 * of the new copy, which another thread may still be working on. */
uint64_t v8_object(const struct v8_heap *heap, uint64_t value, int32_t *type) {
    uint64_t object = value & 1 ? value & ~(uint64_t)TAG_MASK : 0;
    uint64_t map = v8_field(heap, object, 0);
    uint64_t address = (map & TAG_MASK) == 1 ? map - 1 + V8_MAP_TYPE : 0;
    uint16_t stored = 0;
    bool is_valid = object && target_read(heap->memory, address, &stored, sizeof stored);
    *type = is_valid ? stored : -1;
    return is_valid ? object : 0;
}

uint64_t v8_typed(const struct v8_heap *heap, uint64_t value, int32_t type) {
    int32_t found = 0;
    uint64_t object = v8_object(heap, value, &found);
    return found == type ? object : 0;
}

uint64_t v8_untyped(const struct v8_heap *heap, uint64_t value) {
    int32_t type = 0;
    return v8_object(heap, value, &type);
}

void v8_announce(const struct v8_heap *heap, uint64_t first, uint64_t second, uint64_t third) {
    const uint64_t values[] = {first, second, third};
    struct target_range ranges[COUNT_OF(values)] = {0};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (values[i] & 1)
            ranges[count++] = (struct target_range){values[i] - 1, ANNOUNCED_SIZE};
    target_announce(heap->memory, ranges, count);
}

uint64_t v8_page_owner(const struct v8_heap *heap, uint64_t address) {
    const struct v8_version *version = heap->layout->version;
    uint64_t page = address & ~(uint64_t)(V8_PAGE_SIZE - 1);
    return v8_field(heap, version->has_page_metadata ? v8_field(heap, page, PAGE_METADATA) : page,
                    version->page_heap);
}

/* ---- Strings */

static uint32_t length_of(const struct v8_heap *heap, uint64_t object, int32_t type) {
    if (!object || type >= V8_FIRST_NONSTRING_TYPE ||
        ((type & V8_STRING_FORM) == V8_STRING_EXTERNAL && type & V8_STRING_UNCACHED))
        return 0;
    return (uint32_t)target_number(heap->memory, object + V8_STRING_LENGTH, sizeof(uint32_t));
}

uint32_t v8_string_length(const struct v8_heap *heap, uint64_t value) {
    int32_t type = 0;
    uint64_t object = v8_object(heap, value, &type);
    return length_of(heap, object, type);
}

static bool read_characters(const struct v8_heap *heap, uint64_t characters, int32_t type,
                            uint32_t from, uint32_t count, uint16_t *units) {
    if (!(type & V8_STRING_ONE_BYTE))
        return target_read(heap->memory, characters + from * sizeof *units, units,
                           count * sizeof *units);
    const uint8_t *narrow = (const uint8_t *)units;
    if (!target_read(heap->memory, characters + from, units, count))
        return false;
    while (count >= V8_GROUP_UNITS) {
        uint8_t bytes __attribute__((vector_size(V8_GROUP_UNITS)));
        count -= V8_GROUP_UNITS;
        memcpy(&bytes, narrow + count, sizeof bytes);
        v8_unit_group group = __builtin_convertvector(bytes, v8_unit_group);
        memcpy(units + count, &group, sizeof group);
    }
    while (count--)
        units[count] = narrow[count];
    return true;
}

/* `depth` limits the recursion. The limit on reads ends a loop. */
static bool read_units(const struct v8_heap *heap, uint64_t value, uint32_t from, uint32_t count,
                       uint16_t *units, unsigned depth) {
    while (count) {
        int32_t type = 0;
        uint64_t string = v8_object(heap, value, &type);
        if ((uint64_t)from + count > length_of(heap, string, type) || !depth)
            return false;
        int32_t form = type & V8_STRING_FORM;
        if (form == V8_STRING_SEQUENTIAL)
            return read_characters(heap, string + V8_STRING_FIRST, type, from, count, units);
        uint64_t second = form == V8_STRING_THIN ? 0 : v8_field(heap, string, V8_STRING_SECOND);
        if (form == V8_STRING_EXTERNAL)
            return read_characters(heap, second, type, from, count, units);
        value = v8_field(heap, string, V8_STRING_FIRST);
        if (form != V8_STRING_CONS) {
            from += (uint32_t)v8_integer(second);
            depth--;
            continue;
        }
        /* A string that grew at its end is deep on the side of `first`, so that side is the loop.
         */
        uint32_t split = v8_string_length(heap, value);
        uint32_t before = split > from ? MIN(split - from, count) : 0;
        if (!read_units(heap, second, from + before - split, count - before, units + before,
                        depth - 1))
            return false;
        count = before;
    }
    return true;
}

bool v8_string_units(const struct v8_heap *heap, uint64_t value, uint32_t from, uint32_t count,
                     uint16_t *units) {
    return read_units(heap, value, from, count, units, MAX_STRING_DEPTH);
}

static size_t put_utf8(char *text, uint32_t code_point) {
    static const uint8_t marks[] = {0, 0xc0, 0xe0, 0xf0};
    size_t more = (size_t)(code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    for (size_t i = more; i; i--, code_point >>= 6)
        text[i] = (char)(0x80 | (code_point & 0x3f));
    text[0] = (char)(marks[more] | code_point);
    return more + 1;
}

bool v8_string_text(const struct v8_heap *heap, uint64_t value, char *text, size_t capacity) {
    uint16_t units[MAX_TEXT_UNITS];
    uint32_t length = v8_string_length(heap, value);
    uint32_t count = (uint32_t)MIN(MIN(length, capacity), COUNT_OF(units));
    *text = 0;
    if (!v8_string_units(heap, value, 0, count, units))
        return false;
    size_t size = 0;
    for (size_t i = 0; i < count && size + 4 < capacity; i++) {
        uint32_t code_point = units[i];
        if ((code_point & 0xfc00) == 0xd800 && i + 1 < count && (units[i + 1] & 0xfc00) == 0xdc00)
            code_point = 0x10000 + ((code_point & 0x3ff) << 10) + (units[++i] & 0x3ff);
        else if (!code_point || (code_point & 0xf800) == 0xd800)
            code_point = 0xfffd;
        size += put_utf8(text + size, code_point);
    }
    text[size] = 0;
    return true;
}

/* ---- Bytes */

void v8_bytes_start(struct v8_bytes *bytes, const struct v8_heap *heap, uint64_t address,
                    uint64_t size) {
    bytes->memory = heap->memory;
    bytes->next = address;
    bytes->end = address + size;
    bytes->at = bytes->size = 0;
}

bool v8_bytes_next(struct v8_bytes *bytes, uint8_t *byte) {
    if (bytes->at == bytes->size) {
        size_t room = sizeof bytes->piece - bytes->next % sizeof bytes->piece;
        size_t size = MIN(bytes->end - bytes->next, room);
        if (!size || !target_read(bytes->memory, bytes->next, bytes->piece, size))
            return false;
        bytes->next += size;
        bytes->size = size;
        bytes->at = 0;
    }
    *byte = bytes->piece[bytes->at++];
    return true;
}

bool v8_bytes_varint(struct v8_bytes *bytes, uint64_t *value) {
    uint8_t byte = 0;
    *value = 0;
    for (unsigned shift = 0; shift < 64 && v8_bytes_next(bytes, &byte); shift += 7) {
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}
