#include "finalize/symbols/dwarf/package.h"

#include "format/support/cursor.h"

#define INDEX_SECTION ".debug_cu_index"

/* By their numbers in the index. Before DWARF 5, 8 stood for macros, and there were no lists. */
static const char *const section_names[] = {
    [1] = ".debug_info.dwo",
    [3] = ".debug_abbrev.dwo",
    [6] = ".debug_str_offsets.dwo",
    [8] = ".debug_rnglists.dwo",
};

struct package_index {
    struct cursor ids;     /* 8 bytes for each slot */
    struct cursor rows;    /* for each slot, the number of a unit's row from 1, or 0 */
    struct cursor columns; /* the number of a section for each */
    struct cursor offsets; /* a row of columns for each unit */
    struct cursor sizes;   /* the same */
};

bool package_is(const struct elf_file *file) {
    return elf_file_section_size(file, INDEX_SECTION);
}

static struct error *read_index(struct elf_file *file, struct package_index *index) {
    struct elf_section section;
    if (!elf_file_find_section(file, INDEX_SECTION, &section))
        return error_new("it has no index");
    TRY(elf_file_decompress(file, &section));
    struct cursor cursor = cursor_over(elf_section_bytes(&section));
    uint32_t version = cursor_u32(&cursor);
    uint64_t columns = cursor_u32(&cursor);
    uint64_t units = cursor_u32(&cursor);
    uint64_t slots = cursor_u32(&cursor);
    if ((version != 2 && version != 5) || columns > UINT8_MAX)
        cursor_fail(&cursor, "the header is not valid");
    index->ids = cursor_over(cursor_bytes(&cursor, 8 * slots));
    index->rows = cursor_over(cursor_bytes(&cursor, 4 * slots));
    index->columns = cursor_over(cursor_bytes(&cursor, 4 * columns));
    index->offsets = cursor_over(cursor_bytes(&cursor, 4 * columns * units));
    index->sizes = cursor_over(cursor_bytes(&cursor, 4 * columns * units));
    return error_context(cursor_check(&cursor), "its index");
}

/* Gives the next unit's row, or 0 after the last. */
static uint32_t next_unit(struct package_index *index, uint64_t *id) {
    uint32_t row = 0;
    while (!row && cursor_left(&index->rows)) {
        *id = cursor_u64(&index->ids);
        row = cursor_u32(&index->rows);
    }
    return row;
}

struct error *package_list(struct elf_file *file, struct map *ids, void *value) {
    struct package_index index = {0};
    TRY(read_index(file, &index));
    for (uint64_t id = 0; next_unit(&index, &id);)
        TRY(map_put_pointer(ids, id, 0, value));
    return NULL;
}

static struct error *narrow_section(struct elf_file *file, uint32_t number, uint32_t offset,
                                    uint32_t size) {
    const char *name = number < COUNT_OF(section_names) ? section_names[number] : NULL;
    struct elf_section section;
    if (!name || !elf_file_find_section(file, name, &section))
        return NULL;
    TRY(elf_file_decompress(file, &section));
    struct cursor cursor = cursor_over(elf_section_bytes(&section));
    cursor_seek(&cursor, offset);
    elf_section_replace(&section, cursor_bytes(&cursor, size));
    return error_context(cursor_check(&cursor), "%s", name);
}

struct error *package_narrow(struct elf_file *file, uint64_t id) {
    struct package_index index = {0};
    TRY(read_index(file, &index));
    uint64_t row = 0;
    for (uint64_t found = 0; (row = next_unit(&index, &found)) && found != id;)
        continue;
    if (!row)
        return error_new("it holds no unit with that identity");
    cursor_seek(&index.offsets, (row - 1) * index.columns.size);
    cursor_seek(&index.sizes, (row - 1) * index.columns.size);
    while (cursor_left(&index.columns))
        TRY(narrow_section(file, cursor_u32(&index.columns), cursor_u32(&index.offsets),
                           cursor_u32(&index.sizes)));
    for (struct elf_section section = {0}; elf_file_next_section(file, &section);)
        if (text_ends_with(section.name, "u_index") || !strcmp(section.name, ".debug_types.dwo"))
            elf_section_hide(&section);
    return error_context(cursor_check(&index.sizes), "its index");
}
