/* The stages for a result of --collect threading. They do nothing to any other. */
#pragma once

#include "finalize/finalization.h"

/* Fills the threads' times and the concurrency, once the threads have their rows. */
MUST_USE struct error *waits_copy_times(struct finalization *work);
/* Adds the variables that were waited on to their binaries' queries. */
MUST_USE struct error *waits_ask_names(struct finalization *work);
/* After naming: fills the profile's waits, and points the stacks at them. */
MUST_USE struct error *waits_describe(struct finalization *work);
