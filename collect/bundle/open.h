/* Opens the very file that a process has mapped, though it be deleted, replaced, in memory or in
 * another mount namespace. The target controls every path, so a path only proposes: nothing is
 * opened for reading before it has proved to be a regular file with the mapping's inode. */
#pragma once

#include "format/recording/kernel_record.h"

/* Who made a mapping. */
struct mapper {
    uint32_t pid;
    uint32_t tid;
    uint32_t parent_pid; /* or 0 */
};

/* These may block on the file system. An error tells why there is no file. */
MUST_USE struct error *open_mapped_file(struct mapper mapper, const struct raw_mapping *mapping,
                                        int *descriptor);
/* Gives a copy of the image in a file in memory. */
MUST_USE struct error *open_vdso(struct mapper mapper, const struct raw_mapping *mapping,
                                 int *descriptor);
/* Whether a process's vDSO is not the collector's own, because one of them is a 32-bit program. */
bool vdso_is_foreign(const struct raw_mapping *mapping);
/* Turns an O_PATH descriptor of a regular file into one for reading; -1 and errno if it cannot. */
int reopen_for_reading(int handle);
