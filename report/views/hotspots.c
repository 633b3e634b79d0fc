/* One row for each group: its keys, its self and total amounts, and what else is known of it. */
#include "report/views/measures.h"

struct error *hotspots_add_keys(struct grouping *grouping) {
    return grouping->fields.count ? NULL : grouping_add_key(grouping, "function");
}

static struct error *warn_of_missing_blocks(const struct view_input *input) {
    const struct answer *answer = input->answer;
    uint64_t missing = 0;
    for (size_t i = 0; i < answer->rows.list.count; i++)
        if (!tuples_field(&answer->tuples, answer->rows.list.items[i].key.frame, FIELD_BLOCK)
                 .present)
            missing += answer->rows.list.items[i].self.weight;
    double percent = percent_cell(missing, answer->selected.weight).real;
    if (percent < 1)
        return NULL;
    return warning_add(
        input->warnings, "not-annotated", percent / 100,
        "%.0f%% of the samples have no basic block, for their code is not stored; run "
        "prof-finalize --annotate all where the binaries are at hand",
        percent);
}

struct error *hotspots_build(const struct view_input *input, struct table *table) {
    const struct answer *answer = input->answer;
    struct filler filler = {input, table};
    for (size_t number = 0; number <= answer->rows.list.count; number++) {
        struct row_key key = number ? rows_at(&answer->rows, number)->key : (struct row_key){0};
        filler_put_fields(&filler, key, PLACE_KEY, ALL_SCOPES, COLUMN_ESSENTIAL);
        filler_put_fields(&filler, key, PLACE_AFTER_KEYS, ALL_SCOPES, COLUMN_ESSENTIAL);
        measures_put(&filler, number, BY_SELF);
        filler_put_fields(&filler, key, PLACE_AFTER_MEASURES, ALL_SCOPES,
                          answer_compares(answer) ? COLUMN_ON_REQUEST : COLUMN_ESSENTIAL);
        TRY(filler_end(&filler));
    }
    return grouping_find(answer->tuples.grouping, FIELD_BLOCK, NULL) ? warn_of_missing_blocks(input)
                                                                     : NULL;
}
