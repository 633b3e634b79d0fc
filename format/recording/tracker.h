/* The processes and threads that are alive now, followed through fork, exec, renaming and exit, and
 * the code that they and the kernel have mapped. Each image of a process and each name of a thread
 * gets an id of its own, so pid reuse cannot confuse a result.
 *
 * A tracker holds nothing that belongs to one result: its ids are valid in any, and its times are
 * on the clock of the kernel's records. So it can feed one recorder after another. It reads nothing
 * from the system and writes nothing. */
#pragma once

#include "format/architecture.h"
#include "format/recording/address_space.h"
#include "format/recording/runtime_names.h"
#include "format/support/map.h"
#include "format/support/rate_limit.h"
#include "format/support/text.h"

#include <sys/queue.h>

enum {
    TASK_NAME_SIZE = 64
};

struct tracked_thread {
    struct trace_thread record;
    char name[TASK_NAME_SIZE];
    struct tracked_process *process;
    LIST_ENTRY(tracked_thread) siblings;
    bool id_is_used;    /* some trace refers to its id, so a new name needs a new id */
    bool sampled;       /* the kernel has sampled it, under any of its names */
    uint64_t exit_time; /* 0 while it lives */
};

struct tracked_process {
    struct trace_process record; /* without `start` and `cgroup`, which a recorder fills in */
    char name[TASK_NAME_SIZE];
    uint64_t renames;    /* a recorder writes the record again when this has changed */
    uint64_t start_time; /* of its fork; 0 if that was not seen */
    char *cgroup;        /* or NULL */
    address_space space;
    LIST_HEAD(, tracked_thread) threads; /* the process is removed with the last of them */
    /* It has called exec and has not yet run the new image, so the user-mode registers and stack in
     * its samples are still those of the old one. */
    bool executing;

    /* Only a caller that reads /proc uses the rest. A child inherits maps_stale. */
    bool described;          /* cgroup and namespace_pid have been looked up */
    bool maps_stale;         /* records of its mappings may have been lost */
    uint64_t next_maps_read; /* /proc/PID/maps is not read again before this time */
    /* How often it is still to be read in search of remapped code, and when at the earliest. */
    unsigned remap_checks;
    uint64_t next_remap_check;
    struct rate_limit copy_searches; /* comparisons of its memory with files */
};

/* Where the kernel's code is mapped. */
struct kernel_space {
    struct tracked_module *core; /* gets the kernel addresses that are in no module; or NULL */
    uint64_t base;               /* the address that offsets in `core` count from */
    address_space modules;       /* the loadable modules */
    /* The kernel hides its symbols. Its addresses could then not be named, and would give its
     * randomized location away, so a recorder stores none. */
    bool is_hidden;
};

/* A zeroed tracker is empty. */
struct tracker {
    struct map processes; /* pid -> struct tracked_process */
    struct map threads;   /* tid -> struct tracked_thread */
    uint64_t last_process_id;
    uint64_t last_thread_id;
    struct kernel_space kernel;
    /* Indexed by raw_sample.is_32_bit. Without an architecture, samples keep no registers or stack
     * words. */
    const struct architecture *architectures[2];
    /* Command-line arguments to cut out of each process's and thread's name; or NULL. */
    const text_list *hidden_arguments;
    /* What the locations in samples' runtime frames refer to; NULL if no sample has any. */
    struct runtime_names *runtime_names;
};

/* `machine` is what uname -m prints. */
void tracker_set_architecture(struct tracker *tracker, const char *machine);
/* The modules that the tracker's mappings refer to must still exist. */
void tracker_cleanup(struct tracker *tracker);

/* NULL if the process is not known. */
struct tracked_process *tracker_process(const struct tracker *tracker, uint32_t pid);
/* NULL unless the thread is known as one of that process. */
struct tracked_thread *tracker_thread(const struct tracker *tracker, uint32_t pid, uint32_t tid);
/* True if any thread of the process has not exited. */
bool tracker_is_alive(const struct tracked_process *process);
/* True if an exit record of the process at this point is no real exit. When a process gains
 * privilege by exec, the kernel takes its events away and reports an exit before the new program is
 * mapped. */
static inline bool tracker_exit_is_privileged_exec(const struct tracked_process *process) {
    return process && process->executing && !process->space.count && !process->maps_stale;
}

/* Finds where a sample's thread was in user mode. False if the sample has no user-mode part. */
bool tracker_user_pc(const struct tracker *tracker, const struct raw_sample *raw, uint64_t *pc);

/* Starts a process with one thread, in place of any that had its pid. It inherits its mappings and
 * cgroup from `parent`, if that is not NULL. */
MUST_USE struct error *tracker_start_process(struct tracker *tracker, uint32_t pid,
                                             const struct tracked_process *parent, const char *name,
                                             uint64_t time, struct tracked_process **process);
/* Starts a thread, in place of any that had its tid. */
MUST_USE struct error *tracker_start_thread(struct tracker *tracker,
                                            struct tracked_process *process, uint32_t tid,
                                            const char *name, struct tracked_thread **thread);
/* Replaces the process with a new image that has one thread and no mappings. */
MUST_USE struct error *tracker_exec(struct tracker *tracker, uint32_t pid, const char *name,
                                    uint64_t time);
/* Renaming the main thread renames its process too. */
void tracker_rename(struct tracker *tracker, struct tracked_thread *thread, const char *name);
/* Removes the threads that exited before `time`. The kernel still samples a thread briefly after
 * the record of its exit, so `time` should lie a little in the past. */
MUST_USE struct error *tracker_sweep(struct tracker *tracker, uint64_t time);
