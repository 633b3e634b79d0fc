#include "format/machine/x86_encoding.h"

#include "format/support/cursor.h"

enum {
    ESCAPE = 0x0f,
    REX = 0x40,
    EVEX = 0x62,
    VEX_LONG = 0xc4,
    VEX_SHORT = 0xc5,
    POP_OR_XOP = 0x8f,
    VZEROUPPER = 0x77, /* also vzeroall; only these vector instructions have no ModRM byte */
    MAX_INSTRUCTION_SIZE = 15,
};

/* What follows each opcode, in rows of 16:
 *   .  nothing              m  a ModRM byte         x  the opcode is not known
 *   b  1 byte               B  ModRM and 1 byte     w  2 bytes
 *   z  2 or 4 bytes         Z  ModRM and z          v  2, 4 or 8 bytes
 *   a  an address           e  3 bytes */
// clang-format off
static const char one_byte_layouts[] =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx"
    "................" "................" "..xmxxxxzZbBxxxx" "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "aaaa....bz......" "bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.xx.bxx" "mmmmxxx.mmmmmmmm" "bbbbxxxxzzxbxxxx" "xxxx..BZ......mm";
static const char escaped_layouts[] =
    "mmmmx.xxxxx.xm.x" "mmmmmmmmmmmmmmmm" "xxxxxxxxmmmmmmmm" "x.x..xxxxxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.xxxxmmmm"
    "zzzzzzzzzzzzzzzz" "mmmmmmmmmmmmmmmm" "xx.mBmmmxxxmBmmm" "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
// clang-format on

/* Gives the first byte after the prefixes. */
static uint8_t read_prefixes(struct cursor *cursor, bool is_64_bit, struct x86_instruction *out) {
    while (cursor->at < MAX_INSTRUCTION_SIZE) {
        uint8_t byte = cursor_u8(cursor);
        if (byte == 0x66)
            out->has_short_operand = true;
        else if (byte == 0xf2 || byte == 0xf3)
            out->repeat = byte;
        else if (byte == 0x64 || byte == 0x65 || (byte == 0x67 && is_64_bit))
            out->has_unusual_address = true;
        else if (byte != 0xf0 && (byte & 0xe7) != 0x26 && (!is_64_bit || (byte & 0xf0) != REX))
            return byte;
        out->rex = (byte & 0xf0) == REX ? byte : 0;
    }
    cursor_fail(cursor, "an instruction has too many prefixes");
    return 0;
}

/* Reads the rest of a VEX or EVEX prefix, which stores its register bits inverted. */
static void read_vector_prefix(struct cursor *cursor, uint8_t first, bool is_64_bit,
                               struct x86_instruction *out) {
    static const uint8_t implied_prefixes[] = {0, 0, 0xf3, 0xf2};
    uint8_t second = cursor_u8(cursor);
    uint8_t last = first == VEX_SHORT ? second : cursor_u8(cursor);
    if (first == EVEX)
        (void)cursor_u8(cursor);
    out->is_vector = true;
    out->map = first == VEX_SHORT ? X86_MAP_0F : second & (first == EVEX ? 0x07 : 0x1f);
    out->repeat = implied_prefixes[last & 3];
    out->vector_register = (uint8_t)(~last >> 3 & (is_64_bit ? 15 : 7));
    if (is_64_bit)
        out->rex = (uint8_t)(REX | (~second >> 5 & (first == VEX_SHORT ? X86_REX_R : 7)));
    bool is_regular = (out->map >= X86_MAP_0F && out->map <= X86_MAP_0F3A) ||
                      out->map == X86_MAP_HALF_FLOAT || out->map == X86_MAP_HALF_FLOAT_38;
    /* In 32-bit code these bytes are also LES, LDS and BOUND, which never take a register
     * operand. */
    if (!is_regular || (!is_64_bit && second < 0xc0))
        cursor_fail(cursor, "a vector prefix is not known");
}

