/* Random samples through the encoder and the decoder, intact and damaged. */
#include "format/trace/sample.h"
#include "tests/unit/fixtures.h"
#include "tests/unit/testing.h"

#include <inttypes.h>

enum {
    SLOTS = 24,
    ADDRESSES = 40,
    MAX_CHAIN = 6
};

struct example {
    struct trace_sample sample;
    struct stack_word words[SLOTS];
    uint32_t chains[2][MAX_CHAIN];
    struct runtime_frame runtime_frames[MAX_CHAIN];
};

struct batch {
    struct code_address addresses[ADDRESSES]; /* by the encoder's positions */
    struct example *examples;
    struct buffer stored;
};

static void batch_cleanup(struct batch *batch) {
    free(batch->examples);
    buffer_cleanup(&batch->stored);
}

/* Mostly `usual`, so that samples have something in common. */
static uint64_t vary(uint64_t usual, uint64_t limit) {
    return random_below(4) ? usual : random_below(limit);
}

static struct call_chain make_chain(uint32_t *entries) {
    size_t count = random_below(MAX_CHAIN + 1);
    for (size_t i = 0; i < count; i++)
        entries[i] = (uint32_t)vary(i, ADDRESSES);
    return (struct call_chain){entries, count};
}

static uint64_t make_value(uint64_t slot, uint64_t top) {
    return vary(slot % 2, 2) ? VALUE_CODE | vary(slot, ADDRESSES) : top - vary(slot, 4096);
}

static void make_stack(struct example *example) {
    struct trace_sample *sample = &example->sample;
    sample->has_stack = true;
    sample->is_32_bit = vary(sample->thread == 1, 2);
    sample->window_full = random_below(2);
    sample->unread = vary(UNREAD_NONE, 200);
    uint64_t size = sample->is_32_bit ? 4 : 8;
    uint64_t top = 0xffff0000 - 8 * vary(0, 4);
    uint64_t slots = random_below(SLOTS + 1);
    sample->copied = slots * size + vary(0, size);
    sample->sp = top - sample->copied;
    sample->words = example->words;
    for (uint64_t slot = 1; slot <= slots; slot++)
        if (vary(slot % 3, 2))
            example->words[sample->word_count++] =
                (struct stack_word){top - slot * size, make_value(slot, top)};
    sample->register_mask = (uint32_t)(random_word() & random_word() >> 32);
    for (uint64_t i = 0; i < MAX_REGISTERS; i++)
        sample->registers[i] = make_value(i, top);
}

static void make_attributes(struct trace_sample *sample) {
    static const char *const texts[] = {"", "futex", "pipe:[7]"};
    sample->has_attributes = true;
    sample->has_pc &= vary(1, 2); /* it may have no address at all */
    sample->attributes = (struct sample_attributes){
        .span = vary(1000, UINT64_MAX),
        .count = vary(1, UINT32_MAX),
        .flags = random_below(2ULL * SAMPLE_OBJECT_IS_FIFO),
        .operation = texts[random_below(COUNT_OF(texts))],
        .object_kind = random_below(4),
        .object = vary(3, UINT64_MAX),
        .object_name = texts[random_below(COUNT_OF(texts))],
        .object_base = (uint32_t)random_below(ADDRESSES),
        .object_offset = random_below(UINT32_MAX),
    };
}

static void make_runtime_part(struct example *example) {
    struct trace_sample *sample = &example->sample;
    sample->runtime = 1 + vary(0, 200);
    sample->runtime_gap = vary(RUNTIME_GAP_NONE, 200);
    sample->runtime_frames = example->runtime_frames;
    sample->runtime_frame_count = random_below(MAX_CHAIN + 1);
    for (uint64_t i = 0; i < sample->runtime_frame_count; i++) {
        uint32_t kind = (uint32_t)vary(sample->thread % 2, RUNTIME_FRAME_NO_RECORD + 1);
        uint64_t top = 0x7f0000 - 64 * vary(i, MAX_CHAIN);
        example->runtime_frames[i] =
            (struct runtime_frame){(uint32_t)vary(i, UINT32_MAX), kind,
                                   vary(1, 2) ? top - vary(64, 100) : 0, kind ? top : 0};
    }
}

