#include "collect/runtimes/v8/isolate.h"

#include <sys/param.h>

enum {
    ISOLATE_SELF = 8, /* its stack guard points back to it */
    MAX_HEAP_OFFSET = 1 << 20,
    MAX_ENTRY_FRAME_SIZE = 128,
    MAX_STACK_SIZE = 1 << 30,
    MARK_COMPACT_STATE = 2,
    MAX_HEAP_STATE = 4,

    MAX_SEARCHED_BYTES = 128 << 10,
    MAX_CANDIDATES = 16,

    MIN_BUILTINS = 1024,
    MAX_BUILTIN_SIZE = 1 << 18,
    BUILTIN_ALIGNMENT = 32,
    MAX_TABLE_END = 1 << 16,
};

/* The isolate has a table of the builtins' addresses, in ascending order. No symbol gives its
 * offset, but nothing else there looks like it. The last builtin, which is never run, is left out.
 */
static bool find_builtins(const struct v8_heap *heap, struct v8_isolate *isolate) {
    uint64_t first = 0;
    uint64_t last = 0;
    size_t count = 0;
    for (int64_t offset = 0; offset < MAX_TABLE_END; offset += V8_WORD, count++) {
        uint64_t entry = v8_field(heap, isolate->address, offset);
        if (entry <= last || entry - last > MAX_BUILTIN_SIZE || entry % BUILTIN_ALIGNMENT) {
            if (count >= MIN_BUILTINS)
                break;
            first = entry;
            count = 0;
        }
        last = entry;
    }
    isolate->builtins = first;
    isolate->builtins_size = last - first;
    return count >= MIN_BUILTINS;
}

/* The entry frame that the frame pointers lead to from `fp`, or 0. */
static uint64_t find_entry_frame(const struct v8_heap *heap, uint64_t fp) {
    for (unsigned i = 0; i < MAX_RUNTIME_FRAMES * 8; i++) {
        if (v8_is_entry_marker(heap->layout, v8_field(heap, fp, V8_FRAME_MARKER)))
            return fp;
        uint64_t caller = v8_field(heap, fp, 0);
        if (caller <= fp)
            break;
        fp = caller;
    }
    return 0;
}

/* A function that has returned leaves its frame on the stack, and a new thread may get the stack of
 * an old one. But an isolate's innermost exception handler lies in its innermost entry frame. */
static enum v8_search try_frame(const struct v8_heap *heap, uint64_t fp,
                                struct v8_isolate *isolate) {
    const struct v8_layout *layout = heap->layout;
    uint64_t entry = find_entry_frame(heap, fp);
    uint64_t function = entry ? v8_untyped(heap, v8_field(heap, fp, V8_FRAME_FUNCTION)) : 0;
    if (!v8_typed(heap, v8_field(heap, function, layout->function_shared), layout->shared_type))
        return V8_NOT_RUNNING;
    struct v8_isolate found = {.heap = v8_page_owner(heap, function)};
    found.address = v8_field(heap, found.heap, layout->version->heap_isolate);
    if (!found.address || found.heap - found.address > MAX_HEAP_OFFSET ||
        v8_field(heap, found.address, ISOLATE_SELF) != found.address)
        return V8_MISMATCH;
    if (entry - v8_field(heap, found.address, layout->version->handler) > MAX_ENTRY_FRAME_SIZE)
        return V8_NOT_RUNNING;
    if (!find_builtins(heap, &found))
        return V8_MISMATCH;
    *isolate = found;
    return V8_FOUND;
}

static bool is_pointer_value(uint64_t word) {
    return (word & 7) == 1 && word >> 16 && !(word >> 47);
}

enum v8_search v8_isolate_find(const struct v8_heap *heap, const struct runtime_thread *thread,
                               struct v8_isolate *isolate) {
    enum v8_search outcome = V8_NOT_RUNNING;
    size_t size = MIN(thread->stack.size, (size_t)MAX_SEARCHED_BYTES);
    unsigned candidates = 0;
    for (size_t at = -V8_FRAME_FUNCTION; at + V8_WORD <= size && candidates < MAX_CANDIDATES;
         at += V8_WORD) {
        const uint8_t *record = thread->stack.data + at;
        uint64_t fp = thread->sp + at;
        if (!is_pointer_value(bytes_load(record + V8_FRAME_MARKER, V8_WORD)) ||
            !is_pointer_value(bytes_load(record + V8_FRAME_FUNCTION, V8_WORD)) ||
            bytes_load(record, V8_WORD) - fp - 1 >= MAX_STACK_SIZE)
            continue;
        candidates++;
        enum v8_search found = try_frame(heap, fp, isolate);
        if (found == V8_FOUND)
            return found;
        outcome = found == V8_MISMATCH ? found : outcome;
    }
    return outcome;
}

bool v8_isolate_is_entered(const struct v8_heap *heap, const struct v8_isolate *isolate,
                           uint64_t sp) {
    uint64_t handler = v8_field(heap, isolate->address, heap->layout->version->handler);
    return handler >= sp && handler - sp < MAX_STACK_SIZE;
}

void v8_isolate_update_epoch(const struct v8_heap *heap, struct v8_isolate *isolate,
                             uint64_t *last_epoch) {
    const struct v8_layout *layout = heap->layout;
    uint32_t state = 0;
    uint32_t count = 0;
    bool is_known =
        layout->heap_collections &&
        target_read(heap->memory, isolate->heap + layout->heap_state, &state, sizeof state) &&
        target_read(heap->memory, isolate->heap + layout->heap_collections, &count, sizeof count) &&
        state <= MAX_HEAP_STATE;
    uint64_t collections = 2 * (uint64_t)count + (state == MARK_COMPACT_STATE);
    if (!is_known || !isolate->epoch || collections != isolate->collections)
        isolate->epoch = ++*last_epoch;
    isolate->collections = collections;
    isolate->number = isolate->number ? isolate->number : isolate->epoch;
}

struct v8_exits v8_isolate_exits(const struct v8_heap *heap, const struct v8_isolate *isolate) {
    const struct v8_version *version = heap->layout->version;
    return (struct v8_exits){v8_field(heap, isolate->address, version->exit_fp),
                             v8_field(heap, isolate->address, version->c_call_fp),
                             v8_field(heap, isolate->address, version->c_call_pc)};
}
