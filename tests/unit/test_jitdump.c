/* Built jitdump files, from their records to the name, line and row that a sample gets. */
#include "finalize/symbolize/symbol_map.h"
#include "format/jitdump/jitdump.h"
#include "format/support/file.h"
#include "tests/unit/fixtures.h"
#include "tests/unit/testing.h"

#include <elf.h>
#include <sys/mman.h>

enum {
    ZERO = 1000000, /* time 0 of the trace, on the process's clock */
    PID = 7,
    CHILD = 8,
    CODE_SIZE = 0x80,
    END = 9999, /* a time after all records */
};

#define CODE UINT64_C(0x1000)

static struct {
    int descriptor;
    struct buffer pending;     /* what the runtime has not written yet */
    uint32_t pid;              /* of the next record */
    uint8_t code[CODE_SIZE];   /* of the next load */
    uint8_t memory[CODE_SIZE]; /* what the process has at CODE */
    struct jitdump_names *names;
    struct buffer records;
} fixture;

static void put_words(size_t width, size_t count, const uint64_t *words) {
    for (size_t i = 0; i < count; i++)
        buffer_put_fixed(&fixture.pending, width, words[i]);
}

#define PUT(width, ...)                                                                            \
    put_words(width, COUNT_OF(((uint64_t[]){__VA_ARGS__})), (uint64_t[]){__VA_ARGS__})

static void put_header(uint64_t created, uint64_t flags) {
    PUT(4, 0x4a695444, 1, 40, EM_X86_64, 0, PID);
    PUT(8, created, flags);
}

static void begin_record(uint32_t id, size_t body_size, int time) {
    PUT(4, id, 16 + body_size);
    PUT(8, (uint64_t)(ZERO + time));
}

static void load(int time, uint64_t start, uint64_t index, const char *name) {
    begin_record(0, 40 + strlen(name) + 1 + CODE_SIZE, time);
    PUT(4, fixture.pid, 1);
    PUT(8, start, start, CODE_SIZE, index);
    buffer_put(&fixture.pending, name, strlen(name) + 1);
    buffer_put(&fixture.pending, fixture.code, CODE_SIZE);
}

static void move(int time, uint64_t from, uint64_t to, uint64_t index) {
    begin_record(1, 48, time);
    PUT(4, fixture.pid, 1);
    PUT(8, to, from, to, CODE_SIZE, index);
}

/* Lines 10 and 11 of a.jl from the offsets 0 and 8 on, and line 5 of b.jl from 16 on. */
static void lines(uint64_t start, uint64_t shift) {
    static const char *const files[] = {"a.jl", "\xff", "b.jl"};
    begin_record(2, 16 + 3 * 16 + 12, 0);
    PUT(8, start, 3);
    for (size_t i = 0; i < 3; i++) {
        PUT(8, start + shift + 8 * i);
        PUT(4, i < 2 ? 10 + i : 5, 0);
        buffer_put(&fixture.pending, files[i], strlen(files[i]) + 1);
    }
}

/* Writes all that is pending, but for its last `held` bytes. */
static void write_all_but(size_t held) {
    struct buffer *pending = &fixture.pending;
    assert_succeeds(file_write_all(fixture.descriptor, "the file",
                                   (struct bytes){pending->data, pending->size - held}));
    memmove(pending->data, pending->data + pending->size - held, held);
    pending->size = held;
}

static bool read_memory(__attribute__((unused)) void *context, uint64_t address, void *out,
                        size_t size) {
    if (address - CODE > CODE_SIZE - size)
        return false;
    memcpy(out, fixture.memory + (address - CODE), size);
    return true;
}

static void follow(uint32_t pid, bool is_inherited, uint64_t forked) {
    jitdump_names_destroy(fixture.names);
    fixture.records.size = 0;
    assert_succeeds(jitdump_names_create(
        (struct jitdump_process){1, pid, ZERO, .read_memory = read_memory}, &fixture.names));
    jitdump_names_add_file(fixture.names, fixture.descriptor, is_inherited, forked);
}

static int set_up(__attribute__((unused)) void **state) {
    memset(&fixture, 0, sizeof fixture);
    fixture.descriptor = memfd_create("jit-7.dump", MFD_CLOEXEC);
    fixture.pid = PID;
    memset(fixture.code, 0x90, CODE_SIZE);
    memset(fixture.memory, 0x90, CODE_SIZE);
    put_header(1, 0);
    follow(PID, false, 0);
    return 0;
}

static int tear_down(__attribute__((unused)) void **state) {
    jitdump_names_destroy(fixture.names);
    buffer_cleanup(&fixture.pending);
    buffer_cleanup(&fixture.records);
    return close(fixture.descriptor);
}

