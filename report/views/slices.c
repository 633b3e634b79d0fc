/* timeline for programs: a row for each group in each slice of time in which it has samples, and
 * one for each mark, pause and loss. */
#include "report/views/measures.h"

#include <sys/param.h>

/* Without a row, it is a happening; `span` gives the time either way. */
static struct error *put_row(struct filler *filler, const struct happening *span,
                             const struct row *row) {
    const struct answer *answer = filler->input->answer;
    /* A context's tuple has no values for the fields of a frame. */
    struct row_key key = row ? row->key : (struct row_key){0, span->context, span->context};
    uint64_t weight = row ? row->self.weight : 0;
    filler_put(filler, (struct column){"begin_seconds", "Begin", CELL_INSTANT},
               number_cell(span->begin));
    filler_sort(filler, false);
    filler_put(filler, (struct column){"end_seconds", "End", CELL_INSTANT}, number_cell(span->end));
    filler_put(filler, (struct column){"type", "Type", CELL_NAME},
               text_cell(row ? "samples" : choice_name(happening_names, (int)span->kind)));
    filler_put_fields(filler, key, PLACE_KEY, ALL_SCOPES, COLUMN_ESSENTIAL);
    filler_put_fields(filler, key, PLACE_AFTER_KEYS, ALL_SCOPES, COLUMN_ESSENTIAL);
    filler_put(filler, amount_column(filler, AMOUNT_SELF, COLUMN_ESSENTIAL),
               optional_cell(weight, row));
    filler_sort(filler, true);
    if (answer->unit == UNIT_NANOSECONDS)
        filler_put(filler, (struct column){"cpus", "CPUs", CELL_RATIO},
                   ratio_cell((double)weight, row ? (double)(span->end - span->begin) : 0));
    filler_put(filler, (struct column){"samples", "Samples", CELL_COUNT},
               optional_cell(row ? row->self.samples : 0, row));
    filler_put(filler, (struct column){"lost_samples", "Lost Samples", CELL_COUNT},
               optional_cell(span->lost_samples, span->lost_samples));
    filler_put(filler, (struct column){"text", "Text", CELL_NAME},
               text_cell(span->text && *span->text ? span->text : NULL));
    filler_put_fields(filler, key, PLACE_AFTER_MEASURES, ALL_SCOPES, COLUMN_ON_REQUEST);
    return filler_end(filler);
}

struct error *slices_build(const struct view_input *input, struct table *table) {
    const struct timeline *timeline = &input->answer->timeline;
    struct filler filler = {input, table};
    TRY(put_row(&filler, &(struct happening){0}, NULL));
    for (size_t i = 0; i < input->answer->rows.list.count; i++) {
        const struct row *row = &input->answer->rows.list.items[i];
        uint64_t begin = row->key.tag * timeline->width;
        struct happening span = {.begin = MAX(begin, timeline->begin),
                                 .end = MIN(begin + timeline->width, timeline->end)};
        TRY(put_row(&filler, &span, row));
    }
    for (size_t i = 0; i < timeline->happenings.count; i++)
        TRY(put_row(&filler, &timeline->happenings.items[i], NULL));
    return NULL;
}
