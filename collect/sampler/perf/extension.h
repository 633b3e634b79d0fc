/* The perf sampler's interface to an analysis that needs more than counters: ring buffers of its
 * own, or work between two drains. Off-CPU time is one (off_cpu.h). A new extension is a file with
 * a `struct perf_extension_type`, and a row in the table in setup.c. A collection has at most
 * one. */
#pragma once

#include "collect/recording/recording.h"
#include "collect/sampler/perf/evlist.h"
#include "collect/stacks/stacks.h"

/* The first member of each extension's own struct. */
struct perf_extension {
    const struct perf_extension_type *type;
    uint64_t next_update; /* on clock_now(): when update() is next due; or 0 */
};

/* The sampler calls these in the order in which they are listed. */
struct perf_extension_type {
    /* Adds the extension's kinds of ring to `evlist`, which outlives the extension. It leaves
     * `*extension` NULL if the options do not ask for this extension. */
    struct error *(*open)(const struct event_options *options, const struct manifest *manifest,
                          struct evlist *evlist, struct perf_extension **extension);
    /* Adds the extension's events to the manifest, after the counters. */
    struct error *(*describe)(struct manifest *manifest);
    /* Called before samples are enabled. Side-band records are enabled already, or for a launched
     * target will be by its exec. `stacks` is NULL unless deep stacks are to be read. */
    struct error *(*start)(struct perf_extension *extension, struct recording *recording,
                           struct stack_reader *stacks);
    /* Takes the record of a ring of any kind, in place of recording_take(). */
    struct error *(*take)(struct perf_extension *extension, const struct cpu_ring *ring);
    /* Called after each drain, which has delivered all records up to `drained_until`. */
    struct error *(*update)(struct perf_extension *extension, uint64_t drained_until,
                            bool *drain_again);
    /* Completes what the extension holds back: all of it, or as much as takes little time. Called
     * between two drains before a flush, and before the end, unless sampling is paused. */
    struct error *(*prepare_flush)(struct perf_extension *extension, bool all);
    /* Records what the extension has held back; see sampler_flush(). */
    struct error *(*flush)(struct perf_extension *extension, bool all);
    void (*destroy)(struct perf_extension *extension);
};
