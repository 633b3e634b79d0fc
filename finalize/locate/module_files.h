/* The files that were found for one module, and those that were turned down. Finding them is the
 * business of locate.h. */
#pragma once

#include "finalize/locate/companions.h"

struct rejection {
    char *path;
    char *reason; /* such as "its identity is 4f2a..." */
    bool other_identity;
    bool damaged; /* it could be read, but is no whole ELF file */
};

/* The best file for each need, or NULL. One file may meet several needs. All of it, libelf's
 * handles included, is for one thread at a time. */
struct module_files {
    ARRAY(struct elf_file *) owned;
    struct elf_file *loaded;      /* the binary or its skeleton: .eh_frame, .dynsym, the PLT */
    struct elf_file *debug_frame; /* has .debug_frame */
    struct elf_file *symbols;     /* has .symtab */
    struct elf_file *debug_info;  /* has DWARF units */
    struct companions companions; /* of debug_info */
    ARRAY(struct rejection) rejections;
    char *symbol_list;      /* the path of perf's copy of this kernel's /proc/kallsyms, or NULL */
    char *download_failure; /* why debuginfod could not be asked, and the cure; or NULL */
};

void module_files_cleanup(struct module_files *files);
