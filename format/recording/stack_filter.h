/* Picks out of a stack's bytes the few words that an unwinder could use: those that point into
 * code, and those that point into the stack itself. Everything else is the target's data, and goes
 * no further than this. It does not unwind, so stale pointers are kept too. */
#pragma once

#include "format/recording/address_space.h"

enum {
    LONGEST_FIRM_COPY = 1 << 16
};

struct stack_filter {
    const address_space *space;
    uint64_t word_size;
    uint64_t code_mask; /* see struct architecture */
    uint64_t sp;
    uint64_t copied;
};

struct kept_word {
    uint64_t address; /* where it lay */
    uint64_t value;
    const struct mapping *mapping; /* that it points into; NULL if it points into the stack */
};

typedef ARRAY(struct kept_word) kept_word_list;

/* Replaces `kept` with the words of `part`, which lay at `address` within the copy, the highest
 * address first. `*firm` is cleared if other words might be kept of the same bytes in another copy
 * that has the same end and mappings, and at most LONGEST_FIRM_COPY bytes. */
MUST_USE struct error *stack_filter_words(const struct stack_filter *filter, struct bytes part,
                                          uint64_t address, kept_word_list *kept, bool *firm);
/* Whether a register is kept. If so, `kept` has its value and mapping. */
bool stack_filter_register(const struct stack_filter *filter, uint64_t value,
                           struct kept_word *kept);
/* The mapping that a return address points into, or NULL. It takes any signature off `*value`. */
const struct mapping *stack_filter_code(const struct stack_filter *filter, uint64_t *value);
