/* Writing finalized results out. A destination appears whole or not at all, and only the in-place
 * form ever replaces anything. Members that are not understood are carried along. */
#pragma once

#include "format/result/additions.h"
#include "format/result/result.h"

/* Says early what result_save() would refuse. `destination` is NULL for in place. */
MUST_USE struct error *result_check_destination(const struct result *result,
                                                const char *destination);
/* Stores the result, opened with NEED_EVERYTHING, with the additions: in place, or as a new
 * directory or tarball (by the name's ending; "-" is gzip on standard output). */
MUST_USE struct error *result_save(const struct result *result, const char *destination,
                                   const struct additions *additions);
