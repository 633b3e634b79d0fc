#include "report/views/filler.h"

#include <sys/param.h>

void filler_put(struct filler *filler, struct column column, struct cell cell) {
    if (!filler->error)
        filler->error = filler->in_rows ? array_push(&filler->table->cells, cell)
                                        : array_push(&filler->table->columns, column);
}

void filler_sort_by(struct filler *filler, size_t column, bool descending) {
    if (!filler->error && !filler->in_rows)
        filler->error = array_push(&filler->table->order, (struct sort_key){column, descending});
}

void filler_sort(struct filler *filler, bool descending) {
    filler_sort_by(filler, filler->table->columns.count - 1, descending);
}

struct error *filler_end(struct filler *filler) {
    filler->in_rows = true;
    return TAKE(filler->error);
}

enum column_need need_of_people(const struct filler *filler, enum column_need need) {
    return filler->input->for_people ? need : COLUMN_ON_REQUEST;
}

enum column_need need_of_programs(const struct filler *filler) {
    return filler->input->for_people ? COLUMN_ON_REQUEST : COLUMN_ESSENTIAL;
}

void filler_put_fields(struct filler *filler, struct row_key key, enum field_place place,
                       unsigned scopes, enum column_need need) {
    const struct tuples *tuples = &filler->input->answer->tuples;
    for (size_t i = 0; i < tuples->grouping->fields.count; i++) {
        const struct grouped_field *grouped = &tuples->grouping->fields.items[i];
        unsigned scope = fields[grouped->id].scope;
        if (grouped->place != place || !(scope & scopes))
            continue;
        struct column column = grouped->column;
        column.need = MAX(column.need, need);
        uint32_t tuple = scope & SCOPES_OF_FRAME ? key.frame : key.context;
        filler_put(filler, column,
                   filler->in_rows ? tuples_cell(tuples, tuple, i) : (struct cell){0});
    }
}
