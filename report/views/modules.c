/* One row for each file that frames lie in: what it is, what was found of it, and its time. */
#include "report/views/views.h"

struct error *modules_build(const struct answer *answer, struct table *table) {
    TRY(hotspots_build(answer, table));
    for (size_t i = 0; i < table->columns.count; i++) {
        struct column *column = &table->columns.items[i];
        if (column->type == CELL_PERCENT || !strcmp(column->id, "samples"))
            column->need = COLUMN_ON_REQUEST;
    }
    return NULL;
}
