/* One row for each file that frames lie in: what it is, what was found of it, and its time. */
#include "report/views/views.h"

struct error *modules_add_keys(struct grouping *grouping) {
    TRY(grouping_add_key(grouping, "module"));
    return grouping_add_fields(
        grouping, PLACE_AFTER_KEYS,
        FIELD_LIST(FIELD_PATH, FIELD_IDENTITY, FIELD_STATUS, FIELD_SYMBOLS_FROM));
}

struct error *modules_build(const struct view_input *input, struct table *table) {
    TRY(hotspots_build(input, table));
    for (size_t i = 0; i < table->columns.count; i++) {
        struct column *column = &table->columns.items[i];
        if (column->type == CELL_PERCENT || !strcmp(column->id, "samples"))
            column->need = COLUMN_ON_REQUEST;
    }
    return NULL;
}
