/* Where an ELF file keeps Go's tables. Section names do not tell, because an external linker merges
 * the tables into other data, so they are found as Go's runtime finds them: by its module record. A
 * skeleton has no such record, and holds them in two sections of its own. This reads no function.
 */
#pragma once

#include "format/elf/source.h"

/* What the function tables begin with. */
#define GO_MAGIC_1_18 0xfffffff0U
#define GO_MAGIC_1_20 0xfffffff1U

/* The types of a skeleton's two sections. The address of the first is go_place.text. */
#define SECTION_GO_FUNCTIONS (SHT_LOUSER + 0x676f00U)
#define SECTION_GO_TREES (SHT_LOUSER + 0x676f01U)

/* Both ranges lie within the file. */
struct go_place {
    uint64_t offset; /* of the function tables, Go's pclntab */
    uint64_t size;   /* 0 if there are none that can be used */
    uint64_t trees_offset;
    uint64_t trees_size; /* the inline trees end no later than this; other data lie among them */
    uint64_t text;       /* the address from which the functions' entries count */
};

/* Finding nothing is no error. */
MUST_USE struct error *go_place_find(const struct elf_source *source, struct go_place *place);
