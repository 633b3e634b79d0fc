/* Time, cut into slices of one round width, and the marks, pauses and losses along it. Each result
 * counts from its own beginning. Rows that are summed by slice have its number as their tag. */
#pragma once

#include "report/query/rows.h"
#include "report/query/selection.h"
#include "report/query/tuple_cache.h"

/* A mark or a loss, or a pause from `begin` to `end`. */
struct happening {
    enum moment_kind kind;
    uint64_t begin;
    uint64_t end;
    uint64_t lost_samples;
    uint32_t context; /* with the fields of its result only */
    char *text;
};

/* By kind. */
extern const struct choice happening_names[];

/* Zeroed but for one of the first two members. */
struct timeline {
    size_t most_slices; /* about; 0 if the width is fixed */
    uint64_t width;     /* slice N is [N * width, (N + 1) * width) */
    uint64_t begin;     /* the results, within any --time-filter, cover [begin, end) */
    uint64_t end;
    ARRAY(struct happening) happenings; /* result by result, in order of time */
};

/* Takes in a result's span and happenings. If the slices must widen, `rows` are summed anew. */
MUST_USE struct error *timeline_admit(struct timeline *timeline, struct rows *rows,
                                      struct tuples *tuples, const struct selection *selection);
/* Widens the slices until there are at most `most_slices`. */
MUST_USE struct error *timeline_widen(struct timeline *timeline, struct rows *rows,
                                      size_t most_slices);
/* Admits a selection, and adds its self amounts by context, innermost frame and slice. */
MUST_USE struct error *timeline_add(struct timeline *timeline, struct rows *rows,
                                    struct tuple_cache *cache, struct selection *selection);
/* Adds a sample to the self amounts of the slices that it spans. The key's tag is filled in. */
MUST_USE struct error *timeline_spread(const struct timeline *timeline, struct rows *rows,
                                       struct row_key key, const struct profile_sample *sample);
/* The slice of a sample's time, which may lie a little outside the span. */
uint32_t timeline_slice(const struct timeline *timeline, uint64_t time);
size_t timeline_slice_count(const struct timeline *timeline);
void timeline_cleanup(struct timeline *timeline);

static inline uint32_t timeline_first_slice(const struct timeline *timeline) {
    return timeline_slice(timeline, timeline->begin);
}
