#include "collect/runtimes/python/frames.h"

#include <sys/param.h>

enum {
    FIRST_OWNER_WITHOUT_CODE = 3, /* the C stack or the interpreter */
    REFERENCE_TAG_MASK = 3,
    MAX_STEPS = 4 * MAX_RUNTIME_FRAMES,
    MAX_PROLOGUE_SIZE = 512,
};

struct walk {
    struct python_code_cache *cache;
    struct python_heap heap;
    const struct runtime_read *read;
    size_t frame_size; /* how much of a frame is read */
    size_t steps;      /* frames visited, with or without code */
    uint64_t thread_state;
    uint64_t root_cframe;
    uint64_t cycle_check;      /* the frame of the last step that was a power of two */
    struct python_frame frame; /* the last one visited */
    size_t placed;             /* the read's frames before this index have their address */
    uint64_t min_address;      /* for the next native frame */
};

static bool read_frame(struct walk *walk, uint64_t address) {
    const struct python_layout *layout = walk->heap.layout;
    const uint16_t *at = layout->offsets;
    uint8_t bytes[MAX_PYTHON_FRAME_OFFSET + sizeof(uint64_t)] = {0};
    if (address % sizeof(uint64_t) ||
        !target_read(walk->heap.memory, address, bytes, walk->frame_size))
        return false;
    bool has_code = layout->minor < 12 || bytes[at[FRAME_ENTRY]] < FIRST_OWNER_WITHOUT_CODE;
    walk->frame = (struct python_frame){
        .address = address,
        .previous = bytes_load(bytes + at[FRAME_PREVIOUS], sizeof(uint64_t)),
        .code =
            bytes_load(bytes + at[FRAME_CODE], sizeof(uint64_t)) & ~(uint64_t)REFERENCE_TAG_MASK,
        .instruction = bytes_load(bytes + at[FRAME_INSTRUCTION], sizeof(uint64_t)),
        .is_entry = layout->minor == 11 ? bytes[at[FRAME_ENTRY]] : !has_code,
        .has_code = has_code,
    };
    if (at[FRAME_COPY_INDEX])
        walk->frame.copy_index = (uint32_t)bytes_load(bytes + at[FRAME_COPY_INDEX], 4);
    return true;
}

/* Reads a frame, and appends it if it is one of the program's. */
static enum runtime_gap visit(struct walk *walk, uint64_t address) {
    if (++walk->steps > MAX_STEPS || address == walk->cycle_check || !read_frame(walk, address))
        return RUNTIME_GAP_INCONSISTENT;
    if (!(walk->steps & (walk->steps - 1)))
        walk->cycle_check = address;
    if (!walk->frame.has_code)
        return RUNTIME_GAP_NONE;
    struct runtime_frame frame = {.kind = RUNTIME_FRAME_HEAP};
    enum runtime_gap gap =
        python_locate(walk->cache, walk->heap, walk->read->names, &walk->frame, &frame.location);
    if (gap || !frame.location)
        return gap;
    return runtime_read_add(walk->read, frame) ? RUNTIME_GAP_NONE : RUNTIME_GAP_TOO_DEEP;
}

/* Gives an address to the frames before index `end` that have none. Native frames must ascend. */
static bool place(struct walk *walk, size_t end, uint64_t address) {
    if (address < walk->min_address)
        return false;
    walk->min_address = address + 1;
    for (; walk->placed < end; walk->placed++)
        walk->read->frames->items[walk->placed].sp = address;
    return true;
}

static bool place_all(struct walk *walk, uint64_t address) {
    return place(walk, walk->read->frames->count, address);
}

static enum runtime_gap visit_until(struct walk *walk, uint64_t frame, uint64_t end) {
    for (; frame != end; frame = walk->frame.previous) {
        enum runtime_gap gap = visit(walk, frame);
        if (gap)
            return gap;
    }
    return RUNTIME_GAP_NONE;
}

static uint64_t outer_cframe(const struct walk *walk, uint64_t cframe) {
    return python_word(walk->heap, cframe, CFRAME_PREVIOUS);
}

/* In 3.10 each frame has a cframe, but the two lists do not point to each other, and do not change
 * at the same instant. So they are paired from their outer ends. If the cframes fail their checks,
 * the frames stay without addresses. */
static void pair_with_cframes(struct walk *walk, uint64_t innermost) {
    size_t count = 0;
    for (uint64_t cframe = innermost, low = walk->min_address; cframe != walk->root_cframe;
         low = cframe + 1, cframe = outer_cframe(walk, cframe))
        if (cframe < low || ++count > MAX_STEPS)
            return;
    size_t total = walk->read->frames->count;
    for (uint64_t cframe = innermost; count--; cframe = outer_cframe(walk, cframe))
        if (count < total && !place(walk, total - count, cframe))
            return;
}

static uint64_t current_frame(const struct walk *walk, uint64_t cframe) {
    return python_word(walk->heap, cframe, CFRAME_FRAME);
}

struct innermost {
    uint64_t cframe;
    uint64_t frame;
};

/* In 3.11 and 3.12, a cframe runs the frames from its own current one up to the next cframe's.
 * `walk` is a copy, and the frames of an earlier attempt are dropped. */
