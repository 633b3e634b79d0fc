/* Turns raw samples into the chunks of one trace. It filters each stack, resolves each code address
 * against the process's mappings, and writes into every chunk the processes, threads and modules
 * that the chunk's samples refer to.
 *
 * It only reads the tracker, and keeps all that belongs to its trace in itself. It reads nothing
 * from the system, and leaves compressing and storing the chunks to its caller. */
#pragma once

#include "format/recording/stack_filter.h"
#include "format/recording/tracker.h"
#include "format/trace/chunk.h"
#include "format/trace/sample.h"

/* How the rest of a result learns which code its samples refer to. Any member may be NULL. */
struct recorder_hooks {
    /* Called for each code address when a chunk first refers to it. */
    struct error *(*on_address)(void *context, struct tracked_module *module, uint64_t offset);
    /* Called for each address in JIT code that is known to be a frame: a pc, or the call before a
     * return address in a frame-pointer chain. */
    struct error *(*on_jit_frame)(void *context, struct tracked_module *module, uint64_t address);
    /* Adds to a module's record, before it is written, what holds for this result alone. */
    void (*complete_module)(void *context, struct trace_module *record);
    void *context;
};

enum {
    STACK_CACHES = 32,
    RECENT_THREADS = 64
};

struct recorder {
    const struct tracker *tracker;
    struct recorder_hooks hooks;
    uint64_t zero; /* time 0 of the trace, on the clock of the kernel's records */

    uint64_t chunks;          /* the number taken so far */
    uint64_t samples;         /* the number recorded so far */
    uint64_t earliest_time;   /* of a sample in the current chunk, or in the last that had any */
    struct trace_usage usage; /* of the current chunk; the caller keeps it up to date */
    /* The records that name runtime frames, each once for the whole trace. The caller takes them
     * from here, and stores them in raw/symbols before it stores the current chunk. */
    struct buffer runtime_names;

    /* The rest is private. */
    struct buffer state; /* the current chunk's state records */
    /* (id, record type) -> nonzero if `state` has the record. For a process, the value is 1 + its
     * `renames` when it was written. */
    struct map written;
    /* Spares most samples their lookups in `written`. An entry says that `state` has a thread, and
     * its process as of so many renames. */
    struct recent_thread {
        uint64_t id; /* at the index id % RECENT_THREADS; 0 in an empty entry */
        uint64_t renames;
    } recent_threads[RECENT_THREADS];
    struct map named;              /* what runtime_names_put() has written */
    ARRAY(bool) is_location_named; /* by id; spares most frames that call, which takes a lock */
    struct sample_encoder encoder;
    struct stack_cache stack_caches[STACK_CACHES]; /* shared among threads, by their ids */
    /* Scratch space for one sample. */
    kept_word_list kept;
    kept_word_list unpruned;
    stack_word_list words;
    position_list kernel_chain;
    position_list user_chain;
    runtime_frame_list runtime_frames;
};

/* The tracker must outlive the recorder. Until `zero` is set, every time in the trace is 0. */
void recorder_init(struct recorder *recorder, const struct tracker *tracker,
                   struct recorder_hooks hooks);
void recorder_cleanup(struct recorder *recorder);

/* Converts a time on the clock of the kernel's records to the trace's time. */
static inline uint64_t recorder_time(const struct recorder *recorder, uint64_t clock) {
    return clock > recorder->zero ? clock - recorder->zero : 0;
}

/* The parts of a trace sample that do not come from the raw sample. */
struct sample_header {
    uint64_t time; /* the trace's time */
    uint64_t cpu;
    uint64_t event;
    const struct sample_attributes *attributes; /* or NULL */
};

/* False for a sample that has only attributes, and no stack or code address. */
static inline bool sample_has_address(const struct sample_header *header,
                                      const struct raw_sample *raw) {
    return raw->address || !header->attributes;
}

MUST_USE struct error *recorder_add_sample(struct recorder *recorder,
                                           const struct tracked_thread *thread,
                                           const struct sample_header *header,
                                           const struct raw_sample *raw);
/* Writes a thread and its process, unless the current chunk has them. */
MUST_USE struct error *recorder_add_thread(struct recorder *recorder,
                                           const struct tracked_thread *thread);
/* Writes a module's record again, because more is known of it now. Only for a module that samples
 * have referred to. */
void recorder_update_module(struct recorder *recorder, const struct tracked_module *module);
/* Writes a state record of any other type. See record_put(). */
void recorder_add_record(struct recorder *recorder, enum record_type type, const void *fields);
/* Counts samples that were lost, and adds a marker for the loss. `time` is the trace's. */
void recorder_add_loss(struct recorder *recorder, uint64_t time, uint64_t count);

/* A number that grows with each code address that is new to a chunk. */
uint64_t recorder_address_count(const struct recorder *recorder);
/* Corrects the current chunk: the addresses of `mapping` were recorded as those from `old` on. Only
 * those change that were new to the chunk when recorder_address_count() was at least `since`. */
MUST_USE struct error *recorder_reassign(struct recorder *recorder, uint64_t since,
                                         struct code_address old, const struct mapping *mapping);

/* True if anything has been added since the last chunk was taken. */
bool recorder_has_data(const struct recorder *recorder);
/* True if the current chunk is large enough to be taken. */
bool recorder_is_full(const struct recorder *recorder);
/* Ends the current chunk with its usage record. The caller owns the draft's contents. */
MUST_USE struct error *recorder_take_chunk(struct recorder *recorder, struct chunk_draft *draft);
