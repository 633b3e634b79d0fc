/* "process;root;...;leaf SAMPLES" for each distinct stack, in order of names. A comparison has the
 * baseline's samples first. The lines are far larger than the tree, so one is held at a time. */
#include "report/output/printout.h"

#include <inttypes.h>
#include <sys/param.h>

struct link {
    uint32_t first_callee;
    uint32_t next_sibling;
    size_t line_start; /* where its name begins in the line in hand */
};

struct error *folded_add_keys(struct grouping *grouping) {
    return grouping_add_fields(grouping, PLACE_KEY, FIELD_LIST(FIELD_PROCESS, FIELD_FUNCTION));
}

static int compare_names(const void *left, const void *right, void *context) {
    const struct answer *answer = *(const struct answer **)context;
    const struct tuples *tuples = &answer->tuples;
    struct row_key one = rows_at(&answer->rows, *(const uint32_t *)left)->key;
    struct row_key other = rows_at(&answer->rows, *(const uint32_t *)right)->key;
    int order = strcmp(tuples_text(tuples, one.context, FIELD_PROCESS),
                       tuples_text(tuples, other.context, FIELD_PROCESS));
    return order ? order
                 : strcmp(tuples_text(tuples, one.frame, FIELD_FUNCTION),
                          tuples_text(tuples, other.frame, FIELD_FUNCTION));
}

static struct error *link_by_name(const struct answer *answer, struct link *links) {
    size_t count = answer->rows.list.count;
    SCOPED(memory) uint32_t *sorted = NULL;
    TRY_ALLOCATE(sorted, count);
    for (uint32_t i = 0; i < count; i++)
        sorted[i] = i + 1;
    qsort_r(sorted, count, sizeof *sorted, compare_names, &answer);
    for (size_t i = count; i--;) {
        struct link *caller = &links[rows_at(&answer->rows, sorted[i])->key.parent];
        links[sorted[i]].next_sibling = caller->first_callee;
        caller->first_callee = sorted[i];
    }
    return NULL;
}

/* The samples of a mean run, at the fastest rate of either side. */
static void put_means(const struct answer *answer, const struct series *series,
                      struct buffer *out) {
    uint64_t periods[] = {answer->baseline.shortest_period, answer->overview.shortest_period};
    uint64_t period =
        periods[0] && periods[1] ? MIN(periods[0], periods[1]) : MAX(periods[0], periods[1]);
    struct change change = comparison_judge(&answer->comparison, series);
    double means[] = {change.baseline, change.current};
    for (size_t i = 0; i < COUNT_OF(means); i++)
        buffer_printf(out, " %.2f", means[i] / (double)MAX(period, 1U));
}

static void put_line(const struct answer *answer, uint32_t node, const struct buffer *line,
                     struct buffer *out) {
    const struct series *series =
        answer_compares(answer) ? &answer->comparison.rows.items[node - 1].self : NULL;
    struct amount self = rows_at(&answer->rows, node)->self;
    if (!self.samples && !(series && series->sums[SIDE_BASELINE].samples))
        return;
    buffer_put(out, line->data, line->size);
    if (series)
        put_means(answer, series, out);
    else
        buffer_printf(out, " %" PRIu64, overview_rescale(&answer->overview, self));
    buffer_put_text(out, "\n");
}

struct error *folded_print(const struct printout *printout, struct sink *sink) {
    const struct answer *answer = printout->answer;
    SCOPED(memory) struct link *links = NULL;
    TRY_ALLOCATE(links, answer->rows.list.count + 1);
    TRY(link_by_name(answer, links));
    SCOPED(buffer) struct buffer line = {0};
    for (uint32_t node = links[0].first_callee; node;) {
        struct row_key key = rows_at(&answer->rows, node)->key;
        links[node].line_start = line.size;
        if (!key.parent)
            call_tree_fold_name(&line, tuples_text(&answer->tuples, key.context, FIELD_PROCESS));
        call_tree_fold_name(&line, tuples_text(&answer->tuples, key.frame, FIELD_FUNCTION));
        TRY(buffer_check(&line));
        put_line(answer, node, &line, &sink->pending);
        TRY(sink_drain(sink));
        uint32_t next = links[node].first_callee;
        for (; !next && node; node = rows_at(&answer->rows, node)->key.parent) {
            line.size = links[node].line_start;
            next = links[node].next_sibling;
        }
        node = next;
    }
    return NULL;
}
