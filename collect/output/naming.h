/* Turns the pattern of -r into a name. It claims nothing: two collectors can be given the same. */
#pragma once

#include "collect/settings.h"

/* Fills in {at}, {host}, {rank} and {time}, and drops trailing slashes. */
MUST_USE struct error *naming_fill(const char *pattern, const struct analysis *analysis,
                                   char **filled);
/* Whether the last part of the name has a run of @, which stands for a number. */
bool naming_is_numbered(const char *filled);
/* One more than the highest number in use beside it, by results of any analysis; at first 0. */
MUST_USE struct error *naming_first_number(const char *filled, uint64_t *number);
MUST_USE struct error *naming_put_number(const char *filled, uint64_t number, char **name);
