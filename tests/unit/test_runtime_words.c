/* Which words of a stack are kept around a runtime's machine frames. */
#include "format/recording/runtime_words.h"
#include "tests/unit/fixtures.h"
#include "tests/unit/testing.h"

enum {
    LIBRARY = 0x100000,
    JVM = 0x200000,
    JIT = 0x300000,
    SP = 0x7f000000,
    SLOTS = 64
};

#define AT(slot) (SP + 8 * (uint64_t)(slot))
#define FRAME(location, sp, cfa)                                                                   \
    { location, RUNTIME_FRAME_MACHINE, AT(sp), AT(cfa) }

/* `stack` lacks its filter and its bytes. `expected` lists the kept slots from the lowest. */
static void assert_kept(struct runtime_stack stack, const uint64_t words[SLOTS],
                        const char *expected) {
    struct tracked_module modules[] = {{{1, MODULE_FILE, "/lib/libc.so.6"}},
                                       {{2, MODULE_FILE, "/jdk/lib/server/libjvm.so"}},
                                       {{3, MODULE_JIT, "//anon"}}};
    SCOPED(address_space) address_space space = {0};
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        uint64_t start = LIBRARY * (i + 1);
        assert_succeeds(address_space_map(
            &space,
            (struct mapping){.start = start, .end = start + 0x1000, .module = &modules[i]}));
    }
    stack.bytes = (struct bytes){(const uint8_t *)words, SLOTS * sizeof *words};
    stack.filter = &(struct stack_filter){&space, 8, UINT64_MAX, SP, stack.bytes.size};
    SCOPED(array) kept_word_list scratch = {0};
    SCOPED(array) kept_word_list kept = {0};
    assert_succeeds(runtime_words_filter(&stack, &scratch, &kept));
    SCOPED(buffer) struct buffer slots = {0};
    for (size_t i = kept.count; i--;)
        buffer_printf(&slots, "%s%u", slots.size ? " " : "",
                      (unsigned)(kept.items[i].address - SP) / 8);
    assert_string_equal(buffer_text(&slots), expected);
}

TEST(a_run_keeps_its_last_record_and_its_returns_into_unnamed_builtins) {
    const struct runtime_frame frames[] = {FRAME(1, 12, 16), FRAME(0, 8, 12), FRAME(2, 4, 8),
                                           FRAME(3, 0, 4)};
    const uint64_t words[SLOTS] = {
        [1] = LIBRARY, [2] = AT(6), [3] = LIBRARY, [6] = AT(10),  [7] = LIBRARY,
        [10] = AT(14), [11] = JIT,  [14] = AT(20), [15] = LIBRARY};
    assert_kept((struct runtime_stack){.frames = frames, .frame_count = 4}, words, "7 14 15");
}

TEST(frames_that_may_be_stale_keep_the_words_of_native_frames) {
    const struct runtime_frame frames[] = {FRAME(1, 16, 20), FRAME(2, 12, 16), FRAME(3, 8, 12),
                                           FRAME(4, 4, 8)};
    const uint64_t words[SLOTS] = {[1] = JIT,  [3] = JIT,      [5] = LIBRARY, [9] = LIBRARY,
                                   [11] = JIT, [13] = LIBRARY, [15] = JIT,    [19] = JVM};
    struct runtime_stack stack = {.frames = frames, .frame_count = 4};
    assert_kept(stack, words, "1 3 5 9 11 19");
    stack.lists_all_code = true;
    assert_kept(stack, words, "3 5 9 11 19");
}

TEST(a_stack_address_is_kept_only_if_it_can_lead_to_a_return_address) {
    const uint64_t words[SLOTS] = {
        [0] = AT(30),  [2] = AT(24),   [4] = AT(23),         [6] = AT(32),  [8] = AT(33),
        [10] = AT(40), [11] = LIBRARY, [13] = AT(SLOTS + 9), [31] = LIBRARY};
    assert_kept((struct runtime_stack){0}, words, "0 2 6 10 11 13 31");
}

TEST(only_the_records_are_kept_of_code_that_keeps_frame_pointers) {
    const uint64_t words[SLOTS] = {[0] = LIBRARY, [2] = AT(8),   [3] = JVM,      [5] = LIBRARY,
                                   [8] = AT(14),  [9] = LIBRARY, [11] = LIBRARY, [15] = LIBRARY};
    assert_kept((struct runtime_stack){.fp = AT(2)}, words, "0 2 3 8 9 11 15");
    assert_kept((struct runtime_stack){0}, words, "0 2 3 5 8 9 11 15");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_keeps_its_last_record_and_its_returns_into_unnamed_builtins),
        cmocka_unit_test(frames_that_may_be_stale_keep_the_words_of_native_frames),
        cmocka_unit_test(a_stack_address_is_kept_only_if_it_can_lead_to_a_return_address),
        cmocka_unit_test(only_the_records_are_kept_of_code_that_keeps_frame_pointers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
