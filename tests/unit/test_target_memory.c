/* A runtime reader's view of the target's memory, over a built source. */
#include "collect/runtimes/reader/memory.h"
#include "format/support/array.h"
#include "tests/unit/testing.h"

enum {
    START = 0x10000, /* the source has the addresses [START, END) */
    END = 0x1000000
};

struct fake {
    uint8_t generation; /* is added to every byte */
    unsigned fetches;
};

static uint8_t byte_at(const struct fake *fake, uint64_t address) {
    return (uint8_t)(address % 251 + fake->generation);
}

static size_t fetch(void *context, const struct target_range *ranges, size_t count, void *out) {
    struct fake *fake = context;
    size_t done = 0;
    fake->fetches++;
    for (const struct target_range *range = ranges; range < ranges + count; range++)
        for (uint64_t address = range->address; address - range->address < range->size; address++) {
            if (address < START || address >= END)
                return done;
            ((uint8_t *)out)[done++] = byte_at(fake, address);
        }
    return done;
}

DEFINE_SCOPED(target_memory)

static struct target_memory *begin(struct target_memory *memory, struct fake *fake) {
    if (!memory)
        assert_succeeds(target_memory_create(&memory));
    fake->fetches = 0;
    target_memory_begin(memory, (struct memory_source){fetch, fake}, 0, (struct bytes){0});
    return memory;
}

TEST(reads_of_any_size_and_alignment_give_the_source) {
    struct fake fake = {0};
    SCOPED(target_memory) struct target_memory *memory = begin(NULL, &fake);
    uint8_t bytes[3000];
    for (size_t size = 1; size < sizeof bytes; size += 7) {
        uint64_t address = START + size * 1237;
        assert_true(target_read(memory, address, bytes, size));
        for (size_t i = 0; i < size; i++)
            assert_int_equal(bytes[i], byte_at(&fake, address + i));
    }
    assert_int_equal(target_failures(memory), 0);
}

TEST(a_sample_sees_no_byte_of_the_one_before_and_fetches_its_blocks_together) {
    struct fake fake = {0};
    SCOPED(target_memory) struct target_memory *memory = NULL;
    for (; fake.generation < 3; fake.generation++) {
        memory = begin(memory, &fake);
        for (uint64_t address = START + 20 * 300; address > START; address -= 300)
            assert_int_equal(target_number(memory, address, 1), byte_at(&fake, address));
        assert_int_equal(fake.fetches, fake.generation ? 1 : 12);
    }
}

TEST(announced_ranges_take_one_fetch_and_come_unasked_once_they_repeat) {
    struct fake fake = {0};
    SCOPED(target_memory) struct target_memory *memory = NULL;
    const struct target_range ranges[] = {
        {START + 0x9000, 8}, {START + 0x1f0, 0x20}, {START + 0x9008, 8}, {START + 0x4000, 1}};
    for (; fake.generation < 3; fake.generation++) {
        memory = begin(memory, &fake);
        (void)target_pointer(memory, END - 8);
        assert_int_equal(target_memory_fetched(memory), (fake.generation < 2 ? 1 : 5) * 512);
        target_announce(memory, ranges, COUNT_OF(ranges));
        for (size_t i = 0; i < COUNT_OF(ranges); i++)
            for (uint64_t at = ranges[i].address; at < ranges[i].address + ranges[i].size; at++)
                assert_int_equal(target_number(memory, at, 1), byte_at(&fake, at));
        assert_int_equal(fake.fetches, fake.generation < 2 ? 2 : 1);
    }
}

TEST(wrong_announcements_change_no_read) {
    struct fake fake = {0};
    SCOPED(target_memory) struct target_memory *memory = begin(NULL, &fake);
    for (uint64_t address = START; address < END; address += 0x10000) {
        const struct target_range ranges[] = {
            {address, SIZE_MAX}, {UINT64_MAX - 3, address % 3 * 1000}, {END, 8}};
        target_announce(memory, ranges, COUNT_OF(ranges));
        assert_int_equal(target_number(memory, address + 700, 1), byte_at(&fake, address + 700));
    }
    assert_int_equal(target_failures(memory), 0);
}

TEST(a_read_that_ends_in_unmapped_memory_gives_zeros) {
    struct fake fake = {0};
    SCOPED(target_memory) struct target_memory *memory = begin(NULL, &fake);
    assert_int_equal(target_pointer(memory, END - 4), 0);
    assert_int_equal(target_pointer(memory, UINT64_MAX - 3), 0);
    assert_int_equal(target_pointer(memory, 0), 0);
    assert_int_equal(target_failures(memory), 3);
    assert_int_equal(target_number(memory, END - 1, 1), byte_at(&fake, END - 1));
}

TEST(the_copy_of_the_stack_comes_before_the_source) {
    struct fake fake = {0};
    SCOPED(target_memory) struct target_memory *memory = begin(NULL, &fake);
    target_memory_begin(memory, (struct memory_source){fetch, &fake}, START,
                        bytes_of_text("12345678"));
    assert_int_equal(target_number(memory, START + 7, 1), '8');
    assert_int_equal(fake.fetches, 0);
    assert_int_equal(target_number(memory, START + 8, 1), byte_at(&fake, START + 8));
}

TEST(a_string_must_end_within_its_room) {
    struct fake fake = {0};
    SCOPED(target_memory) struct target_memory *memory = begin(NULL, &fake);
    char text[251];
    uint64_t address = 251 * 1000 + 1;
    assert_true(target_string(memory, address, text, sizeof text));
    assert_int_equal(strlen(text), 250);
    assert_false(target_string(memory, address, text, sizeof text - 1));
    assert_string_equal(text, "");
}

TEST(a_walk_without_end_is_stopped_until_the_next_sample) {
    struct fake fake = {0};
    SCOPED(target_memory) struct target_memory *memory = NULL;
    for (uint64_t stride = 0; stride <= 1024; stride += 1024) {
        memory = begin(memory, &fake);
        uint64_t steps = 0;
        while (target_read(memory, START + steps * stride, &(uint8_t){0}, 1))
            steps++;
        assert_in_range(steps, 1000, stride ? 10000 : 2000000);
        assert_true(target_memory_is_exhausted(memory));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_of_any_size_and_alignment_give_the_source),
        cmocka_unit_test(a_sample_sees_no_byte_of_the_one_before_and_fetches_its_blocks_together),
        cmocka_unit_test(announced_ranges_take_one_fetch_and_come_unasked_once_they_repeat),
        cmocka_unit_test(wrong_announcements_change_no_read),
        cmocka_unit_test(a_read_that_ends_in_unmapped_memory_gives_zeros),
        cmocka_unit_test(the_copy_of_the_stack_comes_before_the_source),
        cmocka_unit_test(a_string_must_end_within_its_room),
        cmocka_unit_test(a_walk_without_end_is_stopped_until_the_next_sample)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
