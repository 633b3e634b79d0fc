/* Packs a raw result as the static collector can: as plain tar, or with gzip. It reads no manifest,
 * and never replaces a file. */
#pragma once

#include "format/result/result.h"

/* The length of `name` without its .tar, .tar.gz or .tgz; all of it if it has none. */
size_t tarball_stem_length(const char *name);
/* Packs a result directory into such a tarball, or as gzip onto `descriptor` if `destination` is
 * "-". `folder` is the name that the result gets inside. */
MUST_USE struct error *result_pack(const char *directory, const char *destination, int descriptor,
                                   const char *folder);
