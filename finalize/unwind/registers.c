#include "finalize/unwind/registers.h"

#include "finalize/unwind/expression.h"

enum {
    RED_ZONE_SIZE = 128 /* bytes below sp that a function may use */
};

static uint32_t bit(unsigned number) {
    return UINT32_C(1) << number;
}

static void set_register(struct frame_registers *frame, unsigned number, uint64_t value,
                         bool stored) {
    frame->values[number] = value;
    frame->known |= bit(number);
    frame->stored = (frame->stored & ~bit(number)) | (stored ? bit(number) : 0);
}

void walk_start(struct walk *walk) {
    const struct trace_sample *sample = walk->sample;
    walk->frame = (struct frame_registers){.pc = sample->pc, .interrupted = true};
    for (uint32_t mask = sample->register_mask; mask; mask &= mask - 1) {
        unsigned number = (unsigned)__builtin_ctz(mask);
        set_register(&walk->frame, number, sample->registers[number], false);
    }
    if (sample->has_stack)
        set_register(&walk->frame, walk->architecture->sp, sample->sp, false);
}

enum step_outcome walk_word(const struct walk *walk, uint64_t address, uint64_t *value) {
    const struct trace_sample *sample = walk->sample;
    if (address & VALUE_CODE)
        return STEP_STUCK;
    if (!sample->has_stack || address - sample->sp >= sample->copied)
        return STEP_PAST_COPY;
    size_t count = stack_words_from(sample->words, sample->word_count, address);
    if (!count || sample->words[count - 1].address != address)
        return STEP_STUCK;
    *value = sample->words[count - 1].value;
    return STEP_DONE;
}

static enum step_outcome read_register(const struct walk *walk, uint64_t number, uint64_t *value) {
    if (number >= walk->architecture->register_count ||
        !(walk->frame.known & bit((unsigned)number)))
        return STEP_STUCK;
    *value = walk->frame.values[number];
    return walk->frame.stored & bit((unsigned)number) ? walk_word(walk, *value, value) : STEP_DONE;
}

bool walk_register(const struct walk *walk, uint64_t number, uint64_t *value) {
    return read_register(walk, number, value) == STEP_DONE;
}

bool walk_lacks_fp(const struct walk *walk) {
    return !(walk->frame.known & bit(walk->architecture->fp));
}

void walk_set_fp(struct walk *walk, uint64_t value) {
    set_register(&walk->frame, walk->architecture->fp, value, false);
}

struct evaluation {
    const struct walk *walk;
    enum step_outcome last_read;
};

/* The rule of a PLT computes with the low bits of pc, which are the same in pc's file offset. */
static bool evaluation_register(void *context, uint64_t number, uint64_t *value) {
    struct evaluation *evaluation = context;
    const struct walk *walk = evaluation->walk;
    *value = walk->addresses->items[walk->frame.pc].offset;
    return number == walk->architecture->pc ||
           (evaluation->last_read = read_register(walk, number, value)) == STEP_DONE;
}

static bool evaluation_word(void *context, uint64_t address, uint64_t *value) {
    struct evaluation *evaluation = context;
    /* No copy holds the red zone, however long it is. */
    bool is_in_red_zone = evaluation->walk->sample->sp - address - 1 < RED_ZONE_SIZE;
    evaluation->last_read =
        is_in_red_zone ? STEP_STUCK : walk_word(evaluation->walk, address, value);
    return evaluation->last_read == STEP_DONE;
}

/* Gives the recovered value, or for the RECOVER_AT_ kinds its address. `cfa` is NULL if the CFA is
 * not known. */
static enum step_outcome compute(const struct walk *walk, const struct recovery *recovery,
                                 const uint64_t *cfa, uint64_t *value) {
    if (recovery->kind == RECOVER_AT_EXPRESSION || recovery->kind == RECOVER_EXPRESSION) {
        struct evaluation evaluation = {walk, STEP_DONE};
        struct expression_reader reader = {&evaluation, evaluation_register, evaluation_word,
                                           walk->architecture->word_size};
        struct bytes code = {recovery->expression, recovery->expression_size};
        if (expression_evaluate(code, &reader, cfa, value))
            return STEP_DONE;
        return evaluation.last_read == STEP_PAST_COPY ? STEP_PAST_COPY : STEP_STUCK;
    }
    enum step_outcome outcome = cfa && recovery->kind != RECOVER_UNDEFINED ? STEP_DONE : STEP_STUCK;
    *value = cfa ? *cfa : 0;
    if (recovery->kind == RECOVER_REGISTER || recovery->kind == RECOVER_FROM_SLOT)
        outcome = read_register(walk, recovery->base, value);
    if (recovery->kind == RECOVER_FROM_SLOT && outcome == STEP_DONE)
        outcome = walk_word(walk, *value + (uint64_t)(int64_t)recovery->slot, value);
    if (*value & VALUE_CODE && recovery->offset)
        return STEP_STUCK;
    *value += (uint64_t)recovery->offset;
    return outcome;
}

