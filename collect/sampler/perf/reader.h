/* Reading at the sample: completes samples with what only the target's memory holds, which is the
 * rest of a stack whose copy is cut, and the frames of a runtime. This file decides when the reader
 * threads run (see reader_threads.h), and what becomes of a sample that they did not read.
 *
 * The threads cost the target a wakeup at each sample. So they run only for the first few samples
 * of a collection, and for a while after any sample that needs a read, or whose copy is nearly cut.
 *
 * A sample that was not read for lack of budget is dropped, and a later one gets its weight (see
 * carried_weights.h). So is one whose read came too late, unless the last several all did. Any
 * other stays as the kernel took it, and gets the cause.
 *
 * All functions are for the thread that drains the rings, and do nothing for a NULL reader. */
#pragma once

#include "collect/sampler/perf/reader_threads.h"

struct reader;

/* The events must be open, and the arguments must outlive the reader. `may_read_switches` is false
 * if the collector's own context switches may be sampled. */
MUST_USE struct error *reader_create(struct reader_inputs inputs, bool may_read_switches,
                                     warning_list *warnings, struct reader **reader);
/* Returns false if a thread is stuck, so that the rings and the stack reader have to be leaked. */
bool reader_destroy(struct reader *reader);

/* Call this for each record of the sample and side-band rings, in order. It may point a sample into
 * memory that is valid until the next call, and change its weight. */
MUST_USE struct error *reader_take(struct reader *reader, struct kernel_record *record,
                                   bool *is_dropped);
/* Likewise for the samples that are taken at context switches. None is dropped, but one whose
 * runtime's frames the threads have missed gets UNREAD_LATE. */
void reader_take_switch(struct reader *reader, struct kernel_record *record);
/* Starts or stops the threads. Call it before sampling begins, and after each drain. `may_run`
 * is false while the collector is short of CPU time, when they would come too late. */
MUST_USE struct error *reader_update(struct reader *reader, bool may_run);

/* While the threads are busy, each sample wakes whoever polls its ring. The caller should then
 * poll this descriptor instead of the sample rings, and drain by the time that is given. Otherwise
 * the descriptor is -1 and the time is 0. */
int reader_descriptor(const struct reader *reader, uint64_t *next_drain);
