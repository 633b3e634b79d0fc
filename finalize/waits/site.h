/* What is known of a wait before anything has a name. Equal sites share a number in an interner,
 * whose bytes can be copied from one interner to another. */
#pragma once

#include "format/support/interner.h"

/* That of the one frame of a sample without a stack, in no module. */
#define UNSEEN_ADDRESS UINT64_MAX

/* The first five members are as in struct trace_wait. */
struct wait_site {
    const char *call;
    const char *open_on;
    uint64_t flags;
    uint64_t futex_use;
    uint64_t argument;
    uint32_t module;   /* in whose writable memory the argument lies, or 0 */
    uint64_t variable; /* and where, as that was linked */
};

/* Gives 1 + its number. */
MUST_USE struct error *wait_site_intern(struct interner *sites, struct wait_site site,
                                        uint32_t *wait);
/* Its strings point into the interner. */
struct wait_site wait_site_get(const struct interner *sites, uint32_t wait);
