#include "format/recording/stack_memo.h"

#include <sys/param.h>

struct error *stack_memo_update(struct stack_memo *memo, struct stack_setting setting,
                                struct bytes stack, bool same[MEMO_BLOCKS]) {
    if (!memo->room)
        TRY_ALLOCATE(memo->room, LONGEST_FIRM_COPY);
    if (memcmp(&memo->setting, &setting, sizeof setting) != 0)
        memo->size = 0;
    size_t common = MIN(memo->size, stack.size) / MEMO_BLOCK;
    size_t at = stack.size - common * MEMO_BLOCK;
    uint8_t *old = memo->room + LONGEST_FIRM_COPY - stack.size;
    memcpy(old, stack.data, at);
    memset(same, 0, MEMO_BLOCKS * sizeof *same);
    /* Upwards, which is the way that memory is fetched ahead. */
    for (size_t block = common; block--; at += MEMO_BLOCK) {
        same[block] = !memcmp(old + at, stack.data + at, MEMO_BLOCK);
        if (!same[block])
            memcpy(old + at, stack.data + at, MEMO_BLOCK);
    }
    memo->setting = setting;
    memo->size = stack.size;
    return NULL;
}

void stack_memo_cleanup(struct stack_memo *memo) {
    free(memo->room);
    *memo = (struct stack_memo){0};
}
