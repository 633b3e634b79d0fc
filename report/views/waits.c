/* waits: wait time and count by object, kind and caller. Contention for locks comes first, because
 * threads that have nothing to do wait far longer than any that are held up. */
#include "report/views/measures.h"

/* A lock is contended from this part of the elapsed time on. */
enum {
    CONTENTION_PARTS = 1000
};

struct error *waits_add_keys(struct grouping *grouping) {
    if (grouping->fields.count)
        return NULL;
    TRY(grouping_add_fields(grouping, PLACE_KEY, FIELD_LIST(FIELD_OBJECT, FIELD_KIND)));
    return grouping_add_key(grouping, "function");
}

static bool is_contention(const struct answer *answer, const struct row *row) {
    const char *kind = tuples_text(&answer->tuples, row->key.context, FIELD_KIND);
    bool is_lock = !strcmp(kind, choice_name(wait_kind_names, WAIT_MUTEX)) ||
                   !strcmp(kind, choice_name(wait_kind_names, WAIT_READ_WRITE_LOCK));
    return is_lock && row->self.weight >= answer->overview.elapsed / CONTENTION_PARTS;
}

static void put_measures(struct filler *filler, const struct row *row, bool has_estimates) {
    const struct answer *answer = filler->input->answer;
    filler_put(filler, (struct column){"contention", "Contention", CELL_FLAG, COLUMN_ON_REQUEST},
               number_cell(filler->in_rows && is_contention(answer, row)));
    filler_sort(filler, true);
    filler_put(filler, (struct column){"wait_seconds", "Wait Time", CELL_SECONDS},
               number_cell(row->self.weight));
    filler_sort(filler, true);
    filler_put(filler,
               (struct column){"wait_percent", "Wait %", CELL_PERCENT,
                               need_of_people(filler, COLUMN_EXTRA)},
               percent_cell(row->self.weight, answer->selected.weight));
    filler_put(filler, (struct column){"wait_count", "Wait Count", CELL_COUNT},
               number_cell(row->total.samples));
    filler_put(filler,
               (struct column){"estimated", "Estimate", CELL_FLAG,
                               has_estimates ? need_of_people(filler, COLUMN_ESSENTIAL)
                                             : COLUMN_ON_REQUEST,
                               .sparse = true},
               number_cell(row->total.weight != 0));
}

/* Says why the times are not simply in order. */
static struct error *explain_order(const struct view_input *input, struct table *table) {
    const struct answer *answer = input->answer;
    size_t count = 0;
    uint64_t weight = 0;
    for (size_t i = 0; i < answer->rows.list.count; i++) {
        bool contention = is_contention(answer, &answer->rows.list.items[i]);
        count += contention;
        weight += contention ? answer->rows.list.items[i].self.weight : 0;
    }
    if (!count || input->sorted || answer_compares(answer))
        return NULL;
    SCOPED(buffer) struct buffer text = {0};
    buffer_printf(&text, "%s spent waiting for locks, in the first ", duration_phrase(weight).text);
    if (count > 1)
        buffer_printf(&text, "%zu ", count);
    buffer_printf(&text, "row%s; other waits may only mean that there was no work", plural(count));
    return table_add_remark(table, "Contention", &text, false);
}

struct error *waits_build(const struct view_input *input, struct table *table) {
    const struct answer *answer = input->answer;
    struct filler filler = {input, table};
    bool has_estimates = false;
    for (size_t i = 0; i < answer->rows.list.count; i++)
        has_estimates |= answer->rows.list.items[i].total.weight != 0;
    for (size_t number = 0; number <= answer->rows.list.count; number++) {
        struct row row = number ? *rows_at(&answer->rows, number) : (struct row){0};
        filler_put_fields(&filler, row.key, PLACE_KEY, ALL_SCOPES, COLUMN_ESSENTIAL);
        filler_put_fields(&filler, row.key, PLACE_AFTER_KEYS, ALL_SCOPES,
                          need_of_people(&filler, COLUMN_EXTRA));
        if (answer_compares(answer))
            measures_put(&filler, number, BY_SELF_ALONE);
        else
            put_measures(&filler, &row, has_estimates);
        filler_put_fields(&filler, row.key, PLACE_AFTER_MEASURES, ALL_SCOPES, COLUMN_ON_REQUEST);
        TRY(filler_end(&filler));
    }
    return explain_order(input, table);
}
