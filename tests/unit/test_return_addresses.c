/* The collector's test for a call before an address, against the finalizer's decoders. */
#include "collect/bundle/return_addresses.h"
#include "finalize/machine/effect.h"
#include "tests/unit/testing.h"

#include <elf.h>

static bool decodes_as_call(uint16_t machine, const uint8_t code[MAX_CALL_SIZE]) {
    for (size_t size = 2; size < MAX_CALL_SIZE; size++) {
        struct effect effect =
            effect_reader_find(machine)((struct bytes){code + MAX_CALL_SIZE - size, size}, 0);
        if (effect.size == size && effect.control == CONTROL_CALL)
            return true;
    }
    return false;
}

static bool check_agreement(uint16_t machine, const uint8_t code[MAX_CALL_SIZE]) {
    bool is_call = code_ends_with_call(machine, code);
    assert_int_equal(is_call, decodes_as_call(machine, code));
    return is_call;
}

TEST(x86_calls_are_found_in_every_addressing_mode) {
    static const uint8_t sibs[] = {0x24, 0x25};
    unsigned calls = 0;
    for (size_t at = 0; at + 2 <= MAX_CALL_SIZE; at++) {
        for (unsigned modrm = 0; modrm < 0xe0; modrm++) {
            for (size_t i = 0; i < sizeof sibs && (modrm >> 3 & 7) != 3; i++) {
                uint8_t code[MAX_CALL_SIZE + 1] = {0};
                memcpy(code + at, (uint8_t[]){0xff, (uint8_t)modrm, sibs[i]}, 3);
                calls += check_agreement(EM_X86_64, code);
            }
        }
    }
    assert_int_equal(calls, 32 * sizeof sibs);
    assert_true(check_agreement(EM_X86_64, (uint8_t[]){0, 0, 0, 0xe8, 1, 0, 0, 0}));
    assert_false(check_agreement(EM_X86_64, (uint8_t[]){0, 0, 0, 0xe9, 1, 0, 0, 0}));
    assert_false(check_agreement(EM_386, (uint8_t[]){0, 0, 0, 0xe8, 0, 0, 0, 0}));
}

TEST(aarch64_calls_are_told_from_other_branches) {
    static const struct {
        uint32_t word;
        bool is_call;
    } instructions[] = {
        {0x97ffff00, true},  /* bl */
        {0xd63f0220, true},  /* blr x17 */
        {0xd63f081f, true},  /* blraaz x0 */
        {0xd73f0c22, true},  /* blrab x1, x2 */
        {0x17ffff00, false}, /* b */
        {0xd61f0220, false}, /* br x17 */
        {0xd65f03c0, false}, /* ret */
    };
    for (size_t i = 0; i < COUNT_OF(instructions); i++) {
        uint8_t code[MAX_CALL_SIZE] = {0};
        bytes_store(code + MAX_CALL_SIZE - 4, 4, instructions[i].word);
        assert_int_equal(check_agreement(EM_AARCH64, code), instructions[i].is_call);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_calls_are_found_in_every_addressing_mode),
        cmocka_unit_test(aarch64_calls_are_told_from_other_branches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
