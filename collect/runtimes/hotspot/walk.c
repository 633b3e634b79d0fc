#include "collect/runtimes/hotspot/walk.h"

#include "collect/runtimes/hotspot/step.h"

enum {
    MAX_CANDIDATES = 64, /* for one run */
};

enum run_end {
    RUN_WHOLE,
    RUN_CUT, /* by the end of the copy, or by the limit on frames */
    RUN_BROKEN,
};

struct run {
    enum run_end end;
    uint64_t earlier; /* see struct step */
};

/* Appends the frames from `position` on. The first one gets `first_sp`. */
static struct run walk_run(struct stack_walk *walk, const struct runtime_read *read,
                           struct position position, uint64_t first_sp) {
    walk->is_past_copy = false;
    for (uint64_t sp = first_sp;; sp = position.sp) {
        struct step step = {.frame = {.kind = RUNTIME_FRAME_MACHINE, .sp = sp}};
        enum step_result result = step_from(walk, &position, &step);
        if (result == STEP_FAILED &&
            (!walk->is_past_copy || !step.frame.location || !step.frame.cfa))
            return (struct run){walk->is_past_copy ? RUN_CUT : RUN_BROKEN};
        if (!runtime_read_add(read, step.frame) || result == STEP_FAILED)
            return (struct run){RUN_CUT};
        if (result == STEP_TO_NATIVE)
            return (struct run){walk->is_past_copy ? RUN_CUT : RUN_WHOLE, step.earlier_run};
        position = step.caller;
    }
}

/* Frames [start, second) and those from `second` on are the runs of two candidates. Removes from
 * the first one the callers that the second has too. Gives where the second then starts. */
static size_t join_runs(runtime_frame_list *frames, size_t start, size_t second) {
    struct runtime_frame *items = frames->items;
    size_t end = second;
    for (size_t last = frames->count; end > start && last > second; end--, last--)
        if (items[end - 1].sp != items[last - 1].sp || items[end - 1].cfa != items[last - 1].cfa)
            break;
    memmove(items + end, items + second, (frames->count - second) * sizeof *items);
    frames->count -= second - end;
    return end;
}

/* Seeks the run that has called native code, in [from, to). A stale candidate below the true one
 * has the true one within its first frames, so the search goes on to the end of those. Finding none
 * is no gap: most threads of a JVM have no run, and the finalizer notices one that was missed. */
static struct run find_run(struct stack_walk *walk, const struct runtime_read *read, uint64_t from,
                           uint64_t to) {
    runtime_frame_list *frames = read->frames;
    size_t start = frames->count;
    struct run found = {RUN_WHOLE};
    bool is_found = false;
    unsigned candidates = 0;
    for (uint64_t slot = from & ~UINT64_C(7); slot + 8 <= to && candidates < MAX_CANDIDATES;
         slot += 8) {
        uint64_t pc = stack_word(walk, slot);
        struct position position;
        if (!jvm_is_generated_code(walk->jvm, pc) ||
            !position_of_return(walk, pc, slot + 8, &position))
            continue;
        /* A stub that native code has called would pass for a whole run, however stale. */
        if (position.site.callee != CALLEE_NATIVE ||
            (position.blob.blob.kind == BLOB_CALLED_BY_NATIVE && to - from > 8))
            continue;
        candidates++;
        /* Any call of an interpreted frame leads to the same fp, so one of them stands for all. */
        bool goes_by_fp = position.blob.blob.kind == BLOB_INTERPRETER &&
                          position.site.state != INTERPRETER_ENTERING;
        size_t first = frames->count;
        struct run run = walk_run(walk, read, position, goes_by_fp ? 0 : position.sp);
        size_t count = frames->count - first;
        if (run.end == RUN_BROKEN || count < (run.end == RUN_CUT ? 2U : 1U)) {
            frames->count = first;
            continue;
        }
        if (!is_found) {
            bool is_stub = !frames->items[first].location && count > 1;
            uint64_t limit = frames->items[first + is_stub].cfa - 8;
            to = limit < to ? limit : to;
        }
        start = join_runs(frames, start, first);
        found = is_found && found.end == RUN_WHOLE ? found : run;
        is_found = true;
    }
    return found;
}

enum runtime_gap walk_stack(struct site_cache *cache, const struct jvm *jvm,
                            const struct runtime_read *read) {
    const struct runtime_thread *thread = read->thread;
    struct stack_walk walk = {cache, jvm, thread};
    struct run run = {RUN_WHOLE, thread->sp};
    if (jvm_is_generated_code(jvm, thread->pc)) {
        struct position position = {thread->pc, thread->sp, thread->sp, true};
        if (!site_find(cache, jvm, thread->pc, false, &position.site, &position.blob))
            return RUNTIME_GAP_INCONSISTENT;
        run = walk_run(&walk, read, position, thread->sp);
    } else {
        /* The JVM's own code keeps frame pointers, which leave no doubt. */
        uint64_t slot = follow_frame_pointers(&walk);
        struct run exact = slot ? find_run(&walk, read, slot, slot + 8) : run;
        run = read->frames->count ? exact : run;
    }
    for (uint64_t searched = 0; run.end == RUN_WHOLE && run.earlier > searched;) {
        searched = run.earlier;
        run = find_run(&walk, read, searched, thread->sp + thread->stack.size);
    }
    return run.end == RUN_WHOLE ? RUNTIME_GAP_NONE
           : run.end == RUN_CUT ? RUNTIME_GAP_TOO_DEEP
                                : RUNTIME_GAP_INCONSISTENT;
}
