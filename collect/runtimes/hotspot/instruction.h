/* The instructions of x86-64 in generated code, with where each leads. */
#pragma once

#include "collect/runtimes/hotspot/jvm.h"
#include "format/machine/x86_encoding.h"

/* The numbers of registers in an instruction. */
enum {
    ENCODED_RAX = 0,
    ENCODED_RSP = 4,
    ENCODED_RBP = 5,
    ENCODED_RSI = 6,
    ENCODED_R13 = 13,
};

enum flow {
    FLOW_NEXT,
    FLOW_BRANCH, /* to the target, or on to the next instruction */
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_RETURN,
    FLOW_STOP, /* it is never meant to run, or is not known */
};

struct instruction {
    struct x86_instruction x86;
    int opcode; /* -1 unless it has one byte */
    enum flow flow;
    uint64_t target; /* 0 if it has none, or takes it from a register or memory */
};

/* `code` begins with the instruction, which lies at `address`. */
struct instruction instruction_decode(struct bytes code, uint64_t address);
struct instruction instruction_read(const struct jvm *jvm, uint64_t address);
/* True if a call ends at `address`. Its target is then set, or 0 if that is in a register. */
bool instruction_is_after_call(const struct jvm *jvm, uint64_t address, uint64_t *target);
/* The register that a `mov` between two whole registers writes, or -1 for another instruction. */
int instruction_moved_register(const struct instruction *instruction, unsigned *from);
