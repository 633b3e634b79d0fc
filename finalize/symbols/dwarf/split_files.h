/* Finds the unit that a skeleton unit stands for, in a .dwo file or a .dwp package. Only the DWO id
 * decides, and names say where to look first. It reads nothing below a unit's first entry. */
#pragma once

#include "finalize/symbols/dwarf/dwarf_file.h"
#include "format/support/map.h"

/* Set the first two and zero the rest. */
struct split_files {
    const struct companions *companions;
    const struct elf_file *referrer; /* holds the skeletons */
    bool has_ids;                    /* whether the next has been filled */
    struct map ids;                  /* (DWO id, 0) -> a path among companions->split_files */
};

void split_files_cleanup(struct split_files *files);

/* The file that a unit's first entry names for the rest of the unit, or NULL if it is whole. */
const char *skeleton_file_name(Dwarf_Die *unit);
/* Opens a file whose sections are those of the one unit. An error says what is missing. */
MUST_USE struct error *split_files_open(struct split_files *files, Dwarf_Die *skeleton,
                                        struct dwarf_file *file, Dwarf_Die *unit);
