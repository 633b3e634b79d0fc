#include "report/output/pprof_tables.h"

#include "report/output/pprof_schema.h"
#include "report/output/protobuf.h"

/* A location stands for a row together with the rows that it is inlined into. */
struct pprof_step {
    uint32_t location; /* 0 until it is needed */
    uint32_t caller;   /* the row after those, or 0 */
};

static struct error *number_string(struct pprof_tables *tables, const char *text,
                                   uint32_t *number) {
    tables->text.size = 0;
    text_put_printable(&tables->text, text);
    struct bytes printable = bytes_of_text(buffer_text(&tables->text));
    TRY(buffer_check(&tables->text));
    size_t known = interner_count(&tables->strings);
    TRY(interner_add(&tables->strings, printable, number));
    if (*number == known)
        protobuf_put_bytes(&tables->out, PPROF_STRING, printable);
    return NULL;
}

struct error *pprof_put_string(struct pprof_tables *tables, struct buffer *message, unsigned field,
                               const char *text) {
    uint32_t number = 0;
    TRY(number_string(tables, text, &number));
    protobuf_put_number(message, field, number);
    return NULL;
}

/* Gives the id of an entry, and writes the entry if it is new. */
static struct error *number_entry(struct pprof_tables *tables, struct interner *table,
                                  unsigned field, struct buffer *entry, uint32_t *id) {
    TRY(buffer_check(entry));
    size_t known = interner_count(table);
    TRY(interner_add(table, buffer_bytes(entry), id));
    if (++*id <= known)
        return NULL;
    protobuf_put_number(entry, PPROF_ID, *id);
    protobuf_move(&tables->out, field, entry);
    return NULL;
}

static const char *frame_text(const struct pprof_tables *tables, uint32_t frame,
                              enum field_id field) {
    return tuples_text(&tables->stacks->tuples, frame, field);
}

static uint64_t frame_number(const struct pprof_tables *tables, uint32_t frame,
                             enum field_id field) {
    return tuples_field(&tables->stacks->tuples, frame, field).number;
}

/* A mapping of the whole address space tells pprof that addresses are the module's own. An identity
 * with a prefix is no build ID, and would make pprof reject the right file. */
static struct error *number_mapping(struct pprof_tables *tables, uint32_t frame, uint32_t *id) {
    const char *path = frame_text(tables, frame, FIELD_PATH);
    const char *file = *path ? path : frame_text(tables, frame, FIELD_MODULE);
    const char *identity = frame_text(tables, frame, FIELD_IDENTITY);
    if (!*file)
        return NULL;
    SCOPED(buffer) struct buffer entry = {0};
    protobuf_put_number(&entry, PPROF_MAPPING_LIMIT, UINT64_MAX);
    TRY(pprof_put_string(tables, &entry, PPROF_MAPPING_FILE, file));
    TRY(pprof_put_string(tables, &entry, PPROF_MAPPING_BUILD_ID,
                         strchr(identity, ':') ? "" : identity));
    protobuf_put_number(&entry, PPROF_MAPPING_HAS_FUNCTIONS, true);
    protobuf_put_number(&entry, PPROF_MAPPING_HAS_FILES, true);
    protobuf_put_number(&entry, PPROF_MAPPING_HAS_LINES, true);
    protobuf_put_number(&entry, PPROF_MAPPING_HAS_INLINING, true);
    return number_entry(tables, &tables->mappings, PPROF_MAPPING, &entry, id);
}

static bool is_program(const char *path) {
    const char *name = text_base_name(path);
    return *path == '/' && !text_ends_with(name, ".so") && !strstr(name, ".so.");
}

/* pprof names a profile after its first mapping. That goes to the program in the heaviest stack. */
static struct error *put_main_mapping(struct pprof_tables *tables) {
    const struct stacks *stacks = tables->stacks;
    uint64_t most = 0;
    uint32_t frame = 0;
    for (size_t i = 0; i < stacks->cells.list.count; i++) {
        const struct row *cell = &stacks->cells.list.items[i];
        for (uint32_t row = cell->key.parent; row && cell->self.weight > most;) {
            struct row_key key = rows_at(&stacks->tree, row)->key;
            if (is_program(frame_text(tables, key.frame, FIELD_PATH))) {
                most = cell->self.weight;
                frame = key.frame;
            }
            row = key.parent;
        }
    }
    return most ? number_mapping(tables, frame, &(uint32_t){0}) : NULL;
}

