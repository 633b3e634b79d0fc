#include "collect/runtimes/v8/v8.h"

#include "collect/runtimes/v8/frames.h"
#include "format/support/map.h"

enum {
    MAX_ISOLATES = 1 << 12
};

struct v8_process {
    struct v8_layout layout;
    struct v8_caches *caches;
    struct map isolates; /* tid -> struct v8_isolate */
    uint64_t last_epoch;
};

static void detach(void *state) {
    struct v8_process *process = state;
    size_t position = 0;
    for (void *isolate; (isolate = map_next_pointer(&process->isolates, &position));)
        free(isolate);
    map_cleanup(&process->isolates);
    v8_caches_destroy(process->caches);
    free(process);
}

static enum attach_outcome attach(const struct runtime_image *image, struct target_memory *memory,
                                  void **state, char problem[RUNTIME_PROBLEM_SIZE]) {
    struct v8_layout layout = {0};
    unsigned failures = target_failures(memory);
    bool is_known = v8_layout_read(image, memory, &layout, problem);
    /* The loader maps the file's code before its data. */
    if (target_failures(memory) != failures)
        return ATTACH_LATER;
    if (!is_known)
        return ATTACH_REFUSED;
    struct v8_process *process = calloc(1, sizeof *process);
    if (!process)
        return ATTACH_LATER;
    *process = (struct v8_process){layout, v8_caches_create()};
    if (!process->caches) {
        detach(process);
        return ATTACH_LATER;
    }
    *state = process;
    return ATTACH_DONE;
}

static void forget_thread(void *state, uint32_t tid) {
    struct v8_process *process = state;
    free(map_get_pointer(&process->isolates, tid, 0));
    map_remove(&process->isolates, tid, 0);
}

static struct error *keep_isolate(struct v8_process *process, uint32_t tid,
                                  const struct v8_isolate *found, struct v8_isolate **kept) {
    SCOPED(memory) struct v8_isolate *copy = NULL;
    TRY_ALLOCATE(copy, 1);
    *copy = *found;
    TRY(map_put_pointer(&process->isolates, tid, 0, copy));
    *kept = TAKE(copy);
    return NULL;
}

static enum runtime_gap read_frames(void *state, const struct runtime_read *read) {
    struct v8_process *process = state;
    const struct runtime_thread *thread = read->thread;
    struct v8_heap heap = {&process->layout, read->memory};
    struct v8_isolate *isolate = map_get_pointer(&process->isolates, thread->tid, 0);
    struct v8_isolate found;
    if (!isolate) {
        enum v8_search outcome = v8_isolate_find(&heap, thread, &found);
        if (outcome != V8_FOUND)
            return outcome == V8_MISMATCH ? RUNTIME_GAP_INCONSISTENT : RUNTIME_GAP_NONE;
        /* One that is not kept is found again at each sample. */
        isolate = &found;
        if (process->isolates.count < MAX_ISOLATES)
            error_destroy(keep_isolate(process, thread->tid, &found, &isolate));
    }
    if (!v8_isolate_is_entered(&heap, isolate, thread->sp))
        return RUNTIME_GAP_NONE;
    v8_isolate_update_epoch(&heap, isolate, &process->last_epoch);
    return v8_frames_read(&(struct v8_sample){heap, isolate, process->caches, read});
}

const struct runtime_reader v8_reader = {
    .id = RUNTIME_JS,
    .title = "JavaScript",
    .markers = (const char *const[]){"v8dbg_off_fp_function", NULL},
    .symbol_prefixes = v8_symbol_prefixes,
    .needs_still_thread = true,
    .attach = attach,
    .detach = detach,
    .read = read_frames,
    .forget_thread = forget_thread,
};
