#include "format/profile/schema.h"
#include "format/support/cursor.h"

struct section {
    uint32_t table;
    uint32_t columns;
    uint32_t rows;
    uint32_t crc;
    struct bytes body; /* not yet verified */
};

static struct cursor first_section(const struct profile *profile) {
    struct cursor cursor = cursor_over(profile->file);
    struct bytes magic = cursor_bytes(&cursor, PROFILE_MAGIC_SIZE);
    if (!bytes_equal(magic, bytes_of_text(PROFILE_MAGIC)))
        cursor_fail(&cursor, "the signature is wrong");
    return cursor;
}

/* False at the end section, and if the cursor fails. */
static bool next_section(struct cursor *cursor, struct section *section) {
    size_t start = cursor->at;
    section->table = cursor_u32(cursor);
    section->columns = cursor_u32(cursor);
    section->rows = cursor_u32(cursor);
    uint64_t size = cursor_u64(cursor);
    section->crc = cursor_u32(cursor);
    uint32_t header_crc = cursor_u32(cursor);
    if (cursor->problem)
        return false;
    if (header_crc != bytes_crc(0, (struct bytes){cursor->data + start, SECTION_HEADER_SIZE - 4}))
        cursor_fail(cursor, "a section header fails its checksum");
    if (section->rows > size || (section->table > TABLE_STRINGS && section->rows > SECTION_ROWS))
        cursor_fail(cursor, "a section has too many rows");
    section->body = cursor_bytes(cursor, size);
    return !cursor->problem && section->table != TABLE_END;
}

static struct error *verify(const struct section *section) {
    if (bytes_crc(0, section->body) != section->crc)
        return error_new("its %s fail their checksum", table_schemas[section->table].name);
    return NULL;
}

/* The largest value that a column may hold. */
static uint64_t column_most(const struct profile *profile, const struct column_schema *column) {
    if (column->target != TABLE_END)
        return profile->stored_rows[column->target] - 1;
    if (column->limit)
        return column->limit - 1;
    return column->size == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
}

/* `rows` is zeroed or holds earlier values; `first_row` is the position of the section's first. */
static struct error *decode(const struct profile *profile, const struct section *section,
                            uint8_t *rows, uint64_t first_row) {
    TRY(verify(section));
    const struct table_schema *schema = &table_schemas[section->table];
    struct cursor cursor = cursor_over(section->body);
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column_schema *column = &schema->columns[i];
        uint64_t base = i < section->columns ? cursor_u64(&cursor) : 0;
        size_t width = i < section->columns ? cursor_u8(&cursor) : 0;
        if (width > 8)
            cursor_fail(&cursor, "a column is too wide");
        struct bytes cells = cursor_bytes(&cursor, width * section->rows);
        TRY(error_context(cursor_check(&cursor), "in its %s", schema->name));

        uint64_t most = column_most(profile, column);
        bool backward = column->target == section->table;
        for (size_t row = 0; row < section->rows; row++) {
            uint64_t value = base + (cells.data ? bytes_load(cells.data + row * width, width) : 0);
            if (value > most || (backward && value && value >= first_row + row))
                return error_new("row %llu of its %s has a wrong %s",
                                 (unsigned long long)first_row + row, schema->name, column->name);
            void *field = rows + row * schema->row_size + column->offset;
            if (column->size == sizeof(uint32_t))
                *(uint32_t *)field = (uint32_t)value;
            else
                *(uint64_t *)field = value;
        }
    }
    return NULL;
}

static struct error *load_table(struct profile *profile, enum profile_table table) {
    const struct table_schema *schema = &table_schemas[table];
    size_t count = (size_t)profile->stored_rows[table];
    SCOPED(memory) uint8_t *rows = calloc(count + 1, schema->row_size);
    if (!rows)
        return error_no_memory();
    struct cursor cursor = first_section(profile);
    struct section section;
    for (size_t done = 0; done < count && next_section(&cursor, &section);) {
        if (section.table != table)
            continue;
        if (section.rows > count - done)
            return error_new("it changed while it was read");
        TRY(decode(profile, &section, rows + done * schema->row_size, done));
        done += section.rows;
    }
    for (size_t i = 0; schema->null_row && i < schema->row_size; i++)
        if (rows[i])
            return error_new("the first row of its %s is not empty", schema->name);
    free(profile_rows(profile, table).items);
    profile_set_rows(profile, table, (row_array){TAKE(rows), count, count + 1});
    return NULL;
}

static struct error *take_strings(struct profile *profile, const struct section *section) {
    TRY(verify(section));
    struct bytes strings = section->body;
    if (profile->strings.size || !strings.size || strings.size != section->rows ||
        strings.data[0] || strings.data[strings.size - 1])
        return error_new("its strings are malformed");
    profile->strings = strings;
    return NULL;
}

static struct error *count_rows(struct profile *profile) {
    struct cursor cursor = first_section(profile);
    struct section section;
    while (next_section(&cursor, &section)) {
        if (section.table == TABLE_STRINGS)
            TRY(take_strings(profile, &section));
        if (section.table < TABLE_COUNT)
            profile->stored_rows[section.table] += section.rows;
    }
    TRY(cursor_check(&cursor));
    for (enum profile_table table = TABLE_STRINGS; table < TABLE_COUNT; table++) {
        uint64_t rows = profile->stored_rows[table];
        bool needed = table <= TABLE_EVENTS || table_schemas[table].null_row;
        if ((needed && !rows) || (table == TABLE_OVERVIEW && rows > 1) ||
            (table != TABLE_SAMPLES && rows > UINT32_MAX))
            return error_new("it has %llu rows of %s", (unsigned long long)rows,
                             table_schemas[table].name);
    }
    return NULL;
}

struct error *profile_open(struct profile *profile, struct bytes file) {
    profile->file = file;
    TRY(count_rows(profile));
    for (enum profile_table table = TABLE_OVERVIEW; table < TABLE_LOCATIONS; table++)
        TRY(load_table(profile, table));
    return load_table(profile, TABLE_CONCURRENCY);
}

struct error *profile_load_stacks(struct profile *profile) {
    static const enum profile_table tables[] = {TABLE_LOCATIONS, TABLE_STACKS, TABLE_STACK_TOTALS,
                                                TABLE_WAITS};
    for (size_t i = 0; !profile->stacks_loaded && i < COUNT_OF(tables); i++)
        TRY(load_table(profile, tables[i]));
    profile->stacks_loaded = true;
    return NULL;
}

struct error *profile_load_annotations(struct profile *profile) {
    TRY(profile_load_stacks(profile));
    for (enum profile_table table = TABLE_SOURCES; table <= TABLE_INSTRUCTIONS; table++)
        TRY(load_table(profile, table));
    return NULL;
}

struct error *profile_scan_samples(const struct profile *profile, profile_sample_visitor *visit,
                                   void *context) {
    SCOPED(memory) struct profile_sample *block = NULL;
    TRY_ALLOCATE(block, SECTION_ROWS);
    struct cursor cursor = first_section(profile);
    struct section section;
    for (uint64_t done = 0; next_section(&cursor, &section);) {
        if (section.table != TABLE_SAMPLES)
            continue;
        TRY(decode(profile, &section, (uint8_t *)block, done));
        TRY(visit(context, block, section.rows));
        done += section.rows;
    }
    return cursor_check(&cursor);
}
