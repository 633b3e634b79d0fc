/* The effects of the instructions of x86-64 and i386. */
#include "finalize/machine/effect.h"
#include "format/machine/x86_encoding.h"

/* Registers by their numbers in the encoding. */
enum {
    AX,
    CX,
    DX,
    BX,
    SP,
    BP,
    SI,
    DI,
    R11 = 11
};

/* ---- The registers that an instruction may change */

/* For each opcode, in rows of 16:
 *   .  none                    r  that of the field reg    m  that of the field rm
 *   x  both of those, and ax   o  that in the opcode       n  that in the opcode, and ax
 *   a  ax                      c  cx                       d  ax and dx
 *   s  ax, cx, si and di       y  ax, cx and r11           *  ax, bx, cx and dx
 *   !  all                     ?  it depends on the field reg
 * A capital letter stands for registers of one byte. */
// clang-format off
static const char one_byte_destinations[] =
    "MmRraa..MmRraa.." "MmRraa..MmRraa.." "MmRraa..MmRraa.." "MmRraa.........."
    "oooooooooooooooo" "........oooooooo" "!!.r.....r.r...." "................"
    "??.?..XxMmRrmr.m" "nnnnnnnnad.....a" "aa..ssss..ssssss" "OOOOOOOOoooooooo"
    "Mm....Mm!!...a.." "MmMm...a.......a" "ccc............." "......??......??";
static const char escaped_destinations[] =
    "m*rr.y.........." "................" "............rr.." ".d.d*..........."
    "rrrrrrrrrrrrrrrr" "r..............." "................" "..............m."
    "................" "MMMMMMMMMMMMMMMM" "..*.mmss...mmmmr" "Xxrmrrrrr.?mrrrr"
    "Xx...r.?oooooooo" ".......r........" "................" "................";
// clang-format on

/* For the opcodes whose field reg picks the operation. */
static int group_destination(const struct x86_instruction *instruction) {
    unsigned operation = instruction->reg & 7;
    // clang-format off
    switch (instruction->opcode) {
    case 0x80: return "MMMMMMM."[operation];
    case 0xba: return ".....mmm"[operation];
    case 0xc7: return ".d....mm"[operation];
    case 0xf6: return "..MMaaaa"[operation];
    case 0xf7: return "..mmdddd"[operation];
    case 0xfe: return "MM......"[operation];
    case 0xff: return "mm......"[operation];
    default:   return "mmmmmmm."[operation];
    }
    // clang-format on
}

/* As in the tables above, with v for the register of the field vvvv, and w for that and reg. */
static int destination_of(const struct x86_instruction *instruction) {
    uint8_t opcode = instruction->opcode;
    switch (instruction->map) {
    case X86_MAP_ONE_BYTE:
        return one_byte_destinations[opcode];
    case X86_MAP_0F38:
        if (instruction->is_vector && (opcode == 0xf3 || opcode == 0xf6))
            return opcode == 0xf3 ? 'v' : 'w';
        return opcode >= 0xf0 && opcode <= 0xf7 ? 'r' : '.';
    case X86_MAP_0F3A:
        if (opcode >= 0x14 && opcode <= 0x17)
            return 'm';
        return opcode == 0xf0 ? 'r' : opcode == 0x61 || opcode == 0x63 ? 'c' : '.';
    case X86_MAP_HALF_FLOAT_38:
        return '.';
    default:
        if (opcode == 0x7e)
            return instruction->repeat ? '.' : 'm';
        if (!instruction->is_vector)
            return escaped_destinations[opcode];
        return x86_is_one_of(opcode, "\x2c\x2d\x50\x93\xc5\xd7") ||
                       (instruction->repeat && x86_is_one_of(opcode, "\x78\x79"))
                   ? 'r'
                   : '.';
    }
}

static unsigned opcode_register(const struct x86_instruction *instruction) {
    return (instruction->opcode & 7U) | (instruction->rex & X86_REX_B ? 8 : 0);
}

