#include "collect/sampler/perf/preemption.h"

#include "collect/system/perf_event.h"
#include "format/support/mutex.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>

/* ---- Wakeups */

enum {
    /* When a wakeup preempts, most kernels switch without reading their clock again, so its delay
     * is exactly 0. Under lazy preemption they do read it, and so many nanoseconds are allowed. */
    SMALL_DELAY = 8000,
    /* Small delays also come from a target that gives up its CPU all the time. So preemption counts
     * as lazy only if they outnumber the wakeups without delay by this factor. */
    ZERO_WEIGHT = 8,
    MAX_LEAD = 32,
    /* A real-time thread that waits for longer may have been throttled in favor of the target. */
    MAX_REAL_TIME_DELAY = 1000000
};

void wakeup_meter_init(struct wakeup_meter *meter) {
    *meter = (struct wakeup_meter){open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC)};
    (void)wakeup_meter_read(meter);
    meter->zero_lead = ZERO_WEIGHT;
    meter->has_normal_priority = (sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) == SCHED_OTHER &&
                                 getpriority(PRIO_PROCESS, 0) <= 0;
    meter->is_real_time = (sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) == SCHED_FIFO;
}

void wakeup_meter_cleanup(struct wakeup_meter *meter) {
    descriptor_cleanup(&meter->descriptor);
}

/* The file has "RUNTIME RUN_DELAY TIMESLICES", which are all 0 if the kernel does not count. */
struct wakeup wakeup_meter_read(struct wakeup_meter *meter) {
    char text[96] = "";
    if (pread(meter->descriptor, text, sizeof text - 1, 0) <= 0)
        return (struct wakeup){0};
    char *rest = NULL;
    uint64_t runtime = strtoull(text, &rest, 10);
    uint64_t run_delay = strtoull(rest, &rest, 10);
    uint64_t timeslices = strtoull(rest, NULL, 10);
    bool is_counted = timeslices > meter->timeslices;
    uint64_t delay = run_delay - meter->run_delay;
    struct wakeup wakeup = {DELAY_LONG, runtime - meter->runtime,
                            meter->is_real_time && is_counted && delay <= MAX_REAL_TIME_DELAY};
    bool is_lazy = meter->has_normal_priority && meter->zero_lead <= 0;
    if (is_counted && delay <= (is_lazy ? SMALL_DELAY : 0))
        wakeup.delay = delay ? DELAY_SMALL : DELAY_NONE;
    if (delay <= SMALL_DELAY)
        meter->zero_lead =
            MAX(-MAX_LEAD, MIN(meter->zero_lead + (delay ? -1 : ZERO_WEIGHT), MAX_LEAD));
    meter->runtime = runtime;
    meter->run_delay = run_delay;
    meter->timeslices = timeslices;
    return wakeup;
}

enum wakeup_delay wakeup_delay_at(struct wakeup wakeup, const struct kernel_record *sample) {
    if (wakeup.delay == DELAY_NONE || !wakeup.is_brief_real_time || !sample->sample.in_kernel)
        return wakeup.delay;
    int policy = sched_getscheduler((pid_t)sample->tid) & ~SCHED_RESET_ON_FORK;
    return policy == SCHED_OTHER || policy == SCHED_BATCH || policy == SCHED_IDLE ? DELAY_NONE
                                                                                  : wakeup.delay;
}

/* ---- Switch records */

enum {
    MAX_LOGS = 1024
};

/* A ring of one page that nobody drains, so the kernel overwrites its oldest records. */
struct switch_log {
    struct perf_event_mmap_page *page;
    uint64_t last_sample; /* the time of the last one that was asked about */
};

struct switch_record {
    struct perf_event_header header;
    uint64_t time;
};

static size_t log_size(void) {
    return 2 * (size_t)sysconf(_SC_PAGESIZE);
}

static void switch_log_destroy(struct switch_log *log) {
    if (log && log->page)
        (void)munmap(log->page, log_size());
    free(log);
}

DEFINE_SCOPED(switch_log)

