#include "finalize/machine/x86_length.h"

#include "format/support/cursor.h"

enum {
    ESCAPE = 0x0f,
    EVEX = 0x62,
    VEX_LONG = 0xc4,
    VEX_SHORT = 0xc5,
    ADDRESS_SIZE = 0x67,
    ZERO_UPPER = 0x77, /* the one vector instruction without operands */
    LONGEST = 15,
};

enum opcode_map {
    MAP_NONE,
    MAP_0F,
    MAP_0F38,
    MAP_0F3A,
    MAP_HALF_FLOAT = 5,
    MAP_HALF_FLOAT_38,
};

static bool is_among(uint8_t byte, const char *bytes) {
    return byte && strchr(bytes, byte);
}

/* Leaves the cursor at the opcode. */
static enum opcode_map read_vector_prefix(struct cursor *cursor, uint8_t first, bool is_wide) {
    uint8_t second = cursor_u8(cursor);
    /* In 32-bit code these bytes are also old instructions, whose operand is never a register. */
    if (!is_wide && second < 0xc0)
        return MAP_NONE;
    if (first == VEX_SHORT)
        return MAP_0F;
    (void)cursor_bytes(cursor, first == EVEX ? 2 : 1);
    unsigned map = second & (first == EVEX ? 0x07 : 0x1f);
    bool is_regular = map <= MAP_0F3A || map == MAP_HALF_FLOAT || map == MAP_HALF_FLOAT_38;
    return is_regular ? (enum opcode_map)map : MAP_NONE;
}

/* The same. Of the oldest map, only the groups of system instructions and hints still grow. */
static enum opcode_map read_escape(struct cursor *cursor) {
    uint8_t second = cursor_u8(cursor);
    if (second == 0x38 || second == 0x3a)
        return second == 0x38 ? MAP_0F38 : MAP_0F3A;
    if (!is_among(second, "\x01\x0d\x18\x19\x1a\x1b\x1c\x1d\x1e\x1f\xae\xc7"))
        return MAP_NONE;
    cursor_seek(cursor, cursor->at - 1);
    return MAP_0F;
}

static void pass_operand(struct cursor *cursor) {
    uint8_t operand = cursor_u8(cursor);
    unsigned mode = operand >> 6;
    unsigned base = operand & 7;
    if (mode == 3)
        return;
    if (base == 4)
        base = cursor_u8(cursor) & 7;
    (void)cursor_bytes(cursor, mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

static size_t measure(struct bytes code, bool is_wide) {
    struct cursor cursor = cursor_over(code);
    uint8_t first = cursor_u8(&cursor);
    while (cursor.at < LONGEST && (is_among(first, "\x26\x2e\x36\x3e\x64\x65\x66\xf0\xf2\xf3") ||
                                   (is_wide && (first == ADDRESS_SIZE || first >> 4 == 4))))
        first = cursor_u8(&cursor);
    enum opcode_map map = MAP_NONE;
    if (first == ESCAPE)
        map = read_escape(&cursor);
    else if (first == EVEX || first == VEX_LONG || first == VEX_SHORT)
        map = read_vector_prefix(&cursor, first, is_wide);
    uint8_t opcode = cursor_u8(&cursor);
    if (map != MAP_0F || opcode != ZERO_UPPER)
        pass_operand(&cursor);
    if (map == MAP_0F3A || (map == MAP_0F && is_among(opcode, "\x70\x71\x72\x73\xc2\xc4\xc5\xc6")))
        (void)cursor_u8(&cursor);
    return map == MAP_NONE || cursor.problem || cursor.at > LONGEST ? 0 : cursor.at;
}

size_t x86_64_length(struct bytes code) {
    return measure(code, true);
}

size_t x86_32_length(struct bytes code) {
    return measure(code, false);
}
