#include "collect/counters/perf_event.h"

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int perf_event_open(struct perf_event_attr *attributes, pid_t pid, int cpu, int group,
                    unsigned long flags) {
    return (int)syscall(SYS_perf_event_open, attributes, pid, cpu, group,
                        flags | PERF_FLAG_FD_CLOEXEC);
}

struct perf_event_attr idle_event(void) {
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}
