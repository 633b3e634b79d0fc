#include "format/limits.h"
#include "format/profile/schema.h"
#include "format/support/cursor.h"

#include <sys/param.h>

enum {
    MAX_COLUMNS = 16, /* the most that any table of this version has */
    BLOCK_ROWS = 512, /* rows decoded at a time, so that they stay in the CPU's cache */
};

struct section {
    uint32_t table;
    uint32_t columns;
    uint32_t rows;
    uint32_t crc;
    struct bytes body; /* not yet verified */
};

static struct cursor first_section(struct bytes file) {
    struct cursor cursor = cursor_over(file);
    struct bytes magic = cursor_bytes(&cursor, PROFILE_MAGIC_SIZE);
    if (!bytes_equal(magic, bytes_of_text(PROFILE_MAGIC)))
        cursor_fail(&cursor, "the signature is wrong");
    return cursor;
}

/* Reads the next section's header. Returns false at the end section, or if the cursor fails. */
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
static uint64_t column_max(const struct profile *profile, const struct column_schema *column) {
    if (column->target != TABLE_END)
        return profile->stored_rows[column->target] - 1;
    if (column->limit)
        return column->limit - 1;
    return column->size == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
}

/* The columns of a verified section. A column that the file lacks has base and width 0, so it reads
 * as 0. */
struct columns {
    struct stored_column {
        uint64_t base;
        size_t width;
        const uint8_t *cells;
    } stored[MAX_COLUMNS];
    const uint8_t *end; /* the end of the section's body */
    uint32_t table;
    uint64_t first_row; /* the index in its table of the section's first row */
};

static struct error *find_columns(const struct section *section, uint64_t first_row,
                                  struct columns *columns) {
    TRY(verify(section));
    const struct table_schema *schema = &table_schemas[section->table];
    struct cursor cursor = cursor_over(section->body);
    *columns =
        (struct columns){.end = section->body.data + section->body.size, section->table, first_row};
    for (size_t i = 0; i < MIN(schema->column_count, section->columns); i++) {
        struct stored_column *stored = &columns->stored[i];
        stored->base = cursor_u64(&cursor);
        stored->width = cursor_u8(&cursor);
        if (stored->width > 8)
            cursor_fail(&cursor, "a column is too wide");
        stored->cells = cursor_bytes(&cursor, stored->width * section->rows).data;
    }
    return error_context(cursor_check(&cursor), "in its %s", schema->name);
}

/* Decodes `count` values of a column. Loads 8 bytes at a time, which is faster, unless that would
 * read past the section. */
static void load_values(const struct columns *columns, struct stored_column stored, size_t first,
                        size_t count, uint64_t *values) {
    const uint8_t *at = stored.width ? stored.cells + first * stored.width : NULL;
    uint64_t mask = stored.width == 8 ? UINT64_MAX : (UINT64_C(1) << 8 * stored.width) - 1;
    if (at && (size_t)(columns->end - at) >= count * stored.width + 8)
        for (size_t i = 0; i < count; i++)
            values[i] = stored.base + (bytes_load(at + i * stored.width, 8) & mask);
    else
        for (size_t i = 0; i < count; i++)
            values[i] = stored.base + (at ? bytes_load(at + i * stored.width, stored.width) : 0);
}

/* Decodes `count` rows of the section from `first` on, at most BLOCK_ROWS, into `rows`. */
static struct error *decode(const struct profile *profile, const struct columns *columns,
                            size_t first, size_t count, uint8_t *rows) {
    const struct table_schema *schema = &table_schemas[columns->table];
    size_t row_size = schema->row_size;
    uint64_t first_row = columns->first_row + first;
    uint64_t values[BLOCK_ROWS];
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column_schema *column = &schema->columns[i];
        if (column->target != TABLE_END && !profile->stored_rows[column->target])
            return error_new("its %s have no %s to refer to", schema->name, column->name);
        uint64_t max_value = column_max(profile, column);
        bool backward = column->target == columns->table;
        load_values(columns, columns->stored[i], first, count, values);
        for (size_t row = 0; max_value != UINT64_MAX && row < count; row++)
            if (values[row] > max_value ||
                (backward && values[row] && values[row] >= first_row + row))
                return error_new("row %llu of its %s has a wrong %s",
                                 (unsigned long long)first_row + row, schema->name, column->name);
        uint8_t *field = rows + column->offset;
        if (column->size == sizeof(uint32_t))
            for (size_t row = 0; row < count; row++)
                *(uint32_t *)(void *)(field + row * row_size) = (uint32_t)values[row];
        else
            for (size_t row = 0; row < count; row++)
                *(uint64_t *)(void *)(field + row * row_size) = values[row];
    }
    return NULL;
}

