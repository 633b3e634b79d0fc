/* -R source and -R asm: for each chosen function, its lines or instructions in the order of the
 * code. Abridged text leaves out long cold stretches. Missing code gets a warning. */
#include "report/views/builder.h"

#include <sys/param.h>

/* A source line or an instruction. A text is NULL if it is not known. */
struct code_row {
    uint64_t sort_key[2]; /* file and line, or the address */
    const char *file;
    uint32_t line;
    const char *text;
    uint64_t address;
    uint64_t block;
    const char *instruction;
    struct amount self;
    struct amount total;
};

typedef ARRAY(struct code_row) code_rows;

/* What differs between the two reports. */
struct code_view {
    bool for_instructions;
    /* Lists one function's rows in any order. `listing` is NULL if it was not annotated. */
    struct error *(*list)(const struct answer *answer, uint32_t function,
                          const struct listing *listing, code_rows *rows);
    /* These put the columns before the measures, and after them. `previous` is the row above, or
     * NULL if there is none or the rows are yet to be sorted. */
    void (*put_before_measures)(struct table_builder *builder, const struct code_row *row,
                                const struct code_row *previous);
    void (*put_after_measures)(struct table_builder *builder, const struct code_row *row,
                               const struct code_row *previous);
};

enum {
    MAX_UNABRIDGED_ROWS = 60,
    CONTEXT_ROWS = 3,  /* rows that are kept on each side of a hot one */
    HOT_DIVISOR = 200, /* a hot row has at least 1 / HOT_DIVISOR of the function's time */
};

/* Groups by the function of one build, and by `key` within it. */
static struct error *code_add_keys(struct grouping *grouping, const char *key) {
    TRY(grouping_add_key(grouping, "function"));
    TRY(grouping_add_fields(grouping, PLACE_NOWHERE, FIELD_LIST(FIELD_IDENTITY)));
    return grouping_add_key(grouping, key);
}

static void put_sparse(struct table_builder *builder, struct column column, struct cell cell) {
    column.sparse = true;
    builder_put(builder, column, cell);
}

static struct error *put_row(const struct code_view *view, struct table_builder *builder,
                             uint32_t function, const struct code_row *row,
                             const struct code_row *previous) {
    static const enum field_id function_fields[] = {FIELD_FUNCTION, FIELD_FULL_NAME, FIELD_MODULE,
                                                    FIELD_IDENTITY};
    const struct answer *answer = builder->input->answer;
    view->put_before_measures(builder, row, previous);
    put_sparse(builder, amount_column(answer, AMOUNT_SELF, COLUMN_HELPFUL),
               number_cell(row->self.weight));
    put_sparse(builder, (struct column){"self_percent", "Self %", CELL_PERCENT, .has_bar = true},
               percent_cell(row->self.weight, answer->selected.weight));
    view->put_after_measures(builder, row, previous);
    put_sparse(builder, amount_column(answer, AMOUNT_TOTAL, COLUMN_ON_REQUEST),
               number_cell(row->total.weight));
    put_sparse(builder,
               (struct column){"total_percent", "Total %", CELL_PERCENT,
                               only_in_text(builder, COLUMN_ESSENTIAL)},
               percent_cell(row->total.weight, answer->selected.weight));
    put_sparse(builder, (struct column){"samples", "Samples", CELL_COUNT, COLUMN_ON_REQUEST},
               number_cell(row->self.samples));
    for (size_t i = 0; i < COUNT_OF(function_fields); i++) {
        struct column column = fields[function_fields[i]].column;
        column.priority = COLUMN_ON_REQUEST;
        builder_put(builder, column,
                    builder->in_rows ? key_table_field(&answer->keys, function, function_fields[i])
                                     : (struct cell){0});
    }
    return builder_end_row(builder);
}

/* Adds a row of absent cells, which marks rows that were left out. */
static struct error *put_elision(const struct table_builder *builder) {
    for (size_t i = 0; i < builder->table->columns.count; i++)
        TRY(array_push(&builder->table->cells, (struct cell){0}));
    return NULL;
}

static bool is_near_hot_row(const code_rows *rows, size_t position, uint64_t min) {
    for (size_t i = position - MIN(position, (size_t)CONTEXT_ROWS);
         i <= position + CONTEXT_ROWS && i < rows->count; i++)
        if (rows->items[i].total.weight > min)
            return true;
    return false;
}

static struct error *put_rows(const struct code_view *view, struct table_builder *builder,
                              uint32_t function, const code_rows *rows) {
    bool in_order = !builder->input->sorted;
    bool abridged = builder->input->abridged && in_order && rows->count > MAX_UNABRIDGED_ROWS;
    uint64_t sum = 0;
    uint64_t max = 0;
    for (size_t i = 0; i < rows->count; i++) {
        sum += rows->items[i].self.weight;
        max = MAX(max, rows->items[i].total.weight);
    }
    uint64_t min = MIN(MAX(sum, max) / HOT_DIVISOR, max / 2);
    const struct code_row *previous = NULL;
    for (size_t i = 0; i < rows->count; i++) {
        bool shown = !abridged || !i || is_near_hot_row(rows, i, min);
        TRY(shown      ? put_row(view, builder, function, &rows->items[i], previous)
            : previous ? put_elision(builder)
                       : NULL);
        builder->table->omitted += !shown;
        previous = shown && in_order ? &rows->items[i] : NULL;
    }
    return NULL;
}

