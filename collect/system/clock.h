/* The clocks that the collector reads. All times are in nanoseconds. */
#pragma once

#include <poll.h>
#include <stdint.h>
#include <time.h>

/* The clock that the kernel stamps perf records with: CLOCK_MONOTONIC, without the offset of the
 * collector's time namespace. It is never 0, so 0 can mean "no time". */
uint64_t clock_now(void);
/* By how much a process's CLOCK_MONOTONIC is ahead of clock_now(), modulo 2^64. One that is gone is
 * taken to have been in the collector's time namespace. */
uint64_t clock_offset_of_process(uint32_t pid);
/* The CPU time that the calling thread has used. */
uint64_t clock_thread_cpu(void);
/* The CPU time that all threads of any process have used, or 0 if it is gone. */
uint64_t clock_process_cpu(uint32_t pid);
/* The wall-clock time, since 1970. */
uint64_t clock_wall(void);
/* Converts a time that /proc gives in ticks since boot into wall-clock time. */
uint64_t clock_wall_of_ticks(uint64_t ticks);
/* The length of the tick in which /proc gives times (USER_HZ). */
uint64_t clock_tick(void);
struct timespec clock_timespec(uint64_t nanoseconds);

/* A deadline that never comes. */
#define NO_DEADLINE UINT64_MAX
/* Polls until `deadline` on clock_now(). It may return early, as for a signal, and reports no
 * failure, so the caller must check everything that it waits for. */
void clock_poll_until(struct pollfd *descriptors, size_t count, uint64_t deadline);
