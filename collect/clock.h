/* The clock that the kernel stamps samples with. */
#pragma once

#include <stdint.h>

/* CLOCK_MONOTONIC in nanoseconds, without the offset of a time namespace. Never 0. */
uint64_t clock_now(void);
/* The CPU time of the calling thread. */
uint64_t clock_own_cpu(void);
/* Nanoseconds since 1970. */
uint64_t clock_wall(void);
/* The same for a time that /proc gives in ticks since booting. */
uint64_t clock_wall_of_ticks(uint64_t ticks);
uint64_t clock_tick(void);
