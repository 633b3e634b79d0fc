#include "collect/runtimes/runtimes.h"

#include "collect/runtimes/files.h"
#include "collect/system/clock.h"
#include "collect/system/procfs.h"
#include "format/support/mutex.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/uio.h>

enum {
    /* In nanoseconds. A thread spins for a lock that it wants within so short a time. If it slept,
     * the sampled thread would get the CPU back. */
    MAX_SPIN = 100000,
    DRAIN_PATIENCE = 20000000, /* the draining thread's wait for another thread's read */
    MAX_KNOWN_THREADS = 1 << 16,
};

enum process_state {
    PROCESS_UNATTACHED,
    PROCESS_ATTACHED,
    PROCESS_REFUSED,
    PROCESS_DENIED, /* its memory may not be read */
};

struct runtime_process {
    /* These do not change. */
    struct runtimes *runtimes;
    struct runtime_file *file;
    struct runtime_image image;
    uint32_t pid;
    uint64_t id; /* the tracker's */
    uint64_t since;
    char *path; /* which the image points to */

    atomic_uint holders;
    _Atomic enum process_state state;
    char problem[RUNTIME_PROBLEM_SIZE]; /* constant once the state is PROCESS_REFUSED */
    LIST_ENTRY(runtime_process) link;

    /* Under this lock, which is held during a read. */
    pthread_mutex_t lock;
    void *reader_state;
    struct target_memory *memory; /* NULL before the first read */
    struct map namespace_tids;    /* tid -> the thread's id in its own PID namespace */
};

struct runtimes {
    struct tracker *tracker;
    struct runtime_names *names;
    uint64_t last_need;
    LIST_HEAD(, runtime_process) all; /* including forgotten ones, until no thread holds them */

    /* Other threads take it to read `by_pid`, and the draining one to change that. */
    pthread_mutex_t lock;
    struct map by_pid;
};

struct error *runtimes_create(struct tracker *tracker, struct runtimes **runtimes) {
    TRY_ALLOCATE(*runtimes, 1);
    **runtimes = (struct runtimes){tracker, .lock = PTHREAD_MUTEX_INITIALIZER};
    TRY(runtime_names_create(&(*runtimes)->names));
    tracker->runtime_names = (*runtimes)->names;
    return NULL;
}

static void destroy_process(struct runtime_process *process) {
    LIST_REMOVE(process, link);
    if (process->reader_state)
        process->file->reader->detach(process->reader_state);
    target_memory_destroy(process->memory);
    map_cleanup(&process->namespace_tids);
    runtime_file_destroy(process->file);
    free(process->path);
    free(process);
}

void runtimes_destroy(struct runtimes *runtimes) {
    if (!runtimes)
        return;
    struct runtime_process *process = NULL;
    LIST_FOREACH(process, &runtimes->all, link)
    if (process->holders)
        return;
    for (struct runtime_process *next = LIST_FIRST(&runtimes->all); (process = next);) {
        next = LIST_NEXT(process, link);
        destroy_process(process);
    }
    runtime_names_destroy(runtimes->names);
    map_cleanup(&runtimes->by_pid);
    free(runtimes);
}

/* ---- Processes */

struct error *runtimes_note_mapping(struct runtimes *runtimes,
                                    const struct tracked_process *tracked,
                                    const struct mapping *mapping, struct runtime_file *file) {
    uint32_t pid = (uint32_t)tracked->record.pid;
    /* Only the mapping with the start of the code tells the bias. V8 maps a part a second time. */
    uint64_t distance = file->code_offset - mapping->offset;
    if (!runtimes || !runtimes->tracker->architectures[false] ||
        distance >= mapping->end - mapping->start)
        return NULL;
    const struct runtime_process *known = map_get_pointer(&runtimes->by_pid, pid, 0);
    if (known && known->id == tracked->record.id)
        return NULL;
    struct runtime_process *process = NULL;
    TRY_ALLOCATE(process, 1);
    uint64_t bias = mapping->start + distance - file->code_start;
    *process = (struct runtime_process){runtimes,
                                        file,
                                        {runtimes->tracker->architectures[false], NULL, bias,
                                         file->code_start + bias, file->code_end + bias,
                                         file->symbols.items, file->symbols.count},
                                        pid,
                                        tracked->record.id,
                                        clock_now(),
                                        .lock = PTHREAD_MUTEX_INITIALIZER};
    file->references++;
    LIST_INSERT_HEAD(&runtimes->all, process, link);
    process->image.path = process->path = strdup(mapping->module->record.path);
    if (!process->path)
        return error_no_memory();
    if (file->reader->needs_still_thread)
        runtimes->last_need = process->since;
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&runtimes->lock);
    return map_put_pointer(&runtimes->by_pid, pid, 0, process);
}

void runtimes_forget_process(struct runtimes *runtimes, uint32_t pid) {
    if (!runtimes)
        return;
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&runtimes->lock);
    map_remove(&runtimes->by_pid, pid, 0);
}

