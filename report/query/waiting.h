/* The rows of the reports on waiting, which have figures that other rows lack. */
#pragma once

#include "report/query/rows.h"
#include "report/query/selection.h"
#include "report/query/tuple_cache.h"

/* Adds self amounts by context and innermost frame. In the place of a total, `samples` is the
 * number of waits, and `weight` the time of the samples that are estimates. */
MUST_USE struct error *waiting_add_waits(struct rows *rows, struct tuple_cache *cache,
                                         struct selection *selection);

/* The tag of a row of threads. */
enum thread_figure {
    FIGURE_RUNNING,
    FIGURE_READY,
    FIGURE_BLOCKED,
    FIGURE_WAITS,
    FIGURE_PREEMPTIONS,
    FIGURE_COUNT,
};

/* Adds a row for each figure of each context, with the figure as its self weight. */
MUST_USE struct error *waiting_add_threads(struct rows *rows, struct tuple_cache *cache,
                                           struct selection *selection);