static void sample(uint64_t address, uint64_t from, uint64_t to) {
    assert_succeeds(jitdump_names_add_hit(fixture.names, address, true, from, to));
}

static void update(uint64_t now) {
    assert_succeeds(jitdump_names_update(fixture.names, now, &fixture.records));
}

static void write_and_update(uint64_t now) {
    write_all_but(0);
    update(now);
}

/* The symbol that the finalizer chooses. */
static struct trace_symbol symbol_at(uint64_t address, uint64_t time) {
    static struct trace_symbol all[256];
    SCOPED(symbol_map) struct symbol_map symbols = {.is_jit = true};
    struct cursor cursor = cursor_over(buffer_bytes(&fixture.records));
    size_t count = 0;
    for (struct trace_record record; record_next(&cursor, &record); count++) {
        assert_true(count < COUNT_OF(all));
        all[count] = record.symbol;
        assert_succeeds(symbol_map_add(&symbols, &all[count]));
    }
    symbol_map_finish(&symbols);
    if (symbol_map_is_ambiguous(&symbols, address))
        address = symbol_map_tag(&symbols, address, time);
    const struct trace_symbol *found = symbol_map_find(&symbols, address);
    return found ? *found : (struct trace_symbol){.name = NAME_UNKNOWN};
}

#define assert_name(address, time, wanted)                                                         \
    assert_string_equal(symbol_at(address, time).name, wanted)

static bool is_stored(const char *text) {
    return fixture.records.size &&
           memmem(fixture.records.data, fixture.records.size, text, strlen(text));
}

TEST(a_reused_address_changes_its_name_at_the_exact_time) {
    load(-20, CODE, 1, "before_the_samples");
    load(-10, CODE, 2, "first");
    load(-5, 2 * CODE, 3, "elsewhere");
    load(100, CODE - 8, 4, "second");
    load(300, CODE, 5, "after_the_samples");
    load(100, 3 * CODE, 6, "late");
    sample(CODE, 0, 200);
    sample(3 * CODE, 0, 200);
    write_and_update(END);
    assert_name(CODE, 99, "first");
    assert_name(CODE, 100, "second");
    assert_name(3 * CODE, 99, NAME_UNKNOWN);
    assert_name(3 * CODE, 100, "late");
    assert_false(is_stored("the_samples") || is_stored("elsewhere") || is_stored("\x90\x90"));
}

TEST(code_between_the_samples_of_an_address_is_not_stored) {
    load(0, CODE, 1, "first");
    sample(CODE, 0, 100);
    write_and_update(100);
    load(110, CODE, 2, "unsampled");
    load(120, CODE, 3, "last");
    sample(CODE, 200, 300);
    sample(CODE + 1, 200, 300);
    write_and_update(300);
    assert_name(CODE, 50, "first");
    assert_name(CODE, 250, "last");
    assert_name(CODE + 1, 250, "last");
    assert_false(is_stored("unsampled"));
}

TEST(a_pointer_to_the_next_function_stores_no_name) {
    load(0, CODE, 1, "neighbour");
    assert_succeeds(jitdump_names_add_hit(fixture.names, CODE + CODE_SIZE - 1, false, 0, 9));
    write_and_update(END);
    assert_false(is_stored("neighbour"));
}

TEST(moved_code_takes_its_name_and_lines_along) {
    lines(CODE, 0);
    load(0, CODE, 1, "moved");
    load(0, 4 * CODE, 2, "other");
    write_and_update(5);
    move(10, CODE, 2 * CODE, 1);
    move(20, 2 * CODE, 3 * CODE, 1);
    move(30, 5 * CODE, 6 * CODE, 99);
    for (uint64_t i = 1; i <= 6; i++)
        sample(i * CODE + 8, 0, 40);
    write_and_update(END);
    assert_name(CODE + 8, 9, "moved");
    assert_name(CODE + 8, 10, NAME_UNKNOWN);
    assert_name(2 * CODE + 8, 15, "moved");
    assert_name(6 * CODE + 8, 35, NAME_UNKNOWN);
    assert_int_equal(symbol_at(3 * CODE + 8, 20).line, 11);
    assert_int_equal(symbol_at(3 * CODE + 8, 20).code_start, 3 * CODE);
}

static void check_lines(uint64_t shift) {
    lines(CODE, shift);
    lines(2 * CODE, shift);
    load(0, 2 * CODE, 1, "in_the_same_batch");
    load(0, CODE, 2, "julia_f_1");
    load(50, CODE, 3, "without_lines");
    static const uint64_t wanted[][2] = {{0, 10}, {7, 10}, {8, 11}, {16, 5}, {CODE_SIZE - 1, 5}};
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        sample(CODE + wanted[i][0], 0, 99);
    write_and_update(END);
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        struct trace_symbol symbol = symbol_at(CODE + wanted[i][0], 0);
        assert_int_equal(symbol.line, wanted[i][1]);
        assert_string_equal(symbol.source_file, symbol.line == 5 ? "b.jl" : "a.jl");
        assert_string_equal(symbol.function_file, "a.jl");
        assert_int_equal(symbol.function_line, 10);
    }
    assert_int_equal(symbol_at(CODE, 50).line, 0);
}

