#include "collect/recording/tracking.h"

#include "collect/system/clock.h"
#include "collect/system/procfs.h"
#include "format/support/values.h"

#include <sys/param.h>

enum {
    MAPS_INTERVAL = 20000000, /* the minimum nanoseconds between two readings of a process's maps */
    MAPS_COST_FACTOR = 50     /* reading them takes at most 1/50 of the time */
};

/* How long a thread is still tracked after its exit. */
static const uint64_t exit_grace = NANOSECONDS_PER_SECOND / 2;

/* ---- Runtimes */

static struct error *note_runtime(struct recording *recording,
                                  const struct tracked_process *process,
                                  const struct mapping *mapping) {
    struct runtime_file *file = mapping ? module_runtime(mapping->module) : NULL;
    return file ? runtimes_note_mapping(recording->runtimes, process, mapping, file) : NULL;
}

static struct error *find_runtime(struct recording *recording,
                                  const struct tracked_process *process) {
    for (size_t i = 0; i < process->space.count; i++)
        TRY(note_runtime(recording, process, &process->space.items[i]));
    return NULL;
}

struct error *recording_read_runtimes(struct recording *recording) {
    module_table_find_runtimes(recording->modules);
    return runtimes_create(&recording->tracker, &recording->runtimes);
}

struct runtimes *recording_runtimes(const struct recording *recording) {
    return recording->runtimes;
}

bool recording_is_finding_runtimes(const struct recording *recording) {
    return recording->runtimes && module_table_is_busy(recording->modules);
}

bool recording_may_find_runtime(const struct recording *recording, uint32_t pid,
                                enum runtime_id *expected) {
    const struct tracked_process *process =
        recording_is_finding_runtimes(recording) ? tracker_process(&recording->tracker, pid) : NULL;
    bool is_opening = false;
    *expected = RUNTIME_NONE;
    for (size_t i = 0; process && i < process->space.count && !*expected; i++) {
        is_opening |= module_is_opening(process->space.items[i].module);
        *expected = module_expected_runtime(process->space.items[i].module);
    }
    return is_opening;
}

void recording_apply_runtimes(struct recording *recording, struct kernel_record *record) {
    if (record->kind == KERNEL_EXEC || (record->kind == KERNEL_FORK && record->pid == record->tid))
        runtimes_forget_process(recording->runtimes, record->pid);
    if (record->kind != KERNEL_SAMPLE || !recording->sampling)
        return;
    runtimes_complete(recording->runtimes, record, &recording->runtime_frames);
    /* A sample that comes before its process's runtime is recognized must not pass for whole. */
    struct raw_sample *sample = &record->sample;
    if (!sample->runtime && recording_may_find_runtime(recording, record->pid, &sample->runtime) &&
        sample->runtime)
        sample->runtime_gap = RUNTIME_GAP_LATE;
}

/* ---- The dispatcher's hooks, which ask /proc */

static struct error *read_maps(struct recording *recording, struct tracked_process *process,
                               uint32_t tid) {
    uint64_t began = clock_now();
    SCOPED(proc_maps) struct proc_maps maps = {0};
    TRY(proc_read_maps(tid, &maps));
    /* After a loss the known mappings may be wrong, and no name is better than a wrong one. */
    bool replace_all = process->maps_stale && maps.mappings.count;
    if (replace_all)
        address_space_cleanup(&process->space);
    for (size_t i = 0; i < maps.mappings.count; i++) {
        const struct raw_mapping *mapping = &maps.mappings.items[i];
        /* /proc is ahead of the records. A known mapping stays until a record replaces it. */
        if (replace_all || !address_space_find(&process->space, mapping->start) ||
            !address_space_find(&process->space, mapping->start + mapping->size - 1))
            TRY(moved_code_map(recording->moved, process, tid, mapping, 0));
    }
    process->maps_stale = false;
    uint64_t now = clock_now();
    process->next_maps_read = now + MAX((uint64_t)MAPS_INTERVAL, (now - began) * MAPS_COST_FACTOR);
    return find_runtime(recording, process);
}

