/* The state records of a trace: everything in a chunk but its samples. They describe the processes,
 * threads and modules that samples refer to, and hold markers, symbols and totals.
 *
 * Ids are nonzero and never reused within a result. Each chunk repeats the records that its own
 * samples need, and a later record with the same id replaces an earlier one. Times are nanoseconds
 * since the collection began. Decoded strings are never NULL; a NULL string is encoded as "".
 *
 * records.c encodes each struct field by field, so the order of the fields is part of the format.
 */
#pragma once

#include "format/support/buffer.h"
#include "format/support/cursor.h"
#include "format/trace/runtime_frame.h"

/* The values of the enums in this file are stored. */
enum record_type {
    RECORD_PROCESS = 1,
    RECORD_THREAD,
    RECORD_MODULE,
    RECORD_USAGE,
    RECORD_MARKER,
    RECORD_SYMBOL,
    RECORD_ADDRESSES,
    RECORD_SAMPLE,
    RECORD_THREAD_TIMES,
    RECORD_CONCURRENCY,
    RECORD_COUNT,
    RECORD_INTERVAL,
    RECORD_PROCESS_TIME,
    RECORD_RUNTIME_FUNCTION,
    RECORD_RUNTIME_LOCATION,
    RECORD_RETURN_ADDRESSES,
};

/* Why the collector did not read the part of a stack that the kernel's copy lacks. */
enum unread_cause {
    UNREAD_NONE,   /* it did, or it had no reason to */
    UNREAD_DENIED, /* it may not read the process's memory */
    UNREAD_LATE,   /* the thread may have run between the sample and the end of the read */
    UNREAD_FAILED, /* the thread or the memory was gone */
};

/* One program image: exec starts a new process record with the same pid. */
struct trace_process {
    uint64_t id;
    uint64_t pid; /* 0 outside the collector's PID namespace */
    uint64_t parent_pid;
    uint64_t namespace_pid; /* as the process sees itself; 0 if unknown */
    uint64_t start; /* when it was forked, not when it called exec; 0 if before the collection */
    const char *name;
    const char *cgroup;
};

/* A thread under one name: renaming starts a new thread record with the same tid. */
struct trace_thread {
    uint64_t id;
    uint64_t process;
    uint64_t tid;
    const char *name;
};

/* The kind says what an offset into the module means. */
enum module_kind {
    MODULE_UNKNOWN,       /* the address itself, which lay in no mapping */
    MODULE_FILE,          /* a position in the file */
    MODULE_VDSO,          /* a position in the image */
    MODULE_JIT,           /* the address itself, in one process's anonymous memory */
    MODULE_KERNEL,        /* the distance, modulo 2^64, from the symbol that ends its path */
    MODULE_KERNEL_MODULE, /* the distance from where its code was loaded */
    MODULE_GUEST,         /* 0: where a virtual machine ran is not recorded */
    MODULE_UNSAMPLED,     /* only in a profile: holds the functions of the unsampled rows */
    MODULE_RUNTIME,       /* only in a profile: holds the functions of one language runtime */
};

/* The paths of modules that have no file. NAME_UNKNOWN also names an unnamed function. */
#define NAME_UNKNOWN "[unknown]"
#define NAME_VDSO "[vdso]"
#define NAME_JIT "[jit]"
#define NAME_GUEST "[guest]"
#define NAME_UNSAMPLED "[unsampled]"
/* The kernel's path is this, followed by the symbol that its offsets count from. */
#define KERNEL_PATH "[kernel.kallsyms]"

/* True if the module is an ELF image in a process's memory. */
static inline bool module_kind_is_image(uint64_t kind) {
    return kind == MODULE_FILE || kind == MODULE_VDSO;
}

static inline bool module_kind_is_kernel(uint64_t kind) {
    return kind == MODULE_KERNEL || kind == MODULE_KERNEL_MODULE;
}

struct trace_module {
    uint64_t id;
    uint64_t kind; /* enum module_kind */
    const char *path;
    const char *identity;  /* see format/elf/identity.h; "" if it is not known */
    const char *problem;   /* why there is no identity or no bundled file, or "" */
    struct bytes segments; /* its loadable program headers: see segments_translate() */
    const char *bundled;   /* the member of the result that holds its tables or all of it, or "" */
    uint64_t bundled_size;
    uint64_t bundled_crc;
    /* Where an embedded image begins in its archive, or 0: see format/elf/embedded.h. Its offsets
     * and segments count from the start of the archive. */
    uint64_t image_start;
};

