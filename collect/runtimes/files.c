/* Recognizes a runtime by the symbols of a file. Every file that the target maps comes here, so one
 * without a runtime costs only a few small reads of its hash table. */
#include "collect/runtimes/files.h"

#include "collect/runtimes/hotspot/hotspot.h"
#include "collect/runtimes/python/python.h"
#include "collect/runtimes/v8/v8.h"
#include "format/elf/segments.h"

#include <sys/param.h>

/* A runtime is a folder beside this file, and a row here. */
static const struct {
    const struct runtime_reader *reader;
    const char *usual_names[2]; /* what the name of its file begins with, as a rule */
} known[] = {
    {&python_reader, {"python", "libpython3"}},
    {&v8_reader, {"node", "libnode."}},
    {&hotspot_reader, {"libjvm."}},
};

enum {
    MAX_CHAIN = 1024, /* entries in one chain of a hash table */
    MAX_SYMBOLS = 1 << 14,
    MAX_TABLE_SIZE = 1 << 30, /* a sparse file could otherwise keep its reader busy for hours */
    MAX_NAME_SIZE = 256,
    PIECE_SIZE = 2048 * sizeof(Elf64_Sym), /* tables are read in pieces of so many bytes */
};

void runtime_file_destroy(struct runtime_file *file) {
    if (!file || --file->references)
        return;
    text_list_cleanup(&file->names);
    array_cleanup(&file->symbols);
    free(file);
}

DEFINE_SCOPED(runtime_file)

/* ---- Markers */

static bool find_section_of_type(Elf *elf, uint32_t type, GElf_Shdr *header) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type == type)
            return true;
    return false;
}

static bool find_section_named(Elf *elf, const char *name, GElf_Shdr *header) {
    size_t names = 0;
    if (elf_getshdrstrndx(elf, &names))
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *own =
            gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (own && !strcmp(own, name))
            return true;
    }
    return false;
}

/* True if the GNU hash table at this offset has a symbol with the hash of `name`. The table has a
 * header, a Bloom filter, the buckets, and for each defined symbol its hash, whose lowest bit is
 * replaced by whether it ends a chain. */
static bool hash_table_has(const struct elf_reader *elf, uint64_t table, const char *name) {
    struct {
        uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    } header;
    SCOPED(error)
    struct error *error = elf_reader_read(elf, table, (uint8_t *)&header, sizeof header);
    if (error || !header.bucket_count)
        return false;
    uint32_t hash = (uint32_t)elf_gnu_hash(name);
    uint64_t buckets = table + sizeof header + header.filter_words * sizeof(uint64_t);
    uint32_t symbol = 0;
    if (!elf_reader_u32(elf, buckets + hash % header.bucket_count * sizeof symbol, &symbol) ||
        !symbol || symbol < header.first_symbol)
        return false;
    uint64_t chain =
        buckets + ((uint64_t)header.bucket_count + symbol - header.first_symbol) * sizeof hash;
    uint32_t stored = 0;
    for (size_t i = 0; i < MAX_CHAIN && !(stored & 1); i++)
        if (!elf_reader_u32(elf, chain + i * sizeof hash, &stored) || (stored | 1) == (hash | 1))
            return stored;
    return false;
}

/* If it is false, the file has no marker. If it is true, the symbols have to tell. */
static bool may_have_marker(const struct elf_reader *elf, const struct runtime_reader *reader) {
    GElf_Shdr table;
    GElf_Shdr section;
    bool has_table = find_section_of_type(elf->elf, SHT_GNU_HASH, &table);
    if (!has_table && find_section_of_type(elf->elf, SHT_HASH, &section))
        return true;
    for (const char *const *marker = reader->markers; *marker; marker++)
        if (**marker == '.' ? find_section_named(elf->elf, *marker, &section)
                            : has_table && hash_table_has(elf, table.sh_offset, *marker))
            return true;
    return false;
}

/* ---- Symbols. Node's tables have megabytes, so they are never in memory as a whole. */

static struct error *add_symbol(struct runtime_file *file, const char *name, uint64_t address,
                                uint64_t size) {
    if (file->symbols.count == MAX_SYMBOLS)
        return NULL;
    TRY(text_list_add(&file->names, name));
    return array_push(&file->symbols, (struct runtime_symbol){
                                          file->names.items[file->names.count - 1], address, size});
}

/* Enters in `offsets` each place in a string table where one of the names begins. That may be in
 * the middle of another string, since a linker lets strings share their ends. */
static struct error *find_names(const struct elf_reader *elf, const GElf_Shdr *strings,
                                const char *const *names, uint8_t *piece, struct map *offsets) {
    for (uint64_t at = 0; at < strings->sh_size; at += PIECE_SIZE - MAX_NAME_SIZE) {
        size_t size = (size_t)MIN(strings->sh_size - at, (uint64_t)PIECE_SIZE);
        TRY(elf_reader_read(elf, strings->sh_offset + at, piece, size));
        for (const char *const *name = names; *name; name++)
            for (const uint8_t *found = piece;
                 offsets->count < MAX_SYMBOLS &&
                 (found = memmem(found, size - (size_t)(found - piece), *name, strlen(*name)));
                 found++)
                TRY(map_put(offsets, at + (uint64_t)(found - piece), 0, 1));
    }
    return NULL;
}

