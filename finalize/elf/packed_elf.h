/* An ELF file that is compressed as a whole with gzip, xz or zstd: a kernel module, or the symbols
 * that MiniDebugInfo embeds. */
#pragma once

#include "finalize/elf/elf_file.h"

/* `path` is what the file is shown as. An error does not name it. */
MUST_USE struct error *packed_elf_open(const char *path, struct bytes packed,
                                       struct elf_file **file);
