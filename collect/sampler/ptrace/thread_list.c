#include "collect/sampler/ptrace/thread_list.h"

#include "collect/system/clock.h"
#include "format/support/file.h"

#include <math.h>
#include <sched.h>

/* ---- The scheduler's view of one thread */

/* The longest time between one thread leaving a CPU and the next getting it. */
static const double max_switch_milliseconds = 0.02;

/* The schedstat file has "RUNTIME WAITED TIMESLICES". Without that file, the runtime comes in whole
 * ticks. */
bool schedstat_read(uint32_t pid, uint32_t tid, struct schedstat *stat) {
    char line[96];
    *stat = (struct schedstat){0};
    if (file_read_line(proc_thread_path(pid, tid, "schedstat").text, line, sizeof line)) {
        const char *last = strrchr(line, ' ');
        *stat = (struct schedstat){strtoull(line, NULL, 10), last ? strtoull(last, NULL, 10) : 0};
    }
    if (stat->timeslices)
        return true;
    struct proc_stat status;
    if (!proc_read_thread_stat(pid, tid, &status))
        return false;
    stat->runtime = status.own.user + status.own.system;
    return true;
}

static double number_after(const struct buffer *text, const char *key) {
    const char *found = strstr((const char *)text->data, key);
    found = found ? strchr(found, ':') : NULL;
    return found ? strtod(found + 1, NULL) : 0;
}

/* Reads a sched file for the time at which the scheduler last charged the thread, or gives 0. */
static double read_last_run(const char *path) {
    SCOPED(buffer) struct buffer text = {0};
    SCOPED(error) struct error *error = proc_read_text(path, &text);
    return error ? 0 : number_after(&text, "\nse.exec_start");
}

struct own_wakeup own_wakeup_read(void) {
    return (struct own_wakeup){(uint32_t)sched_getcpu(), read_last_run("/proc/thread-self/sched")};
}

enum thread_state thread_state_read(uint32_t pid, uint32_t tid, struct own_wakeup wakeup) {
    SCOPED(buffer) struct buffer text = {0};
    SCOPED(error)
    struct error *error = proc_read_text(proc_thread_path(pid, tid, "status").text, &text);
    struct schedstat stat;
    if (error || !strstr((const char *)text.data, "\nState:\tR") ||
        !schedstat_read(pid, tid, &stat))
        return THREAD_SLEEPING;
    /* A thread that is on a CPU has had one more timeslice than it has had context switches. */
    if (stat.timeslices != (uint64_t)(number_after(&text, "\nvoluntary_ctxt_switches") +
                                      number_after(&text, "\nnonvoluntary_ctxt_switches")))
        return THREAD_RUNNING;
    struct proc_stat status;
    bool preempted_by_us = proc_read_thread_stat(pid, tid, &status) && status.cpu == wakeup.cpu &&
                           fabs(read_last_run(proc_thread_path(pid, tid, "sched").text) -
                                wakeup.time) <= max_switch_milliseconds;
    return preempted_by_us ? THREAD_RUNNING : THREAD_RUNNABLE;
}

/* /proc/PID/task/TID/syscall begins with the number of the system call, or with -1 outside one. */
bool thread_is_in_syscall(uint32_t pid, uint32_t tid) {
    char line[256];
    return file_read_line(proc_thread_path(pid, tid, "syscall").text, line, sizeof line) &&
           *line != '-';
}

/* ---- Finding threads and processes */

static struct error *add_thread(struct thread_list *list, struct listed_process *process,
                                uint32_t tid) {
    SCOPED(memory) struct listed_thread *thread = NULL;
    TRY_ALLOCATE(thread, 1);
    *thread = (struct listed_thread){.tid = tid, .process = process};
    TRY(map_put_pointer(&list->threads, tid, 0, thread));
    struct listed_thread *added = TAKE(thread);
    LIST_INSERT_HEAD(&process->threads, added, siblings);
    return NULL;
}

static void forget_thread(struct thread_list *list, struct listed_thread *thread) {
    map_remove(&list->threads, thread->tid, 0);
    LIST_REMOVE(thread, siblings);
    free(thread);
}

static struct error *find_threads(struct thread_list *list, struct listed_process *process) {
    SCOPED(array) pid_list tids = {0};
    TRY(proc_list_threads(process->pid, &tids));
    for (size_t i = 0; i < tids.count; i++)
        if (!map_get(&list->threads, tids.items[i], 0))
            TRY(add_thread(list, process, tids.items[i]));
    return NULL;
}

