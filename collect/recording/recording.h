/* The stage between a sampler and the files of a result. A sampler delivers kernel records to it in
 * order of time. It passes them to the dispatcher, asks /proc what the records do not tell, and has
 * the chunks and the bundled files written by other threads.
 *
 * It opens no perf event, and does not write the manifest to the disk. Only the thread that drains
 * the sampler may call it. */
#pragma once

#include "collect/runtimes/runtimes.h"
#include "collect/target/target.h"
#include "format/manifest/manifest.h"
#include "format/recording/dispatcher.h"

struct recording;

/* The manifest, which tells what the sampler will deliver, and the target must outlive the
 * recording. `directory` is the result's. After a failure, `*recording` must still be destroyed. */
MUST_USE struct error *recording_create(struct manifest *manifest, struct target *target,
                                        const char *directory, struct recording **recording);
void recording_destroy(struct recording *recording);
/* Has the frames of runtimes recorded. Call it before any process is tracked. */
MUST_USE struct error *recording_read_runtimes(struct recording *recording);
/* Makes the present moment time 0 of the trace, and enters it in the manifest. */
MUST_USE struct error *recording_begin(struct recording *recording, bool paused);

struct target *recording_target(const struct recording *recording);
struct manifest *recording_manifest(const struct recording *recording);
const struct tracker *recording_tracker(const struct recording *recording);
/* NULL unless the frames of runtimes are recorded. */
struct runtimes *recording_runtimes(const struct recording *recording);
/* Time 0 of the trace, on clock_now(). */
uint64_t recording_zero(const struct recording *recording);
/* Converts a reading of clock_now() to the trace's time. */
uint64_t recording_time(const struct recording *recording, uint64_t clock);
/* False while sampling is paused. The kernel's samples are then dropped. */
bool recording_is_sampling(const struct recording *recording);
/* True if the event at this position in the manifest is CPU time. */
bool recording_is_cpu_time(const struct recording *recording, uint32_t event);

/* ---- For samplers */

/* Call this for each record before it is taken. A sample gets what runtimes_complete() gives it,
 * which is valid until the next call. */
void recording_apply_runtimes(struct recording *recording, struct kernel_record *record);
MUST_USE struct error *recording_take(struct recording *recording,
                                      const struct kernel_record *record);
/* Records a sample that the collector has made itself, even while sampling is paused. */
MUST_USE struct error *recording_add_sample(struct recording *recording, uint32_t pid, uint32_t tid,
                                            const struct sample_header *header,
                                            const struct raw_sample *sample);
/* Writes a state record. See record_put(). */
void recording_add_record(struct recording *recording, enum record_type type, const void *fields);
/* For code that finds threads, or refers to them in its own records. */
const struct dispatcher *recording_dispatcher(const struct recording *recording);
/* Starts to track a process that is running already, which opens the files that it has mapped. */
MUST_USE struct error *recording_track_process(struct recording *recording, uint32_t pid);
/* The last step before a sampler enables its events. It waits briefly until the runtimes of the
 * target's processes are recognized. Then it moves time 0 to the present, so that the sampler's
 * start counts neither as unsampled time nor towards --duration. */
MUST_USE struct error *recording_await_runtimes(struct recording *recording);
/* True while a file that is being opened may yet turn out to hold a runtime. */
bool recording_is_finding_runtimes(const struct recording *recording);
/* Likewise for the files of one process. `*expected` is the runtime that the name of such a file
 * suggests, or RUNTIME_NONE. */
bool recording_may_find_runtime(const struct recording *recording, uint32_t pid,
                                enum runtime_id *expected);
/* Counts samples that were dropped at `clock`, a reading of clock_now(). */
void recording_lose_samples(struct recording *recording, uint64_t clock, uint64_t count);
/* Counts dropped records other than samples. Every process's mappings are then read again. */
void recording_lose_records(struct recording *recording, uint64_t count);

/* Notes that a sample of the CPU time `taken` is recorded with the weight `kept`: 0 if it is
 * dropped for want of a whole stack, and more than `taken` if it stands for such samples. */
void recording_note_carried(struct recording *recording, uint64_t taken, uint64_t kept);

/* ---- For the main loop */

/* Adds a marker of this kind at the present time. MARKER_PAUSE and MARKER_RESUME also stop and
 * start the taking of samples: call recording_count_cpu_time() before them. */
void recording_add_marker(struct recording *recording, enum marker_kind kind, const char *text);
/* Takes in what the other threads have finished. A failed write is reported here. */
MUST_USE struct error *recording_poll(struct recording *recording);
/* Counts the target's CPU time up to now, or the length of the pause so far. */
MUST_USE struct error *recording_count_cpu_time(struct recording *recording);
/* Sends the current chunk to the disk, and stops tracking the threads and modules that are gone. */
MUST_USE struct error *recording_flush(struct recording *recording);
/* Flushes, and waits for bundling and writing, so that the files hold all that was recorded. */
MUST_USE struct error *recording_finish(struct recording *recording);
/* Stores the names that JIT maps have gained since recording_finish(). */
MUST_USE struct error *recording_reread_jit_maps(struct recording *recording);
/* The last step: closes the files, so that the directory can be packed and removed. */
void recording_close_files(struct recording *recording);

/* While names are urgent, JIT maps are searched after every chunk, whatever that costs. */
void recording_set_names_urgent(struct recording *recording, bool urgent);
/* While the files are held, a flight recorder deletes none of them. */
void recording_hold_files(struct recording *recording, bool held);
/* The pid of the next sampled JVM that is running and will write its map when it exits, or 0.
 * `*position` starts at 0. */
uint32_t recording_next_awaited_jvm(const struct recording *recording, size_t *position);
/* Enters in `manifest` which chunks and samples the files hold. */
void recording_describe_files(const struct recording *recording, struct manifest *manifest);

/* How far a recording has come. */
struct recording_progress {
    uint64_t samples;         /* recorded, of all events */
    uint64_t sampler_samples; /* those that a sampler took, and that were not computed */
    uint64_t sampled_time;    /* the nanoseconds of CPU time that sampler_samples represent */
    uint64_t lost_samples;    /* including the current chunk's */
    struct trace_usage usage; /* the sum over the flushed chunks */
    uint64_t flushed_chunks;
    uint64_t stored_chunks; /* the flushed chunks that have been written */
    uint64_t bytes;         /* the size of the result */
    bool is_finding_names;  /* names of kernel or JIT code are being looked up */
    bool is_bundling;       /* names are being looked up, or files are being opened or copied */
    bool is_writing;        /* chunks are waiting to be written */
};

struct recording_progress recording_progress(const struct recording *recording);
