#include "finalize/machine/decoder.h"

#include "finalize/machine/x86_length.h"
#include "format/support/text.h"

#include <capstone/capstone.h>
#include <elf.h>
#include <inttypes.h>

struct instruction_set {
    uint16_t machine;
    cs_arch architecture;
    cs_mode mode;
    size_t (*length)(struct bytes code); /* overrules capstone, unless it gives 0 */
    void (*classify)(csh handle, const cs_insn *instruction, struct decoded *out);
};

struct decoder {
    const struct instruction_set *set;
    csh handle;
    cs_insn *instruction;
};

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
            out->has_datum = true;
            out->address = instruction->address + instruction->size + (uint64_t)operand->mem.disp;
        } else if (operand->type == X86_OP_IMM && out->flow >= FLOW_CALL && detail->op_count == 1 &&
                   !cs_insn_group(handle, instruction, CS_GRP_RET)) {
            out->has_target = true;
            out->address = (uint64_t)operand->imm;
        }
    }
    /* A single byte could be a prefix that capstone found no use for. */
    out->is_movable =
        out->flow < FLOW_CALL && !out->has_datum && id != X86_INS_XBEGIN && instruction->size > 1;
}

static size_t aarch64_length(struct bytes code) {
    return code.size < 4 ? 0 : 4;
}

/* By the encoding, since capstone's groups differ from one version to the next. */
static void classify_aarch64(csh handle, const cs_insn *instruction, struct decoded *out) {
    (void)handle;
    static const struct {
        uint32_t mask;
        uint32_t bits;
        enum flow flow;
        uint8_t shift; /* of the distance to the target, in instructions */
        uint8_t width; /* 0 if there is none */
    } shapes[] = {
        {0xffffffff, 0xd503201f, FLOW_PADDING},       /* nop */
        {0xfc000000, 0x94000000, FLOW_CALL, 0, 26},   /* bl */
        {0xfc000000, 0x14000000, FLOW_BRANCH, 0, 26}, /* b */
        {0xff000000, 0x54000000, FLOW_BRANCH, 5, 19}, /* b.cond */
        {0x7e000000, 0x34000000, FLOW_BRANCH, 5, 19}, /* cbz, cbnz */
        {0x7e000000, 0x36000000, FLOW_BRANCH, 5, 14}, /* tbz, tbnz */
        {0xfee00000, 0xd6200000, FLOW_CALL},          /* blr */
        {0xfe000000, 0xd6000000, FLOW_BRANCH},        /* br, ret */
        {0xffe0001f, 0xd4200000, FLOW_BRANCH},        /* brk */
    };
    uint64_t word = bytes_load(instruction->bytes, 4);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        if ((word & shapes[i].mask) != shapes[i].bits)
            continue;
        uint64_t span = UINT64_C(1) << shapes[i].width;
        uint64_t distance = (((word >> shapes[i].shift) % span) ^ (span / 2)) - span / 2;
        out->flow = shapes[i].flow;
        out->has_target = shapes[i].width;
        out->address = instruction->address + 4 * distance;
        return;
    }
}

static const struct instruction_set instruction_sets[] = {
    {EM_X86_64, CS_ARCH_X86, CS_MODE_64, x86_64_length, classify_x86},
    {EM_386, CS_ARCH_X86, CS_MODE_32, x86_32_length, classify_x86},
    {EM_AARCH64, CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, aarch64_length, classify_aarch64},
};

struct error *decoder_create(uint16_t machine, struct decoder **decoder) {
    SCOPED(decoder) struct decoder *made = NULL;
    TRY_ALLOCATE(made, 1);
    for (size_t i = 0; i < COUNT_OF(instruction_sets); i++)
        if (instruction_sets[i].machine == machine)
            made->set = &instruction_sets[i];
    cs_err status =
        made->set ? cs_open(made->set->architecture, made->set->mode, &made->handle) : CS_ERR_ARCH;
    if (status)
        return status == CS_ERR_MEM ? error_no_memory() : NULL;
    (void)cs_option(made->handle, CS_OPT_DETAIL, CS_OPT_ON);
    made->instruction = cs_malloc(made->handle);
    if (!made->instruction)
        return error_no_memory();
    *decoder = TAKE(made);
    return NULL;
}

void decoder_destroy(struct decoder *decoder) {
    if (decoder && decoder->instruction)
        cs_free(decoder->instruction, 1);
    if (decoder && decoder->handle)
        (void)cs_close(&decoder->handle);
    free(decoder);
}

struct decoded decoder_read(struct decoder *decoder, struct bytes code, uint64_t address,
                            struct buffer *text) {
    struct decoded out = {.size = decoder->set->length(code)};
    const cs_insn *instruction = decoder->instruction;
    if (!cs_disasm_iter(decoder->handle, &code.data, &code.size, &address, decoder->instruction) ||
        (out.size && out.size != instruction->size))
        return out;
    out.size = instruction->size;
    decoder->set->classify(decoder->handle, instruction, &out);
    const char *operands = instruction->op_str;
    buffer_put_text(text, instruction->mnemonic);
    buffer_put_text(text, *operands ? " " : "");
    /* A target is written alike for every machine. */
    const char *last = strrchr(operands, ' ');
    if (out.has_target)
        buffer_printf(text, "%.*s0x%" PRIx64, last ? (int)(last + 1 - operands) : 0, operands,
                      out.address);
    else
        buffer_put_text(text, operands);
    return out;
}
