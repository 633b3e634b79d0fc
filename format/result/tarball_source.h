/* Feeds libarchive from a file or a pipe, so that nothing is lost unnoticed at a tar file's end. To
 * libarchive, a cut or a wiped block between two entries looks like that end.
 *
 *     plain   libarchive reads and seeks, and what follows its end is then read here
 *     gzip    is taken off here: libarchive drops the last 64 KB before a cut, and checks no CRC
 *     others  libarchive's filters notice damage, and it is told to read on past an end
 *
 * It knows nothing of entries. */
#pragma once

#include "format/support/error.h"

#include <archive.h>
#include <stdint.h>

struct tarball_source;

/* `descriptor` stays the caller's. The source must outlive `archive`. A file that is no archive is
 * no error, and leaves `*is_open` false. */
MUST_USE struct error *tarball_source_open(struct archive *archive, int descriptor,
                                           struct tarball_source **source, bool *is_open);
void tarball_source_destroy(struct tarball_source *source);

bool tarball_source_is_gzip(const struct tarball_source *source);
/* How many bytes have been taken from the descriptor; 0 where libarchive reads it itself. */
uint64_t tarball_source_taken(const struct tarball_source *source);
/* Reads on past the archive's end, towards gzip's checksum. It gives a count of bytes, 0 at the
 * end, or -1 with the cause in `archive`. A tar file must end with zeros and nothing else. */
la_ssize_t tarball_source_skip(struct tarball_source *source, struct archive *archive);
