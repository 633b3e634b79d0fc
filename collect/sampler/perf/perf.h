/* The perf sampler. The kernel interrupts a thread, and copies its registers and the top of its
 * stack into a ring buffer. The target is never stopped.
 *
 * This is what its three main files share: setup.c chooses what the events record and opens them,
 * delivery.c passes each record on, and perf.c implements the backend with those two. */
#pragma once

#include "collect/sampler/backend/backend.h"
#include "collect/sampler/perf/extension.h"
#include "collect/sampler/perf/idle.h"
#include "collect/sampler/perf/pressure.h"
#include "collect/sampler/perf/reader.h"
#include "collect/sampler/perf/short_lived.h"
#include "collect/sampler/perf/thread_burst.h"
#include "format/support/rate_limit.h"

/* Times are on clock_now(). */
struct sideband_flow {
    uint64_t bytes; /* of the side-band records since the last drain */
    uint64_t last_drain;
    struct rate_limit wakeups;
    uint64_t unpolled_until;
};

struct perf {
    struct sampler sampler;
    struct target *target;
    struct evlist evlist;
    struct perf_extension *extension; /* or NULL */
    struct reader *reader;            /* or NULL */
    struct idle_filter idle;
    struct pressure pressure;
    struct thread_burst burst;
    struct short_lived short_lived; /* zeroed unless the target is processes */
    bool drops_call_chains;         /* call chains are sampled only for the idle filter */
    bool disabled;                  /* sampling is paused or has stopped */
    bool has_stopped;
    uint64_t reported_lost[FIRST_EXTENSION_RING]; /* the sum of PERF_RECORD_LOST so far */
    struct sideband_flow sideband;
    uint64_t expects_end_until; /* on clock_now(): a launched target's SIGCHLD is due by then */
    uint64_t next_cpu_check;    /* on clock_now(); NO_DEADLINE once a change is reported */
};

/* Opens the rings, the extension if one is asked for, and the events on `perf->target`. */
MUST_USE struct error *perf_open_events(struct perf *perf, const struct sampler_options *options,
                                        struct manifest *manifest);
/* Passes what the rings hold to the extension or the recording. */
MUST_USE struct error *perf_drain_rings(struct perf *perf);
/* Call this after the last drain. The kernel reports a loss with the next record that fits the
 * ring, and at the end there may be none. */
void perf_report_last_losses(struct perf *perf);