/* The launched command itself is not watched, because its exit status is in the manifest. */
static struct error *watch_for_crash(struct recording *recording, uint32_t pid) {
    const struct target *target = recording->target;
    return target_is_processes(target) && pid != (uint32_t)target->launch.pid
               ? crash_watch_add(&recording->crashes, pid)
               : NULL;
}

static struct error *start_process(void *context, uint32_t pid, uint32_t tid,
                                   struct tracked_process **process) {
    struct recording *recording = context;
    struct proc_stat status = {0};
    const char *name = status.name;
    if (!pid)
        name = proc_pid_zero_is_idle() ? "[idle]" : "[other namespace]";
    else if (!proc_read_stat(pid, &status))
        name = NAME_UNKNOWN;
    /* Its exit may have come before the collector listened, or while it was not tracked. */
    recording->exits_may_be_missing |= pid && (!status.state || status.exiting);
    TRY(tracker_start_process(&recording->tracker, pid, NULL, name, 0, process));
    (*process)->record.parent_pid = status.parent_pid;
    TRY(watch_for_crash(recording, pid));
    return pid ? read_maps(recording, *process, tid) : NULL;
}

static void name_thread(void *context, const struct tracked_process *process, uint32_t tid,
                        char name[TASK_NAME_SIZE]) {
    struct recording *recording = context;
    uint32_t pid = (uint32_t)process->record.pid;
    if (proc_read_thread_name(pid, tid, name))
        return;
    memcpy(name, process->name, TASK_NAME_SIZE);
    recording->exits_may_be_missing |= pid != 0;
}

static struct error *add_mapping(void *context, struct tracked_process *process,
                                 const struct kernel_record *record) {
    struct recording *recording = context;
    TRY(moved_code_map(recording->moved, process, record->tid, &record->mapping,
                       recording->wall_zero + recording_time(recording, record->time)));
    return note_runtime(recording, process,
                        address_space_find(&process->space, record->mapping.start));
}

static struct error *on_fork(void *context, struct tracked_process *child,
                             const struct kernel_record *record) {
    struct recording *recording = context;
    /* The mappings of a parent outside our PID namespace are not known. */
    child->maps_stale |= !record->parent_pid;
    TRY(watch_for_crash(recording, record->pid));
    uint64_t parent_module = 0;
    uint64_t child_module = 0;
    TRY(module_table_fork(recording->modules, child, &parent_module, &child_module));
    TRY(moved_code_note_fork(recording->moved, child));
    TRY(find_runtime(recording, child));
    return child_module
               ? bundler_note_jit_fork(recording->bundler, child, parent_module, child_module)
               : NULL;
}

static void on_thread_exit(void *context, const struct tracked_thread *thread) {
    struct recording *recording = context;
    runtimes_forget_thread(recording->runtimes, (uint32_t)thread->process->record.pid,
                           (uint32_t)thread->record.tid);
    if (target_is_processes(recording->target) && recording->sampling && !thread->sampled)
        recording->recorder.usage.unsampled_threads++;
}

/* Looks up the cgroup and the pid in the process's own namespace. That is done only for processes
 * that the trace refers to. A process that is gone by now gets its parent's cgroup. */
static struct error *describe_process(struct tracked_process *process) {
    uint32_t pid = (uint32_t)process->record.pid;
    process->described = true;
    if (pid && proc_read_status_number(pid, "NSpid", 10, &process->record.namespace_pid))
        return proc_read_cgroup(pid, &process->cgroup);
    if (process->cgroup || !process->record.parent_pid)
        return NULL;
    return proc_read_cgroup((uint32_t)process->record.parent_pid, &process->cgroup);
}

/* True if the sample's pc is in no known mapping although it should be. No record announces mremap,
 * or a page that became executable while records were lost. */
static bool lacks_mapping(const struct recording *recording, const struct tracked_process *process,
                          const struct raw_sample *sample) {
    uint64_t pc = 0;
    return tracker_user_pc(&recording->tracker, sample, &pc) && pc &&
           !(process->executing && sample->in_kernel) && !address_space_find(&process->space, pc);
}

