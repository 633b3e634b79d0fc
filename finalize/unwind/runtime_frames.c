#include "finalize/unwind/runtime_frames.h"

#include "finalize/unwind/paths.h"

/* ---- Heap frames */

struct heap_placer {
    const struct unwinder *unwinder;
    const struct trace_sample *sample;
    struct unwound_stack *stack;
    size_t unplaced; /* the runtime frames below this index have no place yet */
    size_t native;   /* no native frame before this index can run them */
};

/* The innermost heap frame below index `*count`, which it lowers to just above that; or NULL. */
static const struct runtime_frame *next_heap_frame(const struct trace_sample *sample,
                                                   size_t *count) {
    while (*count && sample->runtime_frames[*count - 1].kind != RUNTIME_FRAME_HEAP)
        --*count;
    return *count ? &sample->runtime_frames[*count - 1] : NULL;
}

/* One native frame runs a group of heap frames: all that share an address, or one that has none.
 * Gives the index at which the group ends that begins just below `count`. */
static size_t end_of_group(const struct trace_sample *sample, size_t count) {
    const struct runtime_frame *frames = sample->runtime_frames;
    uint64_t sp = frames[--count].sp;
    while (sp && count && frames[count - 1].kind == RUNTIME_FRAME_HEAP &&
           frames[count - 1].sp == sp)
        count--;
    return count;
}

static void place_group(struct heap_placer *placer, size_t native, bool is_run) {
    __auto_type placements = &placer->stack->placements;
    for (size_t end = end_of_group(placer->sample, placer->unplaced); placer->unplaced > end;)
        placements->items[placements->count++] =
            (struct placement){(uint32_t)native, (uint32_t)--placer->unplaced, is_run};
}

static enum interpreter_match interpreter_at(const struct heap_placer *placer, size_t native) {
    struct unwound_frame frame = placer->stack->frames.items[native];
    return frame.is_inferred ? INTERPRETER_NONE
                             : placer->unwinder->find_interpreter(placer->unwinder->context, frame);
}

/* Finds the native frame that holds an address. The outermost one has no known end. */
static bool find_holder(const struct heap_placer *placer, uint64_t address, size_t *holder) {
    const unwound_frame_list *frames = &placer->stack->frames;
    for (*holder = placer->native; *holder + 1 < frames->count; ++*holder) {
        uint64_t sp = unwound_frame_sp(frames->items[*holder]);
        if (sp && sp <= address && address < unwound_frame_sp(frames->items[*holder + 1]))
            return true;
    }
    return false;
}

/* A step by fp can skip the interpreter's frame. Its addresses then seem to be its callee's. */
static void place_by_address(struct heap_placer *placer) {
    size_t holder = placer->native;
    size_t next = holder;
    for (const struct runtime_frame *frame;
         (frame = next_heap_frame(placer->sample, &placer->unplaced)) && frame->sp &&
         find_holder(placer, frame->sp, &holder);) {
        place_group(placer, holder, interpreter_at(placer, holder));
        placer->native = holder;
        next = holder + 1;
    }
    placer->native = next;
}

/* The first call of the interpreter from index `native` on, or the number of frames. */
static size_t next_interpreter_call(const struct heap_placer *placer, size_t native) {
    while (native < placer->stack->frames.count &&
           interpreter_at(placer, native) != INTERPRETER_FUNCTION)
        native++;
    return native;
}

/* Gives each call of the interpreter one group, and puts the groups that are left outside all. */
static void place_in_order(struct heap_placer *placer) {
    size_t count = placer->stack->frames.count;
    while (next_heap_frame(placer->sample, &placer->unplaced)) {
        size_t call = next_interpreter_call(placer, placer->native);
        place_group(placer, call < count ? call : count - 1, call < count);
        placer->native = call + (call < count);
    }
}

/* The heap frames are certain, but their order among the native frames is not. So only the native
 * frames stay that lie inside all of them. `first_call` is the number of frames if it is unknown.
 */
static void cut_native_frames(struct heap_placer *placer, size_t first_call) {
    struct unwound_stack *stack = placer->stack;
    uint64_t address = placer->sample->runtime_frames[placer->unplaced - 1].sp;
    size_t kept = first_call + 1;
    if (stack->has_gap || first_call == stack->frames.count) {
        kept = placer->native + (placer->native == placer->sample->kernel.count);
        while (kept < stack->frames.count && unwound_frame_sp(stack->frames.items[kept]) &&
               unwound_frame_sp(stack->frames.items[kept]) <= address)
            kept++;
    }
    stack->frames.count = kept;
    while (stack->placements.count &&
           stack->placements.items[stack->placements.count - 1].native >= kept)
        stack->placements.count--;
    mark_gap(stack, ENDING_RUNTIME_INCONSISTENT);
}

/* For the heap frames that have no address, or one that no native frame is known to hold. */
static void place_by_count(struct heap_placer *placer) {
    struct unwound_stack *stack = placer->stack;
    size_t groups = 0;
    for (size_t left = placer->unplaced; next_heap_frame(placer->sample, &left); groups++)
        left = end_of_group(placer->sample, left);
    size_t first_call = next_interpreter_call(placer, placer->native);
    size_t calls = 0;
    for (size_t at = first_call; at < stack->frames.count; calls++)
        at = next_interpreter_call(placer, at + 1);

    bool is_whole = stack->ending == ENDING_COMPLETE || stack->root_evidence >= ROOT_DECLARED;
    bool lists_all = !placer->sample->runtime_gap;
    if (is_whole && !stack->has_gap && !calls) {
        stack->runtime_ending = ENDING_RUNTIME_INCONSISTENT;
        return;
    }
    /* The innermost call may not have begun its frame yet, or have ended it. */
    if (calls == groups + 1 && lists_all && !stack->has_gap)
        placer->native = first_call + 1;
    else if (calls < groups ? is_whole || stack->has_gap : calls > groups && lists_all)
        cut_native_frames(placer, first_call);
    place_in_order(placer);
}