static void make_batch(struct sample_encoder *encoder, size_t count, struct batch *batch) {
    for (uint32_t i = 0; i < ADDRESSES; i++) {
        uint32_t position = 0;
        bool is_new = false;
        batch->addresses[i] = (struct code_address){random_below(4), random_word()};
        assert_succeeds(sample_encoder_intern(encoder, batch->addresses[i], &position, &is_new));
        assert_true(is_new && position == i);
    }
    batch->examples = calloc(count, sizeof *batch->examples);
    if (!batch->examples)
        FAIL("%s", "out of memory");
    for (size_t i = 0; i < count; i++) {
        struct example *example = &batch->examples[i];
        struct trace_sample *sample = &example->sample;
        sample->time = vary(i * 1000, UINT64_MAX);
        sample->thread = 1 + random_below(3);
        sample->cpu = vary(0, 1000);
        sample->event = vary(0, 3);
        sample->weight = vary(997, UINT64_MAX);
        sample->kernel = make_chain(example->chains[0]);
        sample->chain = make_chain(example->chains[1]);
        sample->has_pc = !sample->kernel.count || vary(1, 2);
        sample->pc = (uint32_t)random_below(ADDRESSES);
        if (vary(1, 2))
            make_stack(example);
        if (!random_below(3))
            make_attributes(sample);
        if (random_below(2))
            make_runtime_part(example);
        assert_succeeds(sample_encoder_put(encoder, sample));
    }
    assert_succeeds(sample_encoder_finish(encoder, &batch->stored));
}

/* Spells a sample out with addresses for positions, and checks what the decoder promises. */
struct spelling {
    const struct code_address *addresses;
    size_t count;
    struct buffer text;
};

static void spelling_cleanup(struct spelling *spelling) {
    buffer_cleanup(&spelling->text);
}

static void spell_value(struct spelling *spelling, uint64_t value) {
    if (value & VALUE_CODE) {
        assert_true((value & ~VALUE_CODE) < spelling->count);
        buffer_put(&spelling->text, &spelling->addresses[(uint32_t)value],
                   sizeof(struct code_address));
    } else {
        buffer_put_fixed(&spelling->text, 8, value);
    }
}

static void spell_chain(struct spelling *spelling, struct call_chain chain) {
    buffer_put_varint(&spelling->text, chain.count);
    for (size_t i = 0; i < chain.count; i++)
        spell_value(spelling, VALUE_CODE | chain.entries[i]);
}

static void spell_attributes(struct spelling *spelling,
                             const struct sample_attributes *attributes) {
    buffer_printf(&spelling->text, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %s;", attributes->span,
                  attributes->count, attributes->flags, attributes->operation);
    if (attributes->flags & SAMPLE_HAS_OBJECT)
        buffer_printf(&spelling->text, "%" PRIu64 " %" PRIu64 " %s;", attributes->object_kind,
                      attributes->object, attributes->object_name);
    if (attributes->flags & SAMPLE_HAS_OBJECT_BASE) {
        spell_value(spelling, VALUE_CODE | attributes->object_base);
        buffer_put_varint(&spelling->text, attributes->object_offset);
    }
}

