/* What one instruction does to the distance from sp up to the frame pointer, told from its text.
 * Any write to either register that it does not understand loses the distance. It follows no
 * jumps. */
#pragma once

#include <stdint.h>

enum effect_kind {
    EFFECT_NONE,
    EFFECT_LOSE,
    EFFECT_SET,  /* to the amount */
    EFFECT_GROW, /* by the amount, which may be negative */
    /* A loop that touches each page of a large frame moves sp down to a limit in a register. */
    EFFECT_SET_LIMIT, /* so far below sp */
    EFFECT_GROW_LIMIT,
    EFFECT_TEST_LIMIT,
};

struct stack_effect {
    enum effect_kind kind;
    int64_t amount; /* in bytes */
};

/* `machine` is an EM_ constant, and `text` is from decoder_read(). */
struct stack_effect stack_effect_of(uint16_t machine, const char *text);
