#include "collect/runtimes/python/threads.h"

#include <elf.h>

enum {
    MAX_VISITED = 1 << 14, /* interpreters and thread states, in one search */
    MAX_CACHE_ENTRIES = 1 << 16,
    /* How long a thread without a state is taken to have none, unless it runs Python's file. */
    SEARCH_INTERVAL_NS = 20 * 1000 * 1000,
};

/* The cache's subkeys. Its key is a tid. */
enum {
    LAST_STATE,
    TIME_OF_EMPTY_SEARCH,
};

struct search {
    const struct runtime_image *image;
    struct python_heap heap;
    const struct runtime_thread *thread;
};

/* A pthread_t points to the C library's struct, which holds the thread's id, also after a fork. */
static bool is_this_pthread(const struct search *search, uint64_t pthread) {
    static const struct {
        uint16_t machine;
        uint16_t tid_offset;
    } libraries[] = {
        {EM_X86_64, 0x2d0},
        {EM_AARCH64, 0xd0}, /* glibc */
        {EM_X86_64, 0x30},
        {EM_AARCH64, 0x20}, /* musl 1.2 */
    };
    for (size_t i = 0; pthread && i < COUNT_OF(libraries); i++)
        if (libraries[i].machine == search->image->architecture->elf_machine &&
            target_number(search->heap.memory, pthread + libraries[i].tid_offset,
                          sizeof(uint32_t)) == search->thread->namespace_tid)
            return true;
    return false;
}

/* Not every version updates the native id in a forked child. */
static bool has_id_of_thread(const struct search *search, uint64_t state) {
    if (search->heap.layout->offsets[THREAD_NATIVE_ID]) {
        if (python_word(search->heap, state, THREAD_NATIVE_ID) == search->thread->namespace_tid)
            return true;
        if (!search->thread->is_main)
            return false;
    }
    return is_this_pthread(search, python_word(search->heap, state, THREAD_PTHREAD));
}

static bool has_frames(struct python_heap heap, uint64_t state) {
    if (heap.layout->offsets[THREAD_FRAME])
        return python_word(heap, state, THREAD_FRAME);
    return python_word(heap, state, THREAD_CFRAME) != python_root_cframe(heap, state);
}

/* True if a register or a word of the stack's copy lies in [start, end). */
static bool thread_holds(const struct runtime_thread *thread, uint64_t start, uint64_t end) {
    for (size_t i = 0; i < MAX_REGISTERS; i++)
        if (thread->register_mask >> i & 1 && thread->registers[i] - start < end - start)
            return true;
    for (size_t at = 0; at + sizeof(uint64_t) <= thread->stack.size; at += sizeof(uint64_t))
        if (bytes_load(thread->stack.data + at, sizeof(uint64_t)) - start < end - start)
            return true;
    return thread->pc - start < end - start;
}

/* Until 3.12, any thread can run a subinterpreter with the state of the thread that created it. So
 * there the stack decides. A thread's pthread struct is just above its stack, or, for a main
 * thread, far below. */
static bool runs_in_subinterpreter(const struct search *search, uint64_t state, bool has_id) {
    const struct runtime_thread *thread = search->thread;
    if (search->heap.layout->minor > 12)
        return has_id;
    if (!search->heap.layout->offsets[THREAD_CFRAME]) {
        uint64_t frame = python_word(search->heap, state, THREAD_FRAME);
        return has_id && thread_holds(thread, frame, frame + 1);
    }
    uint64_t distance = python_word(search->heap, state, THREAD_CFRAME) - thread->sp;
    return distance < thread->stack.size ||
           (has_id && distance < python_word(search->heap, state, THREAD_PTHREAD) - thread->sp &&
            distance < UINT32_MAX);
}

/* Other threads change the lists meanwhile. `has_state` tells of states without frames too. */
static enum runtime_gap search_lists(const struct search *search, uint64_t interpreter,
                                     struct python_thread_states *states, bool *has_state) {
    struct python_heap heap = search->heap;
    for (size_t visited = 0; interpreter && visited < MAX_VISITED; visited++) {
        uint64_t older = python_word(heap, interpreter, INTERPRETER_NEXT);
        for (uint64_t state = python_word(heap, interpreter, INTERPRETER_THREADS); state;
             state = python_word(heap, state, THREAD_NEXT)) {
            if (++visited >= MAX_VISITED || states->count == MAX_THREAD_STATES)
                return RUNTIME_GAP_TOO_DEEP;
            if (python_word(heap, state, THREAD_INTERPRETER) != interpreter)
                return RUNTIME_GAP_INCONSISTENT;
            bool has_id = has_id_of_thread(search, state);
            *has_state |= has_id;
            if ((older ? runs_in_subinterpreter(search, state, has_id) : has_id) &&
                has_frames(heap, state)) {
                states->addresses[states->count++] = state;
                break;
            }
        }
        interpreter = older;
    }
    return interpreter ? RUNTIME_GAP_TOO_DEEP : RUNTIME_GAP_NONE;
}

static void remember(struct map *cache, uint32_t tid, uint64_t subkey, uint64_t value) {
    if (cache->count >= MAX_CACHE_ENTRIES)
        map_clear(cache);
    error_destroy(map_put(cache, tid, subkey, value));
}

enum runtime_gap python_find_thread_states(struct map *cache, const struct runtime_image *image,
                                           struct python_heap heap,
                                           const struct runtime_thread *thread,
                                           struct python_thread_states *states) {
    const struct search search = {image, heap, thread};
    states->count = 0;
    unsigned failures = target_failures(heap.memory);
    uint64_t newest = python_word(heap, heap.layout->runtime, RUNTIME_INTERPRETERS);
    if (!newest)
        return failures == target_failures(heap.memory) ? RUNTIME_GAP_NONE
                                                        : RUNTIME_GAP_INCONSISTENT;

    /* Only a state of the main interpreter is cached, so this holds only if there is no other. */
    uint64_t state = map_get(cache, thread->tid, LAST_STATE);
    if (python_word(heap, state, THREAD_INTERPRETER) == newest &&
        has_id_of_thread(&search, state) && has_frames(heap, state)) {
        states->addresses[states->count++] = state;
        return RUNTIME_GAP_NONE;
    }
    uint64_t searched = map_get(cache, thread->tid, TIME_OF_EMPTY_SEARCH);
    if (searched && thread->time - searched < SEARCH_INTERVAL_NS &&
        !thread_holds(thread, image->code_start, image->code_end))
        return RUNTIME_GAP_NONE;

    python_forget_thread(cache, thread->tid);
    bool has_state = false;
    enum runtime_gap gap = search_lists(&search, newest, states, &has_state);
    if (states->count && !python_word(heap, newest, INTERPRETER_NEXT))
        remember(cache, thread->tid, LAST_STATE, states->addresses[0]);
    else if (!gap && !states->count && !has_state && thread->time)
        remember(cache, thread->tid, TIME_OF_EMPTY_SEARCH, thread->time);
    return gap;
}

void python_forget_thread(struct map *cache, uint32_t tid) {
    map_remove(cache, tid, LAST_STATE);
    map_remove(cache, tid, TIME_OF_EMPTY_SEARCH);
}
