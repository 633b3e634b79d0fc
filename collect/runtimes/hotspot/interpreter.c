#include "collect/runtimes/hotspot/interpreter.h"

#include "collect/runtimes/hotspot/instruction.h"

enum {
    MAX_CODELETS = 1024,
    MAX_INTERPRETER_SIZE = 1 << 22,
    ENTRY_HEAD_SIZE = 320, /* the frame is made within so many bytes of a codelet's start */
    MAX_EXIT_STEPS = 8,
    MAX_ADAPTER_TAIL = 4096, /* it copies up to 255 arguments */
};

/* The part of a method's entry that runs without a frame. */
struct entry_codelet {
    uint64_t start;
    uint64_t end;
};

/* push rax, the return address; push rbp; mov rbp, rsp */
static const uint8_t makes_frame[] = {0x50, 0x55, 0x48, 0x8b, 0xec};

static struct entry_codelet read_entry(const struct jvm *jvm, uint64_t start, uint64_t size) {
    uint8_t head[ENTRY_HEAD_SIZE];
    size_t head_size = size < sizeof head ? size : sizeof head;
    (void)target_read(jvm->memory, start, head, head_size);
    const uint8_t *found = memmem(head, head_size, makes_frame, sizeof makes_frame);
    return (struct entry_codelet){
        start, start + (found ? (uint64_t)(found - head) + sizeof makes_frame : size)};
}

void interpreter_read(struct interpreter *interpreter, const struct jvm *jvm) {
    uint64_t queue = jvm_pointer(jvm, 0, STATIC_INTERPRETER);
    uint64_t start = jvm_pointer(jvm, queue, QUEUE_START);
    uint64_t used = jvm_number(jvm, queue, QUEUE_USED, 4);
    if (!jvm_is_generated_code(jvm, start) || used > MAX_INTERPRETER_SIZE ||
        start + used == interpreter->end)
        return;
    interpreter->entries.count = 0;
    interpreter->start = interpreter->end = start;
    for (unsigned i = 0; i < MAX_CODELETS && interpreter->end < start + used; i++) {
        uint64_t codelet = interpreter->end;
        uint64_t size = jvm_number(jvm, codelet, CODELET_SIZE, 4);
        char description[96];
        if (!size || size > start + used - codelet ||
            !target_string(jvm->memory, jvm_pointer(jvm, codelet, CODELET_DESCRIPTION), description,
                           sizeof description))
            return;
        if (strstr(description, "method entry point")) {
            struct error *error = array_push(&interpreter->entries, read_entry(jvm, codelet, size));
            error_destroy(error);
            if (error)
                return;
        }
        interpreter->end += size;
    }
}

void interpreter_cleanup(struct interpreter *interpreter) {
    array_cleanup(&interpreter->entries);
}

static uint8_t dwarf_number(unsigned encoded) {
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return encoded < COUNT_OF(numbers) ? numbers[encoded] : (uint8_t)encoded;
}

/* A method ends with: leave; pop REGISTER; mov rsp, OTHER; jmp REGISTER. The jump from one bytecode
 * to the next goes through memory instead. */
static bool is_leaving(const struct jvm *jvm, uint64_t pc, struct interpreter_exit *exit) {
    unsigned sp = ENCODED_RSP;
    bool pops = false;
    for (unsigned steps = 0; steps < MAX_EXIT_STEPS; steps++) {
        struct instruction instruction = instruction_read(jvm, pc);
        unsigned from = 0;
        if (instruction.flow == FLOW_JUMP && instruction.x86.is_register) {
            *exit = (struct interpreter_exit){
                dwarf_number(sp), pops ? NO_REGISTER : dwarf_number(instruction.x86.rm)};
            return instruction.x86.rm != ENCODED_RAX; /* which leads to an exception's handler */
        }
        if (instruction.opcode == 0xc9 || instruction.flow > FLOW_BRANCH)
            break;
        pops |= instruction.opcode >= 0x58 && instruction.opcode <= 0x5f;
        if (instruction_moved_register(&instruction, &from) == ENCODED_RSP)
            sp = from;
        pc += instruction.x86.size;
    }
    return false;
}

bool adapter_is_entering(const struct jvm *jvm, uint64_t start, uint64_t pc) {
    uint8_t code[MAX_ADAPTER_TAIL];
    size_t size = pc - start < sizeof code ? pc - start : sizeof code;
    (void)target_read(jvm->memory, pc - size, code, size);
    /* pop rax; mov r13, rsp. Or: lea r13, [rsp + 8] */
    return memmem(code, size, "\x58\x4c\x8b\xec", 4) ||
           memmem(code, size, "\x4c\x8d\x6c\x24\x08", 5);
}

enum interpreter_state interpreter_state_at(const struct interpreter *interpreter,
                                            const struct jvm *jvm, uint64_t pc,
                                            struct interpreter_exit *exit) {
    size_t count = array_count_up_to(&interpreter->entries, start, pc);
    if (count && pc < interpreter->entries.items[count - 1].end)
        return INTERPRETER_ENTERING;
    return is_leaving(jvm, pc, exit) ? INTERPRETER_LEAVING : INTERPRETER_RUNNING;
}
