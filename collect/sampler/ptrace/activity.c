#include "collect/sampler/ptrace/activity.h"

#include "format/support/file.h"

#include <math.h>
#include <sched.h>

/* The most that passes between one thread leaving a CPU and the next getting it. */
static const double switch_milliseconds = 0.02;

/* "RUNTIME WAITED TURNS". Without it the time comes in whole ticks. */
bool activity_read(uint32_t pid, uint32_t tid, struct activity *activity) {
    char line[96];
    *activity = (struct activity){0};
    if (file_read_line(proc_thread_path(pid, tid, "schedstat").text, line, sizeof line)) {
        const char *last = strrchr(line, ' ');
        *activity =
            (struct activity){strtoull(line, NULL, 10), last ? strtoull(last, NULL, 10) : 0};
    }
    if (activity->turns)
        return true;
    struct proc_status status;
    if (!proc_read_thread_status(pid, tid, &status))
        return false;
    activity->runtime = status.own.user + status.own.system;
    return true;
}

static double number_after(const struct buffer *text, const char *key) {
    const char *found = strstr((const char *)text->data, key);
    found = found ? strchr(found, ':') : NULL;
    return found ? strtod(found + 1, NULL) : 0;
}

/* The scheduler's clock when it last counted time for the thread, or 0 if it does not tell. */
static double read_last_run(const char *path) {
    SCOPED(buffer) struct buffer text = {0};
    SCOPED(error) struct error *error = proc_read_text(path, &text);
    return error ? 0 : number_after(&text, "\nse.exec_start");
}

struct arrival activity_own_arrival(void) {
    return (struct arrival){(uint32_t)sched_getcpu(), read_last_run("/proc/thread-self/sched")};
}

enum standing activity_standing(uint32_t pid, uint32_t tid, struct arrival arrival) {
    SCOPED(buffer) struct buffer text = {0};
    SCOPED(error)
    struct error *error = proc_read_text(proc_thread_path(pid, tid, "status").text, &text);
    struct activity activity;
    if (error || !strstr((const char *)text.data, "\nState:\tR") ||
        !activity_read(pid, tid, &activity))
        return STANDING_ASLEEP;
    /* A thread that is on a CPU has had one turn more than it has ended. */
    if (activity.turns != (uint64_t)(number_after(&text, "\nvoluntary_ctxt_switches") +
                                     number_after(&text, "\nnonvoluntary_ctxt_switches")))
        return STANDING_RUNNING;
    struct proc_status status;
    bool pushed_off = proc_read_thread_status(pid, tid, &status) && status.cpu == arrival.cpu &&
                      fabs(read_last_run(proc_thread_path(pid, tid, "sched").text) -
                           arrival.time) <= switch_milliseconds;
    return pushed_off ? STANDING_RUNNING : STANDING_WAITING;
}

/* The line begins with the call's number, or with -1. */
bool activity_is_in_call(uint32_t pid, uint32_t tid) {
    char line[256];
    return file_read_line(proc_thread_path(pid, tid, "syscall").text, line, sizeof line) &&
           *line != '-';
}
