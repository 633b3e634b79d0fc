#include "collect/runtimes/python/frames.h"

#include <sys/param.h>

enum {
    WORD = sizeof(uint64_t),
    OWNED_BY_GENERATOR = 1,
    FIRST_OWNER_WITHOUT_CODE = 3, /* the C stack or the interpreter */
    GENERATOR_EXECUTING = 0,
    REFERENCE_TAG_MASK = 3,
    MAX_STEPS = 4 * MAX_RUNTIME_FRAMES,
    MAX_ANNOUNCED_FRAME_BYTES = 8192,
    /* Bytes of the evaluator's code, and of its native frame. Compilers put their temporary values
     * lowest there. */
    MAX_PROLOGUE_SIZE = 512,
    MAX_EVALUATOR_LOCALS = 1024,
    SEARCHED_LOCALS = 128,
};

struct walk {
    struct python_code_cache *cache;
    struct python_heap heap;
    const struct runtime_read *read;
    size_t frame_size; /* how much of a frame is read */
    uint64_t root_cframe;
    uint64_t chunk;        /* the thread's present piece of memory for frames */
    uint64_t unused_start; /* the part of it that has only dead frames */
    uint64_t unused_end;

    size_t steps;         /* frames visited, with or without code */
    uint64_t cycle_check; /* the frame of the last step that was a power of two */
    size_t placed;        /* the read's frames before this index have their address */
    uint64_t min_address; /* for the next native frame */

    /* The last frame visited. */
    struct python_frame frame;
    uint64_t previous;
    uint8_t owner;
    bool is_entry; /* the outermost frame of one call of the evaluator */
};

/* Where a walk begins. `cframe` is 0 from 3.13 on. */
struct innermost {
    uint64_t cframe;
    uint64_t frame;
};

/* ---- Frames */

static bool read_frame(struct walk *walk, uint64_t address) {
    const uint16_t *at = walk->heap.layout->offsets;
    uint8_t bytes[MAX_PYTHON_FRAME_OFFSET + WORD] = {0};
    if (address % WORD || (address >= walk->unused_start && address < walk->unused_end) ||
        !target_read(walk->heap.memory, address, bytes, walk->frame_size))
        return false;
    walk->frame = (struct python_frame){
        .address = address,
        .code = bytes_load(bytes + at[FRAME_CODE], WORD) & ~(uint64_t)REFERENCE_TAG_MASK,
        .instruction = bytes_load(bytes + at[FRAME_INSTRUCTION], WORD),
    };
    if (at[FRAME_COPY_INDEX])
        walk->frame.copy_index = (uint32_t)bytes_load(bytes + at[FRAME_COPY_INDEX], 4);
    walk->previous = bytes_load(bytes + at[FRAME_PREVIOUS], WORD);
    walk->owner = at[FRAME_OWNER] ? bytes[at[FRAME_OWNER]] : 0;
    walk->is_entry =
        at[FRAME_IS_ENTRY] ? bytes[at[FRAME_IS_ENTRY]] : walk->owner >= FIRST_OWNER_WITHOUT_CODE;
    return true;
}

/* Reads a frame, and appends it if it is one of the program's. */
static enum runtime_gap visit(struct walk *walk, uint64_t address) {
    if (++walk->steps > MAX_STEPS || address == walk->cycle_check || !read_frame(walk, address))
        return RUNTIME_GAP_INCONSISTENT;
    if (!(walk->steps & (walk->steps - 1)))
        walk->cycle_check = address;
    if (walk->owner >= FIRST_OWNER_WITHOUT_CODE)
        return RUNTIME_GAP_NONE;
    struct runtime_frame frame = {.kind = RUNTIME_FRAME_HEAP};
    enum runtime_gap gap =
        python_locate(walk->cache, walk->heap, walk->read->names, &walk->frame, &frame.location);
    if (gap || !frame.location)
        return gap;
    return runtime_read_add(walk->read, frame) ? RUNTIME_GAP_NONE : RUNTIME_GAP_TOO_DEEP;
}

static enum runtime_gap visit_until(struct walk *walk, uint64_t frame, uint64_t end) {
    for (; frame != end; frame = walk->previous) {
        enum runtime_gap gap = visit(walk, frame);
        if (gap)
            return gap;
    }
    return RUNTIME_GAP_NONE;
}

/* A server's frames differ from one sample to the next, and their code objects lie far apart. So a
 * first pass collects those, to save a system call for each. It checks nothing. */