static bool is_stored(const struct recovery *recovery) {
    return recovery->kind == RECOVER_AT_OFFSET || recovery->kind == RECOVER_AT_EXPRESSION;
}

/* Compilers leave a "saved at" rule in force after an epilogue has popped the register. The slot is
 * then below sp, where nothing is copied, and the register has its value back. */
static bool was_popped(const struct walk *walk, uint64_t slot) {
    uint64_t sp = 0;
    return walk->frame.interrupted && walk_register(walk, walk->architecture->sp, &sp) && slot < sp;
}

enum step_outcome walk_cfa(const struct walk *walk, const struct unwind_rule *rule, uint64_t *cfa) {
    enum step_outcome outcome = compute(walk, &rule->cfa, NULL, cfa);
    /* After a step by fp, sp is unknown on architectures where the frame record can be anywhere in
     * the frame. The record still gives the CFA. */
    if (outcome != STEP_DONE && rule->has_frame_record && !walk->frame.interrupted) {
        outcome = read_register(walk, walk->architecture->fp, cfa);
        *cfa -= (uint64_t)rule->fp_offset;
    }
    return outcome == STEP_DONE && *cfa & VALUE_CODE ? STEP_STUCK : outcome;
}

static enum step_outcome find_return(const struct walk *walk, const struct unwind_rule *rule,
                                     const uint64_t *cfa, uint64_t *value) {
    enum step_outcome outcome = compute(walk, &rule->return_address, cfa, value);
    if (outcome != STEP_DONE || !is_stored(&rule->return_address))
        return outcome;
    if (was_popped(walk, *value))
        return read_register(walk, walk->architecture->link, value);
    return walk_word(walk, *value, value);
}

/* A caller's frame always lies above its callee's. Checking that ends a walk on damaged tables. */
static bool moves_outwards(const struct walk *walk, const struct unwind_rule *rule, uint64_t cfa) {
    uint64_t sp = 0;
    return rule->is_signal_frame || !walk_register(walk, walk->architecture->sp, &sp) || cfa > sp ||
           (cfa == sp && walk->frame.interrupted);
}

static void pass_chain_entry(const struct walk *walk, struct frame_registers *caller) {
    struct call_chain chain = walk->sample->chain;
    size_t passed = walk->frame.chain_passed;
    caller->chain_lost = walk->frame.chain_lost || passed >= chain.count ||
                         chain.entries[chain.count - 1 - passed] != caller->pc;
    caller->chain_passed = (uint32_t)passed + 1;
}

/* True if a register's value is in the slot where the rule says that it was saved, and not (yet, or
 * again) in the register. */
static bool is_saved(const struct walk *walk, const struct unwind_rule *rule, uint8_t number,
                     uint64_t slot) {
    uint64_t fp = 0;
    if (!rule->is_go || rule->is_trampoline || number != walk->architecture->fp)
        return !was_popped(walk, slot);
    return !walk->frame.interrupted || (walk_register(walk, number, &fp) && fp == slot);
}

static void restore_registers(const struct walk *walk, const struct unwind_rule *rule,
                              const uint64_t *cfa, struct frame_registers *caller) {
    const struct architecture *architecture = walk->architecture;
    /* Without a link register, a signal handler starts with the interrupted fp, and the kernel
     * makes no frame record. */
    bool keeps_fp =
        rule->is_signal_frame && rule->is_trampoline && architecture->link == NO_REGISTER;
    for (size_t i = 0; i < rule->restored_count; i++) {
        const struct restored_register *restored = &rule->restored[i];
        uint64_t value = 0;
        bool stored = is_stored(&restored->recovery);
        if (compute(walk, &restored->recovery, cfa, &value) != STEP_DONE)
            caller->known &= ~bit(restored->number);
        else if (!stored || is_saved(walk, rule, restored->number, value))
            set_register(caller, restored->number, value, stored);
        else
            continue;
        if (restored->number == architecture->fp && !keeps_fp)
            pass_chain_entry(walk, caller);
    }
}

enum step_outcome walk_step_by_rule(struct walk *walk, const struct unwind_rule *rule) {
    uint64_t cfa = 0;
    enum step_outcome outcome = walk_cfa(walk, rule, &cfa);
    /* The frame of a signal handler on an alternate stack has no usable CFA, but still tells what
     * it interrupted. */
    if (outcome != STEP_DONE && !rule->is_signal_frame)
        return outcome;
    return walk_step_from_cfa(walk, rule, outcome == STEP_DONE ? &cfa : NULL);
}

