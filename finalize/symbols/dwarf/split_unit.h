/* A unit of split DWARF, joined to its skeleton. Its entries give addresses as positions in a table
 * that stayed in the binary. libdw follows those only for files that it has opened by itself, at
 * the recorded path, so the ranges of code are read here. All else is still libdw's business. */
#pragma once

#include "finalize/symbols/dwarf/split_files.h"
#include "finalize/symbols/range_index.h"

struct split_unit {
    struct dwarf_file file;
    Dwarf_Die entry;
    Dwarf_Die skeleton; /* has the lines and the names of the source files */
    Dwarf_Half version;
    uint8_t address_size;
    uint8_t offset_size;
    struct bytes entries;
    struct bytes addresses;   /* from the unit's first one on */
    struct bytes range_lists; /* likewise */
};

/* An error says what is missing. */
MUST_USE struct error *split_unit_open(struct split_files *files, Dwarf_Die *skeleton,
                                       struct split_unit **unit);
void split_unit_destroy(struct split_unit *unit);
DEFINE_SCOPED(split_unit)

/* Appends the ranges of one of the unit's entries. It fails on damage. */
MUST_USE struct error *split_unit_ranges(struct split_unit *unit, Dwarf_Die *entry,
                                         code_range_list *ranges);
