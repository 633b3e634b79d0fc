/* Recognizes the version and the build of CPython in a process, and reads its basic objects. */
#pragma once

#include "collect/runtimes/python/offsets.h"
#include "collect/runtimes/reader/runtime.h"

enum {
    MAX_PYTHON_FRAME_OFFSET = 120,
    MAX_PYTHON_CODE_OFFSET = 248,
    PYTHON_TEXT_SIZE = 4096,
};

struct python_layout {
    unsigned minor; /* of the version */
    bool is_free_threaded;
    uint64_t runtime;                /* the address of _PyRuntime */
    uint64_t evaluator;              /* that of _PyEval_EvalFrameDefault */
    uint16_t offsets[PYTHON_FIELDS]; /* in bytes; those of frames and code are within the limits */
};

enum attach_outcome python_layout_learn(const struct runtime_image *image,
                                        struct target_memory *memory, struct python_layout *layout,
                                        char problem[RUNTIME_PROBLEM_SIZE]);

/* A process's objects at one sample. */
struct python_heap {
    const struct python_layout *layout;
    struct target_memory *memory;
};

static inline uint64_t python_number(struct python_heap heap, uint64_t object,
                                     enum python_field field, size_t size) {
    return object ? target_number(heap.memory, object + heap.layout->offsets[field], size) : 0;
}

/* A member of 64 bits. It is 0 if `object` is, or if it cannot be read. */
static inline uint64_t python_word(struct python_heap heap, uint64_t object,
                                   enum python_field field) {
    return python_number(heap, object, field, sizeof(uint64_t));
}

static inline uint64_t python_root_cframe(struct python_heap heap, uint64_t thread_state) {
    return thread_state + heap.layout->offsets[THREAD_ROOT_CFRAME];
}

/* `name` is the type's exact name, of less than 16 bytes. */
bool python_has_type(struct python_heap heap, uint64_t object, const char *name);

/* Converts a string to UTF-8, and cuts it to fit. A byte of a path that Python could not decode
 * becomes that byte again. `contents` gets where the characters lie, with the terminator. */
bool python_read_text(struct python_heap heap, uint64_t string, char text[PYTHON_TEXT_SIZE],
                      struct target_range *contents);
