/* Tells what kind a wait is, from its system call and the names in its stack. The call is taken
 * from those names too where the collector could not tell it. It names no object. */
#pragma once

#include "finalize/waits/site.h"
#include "format/profile/profile.h"

enum wait_object {
    OBJECT_NONE,
    OBJECT_ADDRESS,
    OBJECT_DESCRIPTOR,
};

struct wait_class {
    enum wait_kind kind;
    enum wait_object object; /* what the call's first argument is */
    uint64_t distance;       /* how far into the object an address lies */
};

/* `stack` is the wait's innermost node, and has its names. */
struct wait_class wait_classify(const struct profile *profile, uint32_t stack,
                                const struct wait_site *site);
bool is_kernel_location(const struct profile *profile, uint32_t location);
const char *location_name(const struct profile *profile, uint32_t location);
