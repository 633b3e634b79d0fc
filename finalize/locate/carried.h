/* The files that `prof-finalize --bundle binaries` puts into a result, so that it can be finalized
 * again anywhere. A member's name holds its module's identity, hashed, and its own CRC-32. */
#pragma once

#include "finalize/locate/module_files.h"
#include "format/result/additions.h"
#include "format/result/result.h"

/* Whether a member of a result is a file of the module with this identity. */
bool carried_is_of(const char *member, const char *identity);
/* An error tells what is wrong with it, and does not name it. */
MUST_USE struct error *carried_open(const struct result *result, const char *member,
                                    struct elf_file **file);

/* A zeroed one is empty. */
struct carried_files {
    ARRAY(struct new_member) members;
    text_list names;
    ARRAY(struct mapped_file) copies;
};

/* Adds those of a module's files that the result does not have yet. They must outlive `carried`. */
MUST_USE struct error *carried_add(struct carried_files *carried, const struct result *result,
                                   const char *identity, const struct module_files *files);
void carried_files_cleanup(struct carried_files *carried);