TEST(lines_as_specified) {
    check_lines(0);
}

TEST(lines_as_v8_and_llvm_shift_them) {
    check_lines(0x40);
}

TEST(lines_with_other_bytes_for_a_name_are_not_used) {
    for (uint8_t byte = 0; byte <= 1; byte++) {
        lines(CODE, 0);
        fixture.pending.data[fixture.pending.size - 4] = byte;
        load(10 * byte, CODE, byte, "f");
    }
    sample(CODE, 0, 99);
    write_and_update(END);
    assert_name(CODE, 5, "f");
    assert_int_equal(symbol_at(CODE, 5).line + symbol_at(CODE, 15).line, 0);
}

TEST(the_file_may_end_at_any_byte) {
    lines(CODE, 0);
    load(0, CODE, 1, "first");
    load(10, CODE, 2, "second");
    move(20, CODE, 2 * CODE, 2);
    sample(CODE, 0, 30);
    sample(2 * CODE, 0, 30);
    for (uint64_t now = 30; fixture.pending.size; now++) {
        write_all_but(fixture.pending.size - 1);
        update(now);
    }
    assert_name(CODE, 5, "first");
    assert_int_equal(symbol_at(CODE, 5).line, 10);
    assert_name(CODE, 15, "second");
    assert_name(CODE, 25, NAME_UNKNOWN);
    assert_name(2 * CODE, 25, "second");
}

TEST(code_whose_record_is_held_back_does_not_get_the_old_name) {
    load(0, CODE, 1, "first");
    load(150, CODE, 2, "second");
    write_all_but(CODE_SIZE + 40);
    sample(CODE, 0, 100);
    update(100);
    memset(fixture.memory, 0xcc, CODE_SIZE);
    sample(CODE, 100, 200);
    update(200);
    assert_name(CODE, 99, "first");
    assert_name(CODE, 160, NAME_UNKNOWN);
    write_and_update(300);
    assert_name(CODE, 160, "second");
}

TEST(a_file_that_is_written_anew) {
    load(0, CODE, 1, "first");
    sample(CODE, 0, 100);
    write_and_update(100);
    assert_false(ftruncate(fixture.descriptor, 0) || lseek(fixture.descriptor, 0, SEEK_SET));
    put_header(2, 0);
    load(150, CODE, 1, "after_the_rewrite");
    sample(CODE, 100, 200);
    write_and_update(200);
    assert_name(CODE, 99, "first");
    assert_name(CODE, 120, NAME_UNKNOWN);
    assert_name(CODE, 150, "after_the_rewrite");
}

TEST(reading_goes_on_after_a_repeated_buffer_and_an_unknown_record) {
    load(0, CODE, 1, "first");
    load(1, 2 * CODE, 2, "repeated");
    size_t size = fixture.pending.size;
    SCOPED(memory) uint8_t *copy = exact_copy(buffer_bytes(&fixture.pending));
    buffer_put(&fixture.pending, copy + 77, size - 77);
    begin_record(17, 8, 2);
    PUT(8, 0);
    load(3, 3 * CODE, 3, "last");
    for (uint64_t i = 1; i <= 3; i++)
        sample(i * CODE, 0, 9);
    write_and_update(END);
    assert_name(CODE, 5, "first");
    assert_name(2 * CODE, 5, "repeated");
    assert_name(3 * CODE, 5, "last");
}

TEST(without_usable_times_only_an_address_with_one_name_gets_it) {
    fixture.pending.size = 0;
    put_header(1, 1);
    load(500, CODE, 1, "only");
    load(0, 2 * CODE, 2, "earlier");
    sample(CODE, 0, 9);
    sample(2 * CODE, 0, 9);
    write_and_update(10);
    load(600, 2 * CODE, 3, "later");
    write_and_update(20);
    assert_name(CODE, 5, "only");
    assert_name(2 * CODE, 5, NAME_UNKNOWN);
}

TEST(a_child_has_its_parents_code_from_before_the_fork) {
    load(-20, 2 * CODE, 1, "earlier");
    load(-10, 2 * CODE, 2, "later");
    load(-10, CODE, 3, "inherited");
    load(60, CODE, 4, "the_parents");
    fixture.pid = CHILD;
    load(70, CODE, 5, "the_childs");
    write_all_but(0);
    for (uint64_t forked = 0; forked <= 50; forked += 50) {
        follow(CHILD, forked, forked);
        sample(CODE, 50, 99);
        sample(2 * CODE, 50, 99);
        update(END);
        assert_name(CODE, 65, "inherited");
        assert_name(CODE, 70, "the_childs");
        assert_name(2 * CODE, 65, forked ? "later" : NAME_UNKNOWN);
    }
    follow(PID, false, 0);
    sample(CODE, 50, 99);
    update(END);
    assert_name(CODE, 80, "the_parents");
}

