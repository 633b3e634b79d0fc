#include "format/recording/stack_filter.h"

#include "format/recording/stack_sieve.h"

#include <sys/param.h>

/* How far outside the copy a stack address may point. A saved frame pointer can lead past the
 * copy's end. A loop that probes a large new frame keeps that frame's far end in a register. */
enum {
    WORD_REACH_BELOW = 1 << 16,
    WORD_REACH_ABOVE = 1 << 20,
    REGISTER_REACH = 8 << 20
};

enum {
    MARKS_PER_BLOCK = 128,
    WORDS_PER_BLOCK = MARKS_PER_BLOCK * WORDS_PER_MARK
};

static struct value_range stack_range(const struct stack_filter *filter, uint64_t below,
                                      uint64_t above) {
    below = MIN(below, filter->sp);
    return (struct value_range){filter->sp - below, below + filter->copied + above};
}

const struct mapping *stack_filter_code(const struct stack_filter *filter, uint64_t *value) {
    const struct mapping *mapping = address_space_find(filter->space, *value & filter->code_mask);
    if (!mapping)
        return NULL;
    /* A stack may itself be executable. Pointers into it are still stack addresses. */
    if (filter->sp >= mapping->start && filter->sp < mapping->end &&
        value_range_holds(stack_range(filter, WORD_REACH_BELOW, WORD_REACH_ABOVE), *value))
        return NULL;
    *value &= filter->code_mask;
    return mapping;
}

bool stack_filter_register(const struct stack_filter *filter, uint64_t value,
                           struct kept_word *kept) {
    kept->value = filter->word_size == 4 ? (uint32_t)value : value;
    kept->mapping = stack_filter_code(filter, &kept->value);
    return kept->mapping ||
           value_range_holds(stack_range(filter, REGISTER_REACH, REGISTER_REACH), kept->value);
}

/* From the start of mapping `first` to the end of the one before `end`. */
static struct value_range span_of(const address_space *space, size_t first, size_t end) {
    if (first == end)
        return (struct value_range){0};
    uint64_t start = space->items[first].start;
    return (struct value_range){start, space->items[end - 1].end - start};
}

/* Ranges that cover all code: as a rule the program, the libraries, and a page of the kernel's.
 * The heap lies between the first two, so most words need no search. */
static void cover_code(const address_space *space, struct value_range cover[SIEVE_CODE_RANGES]) {
    size_t user = address_space_search(space, INT64_MAX);
    struct value_range all = span_of(space, 0, user);
    size_t lower = MIN(address_space_search(space, all.start + all.size / 2), user);
    cover[0] = span_of(space, 0, lower);
    cover[1] = span_of(space, lower, user);
    cover[2] = span_of(space, user, space->count);
}

/* What is known of a sample's words before any is looked at closely. */
struct scan {
    const struct stack_filter *filter;
    struct sieve sieve;
    struct value_range own;
    struct value_range fringe; /* where `own` begins, for one sp or another */
    bool stack_is_apart;       /* no word can point both into those two and into code */
    bool fringe_was_hit;
    const struct mapping *recent; /* neighbouring words tend to point into the same; or NULL */
};

static inline bool judge(struct scan *scan, struct kept_word *word) {
    bool into_stack = value_range_holds(scan->own, word->value);
    scan->fringe_was_hit |= value_range_holds(scan->fringe, word->value);
    if (into_stack && scan->stack_is_apart)
        return true;
    uint64_t code = word->value & scan->sieve.code_mask;
    const struct mapping *recent = scan->recent;
    if (!into_stack && recent && code - recent->start < recent->end - recent->start) {
        word->value = code;
        word->mapping = recent;
        return true;
    }
    uint64_t value = word->value;
    word->mapping = stack_filter_code(scan->filter, &value);
    word->value = value;
    scan->recent = word->mapping ? word->mapping : recent;
    return word->mapping || into_stack;
}

/* Appends at `kept` from at most a block of words that lay at `address`, and gives the new end. */
static struct kept_word *scan_block(struct scan *scan, const uint8_t *words, size_t count,
                                    uint64_t address, struct kept_word *kept) {
    uint64_t marks[MARKS_PER_BLOCK];
    sieve_mark(&scan->sieve, words, count, marks);
    size_t word_size = (size_t)scan->sieve.word_size;
    for (size_t at = howmany(count, WORDS_PER_MARK); at--;) {
        for (uint64_t mark = marks[at]; mark;) {
            unsigned bit = 63 - (unsigned)__builtin_clzll(mark);
            mark ^= UINT64_C(1) << bit;
            size_t offset = (at * WORDS_PER_MARK + bit) * word_size;
            struct kept_word word = {address + offset, word_size == 8
                                                           ? bytes_load(words + offset, 8)
                                                           : bytes_load(words + offset, 4)};
            if (judge(scan, &word))
                *kept++ = word;
        }
    }
    return kept;
}

static struct scan begin_scan(const struct stack_filter *filter) {
    const address_space *space = filter->space;
    uint64_t slack = LONGEST_FIRM_COPY - MIN(filter->copied, (uint64_t)LONGEST_FIRM_COPY);
    struct value_range widest = stack_range(filter, WORD_REACH_BELOW + slack, WORD_REACH_ABOVE);
    size_t above = address_space_search(space, widest.start);
    uint64_t end = widest.start + widest.size;
    struct scan scan = {
        .filter = filter,
        .sieve = {filter->word_size, filter->code_mask, .stack = widest},
        .own = stack_range(filter, WORD_REACH_BELOW, WORD_REACH_ABOVE),
        .fringe = {widest.start, LONGEST_FIRM_COPY},
        .stack_is_apart =
            end <= filter->code_mask && (above == space->count || space->items[above].start >= end),
    };
    cover_code(space, scan.sieve.code);
    return scan;
}

struct error *stack_filter_words(const struct stack_filter *filter, struct bytes part,
                                 uint64_t address, kept_word_list *kept, bool *firm) {
    size_t word_size = (size_t)filter->word_size;
    size_t skew = (size_t)(-address % word_size);
    size_t left = part.size > skew ? (part.size - skew) / word_size : 0;
    kept->count = 0;
    TRY(array_reserve(kept, left));
    struct scan scan = begin_scan(filter);
    struct kept_word *end = kept->items;
    while (left) {
        size_t count = MIN(left, (size_t)WORDS_PER_BLOCK);
        left -= count;
        size_t offset = skew + left * word_size;
        end = scan_block(&scan, part.data + offset, count, address + offset, end);
    }
    kept->count = (size_t)(end - kept->items);
    *firm &= scan.stack_is_apart && !scan.fringe_was_hit;
    return NULL;
}