static struct error *before_recording(void *context, struct tracked_thread *thread,
                                      const struct raw_sample *sample) {
    struct recording *recording = context;
    struct tracked_process *process = thread->process;
    if (!process->described)
        TRY(describe_process(process));
    if (!sample || !process->record.pid)
        return NULL;
    if (process->remap_checks)
        TRY(moved_code_find_remapped(recording->moved, process, (uint32_t)thread->record.tid));
    if (process->maps_stale ||
        (lacks_mapping(recording, process, sample) && clock_now() >= process->next_maps_read))
        return read_maps(recording, process, (uint32_t)thread->record.tid);
    return NULL;
}

static const struct dispatcher_hooks live_hooks = {
    .start_process = start_process,
    .name_thread = name_thread,
    .add_mapping = add_mapping,
    .on_fork = on_fork,
    .on_exit = on_thread_exit,
    .before_recording = before_recording,
};

/* ---- Opening and closing */

static void on_module_identified(void *context, struct tracked_module *module) {
    struct recording *recording = context;
    bundler_note_identified(recording->bundler, module);
    error_destroy(moved_code_note_opened(recording->moved, module));
    size_t position = 0;
    for (const struct tracked_process *process;
         module_runtime(module) &&
         (process = map_next_pointer(&recording->tracker.processes, &position));)
        error_destroy(find_runtime(recording, process));
}

static void on_module_removed(void *context, const struct tracked_module *module) {
    bundler_note_removed(((struct recording *)context)->bundler, module);
}

struct error *tracking_open(struct recording *recording, const struct manifest *manifest,
                            struct target *target) {
    struct tracker *tracker = &recording->tracker;
    recording->target = target;
    recording->dispatcher =
        (struct dispatcher){tracker, &recording->recorder, &live_hooks, recording};
    tracker_set_architecture(tracker, manifest->host.architecture);
    TRY(target_list_hidden_arguments(target, manifest, &recording->hidden_arguments));
    tracker->hidden_arguments = &recording->hidden_arguments;
    TRY(module_table_create(
        (struct module_listener){on_module_identified, on_module_removed, recording},
        &recording->modules));
    return manifest->sampling.kernel ? module_table_add_kernel(recording->modules, &tracker->kernel)
                                     : NULL;
}

void tracking_cleanup(struct recording *recording) {
    crash_watch_cleanup(&recording->crashes);
    runtimes_destroy(recording->runtimes);
    array_cleanup(&recording->runtime_frames);
    tracker_cleanup(&recording->tracker);
    module_table_destroy(recording->modules);
    text_list_cleanup(&recording->hidden_arguments);
}

/* ---- What no record announces */

struct error *recording_track_process(struct recording *recording, uint32_t pid) {
    struct tracked_thread *thread = NULL;
    return dispatcher_find_thread(&recording->dispatcher, pid, pid, &thread);
}

void recording_lose_records(struct recording *recording, uint64_t count) {
    recording->recorder.usage.lost_records += count;
    size_t position = 0;
    for (struct tracked_process *process;
         (process = map_next_pointer(&recording->tracker.processes, &position));)
        process->maps_stale = true;
    recording->exits_may_be_missing = true;
}

static void poll_for_exits(struct recording *recording) {
    recording->exits_may_be_missing = false;
    size_t position = 0;
    for (struct tracked_thread *thread;
         (thread = map_next_pointer(&recording->tracker.threads, &position));)
        if (!thread->exit_time && access(proc_path((uint32_t)thread->record.tid, "").text, F_OK))
            thread->exit_time = clock_now();
}

struct error *tracking_sweep(struct recording *recording) {
    /* A thread that is moved out of a cgroup gives no more records, not even of its exit. */
    if (recording->exits_may_be_missing || recording->target->kind == TARGET_CGROUP)
        poll_for_exits(recording);
    TRY(crash_watch_poll(&recording->crashes, &recording->tracker, &recording->manifest->warnings));
    TRY(tracker_sweep(&recording->tracker, clock_now() - exit_grace));
    module_table_sweep(recording->modules);
    return runtimes_sweep(recording->runtimes, &recording->manifest->warnings);
}
