/* The rings of a collection, and their records merged in order of time. Each CPU has one ring for
 * samples and one for what happens to mappings and processes, so that a flood of samples cannot
 * push out the few records that explain them. */
#pragma once

#include "collect/sampler/ring.h"
#include "format/recording/kernel_record.h"
#include "format/support/array.h"
#include "format/support/map.h"

enum channel_kind {
    CHANNEL_SAMPLES,
    CHANNEL_TASKS,
    CHANNEL_SWITCHES, /* these two only where threads are followed */
    CHANNEL_WAITS,    /* samples at switches */
    CHANNEL_KINDS,
};

struct channel {
    enum channel_kind kind;
    int cpu;
    struct ring ring;
    struct bytes bytes; /* of the record below; empty if there is none */
    struct kernel_record record;
};

enum {
    CPU_LIST_SIZE = 4096
};

struct channels {
    enum channel_kind last_kind; /* that there are rings of; set by the caller */
    char online[CPU_LIST_SIZE];  /* the CPUs that have channels, as the kernel lists them */
    ARRAY(struct channel) all;
    ARRAY(struct channel *) waiting; /* while they are drained: a heap of those with a record */
    struct record_shape shapes[CHANNEL_KINDS]; /* set by the caller */
    struct map fixed_periods; /* by the id of an event whose samples lack that field */
    size_t ring_size;         /* of each sample ring */
};

/* Gives each online CPU a sample ring of `wanted` bytes, or as much as the user may lock. */
MUST_USE struct error *channels_open(struct channels *channels, size_t wanted);
void channels_cleanup(struct channels *channels);
/* While a ring is paused, the kernel drops what would go into it. */
void channels_pause(const struct channels *channels, enum channel_kind kind, bool paused);
/* Whether other CPUs are online now, and which. */
bool channels_cpus_changed(const struct channels *channels, char now[CPU_LIST_SIZE]);

typedef struct error *channel_visitor(void *context, struct channel *channel);
/* Visits every record that was made before this call, the oldest first. */
MUST_USE struct error *channels_drain(struct channels *channels, channel_visitor *visit,
                                      void *context);
