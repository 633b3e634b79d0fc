/* The work of the tracing thread. At uneven intervals it surveys the target and stops the threads
 * that are running. A sample weighs what its thread has used since the one before, up to a bound;
 * the rest stays unsampled. It never waits for one thread while another is stopped. */
#pragma once

#include "collect/sampler/ptrace/capture.h"
#include "collect/sampler/ptrace/census.h"
#include "collect/sampler/ptrace/tracer.h"

#include <stdatomic.h>

struct patrol {
    /* Set before it runs. */
    uint64_t period;
    pid_t child; /* as in struct tracer */
    struct census census;
    struct capture capture;

    /* For any thread. */
    atomic_bool enabled;
    atomic_bool ending;
    _Atomic uint32_t refused; /* a process that could not be seized, or 0 */

    struct tracer tracer;
    unsigned short chance[3];
    size_t waiting;    /* threads, in this round */
    bool crowded;      /* many were in the one before */
    uint64_t interval; /* the period, or more while rounds are costly */
};

/* Returns soon after `ending` is set. The calling thread must then end, to release what it holds.
 */
MUST_USE struct error *patrol_run(struct patrol *patrol);
