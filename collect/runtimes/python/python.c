#include "collect/runtimes/python/python.h"

#include "collect/runtimes/python/frames.h"
#include "collect/runtimes/python/threads.h"

struct python {
    const struct runtime_image *image;
    struct python_layout layout;
    struct map threads;
    struct python_code_cache codes;
};

static enum attach_outcome attach(const struct runtime_image *image, struct target_memory *memory,
                                  void **state, char problem[RUNTIME_PROBLEM_SIZE]) {
    struct python_layout layout;
    enum attach_outcome outcome = python_layout_learn(image, memory, &layout, problem);
    if (outcome != ATTACH_DONE)
        return outcome;
    struct python *python = malloc(sizeof *python);
    if (!python)
        return ATTACH_LATER;
    *python = (struct python){.image = image, .layout = layout};
    *state = python;
    return ATTACH_DONE;
}

static void detach(void *state) {
    struct python *python = state;
    map_cleanup(&python->threads);
    python_code_cache_cleanup(&python->codes);
    free(python);
}

/* Interpreters can call each other in any order. The sort is stable, and nearly always idle. */
static void sort_by_address(runtime_frame_list *frames) {
    for (size_t i = 1; i < frames->count; i++) {
        struct runtime_frame frame = frames->items[i];
        size_t at = i;
        for (; at && frame.sp && frames->items[at - 1].sp > frame.sp; at--)
            frames->items[at] = frames->items[at - 1];
        frames->items[at] = frame;
    }
}

static enum runtime_gap read_frames(void *state, const struct runtime_read *read) {
    struct python *python = state;
    struct python_heap heap = {&python->layout, read->memory};
    struct python_thread_states states;
    enum runtime_gap gap =
        python_find_thread_states(&python->threads, python->image, heap, read->thread, &states);
    python_code_cache_begin_sample(&python->codes);
    for (size_t i = 0; i < states.count && !gap; i++)
        gap = python_walk_frames(&python->codes, heap, read, states.addresses[i]);
    if (gap == RUNTIME_GAP_INCONSISTENT || (gap && states.count > 1))
        read->frames->count = 0;
    if (states.count > 1)
        sort_by_address(read->frames);
    return gap;
}

static void forget_thread(void *state, uint32_t tid) {
    struct python *python = state;
    python_forget_thread(&python->threads, tid);
}

const struct runtime_reader python_reader = {
    .id = RUNTIME_PYTHON,
    .title = "Python",
    .markers = (const char *const[]){"PyEval_EvalFrameEx", "_PyEval_EvalFrameDefault", NULL},
    .symbol_prefixes = (const char *const[]){"_PyRuntime", "Py_Version", "PyCode_Type",
                                             "PyIter_Send", "PyCMethod_New", "_Py_NegativeRefcount",
                                             "_PyEval_EvalFrameDefault", NULL},
    .needs_still_thread = true,
    .attach = attach,
    .detach = detach,
    .read = read_frames,
    .forget_thread = forget_thread,
};