static bool lock_process(struct runtime_process *process, uint64_t patience) {
    if (patience > MAX_SPIN) {
        struct timespec deadline = clock_timespec(clock_wall() + patience);
        return !pthread_mutex_timedlock(&process->lock, &deadline);
    }
    for (uint64_t deadline = 0; pthread_mutex_trylock(&process->lock);) {
        uint64_t now = clock_now();
        deadline = deadline ? deadline : now + patience;
        if (now >= deadline)
            return false;
    }
    return true;
}

void runtimes_forget_thread(struct runtimes *runtimes, uint32_t pid, uint32_t tid) {
    struct runtime_process *process = runtimes ? map_get_pointer(&runtimes->by_pid, pid, 0) : NULL;
    if (!process || !lock_process(process, DRAIN_PATIENCE))
        return;
    SCOPED(mutex) pthread_mutex_t *held = &process->lock;
    map_remove(&process->namespace_tids, tid, 0);
    if (process->reader_state && process->file->reader->forget_thread)
        process->file->reader->forget_thread(process->reader_state, tid);
}

static struct error *warn_of_refusal(struct runtime_process *process, warning_list *warnings) {
    if (process->state != PROCESS_REFUSED || process->file->has_warning)
        return NULL;
    process->file->has_warning = true;
    return warning_add(warnings, "runtime-unknown", 0,
                       "%s has only native frames, and no %s ones: %s", process->image.path,
                       process->file->reader->title, process->problem);
}

struct error *runtimes_sweep(struct runtimes *runtimes, warning_list *warnings) {
    for (struct runtime_process *process = runtimes ? LIST_FIRST(&runtimes->all) : NULL, *next;
         process; process = next) {
        next = LIST_NEXT(process, link);
        const struct tracked_process *tracked = tracker_process(runtimes->tracker, process->pid);
        bool is_listed = map_get_pointer(&runtimes->by_pid, process->pid, 0) == process;
        /* One that has called exec may have been refused for the memory of its next program. */
        TRY(is_listed ? warn_of_refusal(process, warnings) : NULL);
        if (is_listed && tracked && tracked->record.id == process->id)
            continue;
        if (is_listed)
            runtimes_forget_process(runtimes, process->pid);
        if (!process->holders)
            destroy_process(process);
    }
    return NULL;
}

uint64_t runtimes_last_need(const struct runtimes *runtimes) {
    return runtimes ? runtimes->last_need : 0;
}

/* ---- Reading */

struct live_source {
    uint32_t pid;
    uint32_t tid;
    bool is_denied;
    bool is_gone;
};

/* The memory is read through the sampled thread, since a process can outlive its first thread. */
static size_t fetch_live(void *context, const struct target_range *ranges, size_t count,
                         void *out) {
    struct live_source *source = context;
    struct iovec remote[MAX_FETCHED_RANGES];
    struct iovec local = {out, 0};
    for (size_t i = 0; i < count; i++) {
        remote[i] = (struct iovec){map_pointer(ranges[i].address), ranges[i].size};
        local.iov_len += ranges[i].size;
    }
    ssize_t done = process_vm_readv((pid_t)source->tid, &local, 1, remote, count, 0);
    if (done < 0 && errno == ESRCH && source->tid != source->pid) {
        source->tid = source->pid;
        done = process_vm_readv((pid_t)source->tid, &local, 1, remote, count, 0);
    }
    source->is_denied |= done < 0 && (errno == EPERM || errno == EACCES || errno == ENOSYS);
    source->is_gone |= done < 0 && errno == ESRCH;
    return done < 0 ? 0 : (size_t)done;
}

static uint32_t find_namespace_tid(struct runtime_process *process, uint32_t tid) {
    uint64_t own = map_get(&process->namespace_tids, tid, 0);
    if (own)
        return (uint32_t)own;
    if (!proc_read_status_number(tid, "NSpid", 10, &own) || !own)
        return tid;
    if (process->namespace_tids.count >= MAX_KNOWN_THREADS)
        map_clear(&process->namespace_tids);
    error_destroy(map_put(&process->namespace_tids, tid, 0, own));
    return (uint32_t)own;
}

static struct runtime_thread describe_thread(struct runtime_process *process,
                                             const struct kernel_record *record) {
    const struct architecture *architecture = process->image.architecture;
    const struct raw_sample *sample = &record->sample;
    struct runtime_thread thread = {.tid = record->tid,
                                    .namespace_tid = find_namespace_tid(process, record->tid),
                                    .is_main = record->tid == record->pid,
                                    .in_kernel = sample->in_kernel,
                                    .time = record->time ? record->time : clock_now(),
                                    .stack = sample->stack};
    for (unsigned i = 0; i < architecture->register_count; i++)
        if (raw_sample_register(sample, architecture->perf_numbers[i], &thread.registers[i]))
            thread.register_mask |= 1U << i;
    thread.sp = thread.registers[architecture->sp];
    /* A thread that was polled has its pc as the sample's address. */
    if (!raw_sample_register(sample, architecture->perf_pc, &thread.pc))
        thread.pc = sample->address;
    return thread;
}

