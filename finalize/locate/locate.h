/* Finds the files of a module. A file is used only if its identity is the recorded one: names,
 * paths and dates merely say where to look. It reads no symbols and no unwind rules. */
#pragma once

#include "finalize/locate/companions.h"
#include "format/result/result.h"
#include "format/trace/records.h"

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

struct locator_settings {
    text_list search_dirs;
    const char *sysroot; /* or NULL */
};

struct locator;

/* `settings` must outlive the locator, which may serve many results. */
MUST_USE struct error *locator_create(const struct locator_settings *settings,
                                      struct locator **locator);
void locator_destroy(struct locator *locator);
DEFINE_SCOPED(locator)

/* Whether a debuginfod server might have something that `files` lack. */
bool locator_could_download(const struct trace_module *module, const struct module_files *files);
/* Finding nothing is no error. Safe in any thread, unless it may download. */
MUST_USE struct error *locator_find(struct locator *locator, const struct result *result,
                                    const struct trace_module *module, bool may_download,
                                    struct module_files *files);