/* A bit for each register, by its number in the encoding. */
static unsigned changed_registers(const struct x86_instruction *instruction) {
    int destination = destination_of(instruction);
    if (destination == '?')
        destination = group_destination(instruction);
    /* Without a REX prefix, the byte registers 4 to 7 are parts of the registers 0 to 3. */
    unsigned mask = destination >= 'A' && destination <= 'Z' && !instruction->rex ? 3 : 15;
    unsigned reg = 1U << (instruction->reg & mask);
    unsigned rm = instruction->is_register ? 1U << (instruction->rm & mask) : 0;
    // clang-format off
    switch (destination) {
    case 'r': case 'R': return reg;
    case 'm': case 'M': return rm;
    case 'x': case 'X': return reg | rm | 1U << AX;
    case 'o': case 'O': return 1U << (opcode_register(instruction) & mask);
    case 'n':           return 1U << opcode_register(instruction) | 1U << AX;
    case 'v':           return 1U << instruction->vector_register;
    case 'w':           return 1U << instruction->vector_register | reg;
    case 'a':           return 1U << AX;
    case 'c':           return 1U << CX;
    case 'd':           return 1U << AX | 1U << DX;
    case 's':           return 1U << AX | 1U << CX | 1U << SI | 1U << DI;
    case 'y':           return 1U << AX | 1U << CX | 1U << R11;
    case '*':           return 1U << AX | 1U << BX | 1U << CX | 1U << DX;
    case '!':           return UINT16_MAX;
    default:            return 0;
    }
    // clang-format on
}

/* ---- Moves of whole words */

struct reading {
    struct x86_instruction instruction;
    int word_size;
    struct effect effect;
};

static unsigned dwarf_number(const struct reading *reading, unsigned number) {
    static const uint8_t of_x86_64[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return reading->word_size == 8 && number < sizeof of_x86_64 ? of_x86_64[number] : number;
}

static bool add_move(struct reading *reading, enum move_kind kind, unsigned reg, unsigned base,
                     int64_t offset) {
    effect_add_move(&reading->effect, kind, dwarf_number(reading, reg), dwarf_number(reading, base),
                    offset);
    return true;
}

static bool add_push(struct reading *reading, unsigned reg) {
    add_move(reading, MOVE_STORE, reg, SP, -reading->word_size);
    return add_move(reading, MOVE_SET, SP, SP, -reading->word_size);
}

static bool add_pop(struct reading *reading, unsigned reg) {
    add_move(reading, MOVE_SET, SP, SP, reading->word_size);
    return reg == NO_REGISTER || add_move(reading, MOVE_LOAD, reg, SP, -reading->word_size);
}

/* Each of the next three returns false if the instruction is none of its kind. */
static bool read_push_or_pop(struct reading *reading) {
    const struct x86_instruction *instruction = &reading->instruction;
    uint8_t opcode = instruction->opcode;
    unsigned operand = instruction->is_register ? instruction->rm : NO_REGISTER;
    if ((opcode & 0xf0) == 0x50)
        return (opcode < 0x58 ? add_push : add_pop)(reading, opcode_register(instruction));
    if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
        (opcode == 0xff && (instruction->reg & 7) == 6))
        return add_push(reading, operand);
    if (opcode == 0x8f || opcode == 0x9d)
        return add_pop(reading, operand);
    /* 32-bit code calls the next instruction to learn its own address. */
    if (opcode == 0xe8 && !instruction->immediate && reading->word_size == 4)
        return add_push(reading, NO_REGISTER);
    return opcode == 0xc9 && add_move(reading, MOVE_SET, SP, BP, 0) && add_pop(reading, BP);
}

static bool read_register_move(struct reading *reading) {
    const struct x86_instruction *instruction = &reading->instruction;
    unsigned reg = instruction->reg;
    unsigned rm = instruction->rm;
    switch (instruction->opcode) {
    case 0x89:
        return add_move(reading, MOVE_SET, rm, reg, 0);
    case 0x8b:
        return add_move(reading, MOVE_SET, reg, rm, 0);
    case 0x81:
    case 0x83: /* of this group, 0 is add and 5 is sub */
        return (reg == 0 || reg == 5) && instruction->immediate != INT32_MIN &&
               add_move(reading, MOVE_SET, rm, rm, (reg ? -1 : 1) * instruction->immediate);
    case 0x39:
    case 0x3b:
        reading->effect.compares_sp = reg == SP || rm == SP;
        reading->effect.compared = (uint8_t)dwarf_number(reading, reg == SP ? rm : reg);
        return true;
    default:
        return false;
    }
}

static bool read_memory_move(struct reading *reading) {
    const struct x86_instruction *instruction = &reading->instruction;
    uint8_t opcode = instruction->opcode;
    if (!instruction->has_base || instruction->has_index || instruction->has_unusual_address ||
        (opcode != 0x89 && opcode != 0x8b && opcode != 0x8d))
        return false;
    enum move_kind kind = opcode == 0x89 ? MOVE_STORE : opcode == 0x8b ? MOVE_LOAD : MOVE_SET;
    return add_move(reading, kind, instruction->reg, instruction->rm, instruction->displacement);
}

