#include "collect/runtimes/hotspot/instruction.h"

enum {
    MAX_INSTRUCTION_SIZE = 15
};

static enum flow flow_of(const struct x86_instruction *x86) {
    uint8_t opcode = x86->opcode;
    if (!x86->size)
        return FLOW_STOP;
    if (x86->map == X86_MAP_0F && !x86->is_vector)
        return opcode >> 4 == 8 ? FLOW_BRANCH : opcode == 0x0b ? FLOW_STOP : FLOW_NEXT;
    if (x86->map != X86_MAP_ONE_BYTE)
        return FLOW_NEXT;
    if (opcode >> 4 == 7)
        return FLOW_BRANCH;
    if (opcode == 0xe9 || opcode == 0xeb || (opcode == 0xff && (x86->reg & 7) == 4))
        return FLOW_JUMP;
    if (opcode == 0xe8 || (opcode == 0xff && (x86->reg & 7) == 2))
        return FLOW_CALL;
    return opcode == 0xc3 ? FLOW_RETURN : opcode == 0xcc || opcode == 0xf4 ? FLOW_STOP : FLOW_NEXT;
}

struct instruction instruction_decode(struct bytes code, uint64_t address) {
    struct instruction out = {x86_instruction_read(code, true)};
    out.opcode = out.x86.size && out.x86.map == X86_MAP_ONE_BYTE ? out.x86.opcode : -1;
    out.flow = flow_of(&out.x86);
    if (out.flow >= FLOW_BRANCH && out.flow <= FLOW_CALL && out.opcode != 0xff)
        out.target = address + out.x86.size + (uint64_t)out.x86.immediate;
    return out;
}

struct instruction instruction_read(const struct jvm *jvm, uint64_t address) {
    uint8_t code[MAX_INSTRUCTION_SIZE];
    bool is_read = target_read(jvm->memory, address, code, sizeof code);
    return instruction_decode((struct bytes){code, is_read ? sizeof code : 0}, address);
}

bool instruction_is_after_call(const struct jvm *jvm, uint64_t address, uint64_t *target) {
    uint8_t code[13];
    const uint8_t *end = code + sizeof code;
    *target = 0;
    if (!target_read(jvm->memory, address - sizeof code, code, sizeof code))
        return false;
    /* A far call: mov r10, TARGET; call r10 */
    if (!memcmp(code, "\x49\xba", 2) && !memcmp(end - 3, "\x41\xff\xd2", 3))
        *target = bytes_load(code + 2, 8);
    else if (end[-5] == 0xe8)
        *target = address + sign_extend(bytes_load(end - 4, 4), 32);
    /* call REGISTER, or call [REGISTER + OFFSET] as for a method in a vtable */
    return *target || (end[-2] == 0xff && end[-1] >> 3 == 0x1a) ||
           (end[-3] == 0xff && end[-2] >> 3 == 0x0a);
}

int instruction_moved_register(const struct instruction *instruction, unsigned *from) {
    const struct x86_instruction *x86 = &instruction->x86;
    if ((instruction->opcode != 0x89 && instruction->opcode != 0x8b) || !x86->is_register ||
        !(x86->rex & X86_REX_W))
        return -1;
    *from = instruction->opcode == 0x8b ? x86->rm : x86->reg;
    return instruction->opcode == 0x8b ? x86->reg : x86->rm;
}
