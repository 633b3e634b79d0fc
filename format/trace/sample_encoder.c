#include "format/trace/sample_layout.h"

#include <sys/param.h>

enum {
    WORDS_PER_COMPARISON = 32
};

struct error *sample_encoder_intern(struct sample_encoder *encoder, struct code_address address,
                                    uint32_t *position, bool *is_new) {
    uint64_t known = map_get(&encoder->positions, address.module, address.offset);
    *is_new = !known;
    if (!known) {
        known = encoder->addresses.count + 1;
        TRY(array_push(&encoder->addresses, address));
        TRY(array_push(&encoder->stored_as, 0));
        TRY(array_reserve(&encoder->stored, known - encoder->stored.count));
        TRY(map_put(&encoder->positions, address.module, address.offset, known));
    }
    *position = (uint32_t)(known - 1);
    return NULL;
}

void sample_encoder_replace(struct sample_encoder *encoder, uint32_t position,
                            struct code_address address) {
    struct code_address *old = &encoder->addresses.items[position];
    map_remove(&encoder->positions, old->module, old->offset);
    *old = address;
    if (encoder->stored_as.items[position])
        encoder->stored.items[encoder->stored_as.items[position] - 1] = address;
}

stack_word_list sample_encoder_last_words(const struct sample_encoder *encoder, uint64_t thread) {
    const struct thread_history *last = map_get_pointer(&encoder->history.threads, thread, 0);
    return last ? last->words : (stack_word_list){0};
}

/* A reference is 1 + an index into the chunk's list of addresses. The first use of an address is
 * stored as 0, "the next one in the list", which is shorter. */
static uint64_t reference_to(struct sample_encoder *encoder, uint32_t position) {
    uint32_t *stored_as = &encoder->stored_as.items[position];
    if (*stored_as)
        return *stored_as;
    encoder->stored.items[encoder->stored.count++] = encoder->addresses.items[position];
    *stored_as = (uint32_t)encoder->stored.count;
    return 0;
}

/* A stack address is stored relative to `base`, so that equal frames at different depths give equal
 * bytes. */
static void put_value(struct sample_encoder *encoder, uint64_t value, uint64_t base) {
    if (value & VALUE_CODE)
        buffer_put_varint(&encoder->body, reference_to(encoder, (uint32_t)value));
    else
        buffer_put_zigzag(&encoder->body, value - base);
}

static struct error *put_chain(struct sample_encoder *encoder, struct call_chain chain,
                               position_list *last) {
    size_t shared = 0;
    while (shared < chain.count && shared < last->count &&
           chain.entries[shared] == last->items[shared])
        shared++;
    buffer_put_varint(&encoder->body, shared);
    buffer_put_varint(&encoder->body, chain.count - shared);
    last->count = shared;
    for (size_t i = shared; i < chain.count; i++) {
        buffer_put_varint(&encoder->body, reference_to(encoder, chain.entries[i]));
        TRY(array_push(last, chain.entries[i]));
    }
    return NULL;
}

static void put_registers(struct sample_encoder *encoder, const struct trace_sample *sample) {
    uint32_t code_mask = 0;
    for (unsigned i = 0; i < MAX_REGISTERS; i++)
        if (sample->register_mask >> i & 1 && sample->registers[i] & VALUE_CODE)
            code_mask |= 1U << i;
    buffer_put_varint(&encoder->body, sample->register_mask & ~code_mask);
    buffer_put_varint(&encoder->body, code_mask);
    for (unsigned i = 0; i < MAX_REGISTERS; i++)
        if (sample->register_mask >> i & 1)
            put_value(encoder, sample->registers[i], sample->sp);
}

/* Counts the words from index `at` on that have the same address and value as in `old`, the
 * thread's previous stack. It first advances `*old_at` to where they would begin. */
static size_t unchanged_run(const struct trace_sample *sample, size_t at,
                            const stack_word_list *old, size_t *old_at) {
    while (*old_at < old->count && old->items[*old_at].address > sample->words[at].address)
        ++*old_at;
    if (*old_at == old->count)
        return 0;
    const struct stack_word *words = sample->words + at;
    size_t max_run = MIN(sample->word_count - at, old->count - *old_at);
    const struct stack_word *known = old->items + *old_at;
    size_t run = 0;
    /* The outermost run is likely to be long. */
    while (!at && max_run - run >= WORDS_PER_COMPARISON &&
           !memcmp(words + run, known + run, WORDS_PER_COMPARISON * sizeof *words))
        run += WORDS_PER_COMPARISON;
    while (run < max_run && !memcmp(words + run, known + run, sizeof *words))
        run++;
    return run;
}

