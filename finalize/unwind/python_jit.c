#include "finalize/unwind/python_jit.h"

#include "finalize/unwind/paths.h"
#include "finalize/unwind/return_checks.h"

enum {
    WORD = 8,
    MAX_FRAME_SIZE = 1024, /* of the compiled code */
};

/* With the return address. The shim saves five registers in 3.14, and six and a pad in 3.13. */
static const uint8_t shim_sizes[] = {6 * WORD, 8 * WORD};

static bool has_heap_frame_within(const struct trace_sample *sample, uint64_t start, uint64_t end) {
    for (size_t i = sample->runtime_frame_count; i--;)
        if (sample->runtime_frames[i].sp >= start && sample->runtime_frames[i].sp < end)
            return true;
    return false;
}

/* Stale words can look like a shim's frame. So the frame that they lead to must be of the
 * interpreter's file, run Python frames, and have a return address where its row says. */
static struct error *check_interpreter_frame(const struct unwinder *unwinder, struct walk walk,
                                             uint64_t sp, bool *is_valid) {
    struct unwound_frame frame = return_address_at(walk.frame.pc);
    const struct unwind_rule *rule = NULL;
    uint64_t cfa = 0;
    *is_valid = false;
    if (!unwinder->find_interpreter(unwinder->context, frame) ||
        unwinder->find_call(unwinder->context, walk.frame.pc) == CALL_ABSENT)
        return NULL;
    TRY(unwinder->find_rule(unwinder->context, frame, &rule));
    if (rule->kind != RULE_ROW || walk_cfa(&walk, rule, &cfa) != STEP_DONE ||
        !has_heap_frame_within(walk.sample, sp, cfa) || walk_step_by_rule(&walk, rule) != STEP_DONE)
        return NULL;
    return check_return_address(unwinder, &walk, is_valid);
}

/* `slot` is the address of what may be the return address into the shim. The interpreter's fp is
 * still in the register, or else was the first that the compiled code pushed. */
static struct error *step_past_shim(const struct unwinder *unwinder, struct walk *walk,
                                    uint64_t slot, bool *has_stepped) {
    for (size_t i = 0; i < COUNT_OF(shim_sizes) && !*has_stepped; i++) {
        struct walk caller = *walk;
        uint64_t sp = slot + WORD + shim_sizes[i];
        uint64_t fp = 0;
        if (walk_step_to_cfa(&caller, sp, false) != STEP_DONE)
            continue;
        TRY(check_interpreter_frame(unwinder, caller, sp, has_stepped));
        if (!*has_stepped && walk_word(walk, slot - WORD, &fp) == STEP_DONE) {
            walk_set_fp(&caller, fp);
            TRY(check_interpreter_frame(unwinder, caller, sp, has_stepped));
        }
        if (*has_stepped)
            *walk = caller;
    }
    return NULL;
}

struct error *python_jit_step(const struct unwinder *unwinder, struct walk *walk,
                              bool *has_stepped) {
    const struct trace_sample *sample = walk->sample;
    uint64_t sp = 0;
    *has_stepped = false;
    if (sample->runtime != RUNTIME_PYTHON || !sample->runtime_frame_count ||
        walk->architecture->link != NO_REGISTER ||
        unwinder->frame_types[walk->frame.pc] != FRAME_JIT ||
        !walk_register(walk, walk->architecture->sp, &sp))
        return NULL;
    size_t above = stack_words_from(sample->words, sample->word_count, sp);
    while (!*has_stepped && above-- && sample->words[above].address - sp < MAX_FRAME_SIZE) {
        struct stack_word word = sample->words[above];
        if (word.value & VALUE_CODE && unwinder->frame_types[(uint32_t)word.value] == FRAME_JIT)
            TRY(step_past_shim(unwinder, walk, word.address, has_stepped));
    }
    return NULL;
}
