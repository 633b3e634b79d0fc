#include "collect/runtimes/hotspot/frame_rule.h"

#include "collect/runtimes/hotspot/instruction.h"
#include "collect/runtimes/hotspot/scopes.h"

enum {
    MAX_STEPS = 8192, /* the unrolled loops of the ciphers are long */
    MAX_PENDING = 32,
    MAX_FOLLOWED = 128,
    /* After so many instructions that leave sp alone, a method is in its body. A garbage
     * collector's barrier saves and restores fewer registers than that around its call. */
    BODY_STEPS = 100,
};

/* sp and fp are given as registers at the first instruction, plus offsets. */
struct path {
    uint64_t pc;
    struct frame_rule sp;
    struct frame_rule fp;
    unsigned steps_with_same_sp;
    bool has_just_popped_fp; /* that was the last change to sp */
};

static struct frame_rule plus(struct frame_rule value, int64_t offset) {
    return (struct frame_rule){value.base, (int32_t)(value.offset + offset)};
}

/* In a method, sp is left alone where it is aligned or restored from a register: only native
 * wrappers do that, around a call, and it is aligned already. */
static void apply(struct path *path, const struct instruction *instruction, bool is_method) {
    const struct x86_instruction *x86 = &instruction->x86;
    const struct frame_rule unknown = {BASE_UNKNOWN};
    int opcode = instruction->opcode;
    unsigned operation = x86->reg & 7;
    unsigned from = 0;
    int to = instruction_moved_register(instruction, &from);
    if ((opcode >= 0x50 && opcode <= 0x57) || opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
        (opcode == 0xff && operation == 6)) {
        path->sp = plus(path->sp, -8);
    } else if ((opcode >= 0x58 && opcode <= 0x5f) || opcode == 0x8f || opcode == 0x9d) {
        path->sp = plus(path->sp, 8);
        if (opcode == 0x58 + ENCODED_RBP && !(x86->rex & X86_REX_B))
            path->fp = unknown;
    } else if (opcode == 0xc9) { /* leave */
        path->sp = plus(path->fp, 8);
        path->fp = unknown;
    } else if ((opcode == 0x81 || opcode == 0x83) && x86->is_register && x86->rm == ENCODED_RSP) {
        if (operation == 0 || operation == 5) /* add, sub */
            path->sp = plus(path->sp, operation ? -x86->immediate : x86->immediate);
        else if (operation != 7 && !is_method) /* all but cmp */
            path->sp = unknown;
    } else if (to == ENCODED_RBP) {
        path->fp = from == ENCODED_RSP ? path->sp : unknown;
    } else if (is_method) {
        return;
    } else if (to == ENCODED_RSP) {
        path->sp = from == ENCODED_RBP ? path->fp : unknown;
    } else if (opcode == 0x8d && x86->reg == ENCODED_RSP && x86->has_base && !x86->has_index) {
        path->sp = plus(x86->rm == ENCODED_RSP   ? path->sp
                        : x86->rm == ENCODED_RBP ? path->fp
                                                 : unknown,
                        x86->displacement);
    } else if (x86_is_one_of((uint8_t)opcode, "\x03\x2b\x8b\x8d") && x86->reg == ENCODED_RSP) {
        path->sp = unknown;
    }
}

/* True if the method's frame is whole at that instruction. */
static bool is_in_body(const struct jvm *jvm, const struct blob *blob, const struct path *path,
                       const struct instruction *instruction) {
    if (!blob_is_method(blob) || !blob->frame_size)
        return false;
    if (path->pc == blob->body_start)
        return true;
    if (instruction->flow == FLOW_CALL)
        return scope_at(jvm, blob, path->pc + instruction->x86.size);
    bool is_switch =
        instruction->flow == FLOW_JUMP && !instruction->target && !instruction->x86.is_register;
    return is_switch || instruction->opcode == 0xc9 || instruction->flow == FLOW_STOP ||
           path->steps_with_same_sp >= BODY_STEPS;
}

/* An adapter keeps sp in r13 while it has the JVM patch its caller. It has aligned sp for that
 * call, which always takes one word below the return address. */
static bool ends_call_of_adapter(const struct blob *blob, const struct instruction *instruction) {
    unsigned from = 0;
    return blob->kind == BLOB_ADAPTER &&
           instruction_moved_register(instruction, &from) == ENCODED_RSP && from == ENCODED_R13;
}

/* The targets that have been followed, so that a loop is not followed twice. */
struct targets {
    uint64_t followed[MAX_FOLLOWED];
    size_t count;
};

static bool is_new_target(struct targets *targets, uint64_t target) {
    for (size_t i = 0; i < targets->count; i++)
        if (targets->followed[i] == target)
            return false;
    if (targets->count == MAX_FOLLOWED)
        return false;
    targets->followed[targets->count++] = target;
    return true;
}

struct frame_rule frame_rule_at(const struct jvm *jvm, const struct blob *blob, uint64_t pc) {
    struct path pending[MAX_PENDING];
    size_t pending_count = 0;
    struct targets targets = {0};
    struct path path = {pc, {BASE_SP}, {BASE_FP}};
    bool is_method = blob_is_method(blob);
    /* Some stubs keep their frame when they jump to another, so a return is better evidence. */
    struct frame_rule at_jump = {BASE_UNKNOWN};
    for (unsigned steps = 0; steps < MAX_STEPS; steps++) {
        struct instruction instruction = instruction_read(jvm, path.pc);
        if (is_in_body(jvm, blob, &path, &instruction))
            return plus(path.sp, blob->frame_size);
        if (path.sp.base == BASE_SP && ends_call_of_adapter(blob, &instruction))
            return plus(path.sp, 16);
        bool stays = blob_holds(blob, instruction.target);
        bool leaves = instruction.flow == FLOW_RETURN || (instruction.flow == FLOW_JUMP && !stays);
        if (leaves && path.sp.base != BASE_UNKNOWN) {
            if (is_method || instruction.flow == FLOW_RETURN)
                return plus(path.sp, 8);
            /* One that jumps to an exception's handler has taken its return address off. */
            bool has_popped_return = instruction.x86.is_register && !path.has_just_popped_fp;
            at_jump = at_jump.base ? at_jump : plus(path.sp, has_popped_return ? 0 : 8);
        }
        int32_t before = path.sp.offset;
        apply(&path, &instruction, is_method);
        path.steps_with_same_sp = path.sp.offset == before ? path.steps_with_same_sp + 1 : 0;
        if (!path.steps_with_same_sp)
            path.has_just_popped_fp =
                instruction.opcode == 0xc9 ||
                (instruction.opcode == 0x58 + ENCODED_RBP && !instruction.x86.rex);
        path.pc += instruction.x86.size;
        if (instruction.flow == FLOW_NEXT || instruction.flow == FLOW_CALL)
            continue;
        if (stays && pending_count < MAX_PENDING && instruction.flow == FLOW_BRANCH &&
            is_new_target(&targets, instruction.target)) {
            pending[pending_count] = path;
            pending[pending_count++].pc = instruction.target;
        }
        if (instruction.flow == FLOW_BRANCH)
            continue;
        /* A method may loop for ever, and so has to go round until it counts as in its body. */
        if (stays && (is_method || is_new_target(&targets, instruction.target)))
            path.pc = instruction.target;
        else if (pending_count)
            path = pending[--pending_count];
        else
            break;
    }
    return at_jump;
}