/* The words are stored as steps, each a new word or a run of unchanged ones. The low two bits of a
 * step tell which. A new word's address is stored as its gap below the previous word, in slots of
 * one word. */
static struct error *put_words(struct sample_encoder *encoder, const struct trace_sample *sample,
                               stack_word_list *old) {
    unsigned shift = word_shift(sample);
    uint64_t upper_slot = (sample->sp + sample->copied) >> shift;
    size_t old_at = 0;
    size_t old_used = 0;
    for (size_t at = 0; at < sample->word_count;) {
        const struct stack_word *word = &sample->words[at];
        size_t run = unchanged_run(sample, at, old, &old_at);
        if (run) {
            buffer_put_varint(&encoder->body, run << 2 | 3);
            buffer_put_varint(&encoder->body, old_at - old_used);
            old_used = old_at += run;
        } else {
            uint64_t gap = upper_slot - (word->address >> shift) - 1;
            buffer_put_varint(&encoder->body, gap << 2 | (word->value & VALUE_CODE ? 1 : 2));
            put_value(encoder, word->value, word->address);
        }
        at += run ? run : 1;
        upper_slot = sample->words[at - 1].address >> shift;
    }
    buffer_put_varint(&encoder->body, 0);

    old->count = 0;
    TRY(array_reserve(old, sample->word_count));
    if (sample->word_count)
        memcpy(old->items, sample->words, sample->word_count * sizeof *old->items);
    old->count = sample->word_count;
    return NULL;
}

static struct error *put_stack(struct sample_encoder *encoder, const struct trace_sample *sample,
                               struct thread_history *last) {
    buffer_put_zigzag(&encoder->body, sample->sp - last->sp);
    buffer_put_zigzag(&encoder->body, sample->copied - history_expected_copy(last, sample->sp,
                                                                             sample->window_full));
    last->sp = sample->sp;
    last->copied = sample->copied;
    TRY(put_words(encoder, sample, &last->words));
    put_registers(encoder, sample);
    return NULL;
}

static void put_attributes(struct sample_encoder *encoder,
                           const struct sample_attributes *attributes) {
    for (size_t i = 0; i < COUNT_OF(attribute_fields); i++) {
        const struct attribute_field *field = &attribute_fields[i];
        const void *value = (const char *)attributes + field->offset;
        if (field->flag & ~attributes->flags)
            continue;
        if (field->type == FIELD_STRING) {
            const char *text = *(const char *const *)value;
            buffer_put(&encoder->body, text, strlen(text) + 1);
        } else if (field->type == FIELD_POSITION) {
            buffer_put_varint(&encoder->body, reference_to(encoder, *(const uint32_t *)value));
        } else {
            buffer_put_varint(&encoder->body, *(const uint64_t *)value);
        }
    }
}

static void put_runtime_frame(struct buffer *body, const struct runtime_frame *frame,
                              uint64_t low) {
    bool is_heap = frame->kind == RUNTIME_FRAME_HEAP;
    uint64_t top = is_heap ? frame->sp : frame->cfa;
    bool is_apart = top != low && (top || !is_heap);
    buffer_put_varint(body, frame->kind | (frame->sp ? FRAME_HAS_SP : 0U) |
                                (is_apart ? FRAME_IS_APART : 0U));
    buffer_put_varint(body, frame->location);
    if (is_apart)
        buffer_put_zigzag(body, top - low);
    if (frame->sp && !is_heap)
        buffer_put_varint(body, frame->cfa - frame->sp);
}

static struct error *put_runtime_part(struct buffer *body, const struct trace_sample *sample,
                                      runtime_frame_list *last) {
    const struct runtime_frame *frames = sample->runtime_frames;
    size_t count = sample->runtime_frame_count;
    size_t shared = 0;
    uint64_t low = 0;
    for (; shared < MIN(count, last->count) &&
           !memcmp(&frames[shared], &last->items[shared], sizeof *frames);
         shared++)
        low = runtime_frames_low(low, &frames[shared]);
    BUFFER_PUT_VARINTS(body, sample->runtime, sample->runtime_gap, shared, count - shared);
    if (count)
        last->count = shared;
    for (size_t i = shared; i < count; i++) {
        put_runtime_frame(body, &frames[i], low);
        low = runtime_frames_low(low, &frames[i]);
        TRY(array_push(last, frames[i]));
    }
    return NULL;
}

