/* Spends a given amount of the calling thread's CPU time, inside the calling function. */
#pragma once

#include <time.h>

/* A function with a frame and a name of its own. */
#define APART __attribute__((noinline))
/* After a call, keeps it from becoming a jump. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")
/* Makes the compiler believe that the memory is used. */
#define ESCAPE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static inline double thread_seconds(void) {
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Runs the statement in batches, so that reading the clock costs next to nothing. */
#define REPEAT_FOR(seconds, statement)                                                             \
    for (double end = thread_seconds() + (seconds); thread_seconds() < end;)                       \
        for (int turn = 0; turn < 500000; turn++) {                                                \
            statement;                                                                             \
        }

#define BURN(seconds) REPEAT_FOR(seconds, KEEP_FRAME())
