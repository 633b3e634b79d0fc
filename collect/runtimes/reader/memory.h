/* The target's memory, as a runtime's reader sees it while it handles one sample. The memory is
 * untrusted. Reads are counted, and all fail once a limit is reached, so that no walk can go on
 * without end.
 *
 * Small reads are served from blocks of 512 bytes, so reading a struct field by field costs no more
 * system calls than reading it whole. No block is kept from one sample to the next. But the blocks
 * that the previous sample used are fetched together, at the sample's first read. */
#pragma once

#include "format/support/bytes.h"
#include "format/support/error.h"

struct target_memory;

struct target_range {
    uint64_t address;
    size_t size;
};

/* Zeroes `out` and returns false unless all of the range can be read. */
bool target_read(struct target_memory *memory, uint64_t address, void *out, size_t size);
/* An unsigned number of 1 to 8 bytes; 0 if it cannot be read. */
uint64_t target_number(struct target_memory *memory, uint64_t address, size_t size);

static inline uint64_t target_pointer(struct target_memory *memory, uint64_t address) {
    return target_number(memory, address, sizeof(uint64_t));
}

/* Reads a string that ends in a zero byte. False if it is unreadable or does not fit. */
bool target_string(struct target_memory *memory, uint64_t address, char *out, size_t capacity);
/* Tells of ranges that are about to be read in small parts, so that one system call fetches them.
 * It changes no read's outcome, and the ranges may be wrong. */
void target_announce(struct target_memory *memory, const struct target_range *ranges, size_t count);
/* How many reads have failed so far. A reader compares two counts to check the reads between. */
unsigned target_failures(const struct target_memory *memory);

/* ---- For the code that calls a reader */

enum {
    MAX_FETCHED_RANGES = 192
};

/* Where the memory comes from: a live process, or a recording. */
struct memory_source {
    /* Copies the ranges to `out`, one after the other, until it meets a byte that it cannot read.
     * Returns how many bytes it has copied. */
    size_t (*fetch)(void *context, const struct target_range *ranges, size_t count, void *out);
    void *context;
};

/* One target_memory is for one process. */
MUST_USE struct error *target_memory_create(struct target_memory **memory);
void target_memory_destroy(struct target_memory *memory);
/* Begins a sample, whose copy of the stack lay at `sp`. The limits start anew. */
void target_memory_begin(struct target_memory *memory, struct memory_source source, uint64_t sp,
                         struct bytes stack);
/* How many bytes have been asked of the source for this sample. */
size_t target_memory_fetched(const struct target_memory *memory);
/* True if this sample has reached a limit. */
bool target_memory_is_exhausted(const struct target_memory *memory);
