/* Where a loaded ELF file keeps its .eh_frame, even if its section headers were stripped. It does
 * not read the rules. */
#pragma once

#include "format/elf/source.h"

struct eh_frame_place {
    uint64_t offset; /* [offset, offset + size) lies within the file */
    uint64_t size;
    uint64_t address;
};

bool eh_frame_find(const struct elf_source *source, struct eh_frame_place *place);
