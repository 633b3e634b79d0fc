#include "finalize/elf/elf_symbols.h"

#include <limits.h>

struct elf_symbols elf_symbols_of(const struct elf_file *file, const char *section_name) {
    struct elf_section section;
    if (!file || !elf_file_find_section(file, section_name, &section))
        return (struct elf_symbols){0};
    return (struct elf_symbols){file->source.elf, elf_getdata(section.handle, NULL),
                                section.header.sh_link};
}

bool elf_symbols_next(struct elf_symbols *symbols) {
    return symbols->data && symbols->count < INT_MAX &&
           gelf_getsym(symbols->data, symbols->count++, &symbols->entry);
}

bool elf_symbols_next_variable(struct elf_symbols *symbols) {
    while (elf_symbols_next(symbols))
        if (GELF_ST_TYPE(symbols->entry.st_info) == STT_OBJECT &&
            symbols->entry.st_shndx != SHN_UNDEF)
            return true;
    return false;
}

const char *elf_symbols_name(const struct elf_symbols *symbols) {
    const char *name = elf_strptr(symbols->elf, symbols->names, symbols->entry.st_name);
    return name ? name : "";
}
