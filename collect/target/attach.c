#include "collect/target/attach.h"

#include "format/support/file.h"

#include <limits.h>

/* What the kernel keeps of a process's name. */
enum {
    NAME_LENGTH = 15
};

/* A main thread that has exited stays a zombie while the others run on. */
static bool has_ended(const struct proc_status *status) {
    return status->state == 'X' || (status->state == 'Z' && status->threads <= 1);
}

static struct error *find_children(struct attached *process) {
    SCOPED(array) pid_list threads = {0};
    TRY(proc_list_threads(process->pid, &threads));
    SCOPED(array) pid_list children = {0};
    for (size_t i = 0; i < threads.count && !children.count; i++)
        TRY(proc_list_children(process->pid, threads.items[i], &children));
    process->had_children = children.count;
    return NULL;
}

struct error *attach_by_pid(attached_list *attached, uint32_t pid) {
    for (size_t i = 0; i < attached->count; i++)
        if (attached->items[i].pid == pid)
            return NULL;
    struct attached process = {.pid = pid};
    uint64_t group = pid;
    if (!proc_read_status(pid, &process.first) || has_ended(&process.first))
        return error_new("no process with pid %u is running; find its pid with ps or pgrep", pid);
    if (proc_read_number(pid, "Tgid", 10, &group) && group != pid)
        return error_new("%u is a thread; give the pid of its process, %u", pid, (uint32_t)group);
    process.last = process.first;
    TRY(find_children(&process));
    return array_push(attached, process);
}

static bool is_called(uint32_t pid, const struct proc_status *status, const char *name) {
    if (strlen(name) <= NAME_LENGTH && !strcmp(status->name, name))
        return true;
    /* A longer name is cut short. It is whole in a program's first word, or a script's second. */
    char words[PATH_MAX] = "";
    file_read_line(proc_path(pid, "cmdline").text, words, sizeof words - 1);
    const char *second = words + strlen(words) + 1;
    return !strcmp(words, name) || !strcmp(text_base_name(words), name) ||
           (!strncmp(status->name, name, NAME_LENGTH) && !strcmp(text_base_name(second), name));
}

static bool is_self_or_ancestor(uint32_t pid) {
    struct proc_status status;
    uint32_t at = (uint32_t)getpid();
    while (at && at != pid && proc_read_status(at, &status))
        at = status.parent_pid;
    return at == pid;
}

struct error *attach_by_name(attached_list *attached, const char *name) {
    SCOPED(array) pid_list pids = {0};
    TRY(proc_list_processes(&pids));
    bool found = false;
    for (size_t i = 0; i < pids.count; i++) {
        uint32_t pid = pids.items[i];
        struct proc_status status;
        if (!proc_read_status(pid, &status) || !is_called(pid, &status, name) ||
            is_self_or_ancestor(pid))
            continue;
        SCOPED(error) struct error *error = attach_by_pid(attached, pid);
        if (error_is_no_memory(error))
            return TAKE(error);
        found |= !error;
    }
    return found ? NULL
                 : error_new("no process named %s is running; check the name with ps -e, or give "
                             "its pid with -p",
                             name);
}

void attached_refresh(struct attached *process) {
    struct proc_status status;
    if (process->ended || !proc_read_status(process->pid, &status) ||
        status.start_ticks != process->first.start_ticks) {
        process->ended = true;
        return;
    }
    process->last = status;
    process->ended = has_ended(&status);
}
