/* What the decoder needs to know of one instruction set. Each is defined in a file of its own and
 * listed in decoder.c. */
#pragma once

#include "finalize/machine/decoder.h"
#include "finalize/machine/effect.h"

#include <capstone/capstone.h>

struct instruction_set {
    uint16_t machine; /* an EM_ constant */
    cs_arch architecture;
    cs_mode mode;
    /* The size of the first instruction in `code`, which overrules capstone's; 0 if unknown. */
    size_t (*length)(struct bytes code);
    /* Fills in the control flow and the address operand of an instruction that capstone decoded. */
    void (*classify)(csh handle, const cs_insn *instruction, struct decoded *out);
    /* Appends the references of `code`, whose first byte is at the address `start`. */
    struct error *(*find_references)(struct bytes code, uint64_t start,
                                     code_reference_list *references);
    effect_reader *read_effect;
};

extern const struct instruction_set x86_64_instructions;
extern const struct instruction_set x86_32_instructions;
extern const struct instruction_set aarch64_instructions;
