/* The stack filter's first pass, which marks the words that lie in a few ranges. It is the only
 * code that looks at every word of every sample, so it has no branches on them, and uses the CPU's
 * vectors where it can. It knows nothing of mappings. */
#pragma once

#include "format/support/buffer.h"

enum {
    SIEVE_CODE_RANGES = 3,
    WORDS_PER_MARK = 64
};

struct value_range {
    uint64_t start;
    uint64_t size;
};

struct sieve {
    uint64_t word_size;
    uint64_t code_mask; /* applied to a word before it is tried against `code` */
    struct value_range code[SIEVE_CODE_RANGES];
    struct value_range stack;
};

static inline bool value_range_holds(struct value_range range, uint64_t value) {
    return value - range.start < range.size;
}

/* Bit i % 64 of marks[i / 64] tells whether word i lies in a range. Bits past the last are 0. */
void sieve_mark(const struct sieve *sieve, const uint8_t *words, size_t count, uint64_t *marks);
/* The same on any CPU, a word at a time. */
void sieve_mark_plainly(const struct sieve *sieve, const uint8_t *words, size_t count,
                        uint64_t *marks);
