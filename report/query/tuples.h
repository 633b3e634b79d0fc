/* Numbers the distinct values that a grouping's fields take, over any number of results. A tuple
 * is of a context (thread, host...) or of a frame (function, line...). Tuples hold their own copies
 * of names, so they match across results and outlive them. They have no amounts: see rows.h. */
#pragma once

#include "report/query/keys.h"

/* Zeroed but for the grouping, which outlives it. */
struct tuples {
    const struct grouping *grouping;

    /* Private to tuples.c. */
    struct interner texts;
    struct interner identities;
    ARRAY(struct slot) values; /* for each tuple, one for every field of the grouping */
    ARRAY(uint32_t) functions; /* by tuple */
    struct buffer identity;    /* of the tuple in hand */
    struct map namesakes;      /* (names and build, position) -> which namesake it is, from 1 */
    struct map namesake_counts;
};

/* Numbers the values that the fields of `scopes` have at a site. */
MUST_USE struct error *tuples_find(struct tuples *tuples, unsigned scopes, const struct site *site,
                                   uint32_t *tuple);
/* A frame that is no code: its first text is `name`, and it has nothing else. */
MUST_USE struct error *tuples_find_stand_in(struct tuples *tuples, const char *name,
                                            uint32_t *tuple);
/* From now on, what describes a tuple gives way to the next value instead of being disputed. */
void tuples_yield_descriptions(struct tuples *tuples);

/* By position in the grouping. A text is valid until the next tuple is looked for. */
struct cell tuples_cell(const struct tuples *tuples, uint32_t tuple, size_t position);
/* The same by field; absent if the grouping lacks it. */
struct cell tuples_field(const struct tuples *tuples, uint32_t tuple, enum field_id id);
/* "" if it is absent. */
const char *tuples_text(const struct tuples *tuples, uint32_t tuple, enum field_id id);
void tuples_cleanup(struct tuples *tuples);

/* The tuple of a frame's function, which is itself unless the grouping has lines or addresses. */
static inline uint32_t tuples_function(const struct tuples *tuples, uint32_t frame) {
    return tuples->functions.items[frame];
}

/* Tuples are numbered from 0 up to this. */
static inline size_t tuples_count(const struct tuples *tuples) {
    return interner_count(&tuples->identities);
}
