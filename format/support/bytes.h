/* A view of bytes that someone else owns, and the little-endian numbers in them. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct bytes {
    const uint8_t *data; /* may be NULL when size is 0 */
    size_t size;
};

/* A string's bytes without the terminator; NULL counts as empty. */
static inline struct bytes bytes_of_text(const char *text) {
    return (struct bytes){(const uint8_t *)text, text ? strlen(text) : 0};
}

static inline bool bytes_equal(struct bytes left, struct bytes right) {
    return left.size == right.size && (!left.size || !memcmp(left.data, right.data, left.size));
}

/* Reads a number of `width` bytes, 1 to 8, at any alignment. */
static inline uint64_t bytes_load(const uint8_t *data, size_t width) {
    uint64_t value = 0;
    memcpy(&value, data, width);
    return le64toh(value);
}

static inline void bytes_store(uint8_t *data, size_t width, uint64_t value) {
    value = htole64(value);
    memcpy(data, &value, width);
}

/* Reads the low `bits` bits of `value` as a signed number. */
static inline uint64_t sign_extend(uint64_t value, unsigned bits) {
    uint64_t sign = UINT64_C(1) << (bits - 1);
    return ((value & (2 * sign - 1)) ^ sign) - sign;
}

/* The CRC-32 of gzip and PNG. `crc` is the CRC of the preceding bytes, or 0 at the start. */
uint32_t bytes_crc(uint32_t crc, struct bytes bytes);
/* For hash tables only: it is never stored. */
uint64_t bytes_hash(struct bytes bytes);
