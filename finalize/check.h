/* prof-finalize --check: holds every member of a result against its checksum. It changes nothing,
 * and looks at no file outside the result. */
#pragma once

#include "format/warning.h"

/* Adds a serious warning for each kind of damage. An error means that it is no readable result. */
MUST_USE struct error *check_result(const char *path, warning_list *damage);