static void announce_frames(struct walk walk, uint64_t frame) {
    uint64_t used = MIN(walk.unused_start - walk.chunk, (uint64_t)MAX_ANNOUNCED_FRAME_BYTES);
    if (used)
        target_announce(walk.heap.memory, &(struct target_range){walk.unused_start - used, used},
                        1);
    uint64_t codes[MAX_ANNOUNCED_CODES];
    size_t count = 0;
    for (size_t step = 0; frame && step < COUNT_OF(codes) && read_frame(&walk, frame);
         step++, frame = walk.previous)
        if (walk.owner < FIRST_OWNER_WITHOUT_CODE)
            codes[count++] = walk.frame.code;
    python_announce_codes(walk.cache, walk.heap, codes, count);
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

/* ---- The lists of each version */

static uint64_t outer_cframe(const struct walk *walk, uint64_t cframe) {
    return python_word(walk->heap, cframe, CFRAME_PREVIOUS);
}

static uint64_t current_frame(const struct walk *walk, uint64_t cframe) {
    return python_word(walk->heap, cframe, CFRAME_FRAME);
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

/* In 3.11, the frame of such a generator looks like a thread's outermost one. */
static bool is_stopped_generator(const struct walk *walk) {
    uint64_t distance = walk->heap.layout->offsets[FRAME_STATE_BEFORE];
    return distance && walk->owner == OWNED_BY_GENERATOR &&
           target_number(walk->heap.memory, walk->frame.address - distance, 1) !=
               GENERATOR_EXECUTING;
}

/* In 3.11 and 3.12, a cframe runs the frames from its own current one up to the next cframe's. */
static enum runtime_gap walk_cframes(struct walk *walk, struct innermost from) {
    while (from.cframe != walk->root_cframe) {
        uint64_t outer = outer_cframe(walk, from.cframe);
        if (outer <= from.cframe && outer != walk->root_cframe)
            return RUNTIME_GAP_INCONSISTENT;
        uint64_t end = current_frame(walk, outer);
        walk->is_entry = true;
        enum runtime_gap gap = visit_until(walk, from.frame, end);
        if (!place_all(walk, from.cframe) || (!gap && !walk->is_entry))
            return RUNTIME_GAP_INCONSISTENT;
        if (gap)
            return gap;
        from = (struct innermost){outer, end};
    }
    return from.frame || is_stopped_generator(walk) ? RUNTIME_GAP_INCONSISTENT : RUNTIME_GAP_NONE;
}

/* From 3.13 on, entry frames stand among the others. From 3.15 on, the list ends with one more
 * frame without code, which is part of the thread state. */
static enum runtime_gap walk_entry_frames(struct walk *walk, uint64_t frame) {
    for (; frame; frame = walk->previous) {
        enum runtime_gap gap = visit(walk, frame);
        if (gap)
            return gap;
        bool is_base = walk->heap.layout->minor >= 15 && !walk->previous;
        if (walk->is_entry && !is_base && !place_all(walk, frame))
            return RUNTIME_GAP_INCONSISTENT;
    }
    return walk->placed == walk->read->frames->count ? RUNTIME_GAP_NONE : RUNTIME_GAP_INCONSISTENT;
}

/* From 3.11 on. The frames of an earlier attempt from the same `start` are dropped. */
static enum runtime_gap walk_from(const struct walk *start, struct innermost from) {
    struct walk walk = *start;
    walk.read->frames->count = walk.placed;
    return from.cframe ? walk_cframes(&walk, from) : walk_entry_frames(&walk, from.frame);
}

/* ---- Links that are being changed
 *
 * The evaluator links its cframe before it has filled that in, and a compiler may reorder the
 * stores that push or pop a frame. So for a few instructions, the innermost link is broken or
 * stale. The callee is not running then, and the evaluator has the caller's frame or cframe in a
 * register or among its locals. Any other live one there is further out, so the longest walk that
 * passes the checks is the right one. */

static bool has_started(const struct walk *start, uint64_t address) {
    struct walk walk = *start;
    return !read_frame(&walk, address) || walk.owner >= FIRST_OWNER_WITHOUT_CODE ||
           walk.frame.copy_index ||
           walk.frame.instruction > walk.frame.code + walk.heap.layout->offsets[CODE_BYTECODE];
}

/* True if the last walk's innermost frame is run by the sampled native frame, or one close by. The
 * pc cannot tell that, since the evaluator's cold part may have no symbol. */
static bool is_at_evaluator(const struct walk *start) {
    const struct runtime_read *read = start->read;
    return read->frames->count > start->placed &&
           read->frames->items[start->placed].sp - read->thread->sp < MAX_EVALUATOR_LOCALS;
}

struct search {
    struct walk start;
    struct innermost linked;
    bool is_in_prologue;
    struct innermost best;
    size_t min_count; /* of the read's frames, for a walk to become the best */
};

static void keep_if_longest(struct search *search, struct innermost from) {
    size_t count = search->start.read->frames->count;
    if (count >= search->min_count) {
        search->best = from;
        search->min_count = count + 1;
    }
}

static void try_as_caller(struct search *search, uint64_t value) {
    struct walk walk = search->start;
    if (value <= UINT16_MAX || value % WORD || value == search->linked.frame)
        return;
    struct innermost from = {search->linked.cframe, value};
    if (read_frame(&walk, value) && !is_stopped_generator(&walk) &&
        !walk_from(&search->start, from) && is_at_evaluator(&search->start))
        keep_if_longest(search, from);
    if (!search->is_in_prologue || value <= search->linked.cframe)
        return;
    from = (struct innermost){value, current_frame(&walk, value)};
    if (!walk_from(&search->start, from))
        keep_if_longest(search, from);
}

static enum runtime_gap walk_checking_link(const struct walk *start, struct innermost linked) {
    enum runtime_gap gap = walk_from(start, linked);
    if (gap == RUNTIME_GAP_TOO_DEEP ||
        (!gap && (!is_at_evaluator(start) || has_started(start, linked.frame))))
        return gap;

    const struct runtime_thread *thread = start->read->thread;
    /* If a new frame's link is right, no other frame has as many callers. */
    struct search search = {
        .start = *start,
        .linked = linked,
        .is_in_prologue =
            gap && linked.cframe && thread->pc - start->heap.layout->evaluator < MAX_PROLOGUE_SIZE,
        .best = linked,
        .min_count = gap ? start->placed + 1 : start->read->frames->count,
    };
    /* The memory of a new frame can still hold parts of dead ones. */
    if (linked.frame >= start->chunk && linked.frame < start->unused_start)
        search.start.unused_start = linked.frame;
    for (size_t i = 0; i < MAX_REGISTERS; i++)
        if (thread->register_mask >> i & 1)
            try_as_caller(&search, thread->registers[i]);
    for (uint64_t at = 0; at < SEARCHED_LOCALS; at += WORD)
        try_as_caller(&search, target_pointer(start->heap.memory, thread->sp + at));
    if (search.is_in_prologue)
        try_as_caller(&search, outer_cframe(start, linked.cframe));
    return walk_from(start, search.best);
}

enum runtime_gap python_walk_frames(struct python_code_cache *cache, struct python_heap heap,
                                    const struct runtime_read *read, uint64_t thread_state) {
    const uint16_t *at = heap.layout->offsets;
    struct walk walk = {.cache = cache,
                        .heap = heap,
                        .read = read,
                        .root_cframe = python_root_cframe(heap, thread_state),
                        .placed = read->frames->count,
                        .min_address = read->thread->sp};
    for (size_t field = FRAME_PREVIOUS; field <= FRAME_COPY_INDEX; field++)
        walk.frame_size = MAX(walk.frame_size, at[field] + (size_t)WORD);
    struct innermost linked = {at[THREAD_CFRAME] ? python_word(heap, thread_state, THREAD_CFRAME)
                                                 : 0};
    linked.frame = at[THREAD_FRAME] ? python_word(heap, thread_state, THREAD_FRAME)
                                    : current_frame(&walk, linked.cframe);
    if (heap.layout->minor >= 11) {
        walk.chunk = python_word(heap, thread_state, THREAD_FRAME_CHUNK);
        walk.unused_start = python_word(heap, thread_state + WORD, THREAD_FRAME_CHUNK);
        walk.unused_end = python_word(heap, thread_state + WORD + WORD, THREAD_FRAME_CHUNK);
    }
    announce_frames(walk, linked.frame);
    if (heap.layout->minor >= 11)
        return walk_checking_link(&walk, linked);
    enum runtime_gap gap = visit_until(&walk, linked.frame, 0);
    if (linked.cframe && !gap)
        pair_with_cframes(&walk, linked.cframe);
    return gap;
}
