/* The clock that the kernel stamps samples with, and the others that the collector reads. All times
 * are in nanoseconds. Nothing here waits. */
#pragma once

#include <stdint.h>
#include <time.h>

/* CLOCK_MONOTONIC, without the offset of a time namespace. Never 0. */
uint64_t clock_now(void);
/* `delay` from now, for a wait on CLOCK_MONOTONIC as this process sees it. */
struct timespec clock_deadline(uint64_t delay);
/* The CPU time of the calling thread. */
uint64_t clock_own_cpu(void);
/* Since 1970. */
uint64_t clock_wall(void);
/* The same for a time that /proc gives in ticks since booting. */
uint64_t clock_wall_of_ticks(uint64_t ticks);
/* How long such a tick is. */
uint64_t clock_tick(void);
struct timespec clock_timespec(uint64_t nanoseconds);
