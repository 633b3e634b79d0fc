/* Copies a running collection into a whole result of its own. The client does this, so that the
 * collector has only to keep its files in place meanwhile. */
#pragma once

#include "collect/settings.h"

/* `reply` is the collector's answer to COMMAND_SNAPSHOT. The new result's name goes to `out`. */
MUST_USE struct error *snapshot_save(const struct collect_settings *settings, const char *name,
                                     const char *directory, const char *reply, struct buffer *out);
