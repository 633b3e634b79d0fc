#include "collect/target/meter.h"

#include <sys/param.h>

static uint64_t nanoseconds_of(struct timeval time) {
    return (uint64_t)time.tv_sec * NANOSECONDS_PER_SECOND + (uint64_t)time.tv_usec * 1000;
}

static void add_process(uint32_t pid, struct cpu_time *total) {
    struct proc_status status;
    if (proc_read_status(pid, &status)) {
        total->user += status.user + status.children_user;
        total->system += status.system + status.children_system;
    }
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
        if (process->record.pid != (uint64_t)target->launch.pid && tracker_is_alive(process))
            TRY(array_push(&living, process));
    array_sort(&living, compare_oldest_first);
    for (size_t i = 0; i < living.count; i++)
        add_process((uint32_t)living.items[i]->record.pid, total);
    return NULL;
}

struct error *meter_advance(struct meter *meter, const struct target *target,
                            const struct tracker *tracker, struct cpu_time *used) {
    const struct launch *launch = &target->launch;
    struct cpu_time total = {0};
    if (launch->ended)
        total = (struct cpu_time){nanoseconds_of(launch->usage.ru_utime),
                                  nanoseconds_of(launch->usage.ru_stime)};
    else
        add_process((uint32_t)launch->pid, &total);
    TRY(add_descendants(target, tracker, &total));

    total.user = MAX(total.user, meter->reported.user);
    total.system = MAX(total.system, meter->reported.system);
    *used =
        (struct cpu_time){total.user - meter->reported.user, total.system - meter->reported.system};
    meter->reported = total;
    return NULL;
}