static void attach(struct runtime_process *process, const struct live_source *source) {
    void *state = NULL;
    enum attach_outcome outcome =
        process->file->reader->attach(&process->image, process->memory, &state, process->problem);
    if (outcome == ATTACH_DONE) {
        process->reader_state = state;
        process->state = PROCESS_ATTACHED;
    } else if (outcome == ATTACH_REFUSED && !source->is_denied && !source->is_gone) {
        process->state = PROCESS_REFUSED;
    }
}

static enum runtime_gap read_frames(struct runtime_process *process,
                                    const struct kernel_record *record,
                                    runtime_frame_list *frames) {
    if (process->state == PROCESS_DENIED)
        return RUNTIME_GAP_DENIED;
    struct runtime_thread thread = describe_thread(process, record);
    struct live_source source = {record->pid, record->tid};
    target_memory_begin(process->memory, (struct memory_source){fetch_live, &source}, thread.sp,
                        thread.stack);
    if (process->state == PROCESS_UNATTACHED)
        attach(process, &source);
    enum runtime_gap gap = source.is_gone ? RUNTIME_GAP_INCONSISTENT : RUNTIME_GAP_NONE;
    if (process->state == PROCESS_ATTACHED)
        gap = process->file->reader->read(process->reader_state,
                                          &(struct runtime_read){&thread, process->memory,
                                                                 process->runtimes->names, frames,
                                                                 clock_now()});
    if (source.is_denied) {
        process->state = PROCESS_DENIED;
        frames->count = 0;
        return RUNTIME_GAP_DENIED;
    }
    return target_memory_is_exhausted(process->memory) ? RUNTIME_GAP_TOO_DEEP : gap;
}

size_t runtime_process_read(struct runtime_process *process, struct kernel_record *record,
                            uint64_t patience, runtime_frame_list *frames) {
    struct raw_sample *sample = &record->sample;
    sample->runtime = process->file->reader->id;
    sample->runtime_gap = RUNTIME_GAP_LATE;
    sample->runtime_frames = (struct bytes){0};
    if (!lock_process(process, patience))
        return 0;
    SCOPED(mutex) pthread_mutex_t *held = &process->lock;
    SCOPED(error)
    struct error *error = process->memory ? NULL : target_memory_create(&process->memory);
    if (error)
        return 0;
    frames->count = 0;
    sample->runtime_gap = read_frames(process, record, frames);
    sample->runtime_frames =
        (struct bytes){(const uint8_t *)frames->items, frames->count * sizeof *frames->items};
    if (process->state == PROCESS_REFUSED)
        sample->runtime = RUNTIME_NONE;
    return target_memory_fetched(process->memory);
}

/* NULL unless the sample has a user-mode part, in a process with a runtime that is not refused. */
static struct runtime_process *find_process(const struct runtimes *runtimes,
                                            const struct kernel_record *record) {
    struct runtime_process *process = map_get_pointer(&runtimes->by_pid, record->pid, 0);
    bool has_user_part = record->sample.registers.size && !record->sample.is_32_bit;
    return process && has_user_part && process->state != PROCESS_REFUSED ? process : NULL;
}

void runtimes_complete(struct runtimes *runtimes, struct kernel_record *record,
                       runtime_frame_list *frames) {
    struct runtime_process *process = runtimes ? find_process(runtimes, record) : NULL;
    /* The thread that read them may not have known yet that the process had called exec. */
    if (!process || record->time < process->since)
        raw_sample_drop_runtime(&record->sample);
    if (!process || record->sample.runtime)
        return;
    if (!process->file->reader->needs_still_thread) {
        (void)runtime_process_read(process, record, DRAIN_PATIENCE, frames);
        return;
    }
    bool is_denied = process->state == PROCESS_DENIED || record->sample.unread == UNREAD_DENIED;
    record->sample.runtime = process->file->reader->id;
    record->sample.runtime_gap = is_denied ? RUNTIME_GAP_DENIED : RUNTIME_GAP_LATE;
}

struct runtime_process *runtimes_hold(struct runtimes *runtimes,
                                      const struct kernel_record *sample) {
    if (!runtimes)
        return NULL;
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&runtimes->lock);
    struct runtime_process *process = find_process(runtimes, sample);
    if (!process || !process->file->reader->needs_still_thread || process->state == PROCESS_DENIED)
        return NULL;
    process->holders++;
    return process;
}

void runtime_process_cleanup(struct runtime_process **process) {
    if (*process)
        TAKE(*process)->holders--;
}

uint64_t runtime_process_since(const struct runtime_process *process) {
    return process ? process->since : 0;
}