TEST(an_address_has_a_limited_number_of_symbols) {
    for (int i = 0; i < 1000; i++)
        load(i, CODE, (uint64_t)i, i % 2 ? "odd" : "even");
    sample(CODE, 0, 1000);
    write_and_update(END);
    assert_name(CODE, 199, "odd");
    assert_name(CODE, 998, NAME_UNKNOWN);
}

static void assert_row(uint64_t address, struct bytes wanted) {
    sample(address, 0, 9);
    write_and_update(END);
    struct bytes row = symbol_at(address, 5).row;
    assert_int_equal(row.size, wanted.size);
    assert_true(bytes_equal(row, wanted));
}

/* In a row, 7 is rsp, 6 is rbp, 15 is r15, and the zigzag of -8 is 15. */
TEST(a_prologue_and_a_return_get_rows) {
    /* push rbp; push r15; sub rsp, 0x10; lea rbp, [rsp + 0x18]; nop; ret */
    struct bytes code =
        BYTES(0x55, 0x41, 0x57, 0x48, 0x83, 0xec, 0x10, 0x48, 0x8d, 0x6c, 0x24, 0x18, 0x90, 0xc3);
    memcpy(fixture.code, code.data, code.size);
    load(0, 2 * CODE, 1, "f");
    assert_row(2 * CODE, BYTES(2, 7, 16, 15));
    assert_row(2 * CODE + 1, BYTES(2, 7, 32, 15, 6, 31));
    assert_row(2 * CODE + 7, BYTES(2, 7, 80, 15, 6, 31, 15, 47));
    assert_row(2 * CODE + 12, (struct bytes){0});
    assert_row(2 * CODE + 13, BYTES(2, 7, 16, 15));
    memcpy(fixture.memory, code.data, code.size);
    memset(fixture.code, 0, CODE_SIZE);
    load(0, CODE, 2, "written_before_its_code");
    assert_row(CODE + 1, BYTES(2, 7, 32, 15, 6, 31));
}

/* The CFA is rsp + 8, and from offset 4 on rsp + 48. The entry begins at `start` in the code. */
static void unwinding(uint32_t start) {
    struct bytes cie = BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0);
    begin_record(4, 24 + 44 + 20, 0);
    PUT(8, 44 + 20, 20, 0);
    PUT(4, 20, 0);
    buffer_put(&fixture.pending, cie.data, cie.size);
    PUT(4, 16, 28, start - (CODE_SIZE + 32U), CODE_SIZE, 0x300e4400, 0, 0, 0, 0, 0);
}

TEST(unwinding_information_gives_rows_if_it_fits_the_code) {
    unwinding(0);
    load(0, CODE, 1, "with");
    load(0, 2 * CODE, 2, "without");
    unwinding(2);
    load(0, 3 * CODE, 3, "misplaced");
    assert_row(CODE + 3, BYTES(1, 7, 16, 15));
    assert_row(CODE + 4, BYTES(1, 7, 96, 15));
    assert_row(2 * CODE + 4, (struct bytes){0});
    assert_row(3 * CODE + 8, (struct bytes){0});
}

#define WITH_FILE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_FILE(a_reused_address_changes_its_name_at_the_exact_time),
        WITH_FILE(code_between_the_samples_of_an_address_is_not_stored),
        WITH_FILE(a_pointer_to_the_next_function_stores_no_name),
        WITH_FILE(moved_code_takes_its_name_and_lines_along),
        WITH_FILE(lines_as_specified),
        WITH_FILE(lines_as_v8_and_llvm_shift_them),
        WITH_FILE(lines_with_other_bytes_for_a_name_are_not_used),
        WITH_FILE(the_file_may_end_at_any_byte),
        WITH_FILE(code_whose_record_is_held_back_does_not_get_the_old_name),
        WITH_FILE(a_file_that_is_written_anew),
        WITH_FILE(reading_goes_on_after_a_repeated_buffer_and_an_unknown_record),
        WITH_FILE(without_usable_times_only_an_address_with_one_name_gets_it),
        WITH_FILE(a_child_has_its_parents_code_from_before_the_fork),
        WITH_FILE(an_address_has_a_limited_number_of_symbols),
        WITH_FILE(a_prologue_and_a_return_get_rows),
        WITH_FILE(unwinding_information_gives_rows_if_it_fits_the_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
