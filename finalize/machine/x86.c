/* x86-64 and i386, for the decoder. */
#include "finalize/machine/instruction_set.h"
#include "format/machine/x86_encoding.h"

/* The size of the first instruction if it is in a family that keeps growing, where capstone may
 * not know it; or else 0. Of the plain 0F map, those are the system instructions and hints. */
static size_t x86_length(struct bytes code, bool is_64_bit) {
    struct x86_instruction instruction = x86_instruction_read(code, is_64_bit);
    bool grows =
        instruction.is_vector || instruction.map > X86_MAP_0F ||
        (instruction.map == X86_MAP_0F &&
         x86_is_one_of(instruction.opcode, "\x01\x0d\x18\x19\x1a\x1b\x1c\x1d\x1e\x1f\xae\xc7"));
    return grows ? instruction.size : 0;
}

static size_t x86_64_length(struct bytes code) {
    return x86_length(code, true);
}

static size_t x86_32_length(struct bytes code) {
    return x86_length(code, false);
}

static void classify_x86(csh handle, const cs_insn *instruction, struct decoded *out) {
    unsigned id = instruction->id;
    if (id == X86_INS_NOP)
        out->flow = FLOW_PADDING;
    else if (cs_insn_group(handle, instruction, CS_GRP_CALL))
        out->flow = FLOW_CALL;
    else if (cs_insn_group(handle, instruction, CS_GRP_JUMP) ||
             cs_insn_group(handle, instruction, CS_GRP_BRANCH_RELATIVE) ||
             cs_insn_group(handle, instruction, CS_GRP_RET) || id == X86_INS_UD2 ||
             id == X86_INS_HLT)
        out->flow = FLOW_BRANCH;
    const cs_x86 *detail = &instruction->detail->x86;
    for (size_t i = 0; i < detail->op_count; i++) {
        const cs_x86_op *operand = &detail->operands[i];
        if (operand->type == X86_OP_MEM && operand->mem.base == X86_REG_RIP) {
            out->has_memory_operand = true;
            out->address = instruction->address + instruction->size + (uint64_t)operand->mem.disp;
        } else if (operand->type == X86_OP_IMM && out->flow >= FLOW_CALL && detail->op_count == 1 &&
                   !cs_insn_group(handle, instruction, CS_GRP_RET)) {
            out->has_target = true;
            out->address = (uint64_t)operand->imm;
        }
    }
    /* A single byte could be a prefix that capstone found no use for. */
    out->is_position_independent = out->flow < FLOW_CALL && !out->has_memory_operand &&
                                   id != X86_INS_XBEGIN && instruction->size > 1;
}

enum {
    X86_CALL = 0xe8,
    X86_JUMP = 0xe9,
    X86_SHORT_JUMP = 0xeb,
    X86_LEA = 0x8d,
    X86_MOVE_IMMEDIATE = 0xb8, /* plus the register's number */
    X86_RIP_RELATIVE = 0x05,   /* a ModRM byte with its register field masked out */
};

static struct error *find_x86_references(struct bytes code, uint64_t start,
                                         code_reference_list *references) {
    for (size_t at = 0; at + 5 <= code.size; at++) {
        uint8_t byte = code.data[at];
        uint64_t operand = bytes_load(code.data + at + 1, 4);
        bool is_lea = at && code.data[at - 1] == X86_LEA && (byte & 0xc7) == X86_RIP_RELATIVE;
        if (is_lea || byte == X86_CALL || byte == X86_JUMP)
            operand = start + at + 5 + sign_extend(operand, 32);
        else if ((byte & 0xf8) != X86_MOVE_IMMEDIATE)
            continue;
        TRY(array_push(references, (struct code_reference){start + at, operand}));
    }
    if (code.size < 2 || code.data[code.size - 2] != X86_SHORT_JUMP)
        return NULL;
    uint64_t end = start + code.size;
    return array_push(references, (struct code_reference){
                                      end - 2, end + sign_extend(code.data[code.size - 1], 8)});
}

const struct instruction_set x86_64_instructions = {
    EM_X86_64,    CS_ARCH_X86,         CS_MODE_64,   x86_64_length,
    classify_x86, find_x86_references, x86_64_effect};
const struct instruction_set x86_32_instructions = {
    EM_386,       CS_ARCH_X86,         CS_MODE_32,   x86_32_length,
    classify_x86, find_x86_references, x86_32_effect};