static int compare_placements(const void *left_item, const void *right_item) {
    const struct placement *left = left_item;
    const struct placement *right = right_item;
    int order = COMPARE(left->native, right->native);
    order = order ? order : COMPARE(right->is_run, left->is_run);
    return order ? order : COMPARE(right->runtime, left->runtime);
}

static void place_heap_frames(const struct unwinder *unwinder, const struct trace_sample *sample,
                              struct unwound_stack *stack) {
    size_t machine_frames = stack->placements.count;
    struct heap_placer placer = {unwinder, sample, stack, sample->runtime_frame_count,
                                 sample->kernel.count};
    place_by_address(&placer);
    if (placer.unplaced)
        place_by_count(&placer);
    if (machine_frames && stack->placements.count != machine_frames)
        array_sort(&stack->placements, compare_placements);
}

/* ---- Merging */

static enum stack_ending ending_of_gap(uint64_t gap) {
    static const enum stack_ending endings[] = {[RUNTIME_GAP_NONE] = ENDING_COMPLETE,
                                                [RUNTIME_GAP_DENIED] = ENDING_RUNTIME_DENIED,
                                                [RUNTIME_GAP_LATE] = ENDING_RUNTIME_LATE,
                                                [RUNTIME_GAP_INCONSISTENT] =
                                                    ENDING_RUNTIME_INCONSISTENT,
                                                [RUNTIME_GAP_TOO_DEEP] = ENDING_RUNTIME_TOO_DEEP};
    return gap < COUNT_OF(endings) ? endings[gap] : ENDING_RUNTIME_INCONSISTENT;
}

/* Appends the frames of the placements from `*next` on that have this native frame and `is_run`.
 * Returns the relation that they give the native frame if it runs them. */
static enum frame_relation append_placed(const struct trace_sample *sample,
                                         struct unwound_stack *stack, size_t *next, size_t native,
                                         bool is_run) {
    enum frame_relation relation = RELATION_NONE;
    for (const struct placement *at;
         *next < stack->placements.count &&
         (at = &stack->placements.items[*next])->native == native && at->is_run == is_run;
         ++*next) {
        uint32_t location = sample->runtime_frames[at->runtime].location;
        if (location) {
            relation = RELATION_RUNS;
            stack->spare.items[stack->spare.count++] =
                (struct unwound_frame){location, FRAME_RUNTIME, .relation = RELATION_SAME};
        } else if (!relation && stack->frames.items[native].type == FRAME_JIT) {
            relation = RELATION_STUB;
        }
    }
    return relation;
}

static struct error *insert_placed(const struct trace_sample *sample, struct unwound_stack *stack) {
    stack->spare.count = 0;
    TRY(array_reserve(&stack->spare, stack->frames.count + stack->placements.count));
    size_t next = 0;
    for (size_t i = 0; i < stack->frames.count; i++) {
        struct unwound_frame native = stack->frames.items[i];
        native.relation = (uint8_t)append_placed(sample, stack, &next, i, true);
        stack->spare.items[stack->spare.count++] = native;
        (void)append_placed(sample, stack, &next, i, false);
    }
    if (stack->spare.count == stack->frames.count)
        return NULL;
    unwound_frame_list merged = stack->spare;
    stack->spare = stack->frames;
    stack->frames = merged;
    stack->runtime = (enum runtime_id)sample->runtime;
    return NULL;
}

/* Where outer frames of the runtime are missing, its interpreter's frames show that. */
static void set_relations(struct unwound_stack *stack, size_t kernel_frames) {
    struct unwound_frame *frames = stack->frames.items;
    size_t outermost = stack->frames.count - 1;
    while (frames[outermost].type != FRAME_RUNTIME)
        outermost--;
    enum frame_relation relation = RELATION_INSIDE;
    for (size_t i = kernel_frames; i < stack->frames.count; i++) {
        if (i == outermost)
            relation = stack->runtime_ending ? RELATION_NONE : RELATION_OUTSIDE;
        else if (frames[i].type == FRAME_RUNTIME)
            relation = RELATION_BETWEEN;
        else if (!frames[i].relation)
            frames[i].relation = (uint8_t)relation;
    }
}

struct error *runtime_frames_merge(const struct unwinder *unwinder,
                                   const struct trace_sample *sample, struct unwound_stack *stack) {
    if (!runtime_rules_of(sample->runtime))
        return NULL;
    /* The recorder has dropped the return address into a frame that the reader missed. */
    if (!stack->placements.count && stack->ending == ENDING_BAD_RULE &&
        stack->root_evidence < ROOT_DECLARED && has_machine_frames(sample))
        stack->runtime_ending = ENDING_RUNTIME_INCONSISTENT;
    place_heap_frames(unwinder, sample, stack);
    if (sample->runtime_gap)
        stack->runtime_ending = ending_of_gap(sample->runtime_gap);
    TRY(insert_placed(sample, stack));
    if (stack->runtime)
        set_relations(stack, sample->kernel.count);
    return NULL;
}
