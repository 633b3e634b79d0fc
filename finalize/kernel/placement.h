/* A .ko file is relocatable: all its sections begin at 0 until the kernel loads it. This lays its
 * code out as the kernel's loader does, and moves its symbols and DWARF along, so that it can be
 * read like a linked file. Code whose place the file alone does not decide is put out of reach. */
#pragma once

#include "finalize/elf/elf_file.h"

enum {
    /* Where the code begins. It is not 0, which in DWARF stands for discarded code. */
    PLACED_CODE_START = 1 << 20,
    PLACED_CODE_LIMIT = 1 << 30, /* nothing from here on is where the kernel put it */
};

/* Makes a placed copy. `*placed` stays NULL if the file is damaged, or for a machine other than
 * x86-64 and aarch64. `*has_dwarf` tells whether all of the DWARF could be relocated. */
MUST_USE struct error *placement_make(const struct elf_file *file, struct elf_file **placed,
                                      bool *has_dwarf);
