/* prof-collect --command: the second shell's end of the control socket. */
#pragma once

#include "collect/settings.h"

/* Returns when the command has taken effect; for stop and detach, when the result is whole. What
 * is to be printed is appended to `out`. */
MUST_USE struct error *control_client_run(const struct collect_settings *settings,
                                          struct buffer *out);
