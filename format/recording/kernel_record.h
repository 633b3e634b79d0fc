/* Decodes the records that perf_event writes, whether they come from a ring buffer or from a
 * perf.data file. It does not interpret them: see dispatcher.h. */
#pragma once

#include "format/support/cursor.h"
#include "format/trace/records.h"

/* Constants that older kernel headers lack. */
enum {
    READ_FORMAT_LOST = 1 << 4,
    BUILD_ID_FIELD_SIZE = 20 /* the size of the field for a build ID in a record */
};

/* The fields of a perf_event_attr that determine the layout of its records. */
struct record_shape {
    uint64_t sample_type;
    uint64_t register_mask; /* sample_regs_user */
    bool has_trailer;       /* sample_id_all */
    uint64_t read_format;
    uint64_t branch_type; /* branch_sample_type */
};

/* A sample before filtering, with the target's data still in it. It is never stored. */
struct raw_sample {
    uint64_t weight;
    uint64_t address; /* the instruction that was sampled */
    bool in_kernel;
    bool in_guest; /* in a KVM guest; in_kernel is set, and only the user-mode part is the host's */
    struct bytes call_chain; /* 8-byte entries, innermost first, with perf's context markers */
    /* 8 bytes for each bit of register_mask; empty without a user-mode part. */
    struct bytes registers;
    uint64_t register_mask; /* by perf's register numbers */
    bool is_32_bit;         /* the thread runs 32-bit code */
    struct bytes stack;     /* a copy of the user-mode stack, from sp up */
    bool window_full;       /* the copy of the stack ended at the requested size */

    /* The rest is set by the collector, and never by the decoder. */
    enum unread_cause unread;
    struct bytes runtime_frames; /* an aligned array of struct runtime_frame, innermost first */
    enum runtime_id runtime;     /* RUNTIME_NONE unless the process has one */
    enum runtime_gap runtime_gap;
};

static inline void raw_sample_drop_runtime(struct raw_sample *sample) {
    sample->runtime_frames = (struct bytes){0};
    sample->runtime = RUNTIME_NONE;
    sample->runtime_gap = RUNTIME_GAP_NONE;
}

/* Reads a user-mode register by perf's number for it. False if the sample lacks it. */
bool raw_sample_register(const struct raw_sample *raw, unsigned number, uint64_t *value);
/* The call chain's entries from a context marker, such as PERF_CONTEXT_USER, to the next. */
struct bytes raw_sample_chain(const struct raw_sample *sample, uint64_t context);
/* To keep a sample longer than the ring buffer does: copies the bytes that it points to into
 * `storage`, which has raw_sample_size() bytes and is aligned to 8, and points the sample there. */
void raw_sample_copy(struct raw_sample *sample, uint8_t *storage);
size_t raw_sample_size(const struct raw_sample *sample);

/* Executable memory of a process, from a record or from /proc/PID/maps. */
struct raw_mapping {
    uint64_t start;
    uint64_t size;
    uint64_t offset;
    uint32_t major;
    uint32_t minor;
    uint64_t inode;      /* 0 for anonymous memory, and in old records */
    uint64_t generation; /* of the inode; 0 if it is not known */
    const char *path;
    struct bytes build_id; /* a record has either this, or the device and the inode */
    bool of_kernel;    /* a mapping of the kernel or one of its modules, which perf synthesizes */
    bool is_from_proc; /* it was read from /proc/PID/maps, and may be of any age */
    bool is_shared;
    /* These are known only if is_from_proc. */
    bool is_readable;
    bool is_writable;
};

enum kernel_record_kind {
    KERNEL_OTHER,
    KERNEL_SAMPLE,
    KERNEL_MAPPING,
    KERNEL_RENAME,
    KERNEL_EXEC,
    /* Before Linux 3.16 an exec looks like a renaming. The decoder never gives this kind: a caller
     * with such records changes KERNEL_RENAME into it. */
    KERNEL_RENAME_OR_EXEC,
    KERNEL_FORK, /* of a process if tid is pid, and otherwise of a thread */
    KERNEL_EXIT,
    KERNEL_LOST,         /* `lost` records found no room in a ring buffer */
    KERNEL_LOST_SAMPLES, /* `lost` samples were dropped for another reason */
    KERNEL_THROTTLE,
    KERNEL_SWITCH_IN,
    KERNEL_PREEMPTED, /* a switch off a CPU, of a thread that could run on */
    KERNEL_BLOCKED,   /* any other switch off a CPU */
};

/* Its pointers lead into the bytes that were decoded. */
struct kernel_record {
    enum kernel_record_kind kind;
    uint64_t time;
    uint32_t pid;
    uint32_t tid;
    uint32_t cpu;
    uint64_t id;    /* of the event that took a sample or was throttled */
    uint32_t event; /* that event's position in the manifest; set by the caller */
    union {
        struct raw_sample sample;
        struct raw_mapping mapping;
        const char *name;
        struct {
            uint32_t parent_pid;
            uint32_t parent_tid;
            bool is_synthesized; /* by perf, for a process that existed before it began */
        };
        uint64_t lost;
    };
};

/* `bytes` is one whole record with its header. */
MUST_USE struct error *kernel_record_decode(const struct record_shape *shape, struct bytes bytes,
                                            struct kernel_record *record);
