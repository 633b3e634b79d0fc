/* Puts a sample's runtime frames among its native frames. A machine frame gets its place while the
 * unwinder steps through it, and a heap frame afterwards. See format/trace/runtime_frame.h. */
#pragma once

#include "finalize/runtimes/runtimes.h"
#include "finalize/unwind/registers.h"
#include "finalize/unwind/unwinder.h"

/* False too for the frames of a later version's runtime, which are left out. */
static inline bool has_machine_frames(const struct trace_sample *sample) {
    for (size_t i = 0; i < sample->runtime_frame_count; i++)
        if (sample->runtime_frames[i].kind != RUNTIME_FRAME_HEAP)
            return runtime_rules_of(sample->runtime);
    return false;
}

/* True if generated code can be unwound only by machine frames, even where the sample has none. If
 * the runtime could not be read at all, frame pointers are still the best that there is. */
static inline bool needs_machine_frames(const struct trace_sample *sample) {
    const struct runtime_rules *rules = runtime_rules_of(sample->runtime);
    return rules && rules->omits_frame_pointers && sample->runtime_gap != RUNTIME_GAP_DENIED;
}

/* The arguments of one step. */
struct machine_step {
    struct walk *walk;
    const struct unwind_rule *rule; /* of the stack's last frame, at which the walk stands */
    bool is_rule_stuck;             /* that rule has been tried, and led nowhere */
    struct unwound_stack *stack;
    size_t *unreached; /* the runtime frames from this index on lie behind the walk */
};

/* If the walk has arrived at a machine frame, places that frame and steps out of it. Returns false
 * if the step is left to the rule. The sample must have or need machine frames. */
bool machine_frame_step(struct machine_step step, enum step_outcome *outcome);

/* Completes a stack that has its native frames, at least one of them in user mode: places the heap
 * frames, inserts all that were placed, and sets each frame's relation. */
MUST_USE struct error *runtime_frames_merge(const struct unwinder *unwinder,
                                            const struct trace_sample *sample,
                                            struct unwound_stack *stack);
