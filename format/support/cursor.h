/* The checked reader that all untrusted bytes pass through. A read that cannot be made gives zero
 * and marks the cursor, and so does every read after it; cursor_check() then says what went wrong
 * and where. A parser can therefore read a whole record and check once. */
#pragma once

#include "format/support/bytes.h"
#include "format/support/error.h"

struct cursor {
    const uint8_t *data;
    size_t size;
    size_t at;           /* at most size */
    const char *problem; /* static text of the first failure, or NULL */
    size_t problem_at;
};

static inline struct cursor cursor_over(struct bytes bytes) {
    return (struct cursor){.data = bytes.data, .size = bytes.size};
}

/* 0 after a failure, which ends any loop over the rest. */
static inline size_t cursor_left(const struct cursor *cursor) {
    return cursor->size - cursor->at;
}

/* Marks the cursor for a reason of the parser's own. */
void cursor_fail(struct cursor *cursor, const char *problem);
/* "PROBLEM at byte N", or NULL. */
MUST_USE struct error *cursor_check(const struct cursor *cursor);
void cursor_seek(struct cursor *cursor, uint64_t at);

static inline struct bytes cursor_bytes(struct cursor *cursor, uint64_t size) {
    if (size > cursor_left(cursor))
        cursor_fail(cursor, "the data ends early");
    if (cursor->problem || !size)
        return (struct bytes){0};
    cursor->at += (size_t)size;
    return (struct bytes){cursor->data + cursor->at - size, (size_t)size};
}

/* Little-endian, 1 to 8 bytes. */
static inline uint64_t cursor_fixed(struct cursor *cursor, size_t width) {
    struct bytes bytes = cursor_bytes(cursor, width);
    return bytes.data ? bytes_load(bytes.data, width) : 0;
}

static inline uint8_t cursor_u8(struct cursor *cursor) {
    return (uint8_t)cursor_fixed(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor) {
    return (uint16_t)cursor_fixed(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor) {
    return (uint32_t)cursor_fixed(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor) {
    return cursor_fixed(cursor, 8);
}

uint64_t cursor_long_varint(struct cursor *cursor);

/* Unsigned LEB128. */
static inline uint64_t cursor_varint(struct cursor *cursor) {
    if (cursor_left(cursor) >= 2) {
        /* Without a branch on the length, which is 1 or 2 by chance. */
        unsigned first = cursor->data[cursor->at];
        unsigned second = cursor->data[cursor->at + 1] & (0 - (first >> 7));
        if (second < 0x80) {
            cursor->at += 1 + (first >> 7);
            return (first & 0x7f) | second << 7;
        }
    }
    return cursor_long_varint(cursor);
}

/* A varint that must not exceed `most`. */
static inline uint64_t cursor_bounded(struct cursor *cursor, uint64_t most) {
    uint64_t value = cursor_varint(cursor);
    if (value <= most)
        return value;
    cursor_fail(cursor, "a number is out of range");
    return 0;
}

/* What buffer_put_zigzag() wrote, in two's complement. */
static inline uint64_t cursor_zigzag(struct cursor *cursor) {
    uint64_t value = cursor_varint(cursor);
    return (value >> 1) ^ (0 - (value & 1));
}

/* Signed LEB128, as DWARF has it. */
int64_t cursor_signed_varint(struct cursor *cursor);

/* A varint size, then that many bytes. */
static inline struct bytes cursor_sized(struct cursor *cursor) {
    return cursor_bytes(cursor, cursor_varint(cursor));
}

/* A string that ends with a zero byte; "" after a failure. */
const char *cursor_string(struct cursor *cursor);
