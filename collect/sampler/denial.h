/* Works out what made the kernel refuse, and how to cure that. It changes no setting. An error
 * has a number only if it is perf_event's alone, so that another sampler may get past it. */
#pragma once

#include "collect/target/target.h"

/* `number` is the errno of perf_event_open for this target, or with NULL for the collector itself.
 * The error keeps it. */
NEW_ERROR struct error *denial_of_events(int number, const struct target *target);
/* The same for the events of one process, which takes `descriptors` in all. */
NEW_ERROR struct error *denial_of_process(int number, const struct target *target, uint32_t pid,
                                          size_t descriptors);
/* The same for rings of `bytes` in all, on `cpus`. */
NEW_ERROR struct error *denial_of_rings(int number, size_t bytes, size_t cpus);
/* Why ptrace is refused for this process, or with 0 for any. */
NEW_ERROR struct error *denial_of_tracing(uint32_t pid);
