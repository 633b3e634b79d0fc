/* The perf_event descriptors on a target: for each of its threads, or for the target as a whole,
 * one on every channel. What they record is described by the caller. */
#pragma once

#include "collect/sampler/channels.h"
#include "collect/target/target.h"

struct event {
    int descriptor;
    enum channel_kind kind;
};

struct events {
    struct perf_event_attr attributes[CHANNEL_KINDS]; /* set by the caller */
    ARRAY(struct event) all;
    struct map followed; /* the tids that were given events of their own */
    /* A thread that was born while its process was being attached to may have inherited events, and
     * been given more. Only one of them may count. */
    bool may_overlap;
    struct map counted; /* (tid, CPU) -> 1 + the id of that one */
};

MUST_USE struct error *events_open(struct events *events, const struct channels *channels,
                                   const struct target *target);
void events_cleanup(struct events *events);

/* It carries over to the copies that children have inherited. */
void events_enable(const struct events *events, enum channel_kind kind, bool enabled);
/* How many records did not fit their rings; 0 before Linux 6.0. */
uint64_t events_lost(const struct events *events, enum channel_kind kind);
/* To be shown every record in turn. Tells whether it is a sample that another event covers. */
MUST_USE struct error *events_is_duplicate(struct events *events, const struct channels *channels,
                                           const struct kernel_record *record, bool *duplicate);
