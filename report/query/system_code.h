/* Tells the code that comes with the system or a language from the user's own. It goes by names
 * and paths alone, and docs/reports.md gives the rules. */
#pragma once

#include "format/profile/profile.h"

bool is_system_code(const struct profile *profile, uint32_t function);