void switch_logs_init(struct switch_logs *logs) {
    *logs = (struct switch_logs){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void switch_logs_cleanup(struct switch_logs *logs) {
    size_t position = 0;
    for (struct switch_log *log; (log = map_next_pointer(&logs->by_tid, &position));)
        switch_log_destroy(log);
    map_cleanup(&logs->by_tid);
}

static void remove_log(struct switch_logs *logs, uint64_t tid) {
    switch_log_destroy(map_get_pointer(&logs->by_tid, tid, 0));
    map_remove(&logs->by_tid, tid, 0);
}

void switch_logs_forget(struct switch_logs *logs, uint32_t tid) {
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&logs->lock);
    remove_log(logs, tid);
}

static void remove_least_recent(struct switch_logs *logs) {
    uint64_t oldest = UINT64_MAX;
    uint64_t tid = 0;
    size_t position = 0;
    for (const struct map_slot *slot; (slot = map_next(&logs->by_tid, &position));) {
        const struct switch_log *log = map_pointer(slot->value);
        tid = log->last_sample < oldest ? slot->key : tid;
        oldest = MIN(oldest, log->last_sample);
    }
    remove_log(logs, tid);
}

/* The mapping keeps the event open. */
static struct perf_event_mmap_page *map_ring(struct switch_logs *logs, uint32_t tid) {
    struct perf_event_attr attributes = perf_event_dummy();
    attributes.disabled = 0;
    attributes.context_switch = attributes.sample_id_all = 1;
    attributes.sample_type = PERF_SAMPLE_TIME;
    SCOPED(descriptor) int event = perf_event_open(&attributes, (pid_t)tid, -1, -1, 0);
    if (event < 0)
        return NULL;
    void *page = logs->by_tid.count < MAX_LOGS
                     ? mmap(NULL, log_size(), PROT_READ, MAP_SHARED, event, 0)
                     : MAP_FAILED;
    if (page == MAP_FAILED) { /* as at the limit on locked memory */
        remove_least_recent(logs);
        page = mmap(NULL, log_size(), PROT_READ, MAP_SHARED, event, 0);
    }
    return page == MAP_FAILED ? NULL : page;
}

static struct switch_log *open_log(struct switch_logs *logs, const struct kernel_record *sample) {
    SCOPED(switch_log) struct switch_log *log = calloc(1, sizeof *log);
    if (!log || !(log->page = map_ring(logs, sample->tid)))
        return NULL;
    SCOPED(error) struct error *error = map_put_pointer(&logs->by_tid, sample->tid, 0, log);
    return error ? NULL : TAKE(log);
}

/* The record that ends `position` bytes into the log. Records never wrap around. */
static struct switch_record record_before(const struct switch_log *log, uint64_t position) {
    size_t page_size = log_size() / 2;
    const uint8_t *records = (const uint8_t *)log->page + page_size;
    struct switch_record record;
    memcpy(&record, records + (position - sizeof record) % page_size, sizeof record);
    return record;
}

bool switch_logs_stayed_off(struct switch_logs *logs, const struct kernel_record *sample,
                            enum wakeup_delay delay) {
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&logs->lock);
    struct switch_log *log = map_get_pointer(&logs->by_tid, sample->tid, 0);
    if (!log && !(log = open_log(logs, sample)))
        return false;
    log->last_sample = sample->time;
    /* What the caller has read of the thread's memory must come before this. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    uint64_t head = __atomic_load_n(&log->page->data_head, __ATOMIC_ACQUIRE);
    struct switch_record last = record_before(log, head);
    struct switch_record previous = record_before(log, head - sizeof last);
    bool was_preempted = last.header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
    bool is_of_wanted_kind = delay == DELAY_NONE || was_preempted == (delay != DELAY_BLOCKED);
    return head > sizeof last && last.header.misc & PERF_RECORD_MISC_SWITCH_OUT &&
           is_of_wanted_kind && last.time >= sample->time && previous.time <= sample->time;
}