static enum runtime_gap walk_cframes(struct walk walk, struct innermost from) {
    walk.read->frames->count = walk.placed;
    uint64_t free_start = python_word(walk.heap, walk.thread_state, THREAD_FREE_START);
    if (from.frame - free_start <
        python_word(walk.heap, walk.thread_state, THREAD_FREE_END) - free_start)
        return RUNTIME_GAP_INCONSISTENT;
    while (from.cframe != walk.root_cframe) {
        uint64_t outer = outer_cframe(&walk, from.cframe);
        if (outer <= from.cframe && outer != walk.root_cframe)
            return RUNTIME_GAP_INCONSISTENT;
        uint64_t end = current_frame(&walk, outer);
        walk.frame.is_entry = true;
        enum runtime_gap gap = visit_until(&walk, from.frame, end);
        if (!place_all(&walk, from.cframe) || (!gap && !walk.frame.is_entry))
            return RUNTIME_GAP_INCONSISTENT;
        if (gap)
            return gap;
        from = (struct innermost){outer, end};
    }
    return from.frame ? RUNTIME_GAP_INCONSISTENT : RUNTIME_GAP_NONE;
}

struct longest_walk {
    struct innermost from;
    size_t count; /* of the read's frames; 0 until a walk has passed the checks */
};

static void try_walk(const struct walk *walk, struct innermost from, struct longest_walk *longest) {
    if (!walk_cframes(*walk, from) && walk->read->frames->count > longest->count)
        *longest = (struct longest_walk){from, walk->read->frames->count};
}

/* The evaluator links its cframe before it has filled that in, and a compiler may reorder the
 * stores that link or unlink a generator's frame. For those few instructions the innermost link
 * is broken, and the callee is not running. The caller's frame or cframe is then in a register, or
 * in the new cframe. Any others there are further out. */
static enum runtime_gap walk_past_broken_link(const struct walk *walk, uint64_t cframe) {
    const struct runtime_thread *thread = walk->read->thread;
    const struct runtime_symbol *evaluator = &walk->heap.layout->evaluator;
    uint64_t position = thread->pc - evaluator->address;
    if (position >= evaluator->size)
        return RUNTIME_GAP_INCONSISTENT;
    struct longest_walk longest = {0};
    for (size_t i = 0; i <= MAX_REGISTERS; i++) {
        if (i < MAX_REGISTERS && !(thread->register_mask >> i & 1))
            continue;
        uint64_t value = i < MAX_REGISTERS ? thread->registers[i] : outer_cframe(walk, cframe);
        if (position < MAX_PROLOGUE_SIZE && value > cframe)
            try_walk(walk, (struct innermost){value, current_frame(walk, value)}, &longest);
        try_walk(walk, (struct innermost){cframe, value}, &longest);
    }
    return longest.count ? walk_cframes(*walk, longest.from) : RUNTIME_GAP_INCONSISTENT;
}

/* From 3.13 on, entry frames stand among the others. From 3.15 on, the list ends with one more
 * frame without code, which is part of the thread state. */
static enum runtime_gap walk_entry_frames(struct walk *walk, uint64_t frame) {
    for (; frame; frame = walk->frame.previous) {
        enum runtime_gap gap = visit(walk, frame);
        if (gap)
            return gap;
        bool is_base = walk->heap.layout->minor >= 15 && !walk->frame.previous;
        if (is_base ? walk->frame.has_code : walk->frame.is_entry && !place_all(walk, frame))
            return RUNTIME_GAP_INCONSISTENT;
    }
    return walk->placed == walk->read->frames->count ? RUNTIME_GAP_NONE : RUNTIME_GAP_INCONSISTENT;
}

enum runtime_gap python_walk_frames(struct python_code_cache *cache, struct python_heap heap,
                                    const struct runtime_read *read, uint64_t thread_state) {
    struct walk walk = {.cache = cache,
                        .heap = heap,
                        .read = read,
                        .thread_state = thread_state,
                        .root_cframe = python_root_cframe(heap, thread_state),
                        .placed = read->frames->count,
                        .min_address = read->thread->sp};
    for (size_t field = FRAME_PREVIOUS; field <= FRAME_COPY_INDEX; field++)
        walk.frame_size = MAX(walk.frame_size, heap.layout->offsets[field] + sizeof(uint64_t));

    unsigned minor = heap.layout->minor;
    uint64_t cframe = python_word(heap, thread_state, THREAD_CFRAME);
    if (minor == 11 || minor == 12) {
        enum runtime_gap gap =
            walk_cframes(walk, (struct innermost){cframe, current_frame(&walk, cframe)});
        return gap == RUNTIME_GAP_INCONSISTENT ? walk_past_broken_link(&walk, cframe) : gap;
    }
    uint64_t innermost = python_word(heap, thread_state, THREAD_FRAME);
    if (minor >= 13)
        return walk_entry_frames(&walk, innermost);
    enum runtime_gap gap = visit_until(&walk, innermost, 0);
    if (minor == 10 && !gap)
        pair_with_cframes(&walk, cframe);
    return gap;
}
