/* The step out of JIT code: at each instruction of Python's trampolines, and by a stored row. */
#include "finalize/unwind/jit_rules.h"
#include "tests/unit/fixtures.h"
#include "tests/unit/testing.h"

enum {
    CFA = 0x7000100, /* the caller's sp */
    CODE = 0x1000,
};

/* Positions of code addresses, as values. */
#define OWN_PC (VALUE_CODE | 0)
#define CALLER (VALUE_CODE | 1)
#define OUTER_CALLER (VALUE_CODE | 2)

/* A frame of JIT code. Values that are 0 are not known. */
struct jit_frame {
    const char *where;
    bool is_return;
    uint64_t sp;
    uint64_t fp;
    uint64_t link;
};

/* Wherever the frame is, the slots below the CFA hold the caller's fp and the return address, and
 * the caller's own frame record lies at the CFA. */
static void assert_steps_to_caller(const char *machine, const struct trace_symbol *symbol,
                                   struct jit_frame frame, uint64_t callers_fp) {
    const struct architecture *architecture = architecture_find(machine, false);
    static struct code_address code[] = {{1, CODE}, {2, 1}, {2, 2}};
    const struct stack_word words[] = {
        {CFA + 8, OUTER_CALLER}, {CFA, CFA + 0x80}, {CFA - 8, CALLER}, {CFA - 16, CFA}};
    struct trace_sample sample = {.has_stack = true,
                                  .sp = CFA - 16,
                                  .copied = 0x100,
                                  .words = words,
                                  .word_count = COUNT_OF(words)};
    struct walk walk = {architecture, &sample, &(code_address_list){code, COUNT_OF(code)}};
    walk.frame.interrupted = !frame.is_return;
    const uint64_t registers[][2] = {{architecture->sp, frame.sp},
                                     {architecture->fp, frame.fp},
                                     {architecture->link, frame.link}};
    for (size_t i = 0; i < COUNT_OF(registers); i++) {
        if (registers[i][1]) {
            walk.frame.values[registers[i][0]] = registers[i][1];
            walk.frame.known |= 1U << registers[i][0];
        }
    }

    SCOPED(symbol_map) struct symbol_map symbols = {.is_jit = true};
    assert_succeeds(symbol_map_add(&symbols, symbol));
    symbol_map_finish(&symbols);
    SCOPED(rule_cache) struct rule_cache cache = {0};
    const struct unwind_rule *rule = NULL;
    assert_succeeds(jit_rule_find(
        &cache, (struct jit_rule_query){&symbols, architecture, {CODE + 1, frame.is_return}}, &rule,
        &(bool){false}));
    uint64_t sp = 0;
    uint64_t fp = 0;
    if (rule->jit_step == JIT_STEP_BY_FP || jit_rule_step(&walk, rule) != STEP_DONE)
        FAIL("no step %s", frame.where);
    (void)walk_register(&walk, architecture->sp, &sp);
    (void)walk_register(&walk, architecture->fp, &fp);
    if ((VALUE_CODE | walk.frame.pc) != CALLER || sp != CFA || fp != callers_fp)
        FAIL("a wrong caller %s", frame.where);
}

static const struct trace_symbol trampoline = {1, CODE, 16, .name = "py::f:/a.py"};

TEST(a_trampoline_that_leaves_rbp_alone) {
    static const struct jit_frame frames[] = {
        {"at sub and ret", false, CFA - 8},
        {"at call and add", false, CFA - 16},
        {"as a caller", true, CFA - 16},
    };
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        struct jit_frame frame = frames[i];
        assert_steps_to_caller("x86_64", &trampoline, frame, 0);
        frame.fp = CFA + 0x40;
        assert_steps_to_caller("x86_64", &trampoline, frame, CFA + 0x40);
    }
}

TEST(a_trampoline_that_pushes_rbp) {
    static const struct jit_frame frames[] = {
        {"at push and ret", false, CFA - 8, CFA},
        {"at mov", false, CFA - 16, CFA},
        {"at call and pop", false, CFA - 16, CFA - 16},
        {"as a caller", true, CFA - 16, CFA - 16},
    };
    for (size_t i = 0; i < COUNT_OF(frames); i++)
        assert_steps_to_caller("x86_64", &trampoline, frames[i], CFA);
}

TEST(a_trampoline_of_aarch64) {
    static const struct jit_frame frames[] = {
        {"at stp and ret", false, CFA, CFA, CALLER},
        {"at mov", false, CFA - 16, CFA, CALLER},
        {"at blr", false, CFA - 16, CFA - 16, CALLER},
        {"at ldp", false, CFA - 16, CFA - 16, OWN_PC},
        {"as a caller", true, CFA - 16, CFA - 16},
        {"as a caller that was found by fp", true, 0, CFA - 16},
    };
    for (size_t i = 0; i < COUNT_OF(frames); i++)
        assert_steps_to_caller("aarch64", &trampoline, frames[i], CFA);
}

TEST(stored_rows) {
    struct trace_symbol symbol = {1, CODE, 16, .name = "f", .code_start = CODE};
    symbol.row = BYTES(SYMBOL_ROW_ANY_FRAME, 7, 32, 15, 6, 31);
    assert_steps_to_caller("x86_64", &symbol, (struct jit_frame){"by rsp", true, CFA - 16}, CFA);
    symbol.row = BYTES(SYMBOL_ROW_INTERRUPTED, 31, 32, 0);
    assert_steps_to_caller("aarch64", &symbol,
                           (struct jit_frame){"by the link", false, CFA - 16, CFA, CALLER}, CFA);
}

TEST(rows_that_do_not_apply) {
    const struct bytes rows[] = {BYTES(SYMBOL_ROW_INTERRUPTED, 7, 16, 15), BYTES(9, 7, 16, 15),
                                 BYTES(1, 16, 16, 15), BYTES(1, 7, 16, 15, 40, 1), BYTES(1, 7)};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct trace_symbol symbol = {1, CODE, 16, .name = "f", .code_start = CODE, .row = rows[i]};
        SCOPED(symbol_map) struct symbol_map symbols = {.is_jit = true};
        assert_succeeds(symbol_map_add(&symbols, &symbol));
        symbol_map_finish(&symbols);
        SCOPED(rule_cache) struct rule_cache cache = {0};
        struct jit_rule_query query = {
            &symbols, architecture_find("x86_64", false), {CODE + 1, true}};
        const struct unwind_rule *rule = NULL;
        assert_succeeds(jit_rule_find(&cache, query, &rule, &(bool){false}));
        assert_int_equal(rule->jit_step, JIT_STEP_BY_FP);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trampoline_that_leaves_rbp_alone),
        cmocka_unit_test(a_trampoline_that_pushes_rbp),
        cmocka_unit_test(a_trampoline_of_aarch64),
        cmocka_unit_test(stored_rows),
        cmocka_unit_test(rows_that_do_not_apply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
