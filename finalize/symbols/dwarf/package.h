/* A .dwp package is many .dwo files joined section by section, with an index of each unit's share.
 * Older versions of libdw do not know that index, so a package is cut down to look like one .dwo
 * file. Type units are left out. */
#pragma once

#include "finalize/elf/elf_file.h"
#include "format/support/map.h"

bool package_is(const struct elf_file *file);
/* Maps (DWO id, 0) to `value` for each of its units. */
MUST_USE struct error *package_list(struct elf_file *file, struct map *ids, void *value);
/* Leaves in the sections only what belongs to one unit. */
MUST_USE struct error *package_narrow(struct elf_file *file, uint64_t id);