static void read_opcode(struct cursor *cursor, bool is_64_bit, struct x86_instruction *out) {
    out->opcode = read_prefixes(cursor, is_64_bit, out);
    if (out->opcode == EVEX || out->opcode == VEX_LONG || out->opcode == VEX_SHORT) {
        read_vector_prefix(cursor, out->opcode, is_64_bit, out);
        out->opcode = cursor_u8(cursor);
    } else if (out->opcode == ESCAPE) {
        out->map = X86_MAP_0F;
        out->opcode = cursor_u8(cursor);
        if (out->opcode == 0x38 || out->opcode == 0x3a) {
            out->map = out->opcode == 0x38 ? X86_MAP_0F38 : X86_MAP_0F3A;
            out->opcode = cursor_u8(cursor);
        }
    }
}

static int layout_of(const struct x86_instruction *instruction) {
    uint8_t opcode = instruction->opcode;
    if (instruction->map == X86_MAP_ONE_BYTE)
        return one_byte_layouts[opcode];
    if (instruction->map != X86_MAP_0F)
        return instruction->map == X86_MAP_0F3A ? 'B' : 'm';
    if (!instruction->is_vector || opcode == VZEROUPPER)
        return escaped_layouts[opcode];
    return x86_is_one_of(opcode, "\x70\x71\x72\x73\xc2\xc4\xc5\xc6") ? 'B' : 'm';
}

static int64_t read_signed(struct cursor *cursor, unsigned size) {
    return size ? (int64_t)sign_extend(cursor_fixed(cursor, size), 8 * size) : 0;
}

/* Reads a ModRM byte, with its SIB byte and displacement. */
static void read_modrm(struct cursor *cursor, struct x86_instruction *out) {
    uint8_t modrm = cursor_u8(cursor);
    unsigned mode = modrm >> 6;
    unsigned base = modrm & 7;
    out->reg = (uint8_t)((modrm >> 3 & 7) | (out->rex & X86_REX_R ? 8 : 0));
    out->is_register = mode == 3;
    if (!out->is_register && base == 4) {
        uint8_t sib = cursor_u8(cursor);
        base = sib & 7;
        out->has_index = (sib >> 3 & 7) != 4 || out->rex & X86_REX_X;
    }
    out->rm = (uint8_t)(base | (out->rex & X86_REX_B ? 8 : 0));
    out->has_base = !out->is_register && (mode || base != 5);
    if (!out->is_register)
        out->displacement = (int32_t)read_signed(cursor, mode == 1                     ? 1
                                                         : mode == 2 || !out->has_base ? 4
                                                                                       : 0);
}

static unsigned immediate_size(const struct x86_instruction *instruction, int layout,
                               bool is_64_bit) {
    bool is_wide = instruction->rex & X86_REX_W;
    unsigned operand_size = instruction->has_short_operand && !is_wide ? 2 : 4;
    /* Of the group of F6 and F7, only test has an immediate. */
    if (instruction->map == X86_MAP_ONE_BYTE && (instruction->opcode & 0xfe) == 0xf6 &&
        (instruction->reg & 7) > 1)
        return 0;
    // clang-format off
    switch (layout) {
    case 'b': case 'B': return 1;
    case 'w':           return 2;
    case 'e':           return 3;
    case 'z': case 'Z': return operand_size;
    case 'v':           return is_wide ? 8 : operand_size;
    case 'a':           return is_64_bit ? 8 : 4;
    default:            return 0;
    }
    // clang-format on
}

struct x86_instruction x86_instruction_read(struct bytes code, bool is_64_bit) {
    struct cursor cursor = cursor_over(code);
    struct x86_instruction out = {0};
    read_opcode(&cursor, is_64_bit, &out);
    int layout = layout_of(&out);
    if (layout == 'm' || layout == 'B' || layout == 'Z')
        read_modrm(&cursor, &out);
    out.immediate = read_signed(&cursor, immediate_size(&out, layout, is_64_bit));
    bool is_xop = out.map == X86_MAP_ONE_BYTE && out.opcode == POP_OR_XOP && out.reg & 7;
    if (layout != 'x' && !is_xop && !cursor.problem && cursor.at <= MAX_INSTRUCTION_SIZE)
        out.size = (uint8_t)cursor.at;
    return out;
}