static bool read_moves(struct reading *reading) {
    const struct x86_instruction *instruction = &reading->instruction;
    if (instruction->map != X86_MAP_ONE_BYTE)
        return false;
    if (read_push_or_pop(reading)) {
        reading->effect.clobbered = instruction->has_short_operand ? UINT16_MAX : 0;
        return true;
    }
    bool is_word =
        reading->word_size == 8 ? instruction->rex & X86_REX_W : !instruction->has_short_operand;
    return is_word && (instruction->is_register ? read_register_move : read_memory_move)(reading);
}

/* ---- The flow of control */

static enum control one_byte_control(const struct x86_instruction *instruction) {
    uint8_t opcode = instruction->opcode;
    unsigned operation = instruction->reg & 7;
    if ((opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0)
        return CONTROL_BRANCH;
    switch (opcode) {
    case 0x90:
        return instruction->rex & X86_REX_B || instruction->repeat ? CONTROL_NEXT : CONTROL_PADDING;
    case 0x8d: /* assemblers for i386 pad with "lea esi, [esi]" */
        return instruction->has_base && !instruction->has_index && !instruction->displacement &&
                       instruction->reg == instruction->rm && !instruction->rex
                   ? CONTROL_PADDING
                   : CONTROL_NEXT;
    case 0xc2:
    case 0xc3:
        return CONTROL_RETURN;
    case 0xcc:
    case 0xf4:
        return CONTROL_TRAP;
    case 0xe8:
        return CONTROL_CALL;
    case 0xe9:
    case 0xeb:
        return CONTROL_JUMP;
    case 0xff:
        if (operation == 4)
            return instruction->is_register || instruction->has_base || instruction->has_index
                       ? CONTROL_JUMP
                       : CONTROL_RETURN;
        return operation == 2 ? CONTROL_CALL : operation < 2 ? CONTROL_NEXT : CONTROL_TRAP;
    default:
        return CONTROL_NEXT;
    }
}

static enum control control_of(const struct x86_instruction *instruction) {
    if (instruction->map == X86_MAP_ONE_BYTE)
        return one_byte_control(instruction);
    if (instruction->map != X86_MAP_0F || instruction->is_vector)
        return CONTROL_NEXT;
    if ((instruction->opcode & 0xf0) == 0x80)
        return CONTROL_BRANCH;
    if (instruction->opcode == 0x1f)
        return CONTROL_PADDING;
    return x86_is_one_of(instruction->opcode, "\x0b\xb9\xff") ? CONTROL_TRAP : CONTROL_NEXT;
}

static struct effect read_effect(struct bytes code, uint64_t address, int word_size) {
    struct reading reading = {x86_instruction_read(code, word_size == 8), word_size};
    const struct x86_instruction *instruction = &reading.instruction;
    struct effect *effect = &reading.effect;
    effect->size = instruction->size;
    if (!effect->size)
        return *effect;
    if (read_moves(&reading)) {
        if (instruction->opcode == 0x8d)
            effect->control = control_of(instruction);
        return *effect;
    }
    effect->control = control_of(instruction);
    for (unsigned mask = changed_registers(instruction); mask; mask &= mask - 1)
        effect->clobbered |= 1U << dwarf_number(&reading, (unsigned)__builtin_ctz(mask));
    effect->has_target = effect->control >= CONTROL_CALL && effect->control <= CONTROL_BRANCH &&
                         instruction->opcode != 0xff;
    effect->target = address + effect->size + (uint64_t)instruction->immediate;
    effect->has_slot = effect->control == CONTROL_CALL && !effect->has_target && word_size == 8 &&
                       !instruction->is_register && !instruction->has_base &&
                       !instruction->has_index;
    if (effect->has_slot)
        effect->target += (uint64_t)(int64_t)instruction->displacement;
    if (effect->control == CONTROL_BRANCH && (instruction->opcode & 0x0e) == 4)
        effect->condition = instruction->opcode & 1 ? BRANCH_IF_NOT_EQUAL : BRANCH_IF_EQUAL;
    return *effect;
}

struct effect x86_64_effect(struct bytes code, uint64_t address) {
    return read_effect(code, address, 8);
}

struct effect x86_32_effect(struct bytes code, uint64_t address) {
    return read_effect(code, address, 4);
}
