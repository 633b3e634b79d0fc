/* Does slow file work in other threads, so that nothing holds up the draining of the rings. A job
 * runs in a worker's thread, and is then finished in the owner's, which alone touches the recorder.
 * With one thread, jobs run and finish in the order in which they came. */
#pragma once

#include "format/support/error.h"

#include <stdint.h>
#include <sys/queue.h>

/* The first member of a larger struct. */
struct job {
    void (*run)(struct job *job);
    /* Uses the outcome and frees the job. */
    struct error *(*finish)(struct job *job);
    STAILQ_ENTRY(job) link;
};

struct worker;

/* Threads start when they are needed. */
MUST_USE struct error *worker_create(unsigned most_threads, struct worker **worker);
/* Takes the job over. If no thread can be started, the job runs here and now. */
void worker_submit(struct worker *worker, struct job *job);
/* Finishes the jobs that have run. */
MUST_USE struct error *worker_collect(struct worker *worker);
/* Submitted and not yet finished. */
size_t worker_backlog(const struct worker *worker);
/* Finishes jobs until none is left, or until `patience` nanoseconds pass without one. */
MUST_USE struct error *worker_wait(struct worker *worker, uint64_t patience);
/* A worker with a backlog is stuck in the file system. It is left behind, and so must be whatever
 * its jobs point to. */
void worker_destroy(struct worker *worker);
