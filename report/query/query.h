/* The one engine behind every report, and the only header that the other folders of report/
 * include. A query reads its results one at a time and adds each to an answer:
 *
 *     input/ opens a profile -> select/ picks samples -> they are summed into the rows of group/
 *
 * So memory grows with the distinct rows, and not with the number of results or samples. A query
 * sorts nothing, and writes no text but warnings: views do the rest. */
#pragma once

#include "report/query/comparison.h"
#include "report/query/flat.h"
#include "report/query/input/namesakes.h"
#include "report/query/listings.h"
#include "report/query/overview.h"
#include "report/query/stacks.h"
#include "report/query/warnings.h"

/* What an answer holds beyond its overview and warnings. */
enum query_part {
    /* At most one of these, or query.sum_rows, fills answer.rows. */
    QUERY_FLAT = 1 << 0,       /* flat_add() */
    QUERY_TOP_DOWN = 1 << 1,   /* call_tree_add() */
    QUERY_BOTTOM_UP = 1 << 2,  /* call_tree_invert() */
    QUERY_NEIGHBOURS = 1 << 3, /* call_tree_list_neighbours() */
    QUERY_TIMELINE = 1 << 4,   /* timeline_add() */
    QUERY_EVENTS = 1 << 5,     /* flat_add_all_events(), which also fills answer.events */

    QUERY_STACKS = 1 << 6,   /* answer.stacks */
    QUERY_SLICES = 1 << 7,   /* answer.stacks is summed by time slice too */
    QUERY_LISTINGS = 1 << 8, /* answer.listings */
    QUERY_SAMPLES = 1 << 9,  /* nothing is kept, and each selection goes to query.stream */
};

/* Adds one result's selection, which is loaded, to the answer's rows. A report with measures of its
 * own brings such a function, so that the engine need not know them. */
typedef struct error *row_summer(struct rows *rows, struct key_cache *cache,
                                 const struct selection *selection);

struct query {
    unsigned parts;       /* enum query_part bits */
    row_summer *sum_rows; /* or NULL */
    const text_list *results;
    const text_list *baselines;
    const text_list *source_dirs;    /* where listings look for source files */
    bool source_dirs_only;           /* look nowhere else, because the output will be shared */
    const struct grouping *grouping; /* must outlive the answer */
    struct criteria *criteria;
    const char *event; /* NULL for the main event of the first result */
    struct frame_style style;
    size_t max_slices; /* these two as in timeline_init() */
    uint64_t slice_width;
    struct error *(*stream)(void *context, struct key_cache *cache, struct selection *selection);
    void *stream_context;
};

/* Amounts are those of the current side, unless a member says otherwise. */
struct answer {
    char *event; /* the name of the reported event */
    const struct event_descriptor *descriptor;
    enum event_unit unit;
    char *first_result; /* the name of the result that decided the event, for messages */
    struct overview overview;
    struct overview baseline;
    struct merged_warnings warnings;
    struct inputs inputs;
    bool filtered;          /* the user gave a filter */
    bool narrowed;          /* samples may be left out: filtered, or limited to user mode */
    struct amount selected; /* the whole of which percentages are taken */
    struct undecided undecided[SIDE_COUNT];
    struct interner label_sets; /* each is keys and values in turn, all ended by a zero byte */

    struct namesakes namesakes;
    struct key_table keys;
    struct rows rows;
    struct comparison comparison; /* these two are filled only if there are baselines */
    struct runs runs;
    struct timeline timeline;
    struct event_sums events;
    struct stacks stacks;
    struct listings listings;

    struct rows call_tree; /* private to query.c */
};

/* Fills a zeroed answer, which must be cleaned up even after an error. */
MUST_USE struct error *query_run(const struct query *query, struct answer *answer);
void answer_cleanup(struct answer *answer);

/* A weight in the answer's unit, for a message. */
struct phrase amount_phrase(const struct answer *answer, uint64_t weight);
/* The absolute value of a mean or of a change in the answer's unit, for a message. */
struct phrase mean_phrase(const struct answer *answer, double mean);

/* For query.stream: true if the current result is the last. */
static inline bool answer_has_all_results(const struct answer *answer) {
    return answer->overview.results + answer->baseline.results == answer->inputs.list.count;
}

static inline bool answer_compares(const struct answer *answer) {
    return answer->comparison.runs[SIDE_BASELINE];
}
