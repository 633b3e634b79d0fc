/* The threads that read the target's memory at a sample, one pinned to each CPU.
 *
 * While they exist, the sampling events have O_ASYNC set, so each sample sends SIGIO to the thread
 * of its CPU. That thread takes the CPU from the target, which therefore stands still. It looks at
 * the sample in the ring buffer without consuming it, has collect/stacks/ and collect/runtimes/
 * read what the sample lacks, and keeps the outcome only if preemption.h proves that the target did
 * not run. It leaves samples unread where read_budget.h says so.
 *
 * The functions below are for the thread that drains the rings. */
#pragma once

#include "collect/sampler/perf/evlist.h"
#include "collect/sampler/perf/readings.h"
#include "collect/stacks/stacks.h"

/* What is read. All of it must outlive the threads. */
struct reader_inputs {
    const struct evlist *evlist;
    struct stack_reader *stacks; /* or NULL */
    struct runtimes *runtimes;   /* or NULL */
};

struct reader_threads;

/* Starts a thread on each CPU that the collector may use, as far as the system lets it. The threads
 * write to the eventfd `wakeup` when the rings should be drained. */
MUST_USE struct error *reader_threads_start(struct reader_inputs inputs, int wakeup,
                                            struct reader_threads **threads);
/* Takes NULL. Returns false if a thread is stuck in the kernel, as on a page that the target serves
 * itself with userfaultfd. All that the thread uses must then be leaked. */
bool reader_threads_stop(struct reader_threads *all);
/* From now on, samples that are taken at context switches wake the threads too, which read the
 * runtime's frames of a thread that has blocked. The collector's own switches must not be sampled.
 */
void reader_threads_add_switches(struct reader_threads *all);
/* Call this when a thread of the target has exited or called exec. */
void reader_threads_forget(struct reader_threads *all, uint32_t pid, uint32_t tid);

/* What the draining thread knows of a sample. */
struct sample_needs {
    bool is_at_switch;
    bool is_cut;
    bool has_runtime; /* whose frames can be read only at the sample */
};

/* Applies to a sample what was read at it, which stays valid until the next call. Samples must come
 * in order of time. If one needs a read, it waits briefly for a thread that has not yet got to it.
 */
enum read_outcome reader_threads_apply(struct reader_threads *all, struct kernel_record *record,
                                       struct sample_needs needs);
