/* Tells whether what is at an address now may differ from what was there at the sample.
 *
 * A method or a blob that was seen both before and after the sample is the sampled one. One that is
 * seen for the first time after it is too, unless the JVM has freed memory in between. It does that
 * in a collection of the whole heap, which its performance counters show. An agent that redefines a
 * class frees its methods, which shows only as a safepoint that is no collection.
 *
 * In Java 11 and 17, a sweeper thread frees code. It has no counter. But each sweep lowers the
 * "hotness" of every compiled method that is on no stack, so some of those are watched. Code that
 * ran at the sample is freed in the second sweep that begins after it, at the earliest. */
#pragma once

#include "collect/runtimes/hotspot/code_cache.h"

enum {
    UNLOADING_COUNTERS = 5,
    WATCHED_METHODS = 8,
    ONE_SECOND = 1000000000,
};

/* When a cached thing was found in the target. */
struct sightings {
    uint64_t first;
    uint64_t last;
};

struct watched_method {
    struct blob blob; /* its identity is 0 in an unused entry */
    int32_t hotness;
    bool has_cooled; /* its latest change was downwards */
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

    struct watched_method watched[WATCHED_METHODS];
    size_t next_watched;
    uint64_t swept_at;        /* when the latest sweep was noticed */
    uint64_t swept_before_at; /* and the one before it */
};

/* Offers a blob that has just been found, as one by which to count sweeps. */
void unloading_watch(struct unloading *unloading, const struct jvm *jvm, const struct blob *blob);
/* Reads the counters, unless that was done at `time` or later. */
void unloading_poll(struct unloading *unloading, const struct jvm *jvm, uint64_t time);
/* True if a blob or a method may have taken the place of the sampled one. */
bool unloading_may_have_replaced(struct unloading *unloading, const struct jvm *jvm,
                                 struct sightings sightings, bool is_blob);
