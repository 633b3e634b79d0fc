#include "format/recording/stack_filter.h"

#include <sys/param.h>

/* How far outside the copy a stack address may point. A saved frame pointer can lead past the
 * copy's end. A loop that probes a large new frame keeps that frame's far end in a register. */
enum {
    WORD_REACH_BELOW = 1 << 16,
    WORD_REACH_ABOVE = 1 << 20,
    REGISTER_REACH = 8 << 20
};

struct range {
    uint64_t start;
    uint64_t size;
};

static bool holds(struct range range, uint64_t value) {
    return value - range.start < range.size;
}

static struct range stack_range(const struct stack_filter *filter, uint64_t below, uint64_t above) {
    below = MIN(below, filter->sp);
    return (struct range){filter->sp - below, below + filter->copied + above};
}

const struct mapping *stack_filter_code(const struct stack_filter *filter, uint64_t *value) {
    const struct mapping *mapping = address_space_find(filter->space, *value & filter->code_mask);
    if (!mapping)
        return NULL;
    /* A stack may itself be executable. Pointers into it are still stack addresses. */
    if (filter->sp >= mapping->start && filter->sp < mapping->end &&
        holds(stack_range(filter, WORD_REACH_BELOW, WORD_REACH_ABOVE), *value))
        return NULL;
    *value &= filter->code_mask;
    return mapping;
}

bool stack_filter_register(const struct stack_filter *filter, uint64_t value,
                           struct kept_word *kept) {
    kept->value = filter->word_size == 4 ? (uint32_t)value : value;
    kept->mapping = stack_filter_code(filter, &kept->value);
    return kept->mapping || holds(stack_range(filter, REGISTER_REACH, REGISTER_REACH), kept->value);
}

/* Two ranges that cover all code, parted at the widest gap: as a rule the program, and the
 * libraries. The heap lies between them, so most words need no search. */
static void cover_code(const address_space *space, struct range cover[2]) {
    cover[0] = cover[1] = (struct range){0};
    if (!space->count)
        return;
    const struct mapping *mappings = space->items;
    size_t split = 0;
    uint64_t widest = 0;
    for (size_t i = 1; i < space->count; i++) {
        if (mappings[i].start - mappings[i - 1].end > widest) {
            widest = mappings[i].start - mappings[i - 1].end;
            split = i;
        }
    }
    if (split)
        cover[0] = (struct range){mappings[0].start, mappings[split - 1].end - mappings[0].start};
    cover[1] = (struct range){mappings[split].start,
                              mappings[space->count - 1].end - mappings[split].start};
}

/* Inlined once for each word size, so that the loads have a fixed width. */
__attribute__((always_inline)) static inline void scan(const struct stack_filter *filter,
                                                       struct bytes stack, size_t word_size,
                                                       kept_word_list *kept) {
    struct range own = stack_range(filter, WORD_REACH_BELOW, WORD_REACH_ABOVE);
    struct range cover[2];
    cover_code(filter->space, cover);
    uint64_t code_mask = filter->code_mask;
    size_t skew = (size_t)(-filter->sp % word_size);
    for (size_t left = stack.size > skew ? (stack.size - skew) / word_size : 0; left--;) {
        size_t offset = skew + left * word_size;
        uint64_t value = bytes_load(stack.data + offset, word_size);
        bool near_code = holds(cover[0], value & code_mask) || holds(cover[1], value & code_mask);
        if (!near_code && !holds(own, value))
            continue;
        struct kept_word word = {filter->sp + offset, value, NULL};
        if (near_code)
            word.mapping = stack_filter_code(filter, &word.value);
        if (word.mapping || holds(own, value))
            kept->items[kept->count++] = word;
    }
}

struct error *stack_filter_words(const struct stack_filter *filter, struct bytes stack,
                                 kept_word_list *kept) {
    kept->count = 0;
    TRY(array_reserve(kept, stack.size / (size_t)filter->word_size));
    if (filter->word_size == 8)
        scan(filter, stack, 8, kept);
    else
        scan(filter, stack, 4, kept);
    return NULL;
}
