#include "report/request.h"

struct query request_query(const struct report_settings *settings) {
    unsigned parts = settings->format->parts ? settings->format->parts : settings->view->parts;
    return (struct query){parts, &settings->grouping, settings->event, settings->inlining};
}

/* The user's keys go before the view's own, which then break ties. */
static struct error *choose_order(const struct report_settings *settings, struct table *table) {
    for (size_t i = 0; i < settings->sorts.count; i++) {
        const struct sort_request *sort = &settings->sorts.items[i];
        struct sort_key key = {.descending = sort->descending};
        TRY(error_context(table_find_column(table, sort->column, &key.column), "%s",
                          sort->descending ? "--sort-desc" : "--sort-asc"));
        TRY(array_reserve(&table->order, 1));
        struct sort_key *place = table->order.items + i;
        memmove(place + 1, place, (table->order.count++ - i) * sizeof key);
        *place = key;
    }
    return NULL;
}

/* A column that is named twice is shown once, since a JSON object can hold it only once. */
static struct error *choose_columns(const struct report_settings *settings, struct table *table) {
    for (size_t i = 0; i < settings->columns.count; i++) {
        size_t column = 0;
        TRY(error_context(table_find_column(table, settings->columns.items[i], &column),
                          "--column"));
        bool shown = false;
        for (size_t j = 0; j < table->shown_columns.count; j++)
            shown |= table->shown_columns.items[j] == column;
        if (!shown)
            TRY(array_push(&table->shown_columns, column));
    }
    return NULL;
}

struct error *request_table(const struct report_settings *settings, const struct answer *answer,
                            struct table *table) {
    if (settings->format->parts)
        return NULL;
    TRY(settings->view->build(answer, table));
    TRY(choose_order(settings, table));
    TRY(choose_columns(settings, table));
    return table_arrange(table, settings->limit);
}
