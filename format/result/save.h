/* Writing finalized results out. A destination appears whole or not at all, and only the in-place
 * form ever replaces anything. Members that are not understood are carried along. */
#pragma once

#include "format/result/result.h"

/* Says early what result_save() would refuse. `destination` is NULL for in place. */
MUST_USE struct error *result_check_destination(const struct result *result,
                                                const char *destination);
struct new_member {
    const char *name;
    struct bytes contents;
};

/* What finalizing adds to a result. */
struct additions {
    struct bytes profile;           /* takes the place of any final/profile */
    const struct new_member *files; /* that the result does not have yet */
    size_t file_count;
    struct bytes head; /* of the profile, for a tarball that is large enough to gain by it */
};

/* Stores the result, opened with NEED_EVERYTHING, with the additions: in place, or as a new
 * directory or tarball (by the name's ending; "-" is gzip on standard output). */
MUST_USE struct error *result_save(const struct result *result, const char *destination,
                                   const struct additions *additions);
