#include "collect/sampler/events.h"

#include "collect/sampler/denial.h"

#include <errno.h>
#include <sys/ioctl.h>

/* Threads that are born later still have a parent with events by then. */
enum {
    MOST_SCANS = 8
};

/* An inherited event needs a ring for each CPU, and so a descriptor for each. Gives 0 or an errno.
 */
static int follow(struct events *events, const struct channels *channels, pid_t subject,
                  unsigned long flags) {
    for (size_t i = 0; i < channels->all.count; i++) {
        const struct channel *channel = &channels->all.items[i];
        SCOPED(descriptor)
        int descriptor =
            perf_event_open(&events->attributes[channel->kind], subject, channel->cpu, flags);
        if (descriptor < 0 && errno == ENODEV)
            continue; /* the CPU has gone offline */
        if (descriptor < 0 ||
            ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, channel->ring.descriptor))
            return errno;
        SCOPED(error) struct error *error = array_reserve(&events->all, 1);
        if (error)
            return ENOMEM;
        events->all.items[events->all.count++] =
            (struct event){descriptor_take(&descriptor), channel->kind};
    }
    return 0;
}

static struct error *follow_new_threads(struct events *events, const struct channels *channels,
                                        const struct target *target, uint32_t pid) {
    size_t all_threads = 0;
    for (size_t i = 0; i < target->attached.count; i++)
        all_threads += target->attached.items[i].first.threads;
    SCOPED(array) pid_list threads = {0};
    TRY(proc_list(proc_path(pid, "task").text, &threads));
    for (size_t i = 0; i < threads.count; i++) {
        if (map_get(&events->followed, threads.items[i], 0))
            continue;
        TRY(map_put(&events->followed, threads.items[i], 0, 1));
        int failure = follow(events, channels, (pid_t)threads.items[i], 0);
        if (failure && failure != ESRCH)
            return denial_of_process(failure, target, pid, (all_threads + 1) * channels->all.count);
    }
    return NULL;
}

static struct error *follow_attached(struct events *events, const struct channels *channels,
                                     const struct target *target) {
    for (int scan = 0; scan < MOST_SCANS; scan++) {
        size_t before = events->followed.count;
        for (size_t i = 0; i < target->attached.count; i++)
            TRY(follow_new_threads(events, channels, target, target->attached.items[i].pid));
        if (events->followed.count == before)
            break;
        events->may_overlap = scan > 0 || target->attached.count > 1;
    }
    return NULL;
}

struct error *events_open(struct events *events, const struct channels *channels,
                          const struct target *target) {
    if (target->kind == TARGET_ATTACH)
        return follow_attached(events, channels, target);
    int failure = target->kind == TARGET_CGROUP
                      ? follow(events, channels, target->cgroup_descriptor, PERF_FLAG_PID_CGROUP)
                      : follow(events, channels, target->launch.pid ? target->launch.pid : -1, 0);
    return failure ? denial_of_events(failure, target) : NULL;
}

void events_cleanup(struct events *events) {
    for (size_t i = 0; i < events->all.count; i++)
        descriptor_cleanup(&events->all.items[i].descriptor);
    array_cleanup(&events->all);
    map_cleanup(&events->followed);
    map_cleanup(&events->counted);
}

void events_enable(const struct events *events, enum channel_kind kind, bool enabled) {
    /* It fails only for an event whose thread or CPU has gone. */
    for (size_t i = 0; i < events->all.count; i++)
        if (events->all.items[i].kind == kind)
            (void)ioctl(events->all.items[i].descriptor,
                        enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

uint64_t events_lost(const struct events *events, enum channel_kind kind) {
    uint64_t lost = 0;
    for (size_t i = 0; i < events->all.count; i++) {
        uint64_t values[2];
        if (events->all.items[i].kind == kind &&
            read(events->all.items[i].descriptor, values, sizeof values) == sizeof values)
            lost += values[1];
    }
    return lost;
}

struct error *events_is_duplicate(struct events *events, const struct channels *channels,
                                  const struct kernel_record *record, bool *duplicate) {
    *duplicate = false;
    if (!events->may_overlap)
        return NULL;
    for (size_t i = 0; record->kind == KERNEL_EXIT && i < channels->all.count; i++)
        map_remove(&events->counted, record->tid, (uint64_t)channels->all.items[i].cpu);
    if (record->kind != KERNEL_SAMPLE)
        return NULL;
    uint64_t counted = map_get(&events->counted, record->tid, record->cpu);
    *duplicate = counted && counted != record->id + 1;
    return counted ? NULL : map_put(&events->counted, record->tid, record->cpu, record->id + 1);
}
