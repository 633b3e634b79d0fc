#include "collect/runtimes/v8/deoptimization.h"

#include <sys/param.h>

enum {
    /* In deoptimization data. */
    TRANSLATIONS_INDEX = 0,
    /* Likewise, from the index of the inlining positions. Each exit then has three elements. */
    EXITS_START_INDEX = 1,
    CHECK_COUNT_INDEX = 2,
    CALL_COUNT_INDEX = 3,
    FIRST_TRANSLATION_INDEX = 5,
    EXIT_ELEMENTS = 3,

    EXIT_SIZE = 4,
    JUMP_SIZE = 6,      /* of a conditional jump: 0f 8x, and a distance of 32 bits */
    MAX_DISTANCE = 128, /* from a sampled address to the call or check that gives its line */

    /* The opcodes of a translation. */
    LAST_FUNCTION_FRAME = 1,
    LAST_SCRIPT_FRAME = 3, /* those of builtins count among JavaScript's frames */
    BEGIN = 14,
    BEGIN_WITH_FEEDBACK = 15,
    MATCH_PREVIOUS = 44,
    MAX_OPERANDS = 6,
};

static const uint8_t operand_counts[MATCH_PREVIOUS + 1] = {
    6, 4, 3, 3, 2, 1, 3, 4, 3, 3, 3, 1, 0, 0, 3, 3, 1, 1, 1, 0, 1, 1, 1,
    1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 2, 1};

/* ---- Exits. Offsets count from the first instruction. */

struct exits {
    uint64_t start;
    uint64_t count;
};

struct exit_site {
    uint64_t number;
    uint64_t offset; /* just after the call or the jump; 0 for no site */
};

static uint32_t data_number(const struct v8_heap *heap, const struct v8_code *code, int64_t index) {
    return (uint32_t)v8_integer(v8_element(heap, code->data, heap->layout->inlining_index + index));
}

static struct exits exits_of(const struct v8_heap *heap, const struct v8_code *code) {
    return (struct exits){data_number(heap, code, EXITS_START_INDEX),
                          (uint64_t)data_number(heap, code, CHECK_COUNT_INDEX) +
                              data_number(heap, code, CALL_COUNT_INDEX)};
}

static size_t bytes_for(uint64_t value) {
    return 1U + (value > 0xff) + (value > 0xffff) + (value > 0xffffff);
}

static uint64_t distance(uint64_t left, uint64_t right) {
    return left > right ? left - right : right - left;
}

static struct exit_site nearer(struct exit_site best, struct exit_site other, uint64_t offset) {
    return !best.offset || distance(other.offset, offset) < distance(best.offset, offset) ? other
                                                                                          : best;
}

/* The call whose exit is at `offset`, or else the one that returns nearest to it. The table of
 * safepoints follows the code. Its header differs by version and tier, but a call's entry is known
 * by its form: the return offset, 1 + the exit's number, and 1 + the exit's offset. */
static struct exit_site find_call(const struct v8_heap *heap, const struct v8_code *code,
                                  struct exits exits, uint64_t offset) {
    size_t offset_size = bytes_for(exits.start + (exits.count - 1) * EXIT_SIZE + 1);
    size_t number_size = bytes_for(exits.count);
    size_t entry_size = 2 * offset_size + number_size;
    struct exit_site best = {0};
    uint8_t entry[4 * sizeof(uint32_t)] = {0};
    struct v8_bytes table;
    v8_bytes_start(&table, heap, code->start + code->size,
                   data_number(heap, code, CALL_COUNT_INDEX) ? 2 * (uint64_t)code->size : 0);
    while (v8_bytes_next(&table, &entry[entry_size])) {
        memmove(entry, entry + 1, entry_size);
        struct exit_site site = {bytes_load(entry + offset_size, number_size) - 1,
                                 bytes_load(entry, offset_size)};
        uint64_t exit = bytes_load(entry + offset_size + number_size, offset_size) - 1;
        if (site.number >= exits.count || exit != exits.start + site.number * EXIT_SIZE)
            continue;
        if (exit == offset)
            return site;
        best = offset < exits.start ? nearer(best, site, offset) : best;
        if (site.offset >= offset || site.number + 1 == exits.count)
            break;
    }
    return best;
}

/* The jump to an exit that is nearest to `offset`, or `best` if that is nearer still. */
static struct exit_site find_check(const struct v8_heap *heap, const struct v8_code *code,
                                   struct exits exits, uint64_t offset, struct exit_site best) {
    uint8_t bytes[2 * MAX_DISTANCE];
    uint64_t first = offset - MIN(offset, (uint64_t)MAX_DISTANCE);
    size_t size = MIN(code->size - first, sizeof bytes);
    if (!target_read(heap->memory, code->start + first, bytes, size))
        return best;
    for (size_t at = 0; at + JUMP_SIZE <= size; at++) {
        uint64_t end = first + at + JUMP_SIZE;
        uint64_t target = end + bytes_load(bytes + at + 2, sizeof(uint32_t)) - exits.start;
        if (bytes[at] == 0x0f && bytes[at + 1] >> 4 == 8 && target % EXIT_SIZE == 0 &&
            target / EXIT_SIZE < exits.count)
            best = nearer(best, (struct exit_site){target / EXIT_SIZE, end}, offset);
    }
    return best;
}

