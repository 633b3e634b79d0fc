/* Remembers the bytes of a few threads' last stacks, to tell which parts of the next are the same
 * and need no filtering. The bytes go nowhere from here. It does not hold the words that were kept,
 * and knows nothing of them. */
#pragma once

#include "format/recording/stack_filter.h"

enum {
    STACK_MEMOS = 32,
    MEMO_BLOCK = 256,
    MEMO_BLOCKS = LONGEST_FIRM_COPY / MEMO_BLOCK
};

/* Equal bytes give equal words only while all of this is equal. */
struct stack_setting {
    uint64_t thread;
    uint64_t chunk;
    uint64_t edits; /* of the address space */
    uint64_t word_size;
    uint64_t end; /* of the copy */
};

/* A zeroed one remembers nothing. */
struct stack_memo {
    struct stack_setting setting;
    uint8_t *room; /* LONGEST_FIRM_COPY bytes, which end with the stack's; or NULL */
    size_t size;   /* of the stack; set it to 0 to forget */
};

/* Takes in a stack of at most LONGEST_FIRM_COPY bytes. For each block, counted from the stack's
 * end, `same` tells whether it is whole and as it was. */
MUST_USE struct error *stack_memo_update(struct stack_memo *memo, struct stack_setting setting,
                                         struct bytes stack, bool same[MEMO_BLOCKS]);
void stack_memo_cleanup(struct stack_memo *memo);
