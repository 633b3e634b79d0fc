/* A cgroup as a target: where its folder is, and the CPU time that the kernel has charged to it. */
#pragma once

#include "collect/target/procfs.h"

/* `name` is a folder, or a path within the hierarchy that perf_event uses, as /proc/PID/cgroup
 * shows it. */
MUST_USE struct error *cgroup_open(const char *name, char **folder, int *descriptor);
/* Zero where the hierarchy keeps no count. */
MUST_USE struct error *cgroup_cpu_time(const char *folder, struct cpu_time *time);