uint64_t v8_undo_deoptimization(const struct v8_heap *heap, const struct v8_code *code,
                                uint64_t pc) {
    struct exits exits = exits_of(heap, code);
    if (!exits.count || pc - code->start < exits.start)
        return pc;
    uint64_t offset = find_call(heap, code, exits, pc - code->start).offset;
    return offset ? code->start + offset : 0;
}

/* ---- Translations */

struct operation {
    uint8_t opcode;
    uint64_t operands[MAX_OPERANDS];
};

/* An opcode beyond the last is a short form of MATCH_PREVIOUS. */
static bool next_operation(struct v8_bytes *bytes, struct operation *operation) {
    if (!v8_bytes_next(bytes, &operation->opcode))
        return false;
    if (operation->opcode > MATCH_PREVIOUS) {
        *operation = (struct operation){MATCH_PREVIOUS, {operation->opcode - MATCH_PREVIOUS - 1U}};
        return true;
    }
    for (size_t i = 0; i < operand_counts[operation->opcode]; i++)
        if (!v8_bytes_varint(bytes, &operation->operands[i]))
            return false;
    return true;
}

static bool begin_translation(const struct v8_heap *heap, uint64_t array, uint64_t index,
                              struct v8_bytes *bytes, struct operation *begin) {
    uint32_t length = v8_length(heap, array);
    v8_bytes_start(bytes, heap, array + V8_ARRAY_DATA + index, index < length ? length - index : 0);
    return next_operation(bytes, begin) &&
           (begin->opcode == BEGIN || begin->opcode == BEGIN_WITH_FEEDBACK);
}

/* A translation begins with its distance from an earlier one, and its numbers of frames: all, and
 * JavaScript's. MATCH_PREVIOUS stands for so many operations at the same place in the earlier one.
 * A function's frame begins with its bytecode offset and its index among the literals. These two
 * have their sign in bit 0. */
static size_t read_translation(const struct v8_heap *heap, const struct v8_code *code,
                               uint64_t index, struct v8_inlined_frame *frames) {
    uint64_t array = v8_untyped(heap, v8_element(heap, code->data, TRANSLATIONS_INDEX));
    uint64_t literals =
        v8_untyped(heap, v8_element(heap, code->data, heap->layout->literals_index));
    struct v8_bytes own_bytes;
    struct v8_bytes earlier_bytes;
    struct operation own = {0};
    struct operation earlier = {0};
    if (!begin_translation(heap, array, index, &own_bytes, &own) ||
        !begin_translation(heap, array, index - own.operands[0], &earlier_bytes, &earlier) ||
        own.operands[2] >> 1 > V8_MAX_INLINING_DEPTH)
        return 0;
    size_t count = 0;
    for (uint64_t left = own.operands[2] >> 1, matched = 0; left;) {
        bool has_earlier = next_operation(&earlier_bytes, &earlier);
        if (!matched && !next_operation(&own_bytes, &own))
            return 0;
        if (!matched && own.opcode == MATCH_PREVIOUS)
            matched = own.operands[0];
        if (matched && !has_earlier)
            return 0;
        const struct operation *next = matched ? &earlier : &own;
        matched -= matched != 0;
        left -= next->opcode <= LAST_SCRIPT_FRAME;
        if (next->opcode > LAST_FUNCTION_FRAME)
            continue;
        if (next->operands[1] >> 1 >= v8_length(heap, literals))
            return 0;
        frames[count++] = (struct v8_inlined_frame){
            v8_element(heap, literals, (int64_t)(next->operands[1] >> 1)),
            next->operands[0] & 1 ? -1 : (int32_t)(next->operands[0] >> 1)};
    }
    return count;
}

size_t v8_translate(const struct v8_heap *heap, const struct v8_code *code, uint64_t pc,
                    bool is_return, struct v8_inlined_frame frames[V8_MAX_INLINING_DEPTH]) {
    struct exits exits = exits_of(heap, code);
    uint64_t offset = pc - code->start;
    if (!heap->layout->version->has_known_translations || !exits.count || offset >= exits.start)
        return 0;
    struct exit_site site = find_call(heap, code, exits, offset);
    if (!is_return)
        site = find_check(heap, code, exits, offset, site);
    if (!site.offset || distance(site.offset, offset) > (is_return ? 0 : MAX_DISTANCE))
        return 0;
    int64_t element = FIRST_TRANSLATION_INDEX + (int64_t)site.number * EXIT_ELEMENTS;
    size_t count = read_translation(heap, code, data_number(heap, code, element), frames);
    return is_return ? count : MIN(count, (size_t)1);
}