const char *listing_problem(const struct listings *listings, const struct listing *listing,
                            bool for_instructions) {
    if (for_instructions && listing->instructions.count && !listing->lacks_code)
        return "";
    const char *problem =
        listings_text(listings, for_instructions ? listing->code_problem : listing->source_problem);
    if (*problem || (!for_instructions && listing->lines.count))
        return problem;
    return for_instructions
               ? "its code was not found; see -R modules"
               : "it has no line numbers; build with -g, or see -R modules for its debug file";
}

static struct error *warn_of_missing_code(const struct code_view *view,
                                          const struct view_input *input, const char *name,
                                          const struct listing *listing) {
    const struct listings *listings = &input->answer->listings;
    if (!listing)
        return warning_add(input->warnings, "not-annotated", 1,
                           "the code of %s is not stored; run prof-finalize --annotate all", name);
    const char *problem = view->for_instructions ? listing_problem(listings, listing, true) : "";
    if (*problem)
        return warning_add(input->warnings, "no-code", 1, "%s %s instructions: %s", name,
                           listing->instructions.count ? "lacks some" : "has no", problem);
    /* Instructions without line numbers lack no text. */
    problem = view->for_instructions ? listings_text(listings, listing->source_problem)
                                     : listing_problem(listings, listing, false);
    if (!*problem)
        return NULL;
    if (listing->source_differs)
        return warning_add(input->warnings, "other-source", 1, "the text of %s may be wrong: %s",
                           name, problem);
    return warning_add(input->warnings, "no-source", 1, "%s lacks source text: %s", name, problem);
}

static struct error *add_function_remarks(const struct answer *answer, const struct focus *focus,
                                          const struct listing *listing, struct table *table) {
    const struct key_table *keys = &answer->keys;
    SCOPED(buffer) struct buffer text = {0};
    buffer_printf(&text, "%s in %s, with %s of its own",
                  key_table_text(keys, focus->function, FIELD_FULL_NAME),
                  key_table_text(keys, focus->function, FIELD_MODULE),
                  amount_phrase(answer, focus->self.weight).text);
    TRY(table_add_remark(table, "Function", &text, false));
    bool differs = listing && listing->source_differs;
    buffer_printf(&text, "%s%s", key_table_text(keys, focus->function, FIELD_DECLARING_FILE),
                  differs ? " (may not be the text that was compiled)" : "");
    return text.size ? table_add_remark(table, "Source", &text, differs) : NULL;
}

static int compare_sort_keys(const void *left_item, const void *right_item) {
    const uint64_t *left = ((const struct code_row *)left_item)->sort_key;
    const uint64_t *right = ((const struct code_row *)right_item)->sort_key;
    return left[0] != right[0] ? COMPARE(left[0], right[0]) : COMPARE(left[1], right[1]);
}

static struct error *code_build(const struct code_view *view, const struct view_input *input,
                                struct table *table) {
    const struct answer *answer = input->answer;
    struct table_builder builder = builder_init(input, table);
    SCOPED(array) focus_list focused = {0};
    table->keeps_order = true;
    TRY(put_row(view, &builder, 0, &(struct code_row){0}, NULL));
    TRY(focus_choose(input, &focused));
    for (size_t i = 0; i < focused.count; i++) {
        uint32_t function = focused.items[i].function;
        if (focus_is_unsampled(&focused.items[i]))
            return error_misuse("--function: '%s' is time without samples, and has no code",
                                input->function);
        const struct listing *listing = listings_find(&answer->listings, function);
        SCOPED(array) code_rows rows = {0};
        TRY(view->list(answer, function, listing, &rows));
        array_sort(&rows, compare_sort_keys);
        TRY(i && input->abridged && !input->sorted ? put_elision(&builder) : NULL);
        TRY(put_rows(view, &builder, function, &rows));
        TRY(add_function_remarks(answer, &focused.items[i], listing, table));
        TRY(warn_of_missing_code(view, input,
                                 key_table_text(&answer->keys, function, FIELD_FUNCTION), listing));
    }
    return NULL;
}

/* ---- -R source: each line of a function with its time. A line that has samples is listed even if
 * its text is not stored. */

struct error *source_lines_add_keys(struct grouping *grouping) {
    return code_add_keys(grouping, "source-line");
}

