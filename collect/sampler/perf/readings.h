/* What one reader thread has read, until the draining thread gets to the samples. Buffers are
 * reused, because new memory would cost a page fault for each page while the target waits. The
 * caller serializes these calls. */
#pragma once

#include "collect/runtimes/runtimes.h"

enum read_outcome {
    READ_UNSEEN,      /* no thread has seen the sample in time, or it found nothing to read */
    READ_DONE,        /* the sample now has all that was read */
    READ_OVER_BUDGET, /* it was not read, to spare the target */
    READ_FAILED,      /* the sample's `unread` now has the cause */
};

/* The outcome for the samples of one CPU from `time` to `end_time`: one sample, or those in a
 * pause. */
struct reading {
    uint64_t time;
    uint64_t end_time;
    enum read_outcome outcome;
    bool has_stack;           /* the sample's stack and registers point into `storage` */
    struct raw_sample sample; /* its other pointers are not valid */
    struct buffer storage;
    runtime_frame_list frames;
    STAILQ_ENTRY(reading) link;
};

STAILQ_HEAD(reading_list, reading);

struct reading_queue {
    struct reading_list done; /* in order of time */
    struct reading_list spare;
    size_t done_bytes;
    size_t spare_bytes;
    struct reading *taken; /* the one that the draining thread is using */
};

void reading_queue_init(struct reading_queue *queue);
void reading_queue_cleanup(struct reading_queue *queue);
/* An empty reading for the sample at `time`, which must then be pushed. NULL without memory. */
struct reading *reading_queue_new(struct reading_queue *queue, uint64_t time);
void reading_queue_push(struct reading_queue *queue, struct reading *reading);
/* Discards the readings before `time`. Gives the one that covers it, which is valid until the next
 * call, or NULL. */
const struct reading *reading_queue_take(struct reading_queue *queue, uint64_t time);
