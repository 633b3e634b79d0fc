#include "collect/target/meter.h"

#include "collect/clock.h"
#include "collect/target/cgroup.h"
#include "format/support/file.h"

#include <sys/param.h>

static uint64_t nanoseconds_of(struct timeval time) {
    return (uint64_t)time.tv_sec * NANOSECONDS_PER_SECOND + (uint64_t)time.tv_usec * 1000;
}

static void add(struct cpu_time *total, struct cpu_time more) {
    total->user += more.user;
    total->system += more.system;
}

static void add_process(uint32_t pid, struct cpu_time *total) {
    struct proc_status status;
    if (proc_read_status(pid, &status)) {
        add(total, status.own);
        add(total, status.children);
    }
}

static bool is_root(const struct target *target, uint64_t pid) {
    for (size_t i = 0; i < target->attached.count; i++)
        if (target->attached.items[i].pid == pid)
            return true;
    return pid == (uint64_t)target->launch.pid;
}

static int compare_oldest_first(const void *left_item, const void *right_item) {
    const struct live_process *left = *(struct live_process *const *)left_item;
    const struct live_process *right = *(struct live_process *const *)right_item;
    return COMPARE(left->record.start, right->record.start);
}

/* A parent is read before its children, so one that is reaped in between is not counted twice. */
static struct error *add_descendants(const struct target *target, const struct tracker *tracker,
                                     struct cpu_time *total) {
    SCOPED(array) ARRAY(const struct live_process *) living = {0};
    size_t position = 0;
    for (const struct live_process *process;
         (process = map_next_pointer(&tracker->processes, &position));)
        if (!is_root(target, process->record.pid) && tracker_is_alive(process))
            TRY(array_push(&living, process));
    array_sort(&living, compare_oldest_first);
    for (size_t i = 0; i < living.count; i++)
        add_process((uint32_t)living.items[i]->record.pid, total);
    return NULL;
}

static struct error *read_processes(struct target *target, const struct tracker *tracker,
                                    struct cpu_time *total) {
    const struct launch *launch = &target->launch;
    if (launch->ended)
        *total = (struct cpu_time){nanoseconds_of(launch->usage.ru_utime),
                                   nanoseconds_of(launch->usage.ru_stime)};
    else if (launch->pid)
        add_process((uint32_t)launch->pid, total);
    for (size_t i = 0; i < target->attached.count; i++) {
        struct attached *process = &target->attached.items[i];
        attached_refresh(process);
        add(total, process->last.own);
        if (!process->had_children)
            add(total, process->last.children);
    }
    return add_descendants(target, tracker, total);
}

/* "cpu USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ" */
static struct cpu_time read_system(void) {
    char line[256];
    uint64_t times[7] = {0};
    char *rest = file_read_line("/proc/stat", line, sizeof line) ? strchr(line, ' ') : NULL;
    for (size_t i = 0; rest && i < COUNT_OF(times); i++)
        times[i] = strtoull(rest, &rest, 10) * clock_tick();
    return (struct cpu_time){times[0] + times[1], times[2] + times[5] + times[6]};
}

struct error *meter_advance(struct meter *meter, struct target *target,
                            const struct tracker *tracker, struct cpu_time *used) {
    struct cpu_time total = {0};
    if (target->kind == TARGET_SYSTEM) {
        total = read_system();
    } else if (target->kind == TARGET_CGROUP) {
        cgroup_read_cpu_time(target->cgroup_descriptor, &target->cgroup_time);
        total = target->cgroup_time;
    } else {
        TRY(read_processes(target, tracker, &total));
    }
    total.user = MAX(total.user, meter->reported.user);
    total.system = MAX(total.system, meter->reported.system);
    *used =
        (struct cpu_time){total.user - meter->reported.user, total.system - meter->reported.system};
    meter->reported = total;
    return NULL;
}
