/* The in-place halves of result_check_destination() and result_save(). Each change is one rename of
 * something that is whole and on the disk. */
#pragma once

#include "format/result/additions.h"
#include "format/result/result.h"

MUST_USE struct error *result_check_update(const struct result *result);
MUST_USE struct error *result_update(const struct result *result,
                                     const struct additions *additions);
