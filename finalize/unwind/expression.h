/* Evaluates the DWARF expressions of unwind rules, in a bounded number of steps. Operations that
 * only debug info uses, such as those on types and pieces, fail. */
#pragma once

#include "format/support/bytes.h"

/* Either call may fail, and the expression then fails too. */
struct expression_world {
    void *context;
    bool (*read_register)(void *context, uint64_t number, uint64_t *value);
    bool (*read_word)(void *context, uint64_t address, uint64_t *value);
    uint8_t word_size;
};

/* `first` is on the stack at the start, unless it is NULL. */
bool expression_evaluate(struct bytes code, const struct expression_world *world,
                         const uint64_t *first, uint64_t *result);