static struct error *load_table(struct profile *profile, enum profile_table table) {
    const struct table_schema *schema = &table_schemas[table];
    size_t count = (size_t)profile->stored_rows[table];
    SCOPED(memory) uint8_t *rows = calloc(count + 1, schema->row_size);
    if (!rows)
        return error_no_memory();
    struct cursor cursor = first_section(profile->file);
    struct section section;
    for (size_t done = 0; done < count && next_section(&cursor, &section);) {
        if (section.table != table)
            continue;
        if (section.rows > count - done)
            return error_new("it changed while it was read");
        struct columns columns;
        TRY(find_columns(&section, done, &columns));
        for (size_t at = 0; at < section.rows; at += BLOCK_ROWS)
            TRY(decode(profile, &columns, at, MIN(section.rows - at, (size_t)BLOCK_ROWS),
                       rows + (done + at) * schema->row_size));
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

/* True if this section is the first after the head. Unknown tables may stand within the head. */
static bool ends_head(const struct section *section) {
    return section->table < TABLE_COUNT && !table_is_small(section->table);
}

/* Fills stored_rows for the small tables or for the others, and checks the counts. */
static struct error *count_rows(struct profile *profile, bool small) {
    struct cursor cursor = first_section(profile->file);
    struct section section;
    while (next_section(&cursor, &section) && !(small && ends_head(&section))) {
        if (small && section.table == TABLE_STRINGS)
            TRY(take_strings(profile, &section));
        if (section.table < TABLE_COUNT && table_is_small(section.table) == small)
            profile->stored_rows[section.table] += section.rows;
    }
    if (!small && cursor_left(&cursor))
        cursor_fail(&cursor, "bytes follow its end");
    TRY(cursor_check(&cursor));
    for (enum profile_table table = TABLE_STRINGS; table < TABLE_COUNT; table++) {
        uint64_t rows = profile->stored_rows[table];
        bool needed = table_is_small(table) == small &&
                      (table <= TABLE_EVENTS || table_schemas[table].null_row);
        if ((needed && !rows) || (table == TABLE_OVERVIEW && rows > 1) ||
            (table != TABLE_SAMPLES && rows > UINT32_MAX))
            return error_new("it has %llu rows of %s", (unsigned long long)rows,
                             table_schemas[table].name);
    }
    return NULL;
}

struct error *profile_open(struct profile *profile, struct bytes file) {
    profile->file = file;
    TRY(count_rows(profile, true));
    for (enum profile_table table = TABLE_OVERVIEW; table < TABLE_COUNT; table++)
        TRY(table_is_small(table) ? load_table(profile, table) : NULL);
    return NULL;
}

struct error *profile_check_origin(const struct profile *profile, const struct manifest *manifest) {
    const struct profile_overview *overview = profile->overview.items;
    if (manifest->damaged || (overview->origin_nanoseconds == manifest->start_nanoseconds &&
                              overview->origin_chunks == manifest->end.chunks))
        return NULL;
    return error_new("it was made from another collection, or before this one had ended");
}

static struct error *find_head(struct bytes file, struct bytes *head) {
    struct cursor cursor = first_section(file);
    struct section section;
    do
        *head = (struct bytes){file.data, cursor.at};
    while (next_section(&cursor, &section) && !ends_head(&section));
    return cursor_check(&cursor);
}

struct error *profile_copy_head(struct bytes file, struct buffer *head) {
    struct bytes sections;
    TRY(find_head(file, &sections));
    buffer_put(head, sections.data, sections.size);
    profile_put_end(head);
    return buffer_check(head);
}

struct error *profile_attach_body(struct profile *profile, struct bytes file) {
    struct bytes heads[2];
    TRY(find_head(profile->file, &heads[0]));
    TRY(find_head(file, &heads[1]));
    profile->file = file;
    return bytes_equal(heads[0], heads[1]) ? NULL : error_new("it does not begin with its head");
}

/* Fails if a chain of references through the column at `offset` is longer than `max_depth`. */
static struct error *check_depth(const struct profile *profile, enum profile_table table,
                                 size_t offset, uint32_t max_depth) {
    const struct table_schema *schema = &table_schemas[table];
    row_array rows = profile_rows(profile, table);
    if (rows.count <= max_depth)
        return NULL;
    SCOPED(memory) uint32_t *depths = NULL;
    TRY_ALLOCATE(depths, rows.count);
    for (size_t row = 1; row < rows.count; row++) {
        uint32_t outer = 0;
        memcpy(&outer, rows.items + row * schema->row_size + offset, sizeof outer);
        if ((depths[row] = depths[outer] + 1) > max_depth)
            return error_new("its %s are more than %u deep", schema->name, max_depth);
    }
    return NULL;
}

struct error *profile_load_stacks(struct profile *profile) {
    static const enum profile_table tables[] = {TABLE_LOCATIONS, TABLE_STACKS, TABLE_STACK_TOTALS,
                                                TABLE_ATTRIBUTES, TABLE_UNSAMPLED_SPANS};
    if (profile->stacks_loaded)
        return NULL;
    TRY(count_rows(profile, false));
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        TRY(load_table(profile, tables[i]));
    TRY(check_depth(profile, TABLE_STACKS, offsetof(struct profile_stack, caller),
                    MAX_STORED_STACK_DEPTH));
    TRY(check_depth(profile, TABLE_LOCATIONS, offsetof(struct profile_location, inlined_into),
                    MAX_STORED_INLINE_DEPTH));
    profile->stacks_loaded = true;
    return NULL;
}

static struct error *load_full_stacks(struct profile *profile) {
    TRY(load_table(profile, TABLE_FULL_STACKS));
    const struct profile_full_stack *rows = profile->full_stacks.items;
    for (size_t i = 0; i < profile->full_stacks.count; i++)
        if (rows[i].caller >= rows[i].stack || (i && rows[i].stack <= rows[i - 1].stack))
            return error_new("row %zu of its full_stacks is out of order", i);
    return NULL;
}

struct error *profile_restore_full_stacks(struct profile *profile, bool native_endings) {
    TRY(load_full_stacks(profile));
    struct profile_stack *stacks = profile->stacks.items;
    for (size_t i = 0; i < profile->full_stacks.count; i++) {
        struct profile_full_stack full = profile->full_stacks.items[i];
        stacks[full.stack].caller = full.caller;
        stacks[full.stack].location = full.location;
        if (native_endings)
            stacks[full.stack].ending = full.native_ending;
    }
    for (size_t i = 1; native_endings && i < profile->stacks.count; i++)
        if (stacks[i].caller)
            stacks[i].ending = stacks[stacks[i].caller].ending;
    return check_depth(profile, TABLE_STACKS, offsetof(struct profile_stack, caller),
                       MAX_STORED_STACK_DEPTH);
}

struct error *profile_load_annotations(struct profile *profile) {
    TRY(profile_load_stacks(profile));
    for (enum profile_table table = TABLE_SOURCES; table <= TABLE_INSTRUCTIONS; table++)
        TRY(load_table(profile, table));
    return load_full_stacks(profile);
}

struct error *profile_scan_samples(const struct profile *profile, profile_sample_visitor *visit,
                                   void *context) {
    SCOPED(memory) struct profile_sample *block = NULL;
    TRY_ALLOCATE(block, BLOCK_ROWS);
    struct cursor cursor = first_section(profile->file);
    struct section section;
    for (uint64_t done = 0; next_section(&cursor, &section);) {
        if (section.table != TABLE_SAMPLES)
            continue;
        struct columns columns;
        TRY(find_columns(&section, done, &columns));
        for (size_t at = 0; at < section.rows; at += BLOCK_ROWS) {
            size_t count = MIN(section.rows - at, (size_t)BLOCK_ROWS);
            TRY(decode(profile, &columns, at, count, (uint8_t *)block));
            TRY(visit(context, block, count));
        }
        done += section.rows;
    }
    return cursor_check(&cursor);
}
