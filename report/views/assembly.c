/* asm: each instruction of a function, with its time, whichever function was inlined there. An
 * address that has samples is listed even where its instruction is not stored. */
#include "report/views/code.h"

struct error *assembly_add_keys(struct grouping *grouping) {
    return code_add_keys(grouping, "address");
}

static struct error *list_stored(const struct listings *listings, const struct listing *listing,
                                 code_rows *rows, struct map *numbers) {
    SCOPED(map) struct map texts = {0}; /* (file, line) -> text + 1 */
    for (size_t i = 0; i < listing->lines.count; i++) {
        const struct listed_line *line = &listing->lines.items[i];
        TRY(map_put(&texts, line->file, line->line, (uint64_t)line->text + 1));
    }
    for (size_t i = 0; i < listing->instructions.count; i++) {
        const struct listed_instruction *stored = &listing->instructions.items[i];
        uint64_t text = map_get(&texts, stored->file, stored->line);
        TRY(array_push(
            rows, (struct code_row){{stored->address},
                                    stored->file ? listings_text(listings, stored->file) : NULL,
                                    stored->line,
                                    text ? listings_text(listings, (uint32_t)text - 1) : NULL,
                                    stored->address,
                                    stored->block,
                                    listings_text(listings, stored->text)}));
        TRY(map_put(numbers, stored->address, 0, rows->count));
    }
    return NULL;
}

static bool share_field(const struct tuples *tuples, uint32_t left, uint32_t right,
                        enum field_id id) {
    return !strcmp(tuples_text(tuples, left, id), tuples_text(tuples, right, id));
}

static struct error *list_instructions(const struct answer *answer, uint32_t function,
                                       const struct listing *listing, code_rows *rows) {
    const struct tuples *tuples = &answer->tuples;
    SCOPED(map) struct map numbers = {0}; /* address -> position + 1 */
    TRY(listing ? list_stored(&answer->listings, listing, rows, &numbers) : NULL);
    for (size_t i = 0; i < answer->rows.list.count; i++) {
        const struct row *row = &answer->rows.list.items[i];
        uint64_t address = tuples_field(tuples, row->key.frame, FIELD_ADDRESS).number;
        if (tuples_function(tuples, row->key.frame) != function)
            continue;
        if (!map_get(&numbers, address, 0)) {
            TRY(array_push(rows, (struct code_row){{address}, .address = address}));
            TRY(map_put(&numbers, address, 0, rows->count));
        }
        rows->items[map_get(&numbers, address, 0) - 1].total = row->total;
    }
    for (size_t i = 0; i < answer->rows.list.count; i++) {
        const struct row *row = &answer->rows.list.items[i];
        uint64_t number =
            map_get(&numbers, tuples_field(tuples, row->key.frame, FIELD_ADDRESS).number, 0);
        if (number && share_field(tuples, row->key.frame, function, FIELD_IDENTITY) &&
            share_field(tuples, row->key.frame, function, FIELD_MODULE))
            amount_add(&rows->items[number - 1].self, row->self);
    }
    return NULL;
}

/* People see a block, and a line, only where it changes. */
static void put_place(struct filler *filler, const struct code_row *row,
                      const struct code_row *before) {
    bool repeats = filler->input->for_people && before && before->block == row->block;
    struct column block = fields[FIELD_BLOCK].column;
    block.need = COLUMN_HELPFUL;
    block.sparse = true;
    filler_put(filler, fields[FIELD_ADDRESS].column, number_cell(row->address));
    filler_put(filler, block, optional_cell(row->block, row->block && !repeats));
}

static void put_instruction(struct filler *filler, const struct code_row *row,
                            const struct code_row *before) {
    bool repeats = filler->input->for_people && before && before->line == row->line &&
                   before->file == row->file;
    const char *text = row->text && !repeats ? row->text + strspn(row->text, " \t") : NULL;
    filler_put(filler, (struct column){"instruction", "Instruction", CELL_LINE},
               text_cell(row->instruction));
    filler_put(filler,
               (struct column){"line", "Line", CELL_IDENTIFIER, COLUMN_VALUABLE, .sparse = true},
               optional_cell(row->line, row->line && !repeats));
    filler_put(filler, (struct column){"source_file", "Source File", CELL_PATH, COLUMN_ON_REQUEST},
               text_cell(row->file));
    filler_put(filler,
               (struct column){"text", "Source", CELL_LINE, need_of_people(filler, COLUMN_HELPFUL),
                               .sparse = true},
               text_cell(text));
}

struct error *assembly_build(const struct view_input *input, struct table *table) {
    static const struct code_view view = {true, list_instructions, put_place, put_instruction};
    return code_build(&view, input, table);
}