static struct error *add_process(struct thread_list *list, uint32_t pid) {
    struct listed_process *process = NULL;
    TRY_ALLOCATE(process, 1);
    process->pid = pid;
    LIST_INSERT_HEAD(&list->processes, process, others);
    return add_thread(list, process, pid);
}

static void forget_process(struct thread_list *list, struct listed_process *process) {
    for (struct listed_thread *thread = LIST_FIRST(&process->threads), *next; thread;
         thread = next) {
        next = LIST_NEXT(thread, siblings);
        forget_thread(list, thread);
    }
    map_cleanup(&process->mappings);
    LIST_REMOVE(process, others);
    free(process);
}

void thread_list_init(struct thread_list *list, struct record_queue *queue) {
    *list = (struct thread_list){.queue = queue};
}

struct error *thread_list_add_root(struct thread_list *list, uint32_t pid) {
    TRY(add_process(list, pid));
    struct listed_process *process = LIST_FIRST(&list->processes);
    struct proc_stat status;
    process->layout = proc_read_stat(pid, &status) ? status.layout : 0;
    TRY(find_threads(list, process));
    for (struct listed_thread *thread = LIST_FIRST(&process->threads); thread;
         thread = LIST_NEXT(thread, siblings))
        if (schedstat_read(pid, thread->tid, &thread->seen))
            thread->accounted = thread->seen.runtime;
    return NULL;
}

struct error *thread_list_ignore(struct thread_list *list, uint32_t pid, uint32_t parent) {
    return map_put(&list->ignored, pid, parent, 1);
}

static struct error *add_child(struct thread_list *list, uint32_t pid, uint32_t parent) {
    if (map_get(&list->threads, pid, 0) || map_get(&list->ignored, pid, parent) ||
        pid == (uint32_t)getpid())
        return NULL;
    TRY(add_process(list, pid));
    struct kernel_record fork = {
        .kind = KERNEL_FORK, .pid = pid, .tid = pid, .parent_pid = parent, .parent_tid = parent};
    return record_queue_push(list->queue, fork);
}

static struct error *find_children(struct thread_list *list, const struct listed_thread *thread) {
    if (list->child_search != CHILDREN_BY_LIST)
        return NULL;
    SCOPED(array) pid_list children = {0};
    TRY(proc_list_children(thread->process->pid, thread->tid, &children));
    for (size_t i = 0; i < children.count; i++)
        TRY(add_child(list, children.items[i], thread->process->pid));
    return NULL;
}

/* A new process may be listed before its parent, which is new too, so this repeats until it finds
 * no more. */
static struct error *find_children_by_parent(struct thread_list *list) {
    SCOPED(array) pid_list pids = {0};
    TRY(proc_list_processes(&pids));
    size_t known = 0;
    while (known != list->threads.count) {
        known = list->threads.count;
        for (size_t i = 0; i < pids.count; i++) {
            struct proc_stat status;
            if (!map_get(&list->seen_pids, pids.items[i], 0) &&
                proc_read_stat(pids.items[i], &status) &&
                map_get(&list->threads, status.parent_pid, 0))
                TRY(add_child(list, pids.items[i], status.parent_pid));
        }
    }
    map_clear(&list->seen_pids);
    for (size_t i = 0; i < pids.count; i++)
        TRY(map_put(&list->seen_pids, pids.items[i], 0, 1));
    return NULL;
}

struct error *thread_list_follow_children(struct thread_list *list) {
    list->child_search =
        access("/proc/thread-self/children", F_OK) ? CHILDREN_BY_PARENT : CHILDREN_BY_LIST;
    for (const struct listed_process *process = LIST_FIRST(&list->processes); process;
         process = LIST_NEXT(process, others))
        for (const struct listed_thread *thread = LIST_FIRST(&process->threads); thread;
             thread = LIST_NEXT(thread, siblings))
            TRY(find_children(list, thread));
    return NULL;
}

static struct error *scan_thread(struct thread_list *list, struct listed_thread *thread) {
    struct schedstat now;
    if (!schedstat_read(thread->process->pid, thread->tid, &now)) {
        struct kernel_record exit = {
            .kind = KERNEL_EXIT, .pid = thread->process->pid, .tid = thread->tid};
        forget_thread(list, thread);
        return record_queue_push(list->queue, exit);
    }
    if (now.runtime == thread->seen.runtime && now.timeslices == thread->seen.timeslices)
        return NULL;
    thread->seen = now;
    TRY(array_push(&list->active, thread));
    return find_children(list, thread);
}

