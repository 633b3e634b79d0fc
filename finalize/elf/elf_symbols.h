/* Steps through one symbol table of an ELF file. It judges no symbol. */
#pragma once

#include "finalize/elf/elf_file.h"

struct elf_symbols {
    Elf *elf;
    Elf_Data *data; /* NULL if there is no such table */
    size_t names;   /* the number of their section */
    int count;      /* of the symbols that have been stepped to */
    GElf_Sym entry; /* the last of those */
};

/* `file` may be NULL. */
struct elf_symbols elf_symbols_of(const struct elf_file *file, const char *section_name);
bool elf_symbols_next(struct elf_symbols *symbols);
/* The same, passing over all but the variables that the file defines. */
bool elf_symbols_next_variable(struct elf_symbols *symbols);
/* In the file's memory; "" if it cannot be read. */
const char *elf_symbols_name(const struct elf_symbols *symbols);
