/* Splits an instruction of x86-64 or i386 into its fields. The layout of the families that keep
 * growing (VEX, EVEX, 0F38 and 0F3A) is regular, so this does not check that an opcode of theirs
 * exists. Instructions that no user-mode code of Linux has, such as far calls, are not known. */
#pragma once

#include "format/support/bytes.h"

enum x86_map {
    X86_MAP_ONE_BYTE,
    X86_MAP_0F,
    X86_MAP_0F38,
    X86_MAP_0F3A,
    X86_MAP_HALF_FLOAT = 5,
    X86_MAP_HALF_FLOAT_38,
};

/* Registers go by their numbers in the encoding, with the bits that a prefix adds. */
struct x86_instruction {
    uint8_t size; /* 0 if it is cut short or not known; the rest then means nothing */
    uint8_t map;  /* enum x86_map */
    uint8_t opcode;
    uint8_t rex;    /* 0x40 with the bits W, R, X and B; or 0 */
    uint8_t repeat; /* the prefix 0xf2 or 0xf3, written or implied; or 0 */
    bool is_vector; /* it has a VEX or EVEX prefix */
    bool has_short_operand;
    bool has_unusual_address; /* it has the address size prefix, or that of fs or gs */
    uint8_t vector_register;  /* the field vvvv */

    /* From the ModRM byte, if there is one. */
    uint8_t reg;
    uint8_t rm; /* the register operand, or the base of the memory operand */
    bool is_register;
    bool has_base;
    bool has_index;
    int32_t displacement;

    int64_t immediate;
};

enum {
    X86_REX_B = 1,
    X86_REX_X = 2,
    X86_REX_R = 4,
    X86_REX_W = 8,
};

struct x86_instruction x86_instruction_read(struct bytes code, bool is_64_bit);

static inline bool x86_is_one_of(uint8_t byte, const char *bytes) {
    return byte && strchr(bytes, byte);
}
