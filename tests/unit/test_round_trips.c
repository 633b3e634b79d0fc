/* Random manifests, state records, chunks and profiles come back as they were. The numbers are the
 * same in every run. test_samples.c does this for samples. */
#include "format/manifest/fields.h"
#include "format/profile/schema.h"
#include "format/trace/chunk.h"
#include "format/trace/records.h"
#include "tests/unit/fixtures.h"
#include "tests/unit/testing.h"

enum {
    ROUNDS = 200
};

/* Every width is as likely as any other. */
static uint64_t random_number(unsigned most_bits) {
    unsigned bits = (unsigned)random_below(most_bits + 1);
    return bits ? random_word() >> (64 - bits) : 0;
}

/* Valid UTF-8, which the manifest stores unchanged. It lasts until the next call. */
static const char *random_text(void) {
    static const char *const pieces[] = {"a",
                                         " ",
                                         "\"",
                                         "\\",
                                         ",",
                                         "}",
                                         "\n",
                                         "\r",
                                         "\x01",
                                         "\x7f",
                                         "é",
                                         "結",
                                         "\xf0\x9f\x94\xa5",
                                         "\\x41",
                                         "\\u"};
    static char text[64];
    char *end = text;
    *end = 0;
    for (uint64_t left = random_below(10); left; left--)
        end = stpcpy(end, pieces[random_below(COUNT_OF(pieces))]);
    return text;
}

static void fill_field(const struct manifest_field *field, void *member) {
    size_t choices = 1;
    switch (field->type) {
    case FIELD_TEXT:
        assert_succeeds(text_copy(member, random_text()));
        break;
    case FIELD_TEXT_LIST:
        while (random_below(3))
            assert_succeeds(text_list_add(member, random_text()));
        break;
    case FIELD_NUMBER:
        *(uint64_t *)member = random_number(53);
        break;
    case FIELD_BOOLEAN:
        *(bool *)member = random_below(2);
        break;
    case FIELD_CHOICE:
        while (field->choices[choices].name)
            choices++;
        *(int *)member = field->choices[random_below(choices)].value;
    }
}

static void assert_same_field(enum manifest_field_type type, const void *left, const void *right) {
    const text_list *lists[] = {left, right};
    if (type == FIELD_TEXT) {
        assert_string_equal(*(char *const *)left, *(char *const *)right);
    } else if (type == FIELD_TEXT_LIST) {
        assert_int_equal(lists[0]->count, lists[1]->count);
        for (size_t i = 0; i < lists[0]->count; i++)
            assert_string_equal(lists[0]->items[i], lists[1]->items[i]);
    } else {
        assert_memory_equal(left, right, type == FIELD_NUMBER ? 8 : type == FIELD_CHOICE ? 4 : 1);
    }
}

TEST(manifests) {
    for (int round = 0; round < ROUNDS; round++) {
        SCOPED(manifest) struct manifest written = {0};
        SCOPED(manifest) struct manifest read = {0};
        SCOPED(buffer) struct buffer text = {0};
        for (const struct manifest_field *field = manifest_fields; field->key; field++)
            fill_field(field, (char *)&written + field->offset);
        assert_succeeds(manifest_add_event(&written, random_text(), UNIT_COUNT, random_number(53)));
        const char *label = random_text();
        assert_succeeds(manifest_set_label(&written, label, label));
        assert_succeeds(manifest_encode(&written, &text));
        assert_succeeds(manifest_parse(buffer_bytes(&text), &read));
        assert_false(read.damaged);
        for (const struct manifest_field *field = manifest_fields; field->key; field++)
            assert_same_field(field->type, (char *)&written + field->offset,
                              (char *)&read + field->offset);
        assert_string_equal(read.events.items->name, written.events.items->name);
        assert_int_equal(read.events.items->period, written.events.items->period);
        assert_string_equal(read.labels.items->key, label);
        assert_string_equal(read.labels.items->value, label);
    }
}

/* Spelt as docs/format.md does, and not by the code under test. */
static void put_random_record(struct buffer *out) {
    static const char *const layouts[] = {
        [1] = "nnnnnss", [2] = "nnns",        [3] = "nnsssbsnnn", [4] = "nnnnnnnnn",
        [5] = "nnns",    [6] = "nnnnsnsnsnb", [9] = "nnnnnn",     [10] = "nn",
        [11] = "nnnnn",  [12] = "nnnnnnn",    [13] = "nnnnnn",    [14] = "nnsssn",
        [15] = "nnnn",   [16] = "nb"};
    uint64_t type = 0;
    while (!layouts[type])
        type = random_below(COUNT_OF(layouts));
    SCOPED(buffer) struct buffer body = {0};
    for (const char *kind = layouts[type]; *kind; kind++) {
        const char *text = random_text();
        if (*kind != 's')
            buffer_put_varint(&body, *kind == 'n' ? random_number(64) : strlen(text) + 1);
        if (*kind != 'n')
            buffer_put(&body, text, strlen(text) + 1);
    }
    buffer_put_varint(out, type);
    buffer_put_sized(out, buffer_bytes(&body));
}

