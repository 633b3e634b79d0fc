/* Warns of the modules that cost the result names or stacks, each with the share that it affects,
 * the files that were turned down, and the cure. A module without frames makes no noise. */
#pragma once

#include "finalize/finalization.h"

MUST_USE struct error *module_warnings_add(struct finalization *work);
