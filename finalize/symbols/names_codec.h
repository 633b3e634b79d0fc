/* A module's names as bytes, for the way back from a child process. It is never stored. The child
 * may have damaged its own memory, so the decoder trusts nothing. */
#pragma once

#include "finalize/symbols/names.h"

void module_names_encode(const struct module_names *names, struct buffer *out);
/* `names` is zeroed, and `count` is the number of queries. */
MUST_USE struct error *module_names_decode(struct bytes bytes, size_t count,
                                           struct module_names *names);
