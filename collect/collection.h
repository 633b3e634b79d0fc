/* One collection, from the command line to the exit status: it starts a session, has it watched,
 * ends it, and tells the user how it went. */
#pragma once

#include "collect/settings.h"

/* `*exit_status` is set whether or not there is an error. */
MUST_USE struct error *collection_run(const struct collect_settings *settings, int *exit_status);