struct lines {
    code_rows *rows;
    struct interner files; /* in the order in which they are listed */
    struct map numbers;    /* (file, line) -> index + 1 */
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
    const struct key_table *keys = &answer->keys;
    SCOPED(lines) struct lines lines = {rows};
    struct code_row *found = NULL;
    for (size_t i = 0; listing && i < listing->lines.count; i++) {
        const struct listed_line *line = &listing->lines.items[i];
        TRY(find_line(&lines, listings_text(&answer->listings, line->file), line->line, &found));
        found->text = listings_text(&answer->listings, line->text);
    }
    for (size_t i = 0; i < answer->rows.list.count; i++) {
        const struct row *row = &answer->rows.list.items[i];
        if (key_table_function(keys, row->key.frame) != function)
            continue;
        TRY(find_line(&lines, key_table_text(keys, row->key.frame, FIELD_SOURCE_FILE),
                      (uint32_t)key_table_field(keys, row->key.frame, FIELD_LINE).number, &found));
        found->self = row->self;
        found->total = row->total;
    }
    return NULL;
}

/* Human-readable text shows a file's name only where it changes. The first file is named in the
 * remarks. */
static void put_file_and_line(struct table_builder *builder, const struct code_row *row,
                              const struct code_row *previous) {
    struct column file = fields[FIELD_SOURCE_FILE].column;
    bool repeats = !row->sort_key[0] || (previous && previous->sort_key[0] == row->sort_key[0]);
    file.priority = COLUMN_VALUABLE;
    file.sparse = true;
    builder_put(builder, file,
                text_cell(builder->input->human_readable && repeats ? NULL : row->file));
    builder_put(builder, fields[FIELD_LINE].column, optional_cell(row->line, row->line));
}

static void put_text(struct table_builder *builder, const struct code_row *row,
                     __attribute__((unused)) const struct code_row *previous) {
    builder_put(builder, (struct column){"text", "Source", CELL_LINE, .sparse = true},
                text_cell(row->text));
}

struct error *source_lines_build(const struct view_input *input, struct table *table) {
    static const struct code_view view = {false, list_lines, put_file_and_line, put_text};
    return code_build(&view, input, table);
}

/* ---- -R asm: each instruction of a function with its time, whichever function was inlined there.
 * An address that has samples is listed even if its instruction is not stored. */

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

static bool share_field(const struct key_table *keys, uint32_t left, uint32_t right,
                        enum field_id id) {
    return !strcmp(key_table_text(keys, left, id), key_table_text(keys, right, id));
}

static struct error *list_instructions(const struct answer *answer, uint32_t function,
                                       const struct listing *listing, code_rows *rows) {
    const struct key_table *keys = &answer->keys;
    SCOPED(map) struct map numbers = {0}; /* address -> index + 1 */
    TRY(listing ? list_stored(&answer->listings, listing, rows, &numbers) : NULL);
    for (size_t i = 0; i < answer->rows.list.count; i++) {
        const struct row *row = &answer->rows.list.items[i];
        struct cell cell = key_table_field(keys, row->key.frame, FIELD_ADDRESS);
        uint64_t address = cell.number;
        if (key_table_function(keys, row->key.frame) != function || !cell.present)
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
            map_get(&numbers, key_table_field(keys, row->key.frame, FIELD_ADDRESS).number, 0);
        if (number && share_field(keys, row->key.frame, function, FIELD_IDENTITY) &&
            share_field(keys, row->key.frame, function, FIELD_MODULE))
            amount_add(&rows->items[number - 1].self, row->self);
    }
    return NULL;
}

/* Human-readable text shows a basic block, and a line, only where it changes. */
static void put_address(struct table_builder *builder, const struct code_row *row,
                        const struct code_row *previous) {
    bool repeats = builder->input->human_readable && previous && previous->block == row->block;
    struct column block = fields[FIELD_BLOCK].column;
    block.priority = COLUMN_HELPFUL;
    block.sparse = true;
    builder_put(builder, fields[FIELD_ADDRESS].column, number_cell(row->address));
    builder_put(builder, block, optional_cell(row->block, row->block && !repeats));
}

static void put_instruction(struct table_builder *builder, const struct code_row *row,
                            const struct code_row *previous) {
    bool repeats = builder->input->human_readable && previous && previous->line == row->line &&
                   previous->file == row->file;
    const char *text = row->text && !repeats ? row->text + strspn(row->text, " \t") : NULL;
    builder_put(builder, (struct column){"instruction", "Instruction", CELL_LINE},
                text_cell(row->instruction));
    builder_put(builder,
                (struct column){"line", "Line", CELL_IDENTIFIER, COLUMN_VALUABLE, .sparse = true},
                optional_cell(row->line, row->line && !repeats));
    builder_put(builder,
                (struct column){"source_file", "Source File", CELL_PATH, COLUMN_ON_REQUEST},
                text_cell(row->file));
    builder_put(builder,
                (struct column){"text", "Source", CELL_LINE, only_in_text(builder, COLUMN_HELPFUL),
                                .sparse = true},
                text_cell(text));
}

struct error *assembly_build(const struct view_input *input, struct table *table) {
    static const struct code_view view = {true, list_instructions, put_address, put_instruction};
    return code_build(&view, input, table);
}
