/* Tells whether what is at an address now may differ from what was there at the sample.
 *
 * A method or a blob that was seen both before and after the sample is the sampled one. One that is
 * seen for the first time after it is too, unless the JVM has freed memory in between. It does that
 * in a collection of the whole heap, which its performance counters show. The sweeper of Java 11
 * and 17 frees code without a counter, but needs three rounds to free what was on a stack. */
#pragma once

#include "collect/runtimes/hotspot/jvm.h"

enum {
    UNLOADING_COUNTERS = 3,
    ONE_SECOND = 1000000000,
};

/* When a cached thing was found in the target. */
struct sightings {
    uint64_t first;
    uint64_t last;
};

struct unloading {
    uint64_t counters[UNLOADING_COUNTERS]; /* their addresses; 0 for one that the JVM lacks */
    uint64_t listed;                       /* how many counters the JVM had at the search */
    uint64_t counts[UNLOADING_COUNTERS];
    uint64_t rounds; /* at most so many collections have unloaded classes */
    uint64_t polled_at;
    /* When the latest change was noticed; 0 if there was none. */
    uint64_t classes_freed_at;
    uint64_t code_freed_at;
    uint64_t collecting_at; /* of a collection that has unloaded no class so far */
};

/* Reads the counters, unless that was done at `time` or later. */
void unloading_poll(struct unloading *unloading, const struct jvm *jvm, uint64_t time);
/* True if the thing may have taken the place of the sampled one. Without `any_code`, only unloaded
 * classes count: other code that is replaced would not have a call at the very same address. */
bool unloading_may_have_replaced(struct unloading *unloading, const struct jvm *jvm,
                                 struct sightings sightings, bool any_code);
