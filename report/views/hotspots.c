/* One row for each group: its keys, its self and total amounts, and what else is known of it. */
#include "report/views/filler.h"

struct error *hotspots_add_keys(struct grouping *grouping) {
    return grouping->fields.count ? NULL : grouping_add_key(grouping, "function");
}

struct error *hotspots_build(const struct view_input *input, struct table *table) {
    const struct answer *answer = input->answer;
    const unsigned scopes = SCOPES_OF_CONTEXT | SCOPES_OF_FRAME;
    struct filler filler = {input, table};
    for (size_t number = 0; number <= answer->rows.list.count; number++) {
        struct row_key key = number ? rows_at(&answer->rows, number)->key : (struct row_key){0};
        filler_put_fields(&filler, key, PLACE_KEY, scopes, COLUMN_ESSENTIAL);
        filler_put_fields(&filler, key, PLACE_AFTER_KEYS, scopes, COLUMN_ESSENTIAL);
        filler_put_measures(&filler, number, BY_SELF);
        filler_put_fields(&filler, key, PLACE_AFTER_MEASURES, scopes,
                          answer_compares(answer) ? COLUMN_ON_REQUEST : COLUMN_ESSENTIAL);
        TRY(filler_end(&filler));
    }
    return NULL;
}
