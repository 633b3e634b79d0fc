/* How distributions store kernel modules: NAME.ko, NAME.ko.debug, or compressed as NAME.ko.gz, .xz
 * or .zst. It says nothing of where they are. */
#pragma once

#include "finalize/elf/elf_file.h"

bool ko_file_is_compressed(const char *path);
/* Whether `path` is called as the module is, which goes by "[NAME]" or by a path of its own. */
bool ko_file_is_called(const char *path, const char *module);
/* As elf_file_open(), for a compressed one. */
MUST_USE struct error *ko_file_unpack(const char *path, struct elf_file **file);