static struct error *add_table_symbol(struct runtime_file *file, const struct elf_reader *elf,
                                      const GElf_Shdr *strings, const Elf64_Sym *symbol) {
    char name[MAX_NAME_SIZE];
    size_t size = (size_t)MIN(strings->sh_size - symbol->st_name, sizeof name);
    TRY(elf_reader_read(elf, strings->sh_offset + symbol->st_name, (uint8_t *)name, size));
    return memchr(name, 0, size) ? add_symbol(file, name, symbol->st_value, symbol->st_size) : NULL;
}

static struct error *add_table(struct runtime_file *file, const struct elf_reader *elf,
                               uint32_t type) {
    GElf_Shdr table;
    GElf_Shdr strings;
    if (!find_section_of_type(elf->elf, type, &table) ||
        !gelf_getshdr(elf_getscn(elf->elf, table.sh_link), &strings) ||
        MAX(table.sh_size, strings.sh_size) > MAX_TABLE_SIZE)
        return NULL;
    SCOPED(memory) Elf64_Sym *piece = NULL;
    TRY_ALLOCATE(piece, PIECE_SIZE / sizeof *piece);
    SCOPED(map) struct map offsets = {0};
    TRY(find_names(elf, &strings, file->reader->markers, (uint8_t *)piece, &offsets));
    TRY(find_names(elf, &strings, file->reader->symbol_prefixes, (uint8_t *)piece, &offsets));
    for (uint64_t at = 0; offsets.count && at < table.sh_size; at += PIECE_SIZE) {
        size_t size = (size_t)MIN(table.sh_size - at, (uint64_t)PIECE_SIZE);
        TRY(elf_reader_read(elf, table.sh_offset + at, (uint8_t *)piece, size));
        for (const Elf64_Sym *symbol = piece; symbol < piece + size / sizeof *piece; symbol++)
            if (symbol->st_shndx != SHN_UNDEF && map_get(&offsets, symbol->st_name, 0))
                TRY(add_table_symbol(file, elf, &strings, symbol));
    }
    return NULL;
}

static struct error *add_sections(struct runtime_file *file, Elf *elf, const char *const *names) {
    GElf_Shdr section;
    for (const char *const *name = names; *name; name++)
        if (**name == '.' && find_section_named(elf, *name, &section))
            TRY(add_symbol(file, *name, section.sh_addr, section.sh_size));
    return NULL;
}

static int compare_symbols(const void *left, const void *right) {
    const struct runtime_symbol *one = left;
    const struct runtime_symbol *other = right;
    int order = strcmp(one->name, other->name);
    return order ? order : COMPARE(one->address, other->address);
}

static void sort_symbols(struct runtime_file *file) {
    array_sort(&file->symbols, compare_symbols);
    struct runtime_symbol *symbols = file->symbols.items;
    size_t kept = 0;
    for (size_t i = 0; i < file->symbols.count; i++)
        if (!kept || compare_symbols(&symbols[kept - 1], &symbols[i]))
            symbols[kept++] = symbols[i];
    file->symbols.count = kept;
}

/* ---- Files */

static void find_code(struct runtime_file *file, const struct elf_reader *elf) {
    GElf_Phdr segment;
    for (size_t position = 0; segment_next(elf, PT_LOAD, &position, &segment);) {
        if (!(segment.p_flags & PF_X))
            continue;
        if (!file->code_end) {
            file->code_offset = elf->start + segment.p_offset;
            file->code_start = segment.p_vaddr;
        }
        file->code_end = segment.p_vaddr + segment.p_memsz;
    }
}

static bool has_marker(const struct runtime_file *file) {
    struct runtime_image image = {.symbols = file->symbols.items,
                                  .symbol_count = file->symbols.count};
    for (const char *const *marker = file->reader->markers; *marker; marker++)
        if (runtime_image_symbol(&image, *marker))
            return true;
    return false;
}

static struct error *read_file(const struct elf_reader *elf, const struct runtime_reader *reader,
                               struct runtime_file **found) {
    SCOPED(runtime_file) struct runtime_file *file = NULL;
    TRY_ALLOCATE(file, 1);
    *file = (struct runtime_file){reader, .references = 1};
    find_code(file, elf);
    TRY(add_table(file, elf, SHT_DYNSYM));
    TRY(add_sections(file, elf->elf, reader->markers));
    sort_symbols(file);
    if (!has_marker(file))
        return NULL;
    TRY(add_table(file, elf, SHT_SYMTAB));
    TRY(add_sections(file, elf->elf, reader->symbol_prefixes));
    sort_symbols(file);
    *found = TAKE(file);
    return NULL;
}

struct error *runtime_file_find(const struct elf_reader *elf, struct runtime_file **file) {
    *file = NULL;
    if (gelf_getclass(elf->elf) != ELFCLASS64)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(known) && !*file; i++)
        if (may_have_marker(elf, known[i].reader))
            TRY(error_tolerate(read_file(elf, known[i].reader, file)));
    return NULL;
}

enum runtime_id runtime_file_guess(const char *path) {
    const char *name = basename(path);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        for (size_t j = 0; j < COUNT_OF(known[i].usual_names); j++) {
            const char *usual = known[i].usual_names[j];
            if (usual && !strncmp(name, usual, strlen(usual)))
                return known[i].reader->id;
        }
    return RUNTIME_NONE;
}
