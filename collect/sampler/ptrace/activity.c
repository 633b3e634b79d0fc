#include "collect/sampler/ptrace/activity.h"

#include "format/support/file.h"

#include <stdio.h>

struct proc_path thread_path(uint32_t pid, uint32_t tid, const char *name) {
    char file[48];
    (void)snprintf(file, sizeof file, "task/%u/%s", tid, name);
    return proc_path(pid, file);
}

bool activity_read_status(uint32_t pid, uint32_t tid, struct proc_status *status) {
    return proc_read_status_at(thread_path(pid, tid, "stat").text, status);
}

/* "RUNTIME WAITED TURNS". Without it the time comes in whole ticks. */
bool activity_read(uint32_t pid, uint32_t tid, struct activity *activity) {
    char line[96];
    *activity = (struct activity){0};
    if (file_read_line(thread_path(pid, tid, "schedstat").text, line, sizeof line)) {
        const char *last = strrchr(line, ' ');
        *activity =
            (struct activity){strtoull(line, NULL, 10), last ? strtoull(last, NULL, 10) : 0};
    }
    if (activity->turns)
        return true;
    struct proc_status status;
    if (!activity_read_status(pid, tid, &status))
        return false;
    activity->runtime = status.own.user + status.own.system;
    return true;
}

static uint64_t number_after(const char *text, const char *key) {
    const char *found = strstr(text, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

bool activity_is_running(uint32_t pid, uint32_t tid, struct departures *departures) {
    SCOPED(buffer) struct buffer buffer = {0};
    SCOPED(error)
    struct error *error = proc_read_text(thread_path(pid, tid, "status").text, &buffer);
    if (error)
        return false;
    const char *text = (const char *)buffer.data;
    struct departures before = *departures;
    *departures = (struct departures){number_after(text, "\nvoluntary_ctxt_switches:"),
                                      number_after(text, "\nnonvoluntary_ctxt_switches:")};
    struct activity activity;
    if (!strstr(text, "\nState:\tR") || !activity_read(pid, tid, &activity))
        return false;
    bool is_waiting = activity.turns == departures->to_sleep + departures->preempted;
    return !is_waiting || departures->preempted != before.preempted ||
           departures->to_sleep == before.to_sleep;
}
