/* CPU time that goes into waiting without blocking. It is told by the names of the functions that
 * are known to do that, so a spin loop of the user's own counts as work. */
#pragma once

#include "format/profile/profile.h"

/* Sets the overview's `spin` from the stack totals. */
MUST_USE struct error *spin_measure(struct profile *profile);
