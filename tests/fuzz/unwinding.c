/* Fuzzes call frame information: its entries, rows and expressions, and the unwinder that follows
 * them. Also the machine code from which rows are worked out. */
#include "finalize/cfi/code_rules.h"
#include "finalize/unwind/expression.h"
#include "finalize/unwind/paths.h"
#include "finalize/unwind/rule_cache.h"
#include "finalize/unwind/unwinder.h"
#include "tests/fuzz/targets.h"
#include "tests/unit/fixtures.h"

struct fixture {
    struct unwind_tables tables;
    struct rule_cache rules;
    struct sample_decoder decoder;
    const struct architecture *architecture;
};

static void fixture_cleanup(struct fixture *fixture) {
    unwind_tables_cleanup(&fixture->tables);
    rule_cache_cleanup(&fixture->rules);
    sample_decoder_cleanup(&fixture->decoder);
}

static bool read_fake_value(void *context, uint64_t key, uint64_t *value) {
    (void)context;
    *value = key * UINT64_C(0x9e3779b97f4a7c15);
    return key % 64 != 63;
}

static struct error *find_rule(void *context, struct unwound_frame frame,
                               const struct unwind_rule **rule) {
    struct fixture *fixture = context;
    uint64_t address = fixture->decoder.addresses.items[frame.position].offset;
    if ((*rule = rule_cache_find(&fixture->rules, frame.is_return, address)))
        return NULL;
    struct unwind_rule *made = NULL;
    TRY(unwind_tables_rule(&fixture->tables, fixture->architecture,
                           (struct frame_address){address, frame.is_return}, &made));
    return rule_cache_add(&fixture->rules, frame.is_return, address, made, rule);
}

static struct error *find_fake_frame_size(void *context, struct unwound_frame frame,
                                          int32_t *size) {
    (void)context;
    *size = frame.position % 2 ? -1 : 16;
    return NULL;
}

static enum call_evidence find_call(void *context, uint32_t position) {
    struct fixture *fixture = context;
    return unwind_tables_call_before(&fixture->tables, fixture->architecture,
                                     fixture->decoder.addresses.items[position].offset);
}

static enum interpreter_match find_fake_interpreter(void *context, struct unwound_frame frame) {
    (void)context;
    return frame.position % (INTERPRETER_FUNCTION + 1);
}

static bool is_same(const struct unwound_stack *left, const struct unwound_stack *right) {
    bool same = left->frames.count == right->frames.count && left->ending == right->ending;
    for (size_t i = 0; same && i < left->frames.count; i++)
        same = left->frames.items[i].position == right->frames.items[i].position &&
               unwound_frame_sp(left->frames.items[i]) == unwound_frame_sp(right->frames.items[i]);
    return same;
}

/* The fast path must give what the general path gives. */
static void unwind_on_both_paths(struct unwinder *unwinder, const struct trace_sample *sample) {
    struct unwound_stack fast = {0};
    struct unwound_stack general = {0};
    must(unwinder_run(unwinder, sample, &fast));
    struct fast_step *steps = TAKE(unwinder->fast_steps);
    must(unwinder_run(unwinder, sample, &general));
    unwinder->fast_steps = steps;
    must(is_same(&fast, &general) ? NULL : error_new("the fast and the general path disagree"));
    unwound_stack_cleanup(&fast);
    unwound_stack_cleanup(&general);
}

static struct error *unwind_all(struct fixture *fixture, struct bytes samples, bool is_32_bit) {
    TRY(sample_decoder_begin(&fixture->decoder, samples));
    SCOPED(memory) struct fast_step *steps = NULL;
    SCOPED(memory) uint8_t *types = NULL;
    TRY_ALLOCATE(types, fixture->decoder.addresses.count);
    TRY_ALLOCATE(steps, 2 * fixture->decoder.addresses.count);
    struct unwinder unwinder = {
        fixture->architecture, CALL_GRAPH_DWARF, &fixture->decoder.addresses, types,   find_rule,
        find_fake_frame_size,  find_call,        find_fake_interpreter,       fixture, steps};
    struct trace_sample sample = {0};
    for (bool found = true; found;) {
        TRY(sample_decoder_next(&fixture->decoder, &sample, &found));
        if (found && sample.is_32_bit == is_32_bit)
            unwind_on_both_paths(&unwinder, &sample);
    }
    return NULL;
}

/* The input is a byte that picks the architecture and the section's kind, the section's address,
 * and then three parts: an expression, the section, and encoded samples. */
void fuzz_cfi(struct bytes input) {
    struct cursor cursor = cursor_over(input);
    uint8_t style = cursor_u8(&cursor);
    bool is_32_bit = style % 3 == 2;
    SCOPED(fixture) struct fixture fixture = {0};
    fixture.architecture = architecture_find(style % 3 == 1 ? "aarch64" : "x86_64", is_32_bit);
    uint8_t word_size = fixture.architecture->word_size;
    uint64_t address = cursor_u64(&cursor);
    (void)expression_evaluate(
        take_part(&cursor),
        &(struct expression_reader){NULL, read_fake_value, read_fake_value, word_size},
        style & 0x40 ? &address : NULL, &(uint64_t){0});
    fixture.tables.found = true;
    fixture.tables.machine = fixture.architecture->elf_machine;
    must(cfi_index(&fixture.tables.eh_frame,
                   (struct cfi_section){take_part(&cursor), address, word_size, style < 0x80}));
    const struct cfi *cfi = &fixture.tables.eh_frame;
    for (size_t i = 0; i < cfi->entries.count && i < 16; i++)
        (void)cfi_row_at(cfi, &cfi->entries.items[i], cfi->entries.items[i].end - 1,
                         &(struct cfi_row){0});
    error_destroy(unwind_all(&fixture, take_part(&cursor), is_32_bit));
}

/* The input is a byte that picks the architecture, the code's address, and then two parts: the
 * code, which no table covers, and encoded samples. */
void fuzz_code(struct bytes input) {
    const size_t max_queries = 32;
    struct cursor cursor = cursor_over(input);
    uint8_t style = cursor_u8(&cursor);
    bool is_32_bit = style % 3 == 2;
    uint64_t address = cursor_u32(&cursor);
    struct bytes code = take_part(&cursor);
    SCOPED(memory) uint8_t *copy = exact_copy(code);
    SCOPED(fixture) struct fixture fixture = {0};
    fixture.architecture = architecture_find(style % 3 == 1 ? "aarch64" : "x86_64", is_32_bit);
    fixture.tables.found = true;
    fixture.tables.machine = fixture.architecture->elf_machine;
    must(function_cache_create(&fixture.tables.functions));
    must(array_push(&fixture.tables.code.pieces, (struct code_piece){address, {copy, code.size}}));
    for (size_t at = 0; at < code.size; at += 1 + code.size / max_queries) {
        for (int is_return = 0; is_return < 2; is_return++) {
            SCOPED(memory) struct unwind_rule *rule = NULL;
            must(unwind_tables_rule(&fixture.tables, fixture.architecture,
                                    (struct frame_address){address + at, is_return}, &rule));
        }
    }
    error_destroy(unwind_all(&fixture, take_part(&cursor), is_32_bit));
}
