/* Reads what the kernel has counted of each event, and records it beside the weight of the samples
 * that came in the same span. The finalizer does the scaling. */
#pragma once

#include "collect/sampler/events.h"

struct counts {
    struct event_counts {
        struct trace_count latest;   /* since the collection began */
        struct trace_count recorded; /* the part of that which the trace has */
    } * events;                      /* one for each counter of the plan */
    uint64_t next_reading;           /* on clock_now() */
};

MUST_USE struct error *counts_open(struct counts *counts, const struct plan *plan);
void counts_cleanup(struct counts *counts);

/* To be shown every sample, a duplicate too, since the counts have those as well. */
void counts_note_sample(struct counts *counts, const struct kernel_record *record);
/* The rings are to be drained between these two. The first does nothing, and gives false, until a
 * reading is due. */
bool counts_read(struct counts *counts, const struct events *events);
void counts_record(struct counts *counts, const struct plan *plan, struct recorder *recorder);