/* New threads go to the head of the list, and are scanned in a second pass. */
static struct error *scan_process(struct thread_list *list, struct listed_process *process) {
    size_t active = list->active.count;
    size_t known = list->threads.count;
    for (struct listed_thread *thread = LIST_FIRST(&process->threads), *next; thread;
         thread = next) {
        next = LIST_NEXT(thread, siblings);
        TRY(scan_thread(list, thread));
    }
    if (list->active.count == active && list->threads.count == known)
        return NULL;
    const struct listed_thread *old = LIST_FIRST(&process->threads);
    if (old)
        TRY(find_threads(list, process));
    for (struct listed_thread *thread = LIST_FIRST(&process->threads), *next; thread != old;
         thread = next) {
        next = LIST_NEXT(thread, siblings);
        TRY(scan_thread(list, thread));
    }
    return NULL;
}

/* New processes go to the head of the list, and are scanned in further passes. */
struct error *thread_list_scan(struct thread_list *list) {
    list->active.count = 0;
    TRY(list->child_search == CHILDREN_BY_PARENT ? find_children_by_parent(list) : NULL);
    for (struct listed_process *old = NULL, *first; (first = LIST_FIRST(&list->processes)) != old;
         old = first)
        for (struct listed_process *process = first; process != old;
             process = LIST_NEXT(process, others))
            TRY(scan_process(list, process));
    for (struct listed_process *process = LIST_FIRST(&list->processes), *next; process;
         process = next) {
        next = LIST_NEXT(process, others);
        if (LIST_EMPTY(&process->threads))
            forget_process(list, process);
    }
    return NULL;
}

void thread_list_cleanup(struct thread_list *list) {
    for (struct listed_process *process = LIST_FIRST(&list->processes), *next; process;
         process = next) {
        next = LIST_NEXT(process, others);
        forget_process(list, process);
    }
    map_cleanup(&list->threads);
    map_cleanup(&list->ignored);
    map_cleanup(&list->seen_pids);
    array_cleanup(&list->active);
}

/* ---- Execs, mappings and names */

/* Reading a process's mappings takes at most 1/MAPS_COST_FACTOR of the time. */
enum {
    MAPS_COST_FACTOR = 30
};

/* The hash is never 0, which is what a map gives for a missing key. */
static uint64_t hash_mapping(const struct raw_mapping *mapping) {
    const uint64_t parts[] = {mapping->major, mapping->minor, mapping->inode, mapping->offset};
    return bytes_hash((struct bytes){(const uint8_t *)parts, sizeof parts}) | 1;
}

static struct error *push_new_mappings(struct listed_process *process, uint32_t tid,
                                       struct record_queue *queue) {
    SCOPED(proc_maps) struct proc_maps maps = {0};
    uint64_t before = clock_thread_cpu();
    TRY(proc_read_maps(tid, &maps));
    process->next_maps_read = clock_now() + (clock_thread_cpu() - before) * MAPS_COST_FACTOR;
    SCOPED(map) struct map former = process->mappings;
    process->mappings = (struct map){0};
    for (size_t i = 0; i < maps.mappings.count; i++) {
        const struct raw_mapping *mapping = &maps.mappings.items[i];
        TRY(map_put(&process->mappings, mapping->start, mapping->size, hash_mapping(mapping)));
        struct kernel_record record = {
            .kind = KERNEL_MAPPING, .pid = process->pid, .tid = tid, .mapping = *mapping};
        if (map_get(&former, mapping->start, mapping->size) != hash_mapping(mapping))
            TRY(record_queue_push(queue, record));
    }
    return NULL;
}

static struct error *push_exec(struct listed_process *process, uint64_t layout,
                               struct record_queue *queue) {
    map_cleanup(&process->mappings);
    process->next_maps_read = 0;
    process->layout = layout;
    char name[TASK_NAME_SIZE];
    struct kernel_record exec = {.kind = KERNEL_EXEC, .pid = process->pid, .tid = process->pid};
    exec.name = proc_read_thread_name(process->pid, process->pid, name) ? name : NAME_UNKNOWN;
    return record_queue_push(queue, exec);
}

struct error *thread_list_refresh(struct thread_list *list, struct listed_thread *thread,
                                  const struct proc_stat *status) {
    struct listed_process *process = thread->process;
    if (status->layout != process->layout)
        TRY(push_exec(process, status->layout, list->queue));
    if (clock_now() >= process->next_maps_read)
        TRY(push_new_mappings(process, thread->tid, list->queue));
    if (thread->name_layout == status->layout && !strcmp(thread->name, status->name))
        return NULL;
    thread->name_layout = status->layout;
    memcpy(thread->name, status->name, sizeof thread->name);
    struct kernel_record rename = {
        .kind = KERNEL_RENAME, .pid = process->pid, .tid = thread->tid, .name = thread->name};
    return record_queue_push(list->queue, rename);
}