/* The totals of the interval [start, end). The usage records of a trace add up. */
struct trace_usage {
    uint64_t start;
    uint64_t end;
    uint64_t paused;
    uint64_t user; /* the target's CPU time while sampling was on */
    uint64_t system;
    uint64_t lost_samples;
    uint64_t lost_records;      /* records of mappings, threads and processes */
    uint64_t throttles;         /* times that the kernel held sampling back */
    uint64_t unsampled_threads; /* threads that ended without a sample */
};

enum marker_kind {
    MARKER_MARK,
    MARKER_PAUSE,
    MARKER_RESUME,
    MARKER_LOSS, /* `amount` samples were lost */
};

/* Something that happened at one instant. */
struct trace_marker {
    uint64_t time;
    uint64_t kind; /* enum marker_kind */
    uint64_t amount;
    const char *text;
};

/* A name for the offsets [start, start + size) of a module that has no file: the kernel, or JIT
 * code. The name was read at time `seen`, so the code existed by then. */
struct trace_symbol {
    uint64_t module;
    uint64_t start;
    uint64_t size;
    uint64_t seen;
    const char *name;

    /* Only a symbol from a jitdump file has the rest. It holds from exactly `seen` on. */
    uint64_t code_start;       /* of the piece of code that it is a part of; not 0 */
    const char *function_file; /* with the next, the first line of that piece */
    uint64_t function_line;
    const char *source_file;
    uint64_t line;
    struct bytes row; /* how to find the caller, beginning with an enum symbol_row_kind; or empty */
};

enum symbol_row_kind {
    SYMBOL_ROW_ANY_FRAME = 1,
    SYMBOL_ROW_INTERRUPTED, /* it holds for an instruction that is about to run, and not in a call
                             */
};

/* Some offsets in a module that the collector has found to follow a call instruction. */
struct trace_return_addresses {
    uint64_t module;
    struct bytes steps; /* varints, each the distance from the offset before, or from 0 */
};

/* How a thread spent its time while sampling was on. The records of one thread add up. */
struct trace_thread_times {
    uint64_t thread;
    uint64_t running;
    uint64_t ready; /* waiting for a CPU */
    uint64_t blocked;
    uint64_t waits;       /* times that it blocked */
    uint64_t preemptions; /* times that it lost its CPU without blocking */
};

/* For how long exactly `threads` threads ran at once. Records with equal `threads` add up. */
struct trace_concurrency {
    uint64_t threads;
    uint64_t time;
};

/* What the kernel counted of an event since its last count record. These records add up. */
struct trace_count {
    uint64_t event; /* its position in the manifest */
    uint64_t counted;
    uint64_t sampled; /* the weight of the samples that came meanwhile */
    uint64_t wanted;  /* nanoseconds that the target ran on CPUs that have the event */
    uint64_t running; /* the part of `wanted` in which the event had a hardware counter */
};

/* What the kernel charged to the target in [start, end), while sampling was on. */
struct trace_interval {
    uint64_t start;
    uint64_t end;
    uint64_t cpu_time;
    uint64_t system;       /* the part of cpu_time in kernel mode */
    uint64_t exits;        /* threads that ended, where each has sampling timers of its own */
    uint64_t first_sample; /* the number of samples that were recorded before it */
    /* From the collection's start to `end`: the CPU time of the samples that were dropped for want
     * of a whole stack, less what later samples have taken over. */
    uint64_t carried;
};

/* One process's part of the interval that has start < time <= end. */
struct trace_process_time {
    uint64_t thread; /* any of the process's */
    uint64_t time;   /* when the process was read */
    uint64_t cpu_time;
    uint64_t system;
    uint64_t exits;   /* its threads and child processes that ended */
    uint64_t threads; /* how many it had in the interval */
};

/* A decoded record of any type. */
struct trace_record {
    uint64_t type; /* enum record_type */
    union {
        struct trace_process process;
        struct trace_thread thread;
        struct trace_module module;
        struct trace_usage usage;
        struct trace_marker marker;
        struct trace_symbol symbol;
        struct trace_return_addresses return_addresses;
        struct trace_count count;
        struct trace_thread_times thread_times;
        struct trace_concurrency concurrency;
        struct trace_interval interval;
        struct trace_process_time process_time;
        struct trace_runtime_function runtime_function;
        struct trace_runtime_location runtime_location;
    };
};

/* Appends a record whose body is encoded already. */
void record_put_framed(struct buffer *out, enum record_type type, struct bytes body);
/* Appends a record. `fields` points to the struct that belongs to `type`. */
void record_put(struct buffer *out, enum record_type type, const void *fields);
/* Reads the next state record, and skips records of other types. Its strings point into the
 * cursor's bytes. False at the end, and if the cursor fails. */
bool record_next(struct cursor *cursor, struct trace_record *record);

/* Adds the counts of `more`, and widens the span to cover it. */
void usage_add(struct trace_usage *sum, const struct trace_usage *more);
