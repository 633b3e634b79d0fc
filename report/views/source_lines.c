/* source: each line of a function, with its time. A line that has samples is listed even where its
 * text is not stored. */
#include "report/views/code.h"

struct error *source_lines_add_keys(struct grouping *grouping) {
    return code_add_keys(grouping, "source-line");
}

struct lines {
    code_rows *rows;
    struct interner files; /* in the order in which they are listed */
    struct map numbers;    /* (file, line) -> position + 1 */
};

static void lines_cleanup(struct lines *lines) {
    interner_cleanup(&lines->files);
    map_cleanup(&lines->numbers);
}

static struct error *find_line(struct lines *lines, const char *file, uint32_t line,
                               struct code_row **row) {
    uint32_t order = 0;
    TRY(interner_add(&lines->files, bytes_of_text(file), &order));
    if (!map_get(&lines->numbers, order, line)) {
        TRY(array_push(lines->rows, (struct code_row){{order, line}, *file ? file : NULL, line}));
        TRY(map_put(&lines->numbers, order, line, lines->rows->count));
    }
    *row = &lines->rows->items[map_get(&lines->numbers, order, line) - 1];
    return NULL;
}

static struct error *list_lines(const struct answer *answer, uint32_t function,
                                const struct listing *listing, code_rows *rows) {
    const struct tuples *tuples = &answer->tuples;
    SCOPED(lines) struct lines lines = {rows};
    struct code_row *found = NULL;
    for (size_t i = 0; listing && i < listing->lines.count; i++) {
        const struct listed_line *line = &listing->lines.items[i];
        TRY(find_line(&lines, listings_text(&answer->listings, line->file), line->line, &found));
        found->text = listings_text(&answer->listings, line->text);
    }
    for (size_t i = 0; i < answer->rows.list.count; i++) {
        const struct row *row = &answer->rows.list.items[i];
        if (tuples_function(tuples, row->key.frame) != function)
            continue;
        TRY(find_line(&lines, tuples_text(tuples, row->key.frame, FIELD_SOURCE_FILE),
                      (uint32_t)tuples_field(tuples, row->key.frame, FIELD_LINE).number, &found));
        found->self = row->self;
        found->total = row->total;
    }
    return NULL;
}

/* People see a file's name where it changes, and the remarks have the first. */
static void put_place(struct filler *filler, const struct code_row *row,
                      const struct code_row *before) {
    struct column file = fields[FIELD_SOURCE_FILE].column;
    bool repeats = !row->place[0] || (before && before->place[0] == row->place[0]);
    file.need = COLUMN_VALUABLE;
    file.sparse = true;
    filler_put(filler, file, text_cell(filler->input->for_people && repeats ? NULL : row->file));
    filler_put(filler, fields[FIELD_LINE].column, optional_cell(row->line, row->line));
}

static void put_text(struct filler *filler, const struct code_row *row,
                     __attribute__((unused)) const struct code_row *before) {
    filler_put(filler, (struct column){"text", "Source", CELL_LINE, .sparse = true},
               text_cell(row->text));
}

struct error *source_lines_build(const struct view_input *input, struct table *table) {
    static const struct code_view view = {false, list_lines, put_place, put_text};
    return code_build(&view, input, table);
}
