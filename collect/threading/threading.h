/* --collect threading: all that the collector knows about off-CPU time. It follows each thread
 * through the kernel's context-switch records as running, ready to run or blocked. It records each
 * thread's times, how many threads ran at once, and samples of wait, ready and running time.
 *
 * The stack of a wait comes from a sample at the switch where the kernel allows those, and
 * otherwise from polling /proc. It opens no perf event and stops no thread. Records must come in
 * order of time. */
#pragma once

#include "collect/recording/recording.h"
#include "collect/stacks/stacks.h"

struct threading;

/* Adds the events wait-time, ready-time and running-time. */
MUST_USE struct error *threading_add_events(struct manifest *manifest);
/* The recording's manifest must have those events. With `stacks`, deep stacks are read whole. */
MUST_USE struct error *threading_create(struct recording *recording, struct stack_reader *stacks,
                                        struct threading **threading);
void threading_destroy(struct threading *threading);

/* Starts to follow the threads that a running target has, some of which are blocked already. Call
 * it once the target's switches are being recorded. */
MUST_USE struct error *threading_add_existing_threads(struct threading *threading);
/* Call it in place of recording_take(), to which it passes the record on. */
MUST_USE struct error *threading_take(struct threading *threading,
                                      const struct kernel_record *record);
/* Takes the record of a context switch, or a sample that was taken at one. A sample with an unread
 * cause gives its wait no stack, so that the wait is polled, or gets the whole stack of a like one.
 */
MUST_USE struct error *threading_take_switch(struct threading *threading,
                                             const struct kernel_record *record);
/* Tells that every record from before `clock`, a reading of clock_now(), has been taken. */
MUST_USE struct error *threading_advance(struct threading *threading, uint64_t clock);
/* Reads from /proc the stacks of blocked threads that have none yet, or a cut one: every one with
 * `all`, and otherwise for a bounded time. `samples_switches` tells that most waits get a
 * sample at the switch, so that polls can be rare. `*next` is when to poll again, on clock_now().
 * The caller must drain the records before and after, because only they tell whether a thread woke
 * meanwhile. */
MUST_USE struct error *threading_poll_blocked(struct threading *threading, bool samples_switches,
                                              bool all, uint64_t *next);
/* Records the times up to the last record. Without `everything`, recent time that has no stack yet
 * stays pending, since a later sample may give it one. */
MUST_USE struct error *threading_flush(struct threading *threading, bool everything);
