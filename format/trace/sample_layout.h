/* What the encoder and the decoder of samples must agree on: the parts of a stored sample, and the
 * history that it is stored relative to. "Samples" in docs/format.md specifies the encoding. Only
 * those two files include this. */
#pragma once

#include "format/trace/sample.h"

/* The flags that open a stored sample, and say which parts follow. */
enum {
    PART_PC = 1 << 0,
    PART_STACK = 1 << 1,
    PART_CHAIN = 1 << 2,
    PART_KERNEL = 1 << 3,
    PART_WINDOW_FULL = 1 << 4,
    PART_CPU = 1 << 5,
    PART_WEIGHT = 1 << 6,
    PART_EVENT = 1 << 7,
    PART_32_BIT = 1 << 8,
    PART_ATTRIBUTES = 1 << 9,
    PART_KERNEL_CUT = 1 << 10,
    PART_UNREAD = 1 << 11,
    PART_RUNTIME = 1 << 12,
};

/* The bits that open a stored runtime frame. */
enum {
    FRAME_KIND_MASK = 3,
    FRAME_HAS_SP = 1 << 2,
    FRAME_IS_APART = 1 << 3, /* it does not lie at the lowest address of the frames before it */
    FRAME_BITS = (1 << 4) - 1,
};

/* The lowest address of the runtime frames so far, which were at `low` before `frame`. */
static inline uint64_t runtime_frames_low(uint64_t low, const struct runtime_frame *frame) {
    return frame->sp ? frame->sp : frame->cfa ? frame->cfa : low;
}

/* The fields of struct sample_attributes, in the order in which they are stored. */
static const struct attribute_field {
    enum {
        FIELD_NUMBER,
        FIELD_COUNT,
        FIELD_STRING,
        FIELD_POSITION
    } type;
    size_t offset;
    uint64_t flag; /* the field is stored only if this flag is set; 0 for always */
} attribute_fields[] = {
    {FIELD_NUMBER, offsetof(struct sample_attributes, span)},
    {FIELD_COUNT, offsetof(struct sample_attributes, count)},
    {FIELD_NUMBER, offsetof(struct sample_attributes, flags)},
    {FIELD_STRING, offsetof(struct sample_attributes, operation)},
    {FIELD_NUMBER, offsetof(struct sample_attributes, object_kind), SAMPLE_HAS_OBJECT},
    {FIELD_NUMBER, offsetof(struct sample_attributes, object), SAMPLE_HAS_OBJECT},
    {FIELD_STRING, offsetof(struct sample_attributes, object_name), SAMPLE_HAS_OBJECT},
    {FIELD_POSITION, offsetof(struct sample_attributes, object_base), SAMPLE_HAS_OBJECT_BASE},
    {FIELD_NUMBER, offsetof(struct sample_attributes, object_offset), SAMPLE_HAS_OBJECT_BASE},
};

/* What one thread's next sample is stored relative to: each part, as it was in the thread's last
 * sample that had the part. */
struct thread_history {
    uint64_t cpu;
    position_list kernel;
    position_list chain;
    uint64_t sp;
    uint64_t copied;
    stack_word_list words;
    runtime_frame_list runtime_frames;
};

/* log2 of the word size. */
static inline unsigned word_shift(const struct trace_sample *sample) {
    return sample->is_32_bit ? 2 : 3;
}

static inline struct error *history_of_thread(struct sample_history *history, uint64_t thread,
                                              struct thread_history **found) {
    *found = map_get_pointer(&history->threads, thread, 0);
    if (*found)
        return NULL;
    SCOPED(memory) struct thread_history *added = NULL;
    TRY_ALLOCATE(added, 1);
    TRY(map_put_pointer(&history->threads, thread, 0, added));
    *found = TAKE(added);
    return NULL;
}

static inline uint64_t history_weight(const struct sample_history *history, uint64_t event) {
    uint64_t stored = map_get(&history->weights, event, 0);
    return stored ? stored - 1 : 0;
}

static inline struct error *history_set_weight(struct sample_history *history, uint64_t event,
                                               uint64_t weight) {
    if (weight == UINT64_MAX)
        return error_new("a sample's weight is out of range");
    return map_put(&history->weights, event, 0, weight + 1);
}

/* Predicts the size of a stack copy: a full window keeps its size, and any other keeps its end. */
static inline uint64_t history_expected_copy(const struct thread_history *last, uint64_t sp,
                                             bool window_full) {
    return window_full ? last->copied : last->sp + last->copied - sp;
}

static inline void sample_history_cleanup(struct sample_history *history) {
    size_t position = 0;
    for (struct thread_history *last; (last = map_next_pointer(&history->threads, &position));) {
        array_cleanup(&last->kernel);
        array_cleanup(&last->chain);
        array_cleanup(&last->words);
        array_cleanup(&last->runtime_frames);
        free(last);
    }
    map_cleanup(&history->threads);
    map_cleanup(&history->weights);
    history->time = 0;
}
