/* What a blocked thread looks like: its stack, and the system call that it is in. It comes from a
 * sample at the switch, or from a look through /proc, which does not stop the thread. A portrait
 * holds the target's data until it is recorded, and knows nothing of how long the wait is. */
#pragma once

#include "format/manifest/manifest.h"
#include "format/recording/recorder.h"

/* A zeroed one is empty, and it can be used again. */
struct portrait {
    bool present;
    struct raw_sample sample; /* without a weight; it points into `bytes` */
    struct trace_wait wait;   /* without a span and a count */
    /* On clock_now(), or 0 for what the kernel took at the switch. */
    uint64_t call_time; /* before the call was read; the others are after their part was */
    uint64_t stack_time;
    uint64_t descriptor_time;
    struct buffer bytes;
    char *open_on;
};

/* Zeroed but for the first three members. */
struct painter {
    const struct recorder *recorder;
    const struct tracker *tracker;
    const struct manifest *manifest;
    struct map descriptors; /* (pid, descriptor) -> a hash of what it was last open on */
    struct buffer stack;    /* in hand */
};

MUST_USE struct error *portrait_from_sample(struct painter *painter,
                                            const struct kernel_record *record,
                                            struct portrait *portrait);
/* Leaves it absent if the thread is awake or gone, or if the system refuses. */
MUST_USE struct error *portrait_from_look(struct painter *painter, uint32_t pid, uint32_t tid,
                                          struct portrait *portrait, bool *refused);
/* Whether it is of a wait that ended at `clock`, and not of a later one. If so, it loses the parts
 * that were read after that. */
bool portrait_fit(struct portrait *portrait, uint64_t clock);
void portrait_cleanup(struct portrait *portrait);
void painter_cleanup(struct painter *painter);
