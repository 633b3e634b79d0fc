/* One object, with a line for each row, fact and warning. */
#include "format/support/json_writer.h"
#include "report/output/formats.h"

enum {
    JSON_SCHEMA = 1
};

static void put_cell(struct json_writer *json, const char *key, enum cell_type type,
                     struct cell cell) {
    if (!cell.present)
        json_null(json, key);
    else if (cell_is_text(type))
        json_string(json, key, cell.text);
    else if (type == CELL_ADDRESS)
        json_string(json, key, exact_number(type, cell).text);
    else if (type == CELL_SECONDS)
        json_decimal(json, key, (double)cell.number / 1e9, SECONDS_DECIMALS);
    else if (type == CELL_PERCENT)
        json_decimal(json, key, cell.percent, PERCENT_DECIMALS);
    else
        json_unsigned(json, key, cell.number);
}

static void put_facts(struct json_writer *json, const char *key, const struct fact *facts,
                      size_t count) {
    json_open_object(json, key);
    for (const struct fact *fact = facts; fact < facts + count; fact += 1 + fact->members) {
        if (fact->is_group)
            put_facts(json, fact->id, fact + 1, fact->members);
        else
            put_cell(json, fact->id, fact->type, fact->value);
    }
    json_close_object(json);
}

static void put_row(struct json_writer *json, const struct table *table, size_t row) {
    json_open_object(json, NULL);
    for (size_t i = 0; i < table->shown_columns.count; i++) {
        size_t position = table->shown_columns.items[i];
        const struct column *column = &table->columns.items[position];
        put_cell(json, column->id, column->type, table_cell(table, row, position));
    }
    json_close_object(json);
}

static void put_warnings(struct json_writer *json, const warning_list *warnings) {
    json_open_array(json, "warnings");
    for (size_t i = 0; i < warnings->count; i++) {
        json_open_object(json, NULL);
        json_string(json, "code", warnings->items[i].code);
        json_string(json, "message", warnings->items[i].message);
        json_close_object(json);
    }
    json_close_array(json);
}

struct error *json_print(const struct printout *printout, struct sink *sink) {
    const struct table *table = printout->table;
    struct json_writer json = {.out = &sink->pending, .broken_depth = 2};
    json_open_object(&json, NULL);
    json_unsigned(&json, "schema", JSON_SCHEMA);
    json_string(&json, "report", printout->report);
    if (table->facts.count)
        put_facts(&json, "summary", table->facts.items, table->facts.count);
    json_open_array(&json, "rows");
    for (size_t i = 0; i < table->shown_rows.count; i++) {
        put_row(&json, table, table->shown_rows.items[i]);
        TRY(sink_drain(sink));
    }
    json_close_array(&json);
    put_warnings(&json, &printout->answer->notices.warnings);
    json_close_object(&json);
    return NULL;
}
