/* The reports of -R. Each turns an answer into a table, whose texts point into the answer. A view
 * reads no result and prints nothing. */
#pragma once

#include "report/query/query.h"

struct view {
    const char *name;
    unsigned parts; /* of the answer that it reads */
    size_t rows;    /* that it has in every format unless --limit is given; 0 for all */
    struct error *(*build)(const struct answer *answer, struct table *table);
    /* Adds the keys that it always has, after any of --group-by; or NULL. */
    struct error *(*add_keys)(struct grouping *grouping);
};

/* NULL gives the default. */
MUST_USE struct error *view_find(const char *name, const struct view **view);

MUST_USE struct error *hotspots_build(const struct answer *answer, struct table *table);
MUST_USE struct error *summary_build(const struct answer *answer, struct table *table);
MUST_USE struct error *modules_build(const struct answer *answer, struct table *table);
