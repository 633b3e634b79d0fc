#include "format/trace/sample_layout.h"

#include <sys/param.h>

static struct error *read_addresses(struct sample_decoder *decoder, struct cursor *body) {
    size_t count = (size_t)cursor_bounded(body, cursor_left(body) / 2);
    TRY(array_reserve(&decoder->addresses, count));
    struct code_address *addresses = decoder->addresses.items;
    for (size_t i = 0; i < count; i++)
        addresses[i].module = cursor_varint(body);
    SCOPED(map)
    struct map last_by_module = {0}; /* module id -> 1 + the index of its last address */
    for (size_t i = 0; i < count; i++) {
        uint64_t before = map_get(&last_by_module, addresses[i].module, 0);
        addresses[i].offset = cursor_zigzag(body) + (before ? addresses[before - 1].offset : 0);
        TRY(map_put(&last_by_module, addresses[i].module, 0, i + 1));
    }
    decoder->addresses.count = count;
    return error_context(cursor_check(body), "in its addresses");
}

/* Moves to the next record of a type, skipping others. */
static bool next_record(struct cursor *cursor, enum record_type type, struct cursor *body) {
    while (cursor_left(cursor)) {
        uint64_t found = cursor_varint(cursor);
        *body = cursor_over(cursor_sized(cursor));
        if (found == type)
            return !cursor->problem;
    }
    return false;
}

struct error *sample_decoder_begin(struct sample_decoder *decoder, struct bytes records) {
    sample_decoder_cleanup(decoder);
    decoder->cursor = cursor_over(records);
    struct cursor body;
    if (next_record(&decoder->cursor, RECORD_ADDRESSES, &body))
        return read_addresses(decoder, &body);
    return cursor_check(&decoder->cursor);
}

static inline uint32_t read_position(struct sample_decoder *decoder, struct cursor *body) {
    uint64_t reference = cursor_bounded(body, decoder->addresses_used);
    if (reference)
        return (uint32_t)(reference - 1);
    if (decoder->addresses_used < decoder->addresses.count)
        return decoder->addresses_used++;
    cursor_fail(body, "an address is not in the list");
    return 0;
}

static inline uint64_t read_value(struct sample_decoder *decoder, struct cursor *body, bool is_code,
                                  uint64_t base) {
    return is_code ? VALUE_CODE | read_position(decoder, body)
                   : (base + cursor_zigzag(body)) & ~VALUE_CODE;
}

static struct error *read_chain(struct sample_decoder *decoder, struct cursor *body,
                                position_list *last, struct call_chain *chain) {
    last->count = (size_t)cursor_bounded(body, last->count);
    size_t added = (size_t)cursor_bounded(body, MAX_CHAIN_ENTRIES - last->count);
    TRY(array_reserve(last, added));
    for (size_t i = 0; i < added; i++)
        last->items[last->count++] = read_position(decoder, body);
    *chain = (struct call_chain){last->items, last->count};
    return NULL;
}

static struct error *read_words(struct sample_decoder *decoder, struct cursor *body,
                                struct trace_sample *sample, stack_word_list *old) {
    stack_word_list *words = &decoder->spare;
    words->count = 0;
    /* A step takes at least two bytes, and no old word is taken twice. */
    TRY(array_reserve(words,
                      old->count + MIN(cursor_left(body) / 2, (size_t)MAX_SAMPLE_WORDS) + 1));
    struct stack_word *next = words->items;
    unsigned shift = word_shift(sample);
    uint64_t upper_slot = (sample->sp + sample->copied) >> shift;
    size_t old_at = 0;
    for (uint64_t step; (step = cursor_varint(body));) {
        uint64_t amount = step >> 2;
        if ((step & 3) == 3) {
            old_at += (size_t)cursor_bounded(body, old->count - old_at);
            if (!amount || amount > old->count - old_at ||
                old->items[old_at].address >> shift >= upper_slot) {
                cursor_fail(body, "a run of words is out of place");
                break;
            }
            next = mempcpy(next, old->items + old_at, (size_t)amount * sizeof *next);
            old_at += (size_t)amount;
            upper_slot = old->items[old_at - 1].address >> shift;
        } else if (step & 3 && amount < upper_slot) {
            upper_slot -= amount + 1;
            next->address = upper_slot << shift;
            next->value = read_value(decoder, body, step & 1, upper_slot << shift);
            next++;
        } else {
            cursor_fail(body, "a word is out of place");
        }
        if (next - words->items > MAX_SAMPLE_WORDS)
            cursor_fail(body, "a stack has too many words");
    }
    words->count = (size_t)(next - words->items);
    stack_word_list decoded = *words;
    *words = *old;
    *old = decoded;
    sample->words = decoded.items;
    sample->word_count = decoded.count;
    return NULL;
}

static struct error *read_stack(struct sample_decoder *decoder, struct cursor *body,
                                struct trace_sample *sample, struct thread_history *last) {
    sample->sp = last->sp + cursor_zigzag(body);
    sample->copied =
        history_expected_copy(last, sample->sp, sample->window_full) + cursor_zigzag(body);
    if ((sample->sp | sample->copied | (sample->sp + sample->copied)) & VALUE_CODE)
        cursor_fail(body, "a stack lies outside the address space");
    last->sp = sample->sp;
    last->copied = sample->copied;
    TRY(read_words(decoder, body, sample, &last->words));

    uint32_t stack_mask = (uint32_t)cursor_bounded(body, UINT32_MAX);
    uint32_t code_mask = (uint32_t)cursor_bounded(body, UINT32_MAX);
    sample->register_mask = stack_mask | code_mask;
    for (uint32_t left = sample->register_mask; left; left &= left - 1) {
        int i = __builtin_ctz(left);
        sample->registers[i] = read_value(decoder, body, code_mask >> i & 1, sample->sp);
    }
    return NULL;
}

