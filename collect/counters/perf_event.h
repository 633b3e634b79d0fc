/* The system call, which the C library lacks, and the event that all others are derived from. It
 * does not explain a refusal. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

/* -1 and errno on failure. */
int perf_event_open(struct perf_event_attr *attributes, pid_t pid, int cpu, int group,
                    unsigned long flags);
/* A software event that counts nothing, on the clock of clock_now(), allowed to any user. */
struct perf_event_attr idle_event(void);
