/* The target's memory, as a runtime's reader sees it while it handles one sample. The memory is
 * untrusted. Reads are counted, and all fail once a limit is reached, so that no walk can go on
 * without end.
 *
 * Small reads are served from blocks, each of which is fetched once for a sample. So reading a
 * struct field by field costs no more system calls than reading it whole. */
#pragma once

#include "format/support/bytes.h"

#include <stdbool.h>

struct target_memory;

/* Zeroes `out` and returns false unless all of the range can be read. */
bool target_read(struct target_memory *memory, uint64_t address, void *out, size_t size);
/* An unsigned number of 1 to 8 bytes; 0 if it cannot be read. */
uint64_t target_number(struct target_memory *memory, uint64_t address, size_t size);

static inline uint64_t target_pointer(struct target_memory *memory, uint64_t address) {
    return target_number(memory, address, sizeof(uint64_t));
}

/* Reads a string that ends in a zero byte. False if it is unreadable or does not fit. */
bool target_string(struct target_memory *memory, uint64_t address, char *out, size_t capacity);
/* How many reads have failed so far. A reader compares two counts to check the reads between. */
unsigned target_failures(const struct target_memory *memory);
