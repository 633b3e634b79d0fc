/* The reports of -R. Each turns an answer into a table, whose texts point into the answer. A view
 * reads no result and prints nothing. */
#pragma once

#include "report/query/query.h"

struct view_input {
    const struct answer *answer;
    const char *function;   /* of --function, or NULL */
    size_t limit;           /* 0 for none */
    bool for_people;        /* text whose columns the user did not choose */
    bool abridged;          /* text with no --limit, where what is small may be left out */
    bool sorted;            /* by the user */
    warning_list *warnings; /* that the view may add to */
};

/* The options that only some reports take. */
enum view_option {
    TAKES_GROUPING = 1 << 0,
    TAKES_SORTING = 1 << 1,
    TAKES_BASELINE = 1 << 2,
    TAKES_FUNCTION = 1 << 3,
    TAKES_INTERVAL = 1 << 4,
};

struct view {
    const char *name;
    unsigned parts;   /* of the answer that it reads */
    unsigned options; /* that it takes */
    struct error *(*build)(const struct view_input *input, struct table *table);
    /* Completes the keys of --group-by. */
    struct error *(*add_keys)(struct grouping *grouping);
    bool abridges; /* by a rule of its own, so text has no default limit */
    bool of_waits; /* its event is always wait time */
    size_t rows;   /* that it has in every format unless --limit is given; 0 for all */
};

/* NULL gives the default. */
MUST_USE struct error *view_find(const char *name, const struct view **view);
/* Appends the names of the reports that take an option. */
void view_list_takers(enum view_option option, struct buffer *out);

MUST_USE struct error *hotspots_add_keys(struct grouping *grouping);
MUST_USE struct error *modules_add_keys(struct grouping *grouping);
MUST_USE struct error *trees_add_keys(struct grouping *grouping);
MUST_USE struct error *source_lines_add_keys(struct grouping *grouping);
MUST_USE struct error *assembly_add_keys(struct grouping *grouping);
MUST_USE struct error *lanes_add_keys(struct grouping *grouping);
MUST_USE struct error *waits_add_keys(struct grouping *grouping);
MUST_USE struct error *threads_add_keys(struct grouping *grouping);
MUST_USE struct error *samples_add_keys(struct grouping *grouping);

MUST_USE struct error *hotspots_build(const struct view_input *input, struct table *table);
MUST_USE struct error *summary_build(const struct view_input *input, struct table *table);
MUST_USE struct error *hardware_build(const struct view_input *input, struct table *table);
MUST_USE struct error *modules_build(const struct view_input *input, struct table *table);
MUST_USE struct error *top_down_build(const struct view_input *input, struct table *table);
MUST_USE struct error *callstacks_build(const struct view_input *input, struct table *table);
MUST_USE struct error *gprof_build(const struct view_input *input, struct table *table);
MUST_USE struct error *source_lines_build(const struct view_input *input, struct table *table);
MUST_USE struct error *assembly_build(const struct view_input *input, struct table *table);
MUST_USE struct error *lanes_build(const struct view_input *input, struct table *table);
MUST_USE struct error *slices_build(const struct view_input *input, struct table *table);
MUST_USE struct error *waits_build(const struct view_input *input, struct table *table);
MUST_USE struct error *threads_build(const struct view_input *input, struct table *table);
/* Only the columns: samples.h adds the rows. */
MUST_USE struct error *samples_build(const struct view_input *input, struct table *table);
