/* The one engine behind every report. A query reads its results one at a time and adds each to an
 * answer, by weight, so memory follows the distinct rows and not the number of results. It neither
 * orders nor words anything: views do that. */
#pragma once

#include "report/query/groups.h"
#include "report/query/notices.h"
#include "report/query/overview.h"
#include "report/query/paths.h"

/* The parts of an answer that are made only on demand. */
enum query_part {
    QUERY_GROUPS = 1 << 0,
    QUERY_PATHS = 1 << 1,
};

struct query {
    unsigned parts;
    const struct grouping *grouping; /* for QUERY_GROUPS; it outlives the answer */
    const char *event;               /* NULL for CPU time, or else the first result's first */
    bool inlining;
};

/* Zeroed at first. */
struct answer {
    char *event;
    enum event_unit unit;
    char *first_result; /* its name, for messages */
    struct overview overview;
    struct notices notices;
    struct groups groups;
    struct paths paths;
};

/* Adds one result. */
MUST_USE struct error *query_add_source(const struct query *query, struct source *source,
                                        struct answer *answer);
/* Opens and adds each result in turn. */
MUST_USE struct error *query_run(const struct query *query, const text_list *results,
                                 struct answer *answer);
void answer_cleanup(struct answer *answer);
