/* What finalizing adds to a result. Nothing is written here. */
#pragma once

#include "format/support/bytes.h"

struct new_member {
    const char *name;
    struct bytes contents;
};

struct additions {
    struct bytes profile;           /* takes the place of any final/profile */
    const struct new_member *files; /* that the result does not have yet */
    size_t file_count;
    struct bytes head; /* of the profile, for a tarball that is large enough to gain by it */
};
