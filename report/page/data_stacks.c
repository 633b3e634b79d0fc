#include "report/page/data_stacks.h"

#include "report/numbers.h"
#include "report/page/data_command.h"

static void write_function_names(struct page_data *data, const char *key, enum field_id id) {
    const struct tuples *tuples = &data->answer->tuples;
    json_open_array(&data->json, key);
    for (uint32_t i = 0; i < tuples_count(tuples); i++)
        page_write_name(data, NULL, tuples_text(tuples, i, id));
    json_close_array(&data->json);
}

static const char *frame_kind(const struct tuples *tuples, uint32_t frame) {
    const char *module = tuples_text(tuples, frame, FIELD_MODULE);
    if (!*module || !strcmp(module, NAME_UNKNOWN))
        return "unknown";
    if (!strcmp(module, NAME_JIT))
        return "jit";
    if (!tuples_field(tuples, frame, FIELD_SYSTEM).number)
        return "user";
    return *module == '[' && strcmp(module, NAME_VDSO) != 0 ? "kernel" : "system";
}

static struct error *write_functions(struct page_data *data) {
    const struct stacks *stacks = &data->answer->stacks;
    size_t count = tuples_count(&data->answer->tuples);
    SCOPED(memory) const char **kinds = NULL;
    TRY_ALLOCATE(kinds, count);
    for (size_t i = 0; i < stacks->tree.list.count; i++) {
        uint32_t frame = stacks->tree.list.items[i].key.frame;
        if (!kinds[stacks->functions.items[frame]])
            kinds[stacks->functions.items[frame]] = frame_kind(&stacks->tuples, frame);
    }
    json_open_object(&data->json, "functions");
    write_function_names(data, "name", FIELD_FUNCTION);
    write_function_names(data, "full", FIELD_FULL_NAME);
    write_function_names(data, "module", FIELD_MODULE);
    json_open_array(&data->json, "kind");
    for (size_t i = 0; i < count; i++)
        json_string(&data->json, NULL, kinds[i] ? kinds[i] : "");
    json_close_array(&data->json);
    json_close_object(&data->json);
    return NULL;
}

static struct error *write_frame_column(struct page_data *data, const char *key, enum field_id id) {
    const struct stacks *stacks = &data->answer->stacks;
    json_open_array(&data->json, key);
    for (uint32_t i = 0; i < stacks->functions.count; i++) {
        if (id == FIELD_FUNCTION)
            json_unsigned(&data->json, NULL, stacks->functions.items[i]);
        else if (id == FIELD_LINE)
            json_unsigned(&data->json, NULL, tuples_field(&stacks->tuples, i, id).number);
        else if (id == FIELD_ADDRESS)
            page_write_address(data, NULL, tuples_field(&stacks->tuples, i, id).number);
        else
            TRY(page_write_numbered(data, NULL, tuples_text(&stacks->tuples, i, id)));
    }
    json_close_array(&data->json);
    return NULL;
}

static struct error *write_frames(struct page_data *data) {
    json_open_object(&data->json, "frames");
    TRY(write_frame_column(data, "function", FIELD_FUNCTION));
    TRY(write_frame_column(data, "build", FIELD_IDENTITY));
    TRY(write_frame_column(data, "file", FIELD_SOURCE_FILE));
    TRY(write_frame_column(data, "line", FIELD_LINE));
    TRY(write_frame_column(data, "address", FIELD_ADDRESS));
    json_close_object(&data->json);
    return NULL;
}

/* A caller is mostly the node just before, so its distance packs far better than its number. */
static void write_nodes(struct json_writer *json, const struct rows *tree) {
    json_open_object(json, "nodes");
    json_open_array(json, "caller");
    for (size_t node = 0; node <= tree->list.count; node++)
        json_unsigned(json, NULL, node ? node - rows_at(tree, node)->key.parent : 0);
    json_close_array(json);
    json_open_array(json, "frame");
    for (size_t node = 0; node <= tree->list.count; node++)
        json_unsigned(json, NULL, node ? rows_at(tree, node)->key.frame : 0);
    json_close_array(json);
    json_close_object(json);
}

static struct error *write_thread(struct page_data *data, uint32_t context) {
    static const enum field_id keys[] = {FIELD_TID, FIELD_THREAD, FIELD_PID, FIELD_PROCESS,
                                         FIELD_HOST};
    json_open_object(&data->json, NULL);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const struct column *column = &fields[keys[i]].column;
        struct cell cell = tuples_field(&data->answer->stacks.tuples, context, keys[i]);
        struct phrase number = {0};
        if (cell.present && !cell_is_text(column->type))
            number = exact_number(column->type, cell);
        const char *value = cell.present && cell_is_text(column->type) ? cell.text : number.text;
        json_open_object(&data->json, column->id);
        page_write_name(data, "text", value);
        TRY(page_write_filter(data, column->id, value));
        json_close_object(&data->json);
    }
    json_close_object(&data->json);
    return NULL;
}

/* Fills `places` with each context's position + 1. */
static struct error *write_threads(struct page_data *data, struct map *places) {
    const struct rows *cells = &data->answer->stacks.cells;
    json_open_array(&data->json, "threads");
    for (size_t i = 0; i < cells->list.count; i++) {
        uint32_t context = cells->list.items[i].key.context;
        if (map_get(places, context, 0))
            continue;
        TRY(map_put(places, context, 0, places->count + 1));
        TRY(write_thread(data, context));
    }
    json_close_array(&data->json);
    return NULL;
}

static void write_cells(struct json_writer *json, const struct rows *cells,
                        const struct map *places) {
    static const char *const keys[] = {"node", "thread", "slice", "samples", "weight", "baseline"};
    json_open_object(json, "cells");
    for (size_t column = 0; column < COUNT_OF(keys); column++) {
        json_open_array(json, keys[column]);
        for (size_t i = 0; i < cells->list.count; i++) {
            const struct row *cell = &cells->list.items[i];
            struct amount sides[SIDE_COUNT] = {0};
            sides[cell->key.frame] = cell->self;
            const uint64_t values[COUNT_OF(keys)] = {
                cell->key.parent,
                map_get(places, cell->key.context, 0) - 1,
                cell->key.tag,
                sides[SIDE_CURRENT].samples,
                sides[SIDE_CURRENT].weight,
                sides[SIDE_BASELINE].weight,
            };
            json_unsigned(json, NULL, values[column]);
        }
        json_close_array(json);
    }
    json_close_object(json);
}

struct error *page_write_stacks(struct page_data *data) {
    SCOPED(map) struct map places = {0};
    TRY(write_functions(data));
    TRY(write_frames(data));
    write_nodes(&data->json, &data->answer->stacks.tree);
    TRY(write_threads(data, &places));
    write_cells(&data->json, &data->answer->stacks.cells, &places);
    return NULL;
}
