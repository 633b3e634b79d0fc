#include "format/support/bytes.h"

#include <libdeflate.h>

uint32_t bytes_crc(uint32_t crc, struct bytes bytes) {
    return bytes.size ? libdeflate_crc32(crc, bytes.data, bytes.size) : crc;
}

uint64_t bytes_hash(struct bytes bytes) {
    uint64_t hash = bytes.size;
    for (size_t at = 0; at < bytes.size; at += 8) {
        uint64_t word = bytes.size - at >= 8 ? bytes_load(bytes.data + at, 8)
                                             : bytes_load(bytes.data + at, bytes.size - at);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 29;
    }
    return hash;
}
