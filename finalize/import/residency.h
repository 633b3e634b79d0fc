/* Keeps a large mapped file from piling up in memory while it is read. Pages are given back now and
 * then, and come again from the kernel's cache if they are used again, so no pointer goes bad.
 * Those that come next are mapped meanwhile. It is not for a mapping that has been written to. */
#pragma once

#include "format/support/bytes.h"
#include "format/support/errand.h"

/* Set `file` and zero the rest. */
struct residency {
    struct bytes file;
    size_t used; /* bytes since pages were last given back; they lie in [start, end) */
    size_t start;
    size_t end;
    struct errand errand;
    struct bytes coming; /* what it maps */
};

/* Tells of bytes that are being read. Those outside the file do not count. */
void residency_note(struct residency *residency, struct bytes bytes);
void residency_cleanup(struct residency *residency);
