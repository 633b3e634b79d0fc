/* Works out what made the kernel refuse, and how to cure that. It changes no setting. */
#pragma once

#include "format/support/error.h"

/* `number` is the errno of perf_event_open. */
NEW_ERROR struct error *denial_of_events(int number);
/* The same for mapping rings of `bytes` in all. */
NEW_ERROR struct error *denial_of_rings(int number, size_t bytes);
