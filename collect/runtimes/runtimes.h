/* The stage that adds the frames of Python, Java and JavaScript to samples. It recognizes a runtime
 * in the files that a process maps, and has that runtime's reader (reader/runtime.h) list the
 * frames from the target's memory.
 *
 * It does not hold a thread still. Where a runtime needs that, the caller must know that the thread
 * has not run between the sample and the end of the read. Unless a function says otherwise, it is
 * for the thread that drains the sampler. */
#pragma once

#include "collect/runtimes/reader/runtime.h"
#include "format/elf/reader.h"
#include "format/recording/tracker.h"
#include "format/warning.h"

/* ---- Files */

struct runtime_file;

/* Gives NULL for a file that holds no runtime. It reads the file, and any thread may call it. */
MUST_USE struct error *runtime_file_find(const struct elf_reader *elf, struct runtime_file **file);
/* The runtime that a file probably holds, going by its name alone. */
enum runtime_id runtime_file_guess(const char *path);
/* The file lives on while a process uses it. */
void runtime_file_destroy(struct runtime_file *file);

/* ---- Processes. These functions do nothing for a NULL `runtimes`. */

struct runtimes;

/* Sets the tracker's runtime names. The tracker must outlive `*runtimes`. */
MUST_USE struct error *runtimes_create(struct tracker *tracker, struct runtimes **runtimes);
/* Leaks everything if another thread still holds a process. */
void runtimes_destroy(struct runtimes *runtimes);

/* Tells that `mapping` is of `file`. Of several runtimes in one process, the first is read. */
MUST_USE struct error *runtimes_note_mapping(struct runtimes *runtimes,
                                             const struct tracked_process *process,
                                             const struct mapping *mapping,
                                             struct runtime_file *file);
/* Call this when a process calls exec, and when its pid is reused. */
void runtimes_forget_process(struct runtimes *runtimes, uint32_t pid);
void runtimes_forget_thread(struct runtimes *runtimes, uint32_t pid, uint32_t tid);
/* Forgets the processes that the tracker has dropped, and warns of runtimes that cannot be read. */
MUST_USE struct error *runtimes_sweep(struct runtimes *runtimes, warning_list *warnings);
/* When a runtime that needs threads to stand still was last recognized, on clock_now(); or 0. */
uint64_t runtimes_last_need(const struct runtimes *runtimes);

/* ---- Samples */

/* The last step before a sample is recorded. Frames that have been read stay, unless they are of a
 * program that the process no longer ran. Otherwise it reads into `frames` those that follow from
 * the copy of the stack. For a runtime that needs the thread to stand still it is too late for
 * that, and the sample gets the cause of the gap. */
void runtimes_complete(struct runtimes *runtimes, struct kernel_record *record,
                       runtime_frame_list *frames);

/* A process whose runtime can be read only while a thread stands still. Any thread may call the
 * functions below. */
struct runtime_process;

/* NULL unless the sample is of such a process. Hold the outcome with SCOPED(runtime_process). */
struct runtime_process *runtimes_hold(struct runtimes *runtimes,
                                      const struct kernel_record *sample);
void runtime_process_cleanup(struct runtime_process **process);
/* When it was recognized, on clock_now(); 0 for NULL. */
uint64_t runtime_process_since(const struct runtime_process *process);
/* Reads the sample's frames into `frames`, and points the sample there. It waits at most `patience`
 * nanoseconds for another thread's read of the process, and then gives RUNTIME_GAP_LATE. Returns
 * how many bytes it has read. */
size_t runtime_process_read(struct runtime_process *process, struct kernel_record *record,
                            uint64_t patience, runtime_frame_list *frames);
