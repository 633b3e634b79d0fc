/* What the scheduler tells of one thread through /proc. Nothing here disturbs the thread, and a
 * read gives false once it is gone. */
#pragma once

#include "collect/target/procfs.h"

struct activity {
    uint64_t runtime; /* nanoseconds; while the thread is on a CPU it lags by up to a tick */
    uint64_t turns;   /* times that it got a CPU; 0 if this kernel does not count them */
};

/* Times that a thread left a CPU. */
struct departures {
    uint64_t to_sleep;
    uint64_t preempted;
};

/* "/proc/PID/task/TID/NAME" */
struct proc_path thread_path(uint32_t pid, uint32_t tid, const char *name);
bool activity_read(uint32_t pid, uint32_t tid, struct activity *activity);
bool activity_read_status(uint32_t pid, uint32_t tid, struct proc_status *status);
/* Whether the thread is on a CPU or was just pushed off one, perhaps by the collector. One that has
 * woken and still waits for a CPU is not: a sample would charge the call that it slept in.
 * `departures` is from the call before, and is brought up to date. */
bool activity_is_running(uint32_t pid, uint32_t tid, struct departures *departures);
