/* The state of a recording, and the half of it that follows the target: tracking.c keeps the
 * tracker's processes, threads and mappings up to date, and asks /proc what the kernel's records do
 * not tell. recording.c is the other half, which writes the result. */
#pragma once

#include "collect/bundle/bundle.h"
#include "collect/modules/modules.h"
#include "collect/recording/cpu_intervals.h"
#include "collect/recording/crashes.h"
#include "collect/recording/moved_code.h"
#include "collect/recording/recording.h"
#include "collect/recording/trace_writer.h"

struct recording {
    /* What is known of the target. None of this belongs to one result. */
    struct target *target;
    struct tracker tracker;
    struct module_table *modules;
    struct runtimes *runtimes;         /* NULL unless their frames are read */
    runtime_frame_list runtime_frames; /* scratch space for one sample */
    struct dispatcher dispatcher;
    text_list hidden_arguments; /* for the tracker */
    struct crash_watch crashes;
    struct cpu_intervals intervals;
    uint64_t next_cpu_reading; /* on clock_now() */
    bool exits_may_be_missing; /* some thread may have ended without a record of that */
    bool sampling;             /* false while paused; the kernel's samples are then dropped */

    /* What belongs to the one result that is being written. */
    struct manifest *manifest;
    struct recorder recorder;
    struct bundler *bundler;
    struct moved_code *moved;
    struct trace_writer *writer;
    uint64_t wall_zero;       /* time 0 of the trace, on clock_wall() */
    struct trace_usage total; /* the sum over the chunks that have been taken */
    uint64_t sampler_samples;
    uint64_t sampled_time;
};

/* Sets up the tracker, the module table and the dispatcher of a zeroed recording. */
MUST_USE struct error *tracking_open(struct recording *recording, const struct manifest *manifest,
                                     struct target *target);
void tracking_cleanup(struct recording *recording);
/* Call this after each chunk. It warns of processes that have crashed, and stops tracking the
 * threads and modules that are gone. */
MUST_USE struct error *tracking_sweep(struct recording *recording);