struct error *pprof_tables_start(struct pprof_tables *tables) {
    TRY_ALLOCATE(tables->steps, tables->stacks->tree.list.count + 1);
    TRY(number_string(tables, "", &(uint32_t){0}));
    return put_main_mapping(tables);
}

/* A line's file is that of its function, so code from a second file makes a second entry. Where the
 * two names are equal, pprof would cut away whatever stands in brackets. */
static struct error *number_function(struct pprof_tables *tables, uint32_t frame, uint32_t *id) {
    const char *name = frame_text(tables, frame, FIELD_FUNCTION);
    const char *full_name = frame_text(tables, frame, FIELD_FULL_NAME);
    const char *file = frame_text(tables, frame, FIELD_SOURCE_FILE);
    SCOPED(buffer) struct buffer entry = {0};
    TRY(pprof_put_string(tables, &entry, PPROF_FUNCTION_NAME, *name ? name : NAME_UNKNOWN));
    if (strcmp(name, full_name) != 0)
        TRY(pprof_put_string(tables, &entry, PPROF_FUNCTION_SYSTEM_NAME, full_name));
    TRY(pprof_put_string(tables, &entry, PPROF_FUNCTION_FILE, file));
    if (!strcmp(file, frame_text(tables, frame, FIELD_DECLARING_FILE)))
        protobuf_put_number(&entry, PPROF_FUNCTION_START_LINE,
                            frame_number(tables, frame, FIELD_DECLARING_LINE));
    return number_entry(tables, &tables->functions, PPROF_FUNCTION, &entry, id);
}

static struct error *put_line(struct pprof_tables *tables, struct buffer *location,
                              uint32_t frame) {
    uint32_t function = 0;
    TRY(number_function(tables, frame, &function));
    SCOPED(buffer) struct buffer line = {0};
    protobuf_put_number(&line, PPROF_LINE_FUNCTION, function);
    protobuf_put_number(&line, PPROF_LINE_NUMBER, frame_number(tables, frame, FIELD_LINE));
    protobuf_move(location, PPROF_LOCATION_LINE, &line);
    return NULL;
}

/* --call-stack-mode may have hidden the function that holds an inlined frame. */
static bool is_inlined_into_parent(const struct pprof_tables *tables, struct row_key key) {
    if (!key.parent || !frame_number(tables, key.frame, FIELD_INLINED))
        return false;
    uint32_t parent = rows_at(&tables->stacks->tree, key.parent)->key.frame;
    return frame_number(tables, key.frame, FIELD_ADDRESS) ==
               frame_number(tables, parent, FIELD_ADDRESS) &&
           !strcmp(frame_text(tables, key.frame, FIELD_PATH),
                   frame_text(tables, parent, FIELD_PATH));
}

static struct error *make_step(struct pprof_tables *tables, uint32_t row) {
    const struct rows *tree = &tables->stacks->tree;
    struct row_key key = rows_at(tree, row)->key;
    uint32_t mapping = 0;
    TRY(number_mapping(tables, key.frame, &mapping));
    SCOPED(buffer) struct buffer entry = {0};
    protobuf_put_number(&entry, PPROF_LOCATION_MAPPING, mapping);
    protobuf_put_number(&entry, PPROF_LOCATION_ADDRESS,
                        frame_number(tables, key.frame, FIELD_ADDRESS));
    TRY(put_line(tables, &entry, key.frame));
    while (is_inlined_into_parent(tables, key)) {
        key = rows_at(tree, key.parent)->key;
        TRY(put_line(tables, &entry, key.frame));
    }
    struct pprof_step *step = &tables->steps[row];
    step->caller = key.parent;
    return number_entry(tables, &tables->locations, PPROF_LOCATION, &entry, &step->location);
}

struct error *pprof_put_stack(struct pprof_tables *tables, struct buffer *out, uint32_t row) {
    for (; row; row = tables->steps[row].caller) {
        TRY(tables->steps[row].location ? NULL : make_step(tables, row));
        buffer_put_varint(out, tables->steps[row].location);
    }
    return NULL;
}

void pprof_tables_cleanup(struct pprof_tables *tables) {
    buffer_cleanup(&tables->out);
    interner_cleanup(&tables->strings);
    interner_cleanup(&tables->mappings);
    interner_cleanup(&tables->functions);
    interner_cleanup(&tables->locations);
    free(tables->steps);
    buffer_cleanup(&tables->text);
}
