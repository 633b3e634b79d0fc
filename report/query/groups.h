/* The rows of a grouping, over any number of results. A row is a pair of tuples: the values of the
 * context's fields (thread, host...) and those of the frame's (function, line...). Tuples hold
 * their own copies of names, so they match across results and outlive them. tally.h says which
 * samples go to which row. */
#pragma once

#include "report/query/keys.h"

struct group {
    uint32_t context;
    uint32_t frame;
    struct amount self;
    struct amount total;
};

struct groups {
    const struct grouping *grouping;
    ARRAY(struct group) rows; /* in no useful order */

    /* Private to groups.c. */
    struct interner texts;
    struct interner tuples;    /* by what identifies them */
    ARRAY(struct slot) values; /* for each tuple, one for every field of the grouping */
    struct buffer identity;    /* of the tuple in hand */
    struct map row_of_pair;    /* (context, frame) -> row + 1 */
    struct map namesakes;      /* (names and build, position) -> which namesake it is, from 1 */
    struct map namesake_counts;
};

/* Numbers the values that the fields of `scopes` have at a site: SCOPES_OF_CONTEXT or _FRAME. */
MUST_USE struct error *groups_find_tuple(struct groups *groups, unsigned scopes,
                                         const struct site *site, uint32_t *tuple);
MUST_USE struct error *groups_add(struct groups *groups, struct group more);
/* A text is valid until the next tuple is looked for. */
struct cell groups_cell(const struct groups *groups, const struct group *group, size_t field);
void groups_cleanup(struct groups *groups);

/* Tuples are numbered from 0 up to this. */
static inline size_t groups_tuple_count(const struct groups *groups) {
    return interner_count(&groups->tuples);
}