static void spell(struct spelling *spelling, const struct trace_sample *sample) {
    const uint64_t plain[] = {sample->time,
                              sample->thread,
                              sample->cpu,
                              sample->event,
                              sample->weight,
                              sample->has_pc,
                              sample->has_stack,
                              sample->has_attributes,
                              sample->runtime,
                              sample->runtime_gap,
                              sample->runtime_frame_count};
    buffer_put(&spelling->text, plain, sizeof plain);
    for (size_t i = 0; i < sample->runtime_frame_count; i++)
        buffer_put(&spelling->text, &sample->runtime_frames[i], sizeof(struct runtime_frame));
    spell_chain(spelling, sample->kernel);
    spell_chain(spelling, sample->chain);
    if (sample->has_pc)
        spell_value(spelling, VALUE_CODE | sample->pc);
    if (sample->has_attributes)
        spell_attributes(spelling, &sample->attributes);
    if (!sample->has_stack)
        return;
    const uint64_t stack[] = {sample->is_32_bit, sample->window_full,   sample->sp,
                              sample->copied,    sample->register_mask, sample->unread};
    buffer_put(&spelling->text, stack, sizeof stack);
    for (unsigned i = 0; i < MAX_REGISTERS; i++)
        if (sample->register_mask >> i & 1)
            spell_value(spelling, sample->registers[i]);
    for (size_t i = 0; i < sample->word_count; i++) {
        assert_true(!i || sample->words[i].address < sample->words[i - 1].address);
        buffer_put_fixed(&spelling->text, 8, sample->words[i].address);
        spell_value(spelling, sample->words[i].value);
    }
}

/* Spells out samples until the end or an error. */
static struct error *decode(struct bytes stored, struct spelling *spelling) {
    SCOPED(memory) uint8_t *copy = exact_copy(stored);
    SCOPED(sample_decoder) struct sample_decoder decoder = {0};
    TRY(sample_decoder_begin(&decoder, (struct bytes){copy, stored.size}));
    spelling->addresses = decoder.addresses.items;
    spelling->count = decoder.addresses.count;
    for (;;) {
        struct trace_sample sample = {0};
        bool found = false;
        TRY(sample_decoder_next(&decoder, &sample, &found));
        if (!found)
            return NULL;
        spell(spelling, &sample);
    }
}

TEST(samples_come_back_chunk_after_chunk) {
    SCOPED(sample_encoder) struct sample_encoder encoder = {0};
    for (size_t count = 1; count < 5000; count *= 4) {
        SCOPED(batch) struct batch batch = {0};
        make_batch(&encoder, count, &batch);
        SCOPED(spelling) struct spelling wanted = {batch.addresses, ADDRESSES};
        SCOPED(spelling) struct spelling got = {0};
        for (size_t i = 0; i < count; i++)
            spell(&wanted, &batch.examples[i].sample);
        assert_succeeds(decode(buffer_bytes(&batch.stored), &got));
        assert_true(bytes_equal(buffer_bytes(&got.text), buffer_bytes(&wanted.text)));
    }
}

TEST(a_cut_leaves_the_samples_before_it) {
    SCOPED(sample_encoder) struct sample_encoder encoder = {0};
    SCOPED(batch) struct batch batch = {0};
    SCOPED(spelling) struct spelling whole = {0};
    make_batch(&encoder, 20, &batch);
    assert_succeeds(decode(buffer_bytes(&batch.stored), &whole));
    size_t clean_cuts = 0;
    for (size_t size = 1; size < batch.stored.size; size++) {
        SCOPED(spelling) struct spelling got = {0};
        struct error *error = decode((struct bytes){batch.stored.data, size}, &got);
        clean_cuts += !error;
        if (error)
            assert_fails_with(error, "the data ends early");
        if (got.text.size >= whole.text.size || !whole.text.data)
            FAIL("%s", "a cut lost nothing");
        assert_true(
            bytes_equal(buffer_bytes(&got.text), (struct bytes){whole.text.data, got.text.size}));
    }
    assert_int_equal(clean_cuts, 20); /* one before each sample */
}

TEST(a_flipped_bit_gives_an_error_or_usable_samples) {
    SCOPED(sample_encoder) struct sample_encoder encoder = {0};
    SCOPED(batch) struct batch batch = {0};
    make_batch(&encoder, 20, &batch);
    for (size_t bit = 0; bit < 8 * batch.stored.size; bit++) {
        SCOPED(spelling) struct spelling got = {0};
        batch.stored.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
        struct error *error = decode(buffer_bytes(&batch.stored), &got);
        if (error)
            assert_fails_with(error, " at byte ");
        batch.stored.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_come_back_chunk_after_chunk),
        cmocka_unit_test(a_cut_leaves_the_samples_before_it),
        cmocka_unit_test(a_flipped_bit_gives_an_error_or_usable_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