static void read_attributes(struct sample_decoder *decoder, struct cursor *body,
                            struct sample_attributes *attributes) {
    for (size_t i = 0; i < COUNT_OF(attribute_fields); i++) {
        const struct attribute_field *field = &attribute_fields[i];
        void *value = (char *)attributes + field->offset;
        bool present = !(field->flag & ~attributes->flags);
        uint64_t max = field->type == FIELD_COUNT ? UINT32_MAX : UINT64_MAX;
        if (field->type == FIELD_STRING)
            *(const char **)value = present ? cursor_string(body) : "";
        else if (field->type == FIELD_POSITION)
            *(uint32_t *)value = present ? read_position(decoder, body) : 0;
        else
            *(uint64_t *)value = present ? cursor_bounded(body, max) : 0;
    }
}

static struct runtime_frame read_runtime_frame(struct cursor *body, uint64_t low) {
    uint64_t bits = cursor_bounded(body, FRAME_BITS);
    struct runtime_frame frame = {(uint32_t)cursor_bounded(body, UINT32_MAX),
                                  bits & FRAME_KIND_MASK};
    uint64_t top = low + (bits & FRAME_IS_APART ? cursor_zigzag(body) : 0);
    bool is_heap = frame.kind == RUNTIME_FRAME_HEAP;
    frame.cfa = is_heap ? 0 : top;
    if (bits & FRAME_HAS_SP)
        frame.sp = top - (is_heap ? 0 : cursor_bounded(body, top));
    if (top & VALUE_CODE || frame.kind > RUNTIME_FRAME_NO_RECORD)
        cursor_fail(body, "a runtime's frame is malformed");
    return frame;
}

static struct error *read_runtime_part(struct cursor *body, struct trace_sample *sample,
                                       runtime_frame_list *last) {
    sample->runtime = cursor_varint(body);
    sample->runtime_gap = cursor_varint(body);
    size_t shared = (size_t)cursor_bounded(body, last->count);
    size_t added = (size_t)cursor_bounded(body, MAX_RUNTIME_FRAMES - shared);
    if (!(sample->runtime_frame_count = shared + added))
        return NULL;
    uint64_t low = 0;
    for (size_t i = shared; !low && i--;)
        low = runtime_frames_low(0, &last->items[i]);
    last->count = shared;
    TRY(array_reserve(last, added));
    for (; added; added--) {
        last->items[last->count] = read_runtime_frame(body, low);
        low = runtime_frames_low(low, &last->items[last->count++]);
    }
    sample->runtime_frames = last->items;
    return NULL;
}

static struct error *read_sample(struct sample_decoder *decoder, struct cursor *body,
                                 struct trace_sample *sample) {
    sample->time = decoder->history.time += cursor_zigzag(body);
    uint64_t flags = cursor_varint(body);
    sample->thread = cursor_varint(body);
    struct thread_history *last = NULL;
    TRY(history_of_thread(&decoder->history, sample->thread, &last));
    if (flags & PART_CPU)
        last->cpu = cursor_bounded(body, UINT32_MAX);
    sample->cpu = last->cpu;
    sample->event = flags & PART_EVENT ? cursor_varint(body) : 0;
    if (flags & PART_WEIGHT)
        TRY(history_set_weight(&decoder->history, sample->event, cursor_varint(body)));
    sample->weight = history_weight(&decoder->history, sample->event);

    sample->has_pc = flags & PART_PC;
    sample->has_stack = flags & PART_STACK;
    sample->window_full = flags & PART_WINDOW_FULL;
    sample->kernel_cut = flags & PART_KERNEL_CUT;
    sample->is_32_bit = flags & PART_32_BIT;
    sample->chain = sample->kernel = (struct call_chain){0};
    sample->register_mask = 0;
    sample->word_count = 0;
    if (flags & PART_CHAIN)
        TRY(read_chain(decoder, body, &last->chain, &sample->chain));
    if (sample->has_stack)
        TRY(read_stack(decoder, body, sample, last));
    if (sample->has_pc)
        sample->pc = read_position(decoder, body);
    if (flags & PART_KERNEL)
        TRY(read_chain(decoder, body, &last->kernel, &sample->kernel));
    sample->has_attributes = flags & PART_ATTRIBUTES;
    if (sample->has_attributes)
        read_attributes(decoder, body, &sample->attributes);
    else if (!sample->has_pc && !sample->kernel.count)
        cursor_fail(body, "a sample has no address");
    sample->unread = flags & PART_UNREAD ? cursor_varint(body) : UNREAD_NONE;
    sample->runtime = sample->runtime_gap = sample->runtime_frame_count = 0;
    if (flags & PART_RUNTIME)
        TRY(read_runtime_part(body, sample, &last->runtime_frames));
    return error_context(cursor_check(body), "in a sample");
}

struct error *sample_decoder_next(struct sample_decoder *decoder, struct trace_sample *sample,
                                  bool *found) {
    struct cursor body;
    *found = next_record(&decoder->cursor, RECORD_SAMPLE, &body);
    return *found ? read_sample(decoder, &body, sample) : cursor_check(&decoder->cursor);
}

void sample_decoder_cleanup(struct sample_decoder *decoder) {
    array_cleanup(&decoder->addresses);
    array_cleanup(&decoder->spare);
    sample_history_cleanup(&decoder->history);
    *decoder = (struct sample_decoder){0};
}
