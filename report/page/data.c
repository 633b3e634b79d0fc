#include "report/page/data.h"

#include "report/page/data_command.h"
#include "report/page/data_stacks.h"
#include "report/views/change.h"
#include "report/views/code.h"
#include "report/views/summary.h"

static struct error *write_remarks(struct page_data *data) {
    struct json_writer *json = &data->json;
    SCOPED(table) struct table table = {0};
    TRY(summary_add_remarks(data->answer, &table));
    TRY(answer_compares(data->answer) ? change_describe(data->answer, &table) : NULL);
    json_open_array(json, "remarks");
    for (size_t i = 0; i < table.remarks.count; i++) {
        const struct remark *remark = &table.remarks.items[i];
        if (!remark->title) {
            json_null(json, NULL);
            continue;
        }
        json_open_object(json, NULL);
        json_string(json, "title", remark->title);
        page_write_name(data, "text", remark->text);
        json_boolean(json, "alarming", remark->alarming);
        if (remark->bar.present)
            json_decimal(json, "bar", remark->bar.real, 4);
        json_close_object(json);
    }
    json_close_array(json);
    return NULL;
}

static void write_warnings(struct page_data *data) {
    const warning_list *warnings = &data->answer->notices.warnings;
    json_open_array(&data->json, "warnings");
    for (size_t i = 0; i < warnings->count; i++) {
        json_open_object(&data->json, NULL);
        page_write_name(data, "code", warnings->items[i].code);
        page_write_name(data, "message", warnings->items[i].message);
        json_close_object(&data->json);
    }
    json_close_array(&data->json);
}

static void write_comparison(struct page_data *data) {
    const struct comparison *comparison = &data->answer->comparison;
    struct json_writer *json = &data->json;
    json_open_object(json, "comparison");
    json_unsigned(json, "runs", comparison->runs[SIDE_CURRENT]);
    json_unsigned(json, "baselineRuns", comparison->runs[SIDE_BASELINE]);
    json_open_array(json, "significant");
    for (size_t i = 0; i < comparison->rows.count; i++)
        if (comparison_judge(comparison, &comparison->rows.items[i].self).significant)
            json_unsigned(json, NULL, data->answer->rows.list.items[i].key.frame);
    json_close_array(json);
    json_close_object(json);
}

static void write_timeline(struct page_data *data) {
    const struct timeline *timeline = &data->answer->timeline;
    struct json_writer *json = &data->json;
    json_open_object(json, "slices");
    json_unsigned(json, "first", timeline_first_slice(timeline));
    json_unsigned(json, "end", timeline_first_slice(timeline) + timeline_slice_count(timeline));
    json_unsigned(json, "width", timeline->width);
    json_close_object(json);
    json_open_array(json, "happenings");
    for (size_t i = 0; i < timeline->happenings.count; i++) {
        const struct happening *happening = &timeline->happenings.items[i];
        json_open_object(json, NULL);
        json_string(json, "kind", choice_name(happening_names, (int)happening->kind));
        json_unsigned(json, "begin", happening->begin);
        json_unsigned(json, "end", happening->end);
        page_write_name(data, "text", happening->text);
        json_close_object(json);
    }
    json_close_array(json);
}

/* Begins the object of a line or an instruction. Its text keeps its tabs. */
static struct error *open_code_row(struct page_data *data, struct listed_line row) {
    const struct listings *listings = &data->answer->listings;
    json_open_object(&data->json, NULL);
    json_unsigned(&data->json, "line", row.line);
    json_string(&data->json, "text", listings_text(listings, row.text));
    return page_write_numbered(data, "file", listings_text(listings, row.file));
}

static struct error *write_listing(struct page_data *data, const struct listing *listing) {
    const struct listings *listings = &data->answer->listings;
    struct json_writer *json = &data->json;
    json_open_object(json, NULL);
    json_unsigned(json, "function", listing->function);
    TRY(page_write_numbered(data, "build", listings_text(listings, listing->build)));
    page_write_name(data, "sourceProblem", code_explain_gap(listings, listing, false));
    page_write_name(data, "codeProblem", code_explain_gap(listings, listing, true));
    json_open_array(json, "lines");
    for (size_t i = 0; i < listing->lines.count; i++) {
        TRY(open_code_row(data, listing->lines.items[i]));
        json_close_object(json);
    }
    json_close_array(json);
    json_open_array(json, "instructions");
    for (size_t i = 0; i < listing->instructions.count; i++) {
        const struct listed_instruction *row = &listing->instructions.items[i];
        TRY(open_code_row(data, (struct listed_line){row->file, row->line, row->text}));
        page_write_address(data, "address", row->address);
        json_boolean(json, "startsBlock", row->address == row->block);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
    return NULL;
}

struct error *page_write_data(const struct query *query, const struct answer *answer,
                              struct buffer *out) {
    const struct trait *target = &answer->overview.target;
    SCOPED(page_data) struct page_data data = {{.out = out}, answer};
    struct json_writer *json = &data.json;
    json_open_object(json, NULL);
    page_write_name(&data, "target", target->first && !target->varies ? target->first : "");
    json_boolean(json, "timed", answer->unit == UNIT_NANOSECONDS);
    json_unsigned(json, "results", answer->overview.results);
    TRY(write_remarks(&data));
    write_warnings(&data);
    TRY(page_write_command(&data, query));
    if (answer_compares(answer))
        write_comparison(&data);
    write_timeline(&data);
    TRY(page_write_stacks(&data));
    json_open_array(json, "listings");
    for (size_t i = 0; i < answer->listings.list.count; i++)
        TRY(write_listing(&data, &answer->listings.list.items[i]));
    json_close_array(json);
    json_open_array(json, "texts");
    for (uint32_t i = 0; i < interner_count(&data.texts); i++)
        page_write_name(&data, NULL, (const char *)interner_get(&data.texts, i).data);
    json_close_array(json);
    json_close_object(json);
    TRY(buffer_check(&data.scratch));
    return buffer_check(out);
}