static unsigned flags_of(const struct trace_sample *sample, const struct thread_history *last,
                         uint64_t last_weight) {
    unsigned stack = PART_STACK | (sample->window_full ? PART_WINDOW_FULL : 0) |
                     (sample->is_32_bit ? PART_32_BIT : 0) | (sample->unread ? PART_UNREAD : 0);
    return (sample->has_pc ? PART_PC : 0U) | (sample->has_stack ? stack : 0) |
           (sample->chain.count ? PART_CHAIN : 0U) | (sample->kernel.count ? PART_KERNEL : 0U) |
           (sample->kernel_cut ? PART_KERNEL_CUT : 0U) |
           (sample->cpu != last->cpu ? PART_CPU : 0U) |
           (sample->weight != last_weight ? PART_WEIGHT : 0U) | (sample->event ? PART_EVENT : 0U) |
           (sample->has_attributes ? PART_ATTRIBUTES : 0U) | (sample->runtime ? PART_RUNTIME : 0U);
}

struct error *sample_encoder_put(struct sample_encoder *encoder,
                                 const struct trace_sample *sample) {
    struct thread_history *last = NULL;
    TRY(history_of_thread(&encoder->history, sample->thread, &last));
    unsigned flags = flags_of(sample, last, history_weight(&encoder->history, sample->event));
    struct buffer *body = &encoder->body;
    body->size = 0;
    buffer_put_zigzag(body, sample->time - encoder->history.time);
    encoder->history.time = sample->time;
    buffer_put_varint(body, flags);
    buffer_put_varint(body, sample->thread);
    if (flags & PART_CPU)
        buffer_put_varint(body, last->cpu = sample->cpu);
    if (flags & PART_EVENT)
        buffer_put_varint(body, sample->event);
    if (flags & PART_WEIGHT) {
        buffer_put_varint(body, sample->weight);
        TRY(history_set_weight(&encoder->history, sample->event, sample->weight));
    }
    if (flags & PART_CHAIN)
        TRY(put_chain(encoder, sample->chain, &last->chain));
    if (flags & PART_STACK)
        TRY(put_stack(encoder, sample, last));
    if (flags & PART_PC)
        buffer_put_varint(body, reference_to(encoder, sample->pc));
    if (flags & PART_KERNEL)
        TRY(put_chain(encoder, sample->kernel, &last->kernel));
    if (flags & PART_ATTRIBUTES)
        put_attributes(encoder, &sample->attributes);
    if (flags & PART_UNREAD)
        buffer_put_varint(body, sample->unread);
    if (flags & PART_RUNTIME)
        TRY(put_runtime_part(body, sample, &last->runtime_frames));
    TRY(buffer_check(body));
    record_put_framed(&encoder->records, RECORD_SAMPLE, buffer_bytes(body));
    encoder->sample_count++;
    return buffer_check(&encoder->records);
}

/* Each offset is stored as its difference from the previous offset in the same module. */
static struct error *put_addresses(struct sample_encoder *encoder, struct buffer *out) {
    SCOPED(map)
    struct map last_by_module = {0}; /* module id -> 1 + the index of its last address */
    struct buffer *body = &encoder->body;
    body->size = 0;
    buffer_put_varint(body, encoder->stored.count);
    const struct code_address *stored = encoder->stored.items;
    for (size_t i = 0; i < encoder->stored.count; i++)
        buffer_put_varint(body, stored[i].module);
    for (size_t i = 0; i < encoder->stored.count; i++) {
        uint64_t before = map_get(&last_by_module, stored[i].module, 0);
        buffer_put_zigzag(body, stored[i].offset - (before ? stored[before - 1].offset : 0));
        TRY(map_put(&last_by_module, stored[i].module, 0, i + 1));
    }
    record_put_framed(out, RECORD_ADDRESSES, buffer_bytes(body));
    return buffer_check(body);
}

struct error *sample_encoder_finish(struct sample_encoder *encoder, struct buffer *out) {
    if (encoder->sample_count) {
        TRY(put_addresses(encoder, out));
        buffer_put(out, encoder->records.data, encoder->records.size);
    }
    sample_history_cleanup(&encoder->history);
    map_clear(&encoder->positions);
    encoder->addresses.count = encoder->stored_as.count = encoder->stored.count = 0;
    encoder->records.size = 0;
    encoder->sample_count = 0;
    return buffer_check(out);
}

void sample_encoder_cleanup(struct sample_encoder *encoder) {
    sample_history_cleanup(&encoder->history);
    map_cleanup(&encoder->positions);
    array_cleanup(&encoder->addresses);
    array_cleanup(&encoder->stored_as);
    array_cleanup(&encoder->stored);
    buffer_cleanup(&encoder->records);
    buffer_cleanup(&encoder->body);
}
