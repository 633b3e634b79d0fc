/* Holds a thread for the moment of one sample: seize, interrupt, read, detach.
 *
 * Staying attached would tell of every fork and exec, but the target could tell too: set-user-ID
 * programs would lose their privilege, ignored signals would wake its system calls, every signal
 * would wait for the collector, TracerPid would be set and no debugger could attach. Here all that
 * is so only for that moment. The price is that processes have to be found through /proc, and that
 * Yama refuses an orphan, which is no longer our descendant.
 *
 * A stop is looked at but never consumed. So if the collector dies, the kernel lets the thread go
 * with whatever signal it was about to take. The same happens when the tracing thread ends.
 *
 * All of this is for one thread, which has no children. It does not choose whom to stop. */
#pragma once

#include "format/support/error.h"

#include <stdint.h>
#include <time.h>

struct tracer {
    timer_t alarm; /* breaks the thread's waits */
    pid_t child;   /* the launched target, whose end is left for launch.c to collect; or 0 */
};

struct stop {
    uint32_t tid;
    bool ended; /* it died instead, and needs no release */
    int signal; /* that it was about to take, or 0 */
};

MUST_USE struct error *tracer_open(struct tracer *tracer, pid_t child);
void tracer_close(struct tracer *tracer);

/* Asks a thread to stop, and does not wait for that. Gives 0 or an errno. */
int tracer_interrupt(struct tracer *tracer, uint32_t tid);
/* False if no thread has stopped after `patience` nanoseconds, or a little sooner. */
bool tracer_next_stop(struct tracer *tracer, uint64_t patience, struct stop *stop);
void tracer_release(const struct stop *stop);

/* For any thread, and without touching the target. Each gives 0, or the errno of the refusal. */
int tracer_probe_calls(void);
int tracer_probe_process(uint32_t pid);
