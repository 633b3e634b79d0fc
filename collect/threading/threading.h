/* --collect threading: follows each thread through the kernel's switch records, as running, ready
 * to run or blocked. It records those times, how many threads ran at once, and through ledger.h the
 * waits. It opens no perf event. Records must come in order of time.
 *
 * What the recording and the intake call does nothing if `threading` is NULL. */
#pragma once

#include "format/manifest/manifest.h"
#include "format/recording/kernel_record.h"

struct recording;
struct threading;

/* For the sampler. */

MUST_USE struct error *threading_add_events(struct manifest *manifest);
MUST_USE struct error *threading_take_switch_sample(struct threading *threading,
                                                    const struct kernel_record *record);

/* For the recording and the intake. */

/* Leaves `*threading` NULL unless the manifest has its events. */
MUST_USE struct error *threading_create(struct recording *recording, struct threading **threading);
void threading_destroy(struct threading *threading);
/* To be shown each switch, fork, exec, renaming and exit, before the tracker is. */
MUST_USE struct error *threading_follow(struct threading *threading,
                                        const struct kernel_record *record);
MUST_USE struct error *threading_note_cpu_sample(struct threading *threading,
                                                 const struct kernel_record *record);
/* Records all up to now, but for young debts. */
MUST_USE struct error *threading_settle(struct threading *threading);
/* Records those too. */
MUST_USE struct error *threading_pay_debts(struct threading *threading);
