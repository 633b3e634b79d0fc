/* Steps through the frames that a runtime keeps on the machine's stack. A reader may list frames
 * that have returned and left their words behind, so only those count that the walk arrives at. */
#include "finalize/unwind/runtime_frames.h"

enum {
    RECORD_SIZE = 16,
    MAX_CANDIDATES = 32 /* that are compared with one native frame */
};

enum arrival {
    ARRIVAL_NONE,
    ARRIVAL_AT,     /* the native frame is the machine frame */
    ARRIVAL_INSIDE, /* the native frame is that, or was called by it and has no frame record */
};

/* sp and fp of the current frame; 0 where they are unknown. */
struct stack_pointers {
    uint64_t sp;
    uint64_t fp;
};

static uint64_t stack_pointer(const struct walk *walk, unsigned number) {
    uint64_t value = 0;
    return walk_register(walk, number, &value) && !(value & VALUE_CODE) ? value : 0;
}

static bool lies_behind(const struct runtime_frame *frame, struct stack_pointers at) {
    if (frame->kind == RUNTIME_FRAME_HEAP)
        return true;
    return at.sp ? frame->cfa < at.sp || (frame->cfa == at.sp && frame->sp != at.sp)
                 : frame->cfa < at.fp + RECORD_SIZE;
}

/* Native code leaves fp alone unless it makes a frame record, so an fp at the machine frame's
 * record may be seen in any of its callees. The rule then tells whose frame this is. */
static enum arrival arrival_by_fp(struct machine_step step, const struct runtime_frame *frame) {
    const struct unwind_rule *rule = step.rule;
    const struct unwound_frame *native = &step.stack->frames.items[step.stack->frames.count - 1];
    uint64_t cfa = 0;
    if (native->type == FRAME_JIT && rule->kind != RULE_ROW)
        return ARRIVAL_AT;
    if (rule->kind == RULE_ROW && walk_cfa(step.walk, rule, &cfa) == STEP_DONE &&
        (cfa == frame->cfa || (cfa > frame->cfa && rule->is_from_code)))
        return ARRIVAL_AT;
    if (rule->kind == RULE_ROW)
        return step.is_rule_stuck ? ARRIVAL_INSIDE : ARRIVAL_NONE;
    bool is_leaf_stub = rule->kind == RULE_STUB && step.walk->frame.interrupted;
    return is_leaf_stub ? ARRIVAL_NONE : ARRIVAL_INSIDE;
}

/* A row of an unwind table outweighs what a reader says. */
static enum arrival arrival_by_sp(struct machine_step step, const struct runtime_frame *frame) {
    uint64_t cfa = 0;
    bool has_row = step.rule->kind == RULE_ROW && !step.rule->is_from_code;
    return has_row && (walk_cfa(step.walk, step.rule, &cfa) != STEP_DONE || cfa != frame->cfa)
               ? ARRIVAL_NONE
               : ARRIVAL_AT;
}

static enum arrival find_arrival(struct machine_step step, size_t *index) {
    const struct runtime_frame *frames = step.walk->sample->runtime_frames;
    struct stack_pointers at = {stack_pointer(step.walk, step.walk->architecture->sp),
                                stack_pointer(step.walk, step.walk->architecture->fp)};
    while (*step.unreached && lies_behind(&frames[*step.unreached - 1], at))
        --*step.unreached;
    enum arrival arrival = ARRIVAL_NONE;
    for (*index = *step.unreached;
         !arrival && *index && *step.unreached - *index < MAX_CANDIDATES;) {
        const struct runtime_frame *frame = &frames[--*index];
        if (lies_behind(frame, at))
            continue;
        if (frame->sp && at.sp)
            arrival = frame->sp == at.sp ? arrival_by_sp(step, frame) : ARRIVAL_NONE;
        else if (frame->kind == RUNTIME_FRAME_MACHINE && at.fp && at.fp + RECORD_SIZE == frame->cfa)
            arrival = arrival_by_fp(step, frame);
    }
    return arrival;
}

/* Moves `*index` on to the frame's caller in its run, past any stale frames. False if it has none.
 */
static bool find_caller(const struct runtime_frame *frames, size_t *index) {
    for (size_t caller = *index; caller-- && *index - caller <= MAX_CANDIDATES;) {
        if (runtime_frame_calls(&frames[caller], &frames[*index])) {
            *index = caller;
            return true;
        }
    }
    return false;
}

/* Only a reader can find the caller of code that omits frame pointers. */
static bool is_unlisted_code(struct machine_step step) {
    return step.stack->frames.items[step.stack->frames.count - 1].type == FRAME_JIT &&
           runtime_rules_of(step.walk->sample->runtime)->omits_frame_pointers;
}

bool machine_frame_step(struct machine_step step, enum step_outcome *outcome) {
    const struct runtime_frame *frames = step.walk->sample->runtime_frames;
    __auto_type placements = &step.stack->placements;
    size_t index = 0;
    enum arrival arrival = find_arrival(step, &index);
    if (!arrival && !is_unlisted_code(step))
        return false;
    if (!arrival) {
        step.stack->runtime_ending = ENDING_RUNTIME_INCONSISTENT;
        *outcome = STEP_STUCK;
        return true;
    }
    /* Where the sample lacks a return address, the caller has no native frame of its own. */
    bool is_run = arrival == ARRIVAL_AT;
    do {
        placements->items[placements->count++] =
            (struct placement){(uint32_t)step.stack->frames.count - 1, (uint32_t)index, is_run};
        is_run = false;
        *outcome = walk_step_to_cfa(step.walk, frames[index].cfa,
                                    frames[index].kind == RUNTIME_FRAME_MACHINE);
    } while (*outcome != STEP_DONE && find_caller(frames, &index));
    *step.unreached = index;
    return true;
}