TEST(state_records_in_chunks) {
    for (int round = 0; round < ROUNDS; round++) {
        struct chunk_draft draft = {{random_number(64), random_number(64)}};
        for (uint64_t left = random_number(8); left; left--)
            put_random_record(&draft.contents);
        SCOPED(buffer) struct buffer written = draft.contents;
        draft.header.state_size = (uint32_t)written.size;
        SCOPED(buffer) struct buffer stored = {0};
        assert_succeeds(chunk_encode(&draft, &stored));
        struct chunk chunk;
        assert_int_equal(chunk_find(buffer_bytes(&stored), &(size_t){0}, &chunk), CHUNK_INTACT);
        assert_int_equal(chunk.header.number, draft.header.number);
        assert_int_equal(chunk.header.first_sample, draft.header.first_sample);
        SCOPED(buffer) struct buffer inflated = {0};
        SCOPED(buffer) struct buffer again = {0};
        assert_succeeds(chunk_inflate(&chunk, chunk.header.state_size, &inflated));
        struct cursor cursor = cursor_over(buffer_bytes(&inflated));
        for (struct trace_record record; record_next(&cursor, &record);)
            record_put(&again, (enum record_type)record.type, &record.process);
        assert_true(bytes_equal(buffer_bytes(&again), buffer_bytes(&written)));
    }
}

static uint64_t random_cell(const struct profile *profile, enum profile_table table, size_t row,
                            const struct column_schema *column, unsigned most_bits) {
    if (column->target == TABLE_STRINGS)
        return random_below(profile->strings.size);
    if (column->target == table)
        return row ? random_below(row) : 0;
    if (column->target)
        return random_below(profile_rows(profile, column->target).count);
    return column->limit ? random_below(column->limit) : random_number(most_bits);
}

static void fill_table(struct profile *profile, enum profile_table table) {
    const struct table_schema *schema = &table_schemas[table];
    row_array rows = profile_rows(profile, table);
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column_schema *column = &schema->columns[i];
        unsigned most_bits = (unsigned)random_below(8 * column->size + 1);
        for (size_t row = schema->null_row; row < rows.count; row++)
            bytes_store(rows.items + row * schema->row_size + column->offset, column->size,
                        random_cell(profile, table, row, column, most_bits));
    }
}

static void make_profile(struct profile *profile, bool is_large) {
    for (int i = 0; i < 20; i++)
        assert_succeeds(profile_add_text(profile, i ? random_text() : "", &(uint32_t){0}));
    for (enum profile_table table = TABLE_OVERVIEW; table < TABLE_COUNT; table++) {
        size_t count = table == TABLE_OVERVIEW ? 1 : 1 + random_number(7);
        count += is_large && table == TABLE_STACKS ? SECTION_ROWS : 0;
        if (table != TABLE_SAMPLES)
            profile_set_rows(
                profile, table,
                (row_array){calloc(count, table_schemas[table].row_size), count, count});
    }
    for (enum profile_table table = TABLE_OVERVIEW; table < TABLE_COUNT; table++)
        if (table != TABLE_SAMPLES)
            fill_table(profile, table);
    /* These rows are sorted by their stack, which comes after its caller. */
    size_t count = profile->stacks.count - 1;
    profile->full_stacks.count =
        profile->full_stacks.count < count ? profile->full_stacks.count : count;
    for (uint32_t i = 0; i < profile->full_stacks.count; i++) {
        profile->full_stacks.items[i].stack = i + 1;
        profile->full_stacks.items[i].caller %= i + 1;
    }
}

TEST(every_table_of_a_profile) {
    for (int round = 0; round < ROUNDS; round++) {
        SCOPED(profile) struct profile written = {0};
        SCOPED(profile) struct profile read = {0};
        SCOPED(buffer) struct buffer file = {0};
        make_profile(&written, !round);
        assert_succeeds(profile_encode(&written, &file));
        assert_succeeds(profile_open(&read, buffer_bytes(&file)));
        assert_succeeds(profile_load_annotations(&read));
        assert_true(bytes_equal(read.strings, written.strings));
        for (enum profile_table table = TABLE_OVERVIEW; table < TABLE_COUNT; table++) {
            if (table == TABLE_SAMPLES)
                continue;
            row_array rows = profile_rows(&written, table);
            assert_int_equal(profile_rows(&read, table).count, rows.count);
            assert_memory_equal(profile_rows(&read, table).items, rows.items,
                                rows.count * table_schemas[table].row_size);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(manifests),
        cmocka_unit_test(state_records_in_chunks),
        cmocka_unit_test(every_table_of_a_profile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