enum step_outcome walk_step_from_cfa(struct walk *walk, const struct unwind_rule *rule,
                                     const uint64_t *known_cfa) {
    uint64_t cfa = known_cfa ? *known_cfa : 0;
    uint64_t returns_to = 0;
    enum step_outcome outcome = find_return(walk, rule, known_cfa, &returns_to);
    if (outcome != STEP_DONE)
        return outcome;
    if (!(returns_to & VALUE_CODE) || (returns_to & ~VALUE_CODE) >= walk->addresses->count ||
        !moves_outwards(walk, rule, cfa))
        return STEP_STUCK;

    struct frame_registers caller = walk->frame;
    /* Any register that the rule does not mention keeps its value, as in GCC's unwinder. Assembly
     * code may base its CFA on a scratch register that it knows its own callees to leave alone. */
    caller.known &= ~bit(walk->architecture->sp);
    if (known_cfa)
        set_register(&caller, walk->architecture->sp, cfa, false);
    caller.pc = (uint32_t)returns_to;
    restore_registers(walk, rule, known_cfa, &caller);
    if (!rule->is_signal_frame && walk->architecture->link != NO_REGISTER)
        caller.known &= ~bit(walk->architecture->link);
    caller.interrupted = rule->is_signal_frame;
    walk->frame = caller;
    return STEP_DONE;
}

enum step_outcome walk_step_by_fp(struct walk *walk) {
    const struct architecture *architecture = walk->architecture;
    uint64_t fp = 0;
    uint64_t sp = 0;
    uint64_t returns_to = 0;
    enum step_outcome outcome = read_register(walk, architecture->fp, &fp);
    if (outcome != STEP_DONE)
        return outcome;
    bool inward = walk_register(walk, architecture->sp, &sp)
                      ? fp < sp
                      : walk->frame.stored & bit(architecture->fp) &&
                            fp <= walk->frame.values[architecture->fp];
    if (inward)
        return STEP_STUCK;
    if ((outcome = walk_word(walk, fp + architecture->word_size, &returns_to)) != STEP_DONE)
        return outcome;
    if (!(returns_to & VALUE_CODE))
        return STEP_STUCK;
    struct frame_registers caller = {.pc = (uint32_t)returns_to};
    pass_chain_entry(walk, &caller);
    walk->frame = caller;
    set_register(&walk->frame, architecture->fp, fp, true);
    if (architecture->link == NO_REGISTER)
        set_register(&walk->frame, architecture->sp, fp + 2 * (uint64_t)architecture->word_size,
                     false);
    return STEP_DONE;
}

enum step_outcome walk_step_by_link(struct walk *walk) {
    const struct architecture *architecture = walk->architecture;
    uint64_t returns_to = 0;
    if (!walk_register(walk, architecture->link, &returns_to) || !(returns_to & VALUE_CODE))
        return STEP_STUCK;
    walk->frame.known &= bit(architecture->fp);
    walk->frame.pc = (uint32_t)returns_to;
    walk->frame.interrupted = false;
    return STEP_DONE;
}

enum step_outcome walk_step_out_of_leaf(struct walk *walk, unsigned pushed) {
    const struct architecture *architecture = walk->architecture;
    int64_t word = architecture->word_size;
    bool has_link_register = architecture->link != NO_REGISTER;
    struct unwind_rule rule = {
        .cfa = {.kind = RECOVER_REGISTER,
                .base = architecture->sp,
                .offset = (pushed + !has_link_register) * word},
        .return_address = {.kind = has_link_register ? RECOVER_REGISTER : RECOVER_AT_OFFSET,
                           .base = architecture->link,
                           .offset = has_link_register ? 0 : -word},
    };
    return walk_step_by_rule(walk, &rule);
}

enum step_outcome walk_step_to_cfa(struct walk *walk, uint64_t cfa, bool has_record) {
    const struct architecture *architecture = walk->architecture;
    uint64_t word = architecture->word_size;
    uint64_t returns_to = 0;
    enum step_outcome outcome = has_record || architecture->link == NO_REGISTER
                                    ? walk_word(walk, cfa - word, &returns_to)
                                    : read_register(walk, architecture->link, &returns_to);
    if (outcome != STEP_DONE)
        return outcome;
    if (!(returns_to & VALUE_CODE))
        return STEP_STUCK;
    struct frame_registers *frame = &walk->frame;
    frame->known &= bit(architecture->fp);
    if (has_record)
        set_register(frame, architecture->fp, cfa - 2 * word, true);
    set_register(frame, architecture->sp, cfa, false);
    frame->pc = (uint32_t)returns_to;
    frame->interrupted = false;
    frame->chain_lost = true;
    return STEP_DONE;
}
