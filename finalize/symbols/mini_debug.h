/* MiniDebugInfo: a stripped binary's .gnu_debugdata is an xz stream of a small ELF file, whose
 * symbol table has the functions that .dynsym lacks. This unpacks the file and reads no symbols. */
#pragma once

#include "finalize/locate/elf_file.h"

/* `*embedded` is left alone if `file` has no such section. */
MUST_USE struct error *mini_debug_open(const struct elf_file *file, struct elf_file **embedded);
