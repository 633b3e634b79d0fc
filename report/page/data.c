#include "report/page/data.h"

#include "format/support/json_writer.h"
#include "report/views/views.h"

struct page_data {
    struct json_writer json;
    const struct answer *answer;
    struct interner texts; /* paths and build identities, which the data refers to by number */
    struct buffer scratch; /* checked for failure once, at the end */
};

/* Writes any bytes as a text report would show them. */
static void write_printable(struct page_data *data, const char *key, const char *name) {
    data->scratch.size = 0;
    text_put_printable(&data->scratch, name);
    json_string(&data->json, key, buffer_text(&data->scratch));
}

/* Interns a text in data->texts, and writes its number. */
static struct error *write_interned(struct page_data *data, const char *key, const char *text) {
    uint32_t number = 0;
    TRY(interner_add(&data->texts, bytes_of_text(text), &number));
    json_unsigned(&data->json, key, number);
    return NULL;
}

static void write_address(struct page_data *data, const char *key, uint64_t address) {
    json_string(&data->json, key, exact_number(CELL_ADDRESS, number_cell(address)).text);
}

static void page_data_cleanup(struct page_data *data) {
    interner_cleanup(&data->texts);
    buffer_cleanup(&data->scratch);
}

/* ---- The command that made the page */

/* Appends an option and its value, quoted for a shell. A value with unprintable bytes is written as
 * $'...' with escapes. */
static struct error *put_argument(struct buffer *out, const char *option, const char *word) {
    SCOPED(buffer) struct buffer printable = {0};
    text_put_printable(&printable, word);
    buffer_printf(out, "%s ", option);
    if (!strcmp(buffer_text(&printable), word)) {
        text_put_shell_word(out, word);
    } else {
        buffer_put_text(out, "$'");
        for (const uint8_t *at = (const uint8_t *)word; *at; at++)
            buffer_printf(out, *at < ' ' || *at > '~' || strchr("\\'", *at) ? "\\x%02x" : "%c",
                          *at);
        buffer_put_text(out, "'");
    }
    return buffer_check(&printable);
}

static struct error *write_filter(struct page_data *data, const char *condition) {
    data->scratch.size = 0;
    TRY(put_argument(&data->scratch, "--filter", condition));
    json_string(&data->json, "filter", buffer_text(&data->scratch));
    return NULL;
}

/* Writes the --filter option that keeps only the samples with this value of a key. */
static struct error *write_value_filter(struct page_data *data, const char *key,
                                        const char *value) {
    SCOPED(memory) char *condition = NULL;
    TRY(text_format(&condition, "%s=%s", key, value));
    return write_filter(data, condition);
}

static struct error *put_command_without_filters(struct buffer *out, const struct query *query) {
    buffer_put_text(out, "prof-report");
    for (size_t i = 0; i < query->results->count; i++)
        TRY(put_argument(out, "", query->results->items[i]));
    for (size_t i = 0; i < query->baselines->count; i++)
        TRY(put_argument(out, " --baseline", query->baselines->items[i]));
    TRY(query->event ? put_argument(out, " --event", query->event) : NULL);
    if (!query->style.inlining)
        buffer_put_text(out, " --inline-mode off");
    if (query->style.mode != STACKS_ALL)
        buffer_printf(out, " --call-stack-mode %s",
                      choice_name(stack_mode_names, (int)query->style.mode));
    return NULL;
}

/* Writes the parts of the prof-report command that the page shows. The script joins them. */
static struct error *write_command(struct page_data *data, const struct query *query) {
    const struct criteria *criteria = query->criteria;
    struct json_writer *json = &data->json;
    json_open_object(json, "command");
    data->scratch.size = 0;
    TRY(put_command_without_filters(&data->scratch, query));
    json_string(json, "start", buffer_text(&data->scratch));
    if (criteria->has_time_filter)
        json_unsigned(json, "begin", criteria->begin);
    if (criteria->has_time_filter && criteria->end != UINT64_MAX)
        json_unsigned(json, "end", criteria->end);
    json_open_array(json, "filters");
    for (size_t i = 0; i < criteria->filters.count; i++) {
        const struct filter *filter = &criteria->filters.items[i];
        json_open_object(json, NULL);
        if (!filter->negated && !filter_tests_stack(filter))
            json_string(json, "key", filter->key.fields.items[0].column.id);
        TRY(write_filter(data, filter->text));
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
    return NULL;
}

/* ---- Functions, frames, threads and amounts */

static void write_function_names(struct page_data *data, const char *key, enum field_id id) {
    const struct key_table *keys = &data->answer->keys;
    json_open_array(&data->json, key);
    for (uint32_t i = 0; i < key_table_count(keys); i++)
        write_printable(data, NULL, key_table_text(keys, i, id));
    json_close_array(&data->json);
}

/* The page has no column for a function's file, which tells a runtime's many namesakes apart. */
static struct error *write_full_names(struct page_data *data) {
    const struct key_table *keys = &data->answer->keys;
    SCOPED(buffer) struct buffer name = {0};
    json_open_array(&data->json, "full");
    for (uint32_t i = 0; i < key_table_count(keys); i++) {
        const char *full = key_table_text(keys, i, FIELD_FULL_NAME);
        const char *file = key_table_text(keys, i, FIELD_DECLARING_FILE);
        name.size = 0;
        buffer_put_text(&name, full);
        if (key_table_field(keys, i, FIELD_RUNTIME_FUNCTION).present && !strstr(full, file))
            buffer_printf(&name, " %s", file);
        write_printable(data, NULL, buffer_text(&name));
    }
    json_close_array(&data->json);
    return buffer_check(&name);
}

static const char *frame_kind(const struct key_table *keys, uint32_t frame) {
    const char *module = key_table_text(keys, frame, FIELD_MODULE);
    if (!*module || !strcmp(module, NAME_UNKNOWN) || !strcmp(module, NAME_UNSAMPLED))
        return "unknown";
    if (!strcmp(module, NAME_JIT))
        return "jit";
    if (!key_table_field(keys, frame, FIELD_SYSTEM).number)
        return "user";
    return *module == '[' && strcmp(module, NAME_VDSO) != 0 ? "kernel" : "system";
}

static struct error *write_functions(struct page_data *data) {
    const struct stacks *stacks = &data->answer->stacks;
    size_t count = key_table_count(&data->answer->keys);
    SCOPED(memory) const char **kinds = NULL;
    TRY_ALLOCATE(kinds, count);
    for (size_t i = 0; i < stacks->tree.list.count; i++) {
        uint32_t frame = stacks->tree.list.items[i].key.frame;
        if (!kinds[stacks->functions.items[frame]])
            kinds[stacks->functions.items[frame]] = frame_kind(&stacks->keys, frame);
    }
    json_open_object(&data->json, "functions");
    write_function_names(data, "name", FIELD_FUNCTION);
    TRY(write_full_names(data));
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
            json_unsigned(&data->json, NULL, key_table_field(&stacks->keys, i, id).number);
        else if (id == FIELD_ADDRESS)
            write_address(data, NULL, key_table_field(&stacks->keys, i, id).number);
        else
            TRY(write_interned(data, NULL, key_table_text(&stacks->keys, i, id)));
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

/* Writes each node's caller as a distance. The caller is mostly the node just before, so distances
 * compress far better than node numbers. */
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
    static const enum field_id names[] = {FIELD_TID, FIELD_THREAD, FIELD_PID, FIELD_PROCESS,
                                          FIELD_HOST};
    json_open_object(&data->json, NULL);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct column *column = &fields[names[i]].column;
        struct cell cell = key_table_field(&data->answer->stacks.keys, context, names[i]);
        struct phrase number = {0};
        if (cell.present && !cell_is_text(column->type))
            number = exact_number(column->type, cell);
        const char *value = cell.present && cell_is_text(column->type) ? cell.text : number.text;
        json_open_object(&data->json, column->id);
        write_printable(data, "text", value);
        TRY(write_value_filter(data, column->id, value));
        json_close_object(&data->json);
    }
    json_close_object(&data->json);
    return NULL;
}

/* Writes each distinct context, and maps it in `thread_numbers` to its index in the list + 1. */
static struct error *write_threads(struct page_data *data, struct map *thread_numbers) {
    const struct rows *buckets = &data->answer->stacks.amounts;
    json_open_array(&data->json, "threads");
    for (size_t i = 0; i < buckets->list.count; i++) {
        uint32_t context = buckets->list.items[i].key.context;
        if (map_get(thread_numbers, context, 0))
            continue;
        TRY(map_put(thread_numbers, context, 0, thread_numbers->count + 1));
        TRY(write_thread(data, context));
    }
    json_close_array(&data->json);
    return NULL;
}

static void write_buckets(struct json_writer *json, const struct rows *buckets,
                          const struct map *thread_numbers) {
    static const char *const names[] = {"node", "thread", "slice", "samples", "weight", "baseline"};
    json_open_object(json, "buckets");
    for (size_t column = 0; column < COUNT_OF(names); column++) {
        json_open_array(json, names[column]);
        for (size_t i = 0; i < buckets->list.count; i++) {
            const struct row *bucket = &buckets->list.items[i];
            struct amount sides[SIDE_COUNT] = {0};
            sides[bucket->key.frame] = bucket->self;
            const uint64_t values[COUNT_OF(names)] = {
                bucket->key.parent,
                map_get(thread_numbers, bucket->key.context, 0) - 1,
                bucket->key.tag,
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

/* Writes the long tables, column by column. Functions and frames keep their key ids, so some rows
 * are unused and nothing refers to them. */
static struct error *write_stacks(struct page_data *data) {
    SCOPED(map) struct map thread_numbers = {0};
    TRY(write_functions(data));
    TRY(write_frames(data));
    write_nodes(&data->json, &data->answer->stacks.tree);
    TRY(write_threads(data, &thread_numbers));
    write_buckets(&data->json, &data->answer->stacks.amounts, &thread_numbers);
    return NULL;
}

/* ---- The summary, the timeline and the listings */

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
        write_printable(data, "text", remark->text);
        json_boolean(json, "alarming", remark->alarming);
        if (remark->bar.present)
            json_decimal(json, "bar", remark->bar.real, 4);
        json_close_object(json);
    }
    json_close_array(json);
    return NULL;
}

static void write_warnings(struct page_data *data) {
    const warning_list *warnings = &data->answer->warnings.list;
    json_open_array(&data->json, "warnings");
    for (size_t i = 0; i < warnings->count; i++) {
        json_open_object(&data->json, NULL);
        write_printable(data, "code", warnings->items[i].code);
        write_printable(data, "message", warnings->items[i].message);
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
        if (comparison_change(comparison, &comparison->rows.items[i].self).significant)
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
    json_open_array(json, "markers");
    for (size_t i = 0; i < timeline->markers.count; i++) {
        const struct timeline_marker *marker = &timeline->markers.items[i];
        json_open_object(json, NULL);
        json_string(json, "kind", choice_name(timeline_marker_names, (int)marker->kind));
        json_unsigned(json, "begin", marker->begin);
        json_unsigned(json, "end", marker->end);
        write_printable(data, "text", marker->text);
        json_close_object(json);
    }
    json_close_array(json);
}

/* Begins the object of a source line or an instruction. Its text keeps its tabs. */
static struct error *open_code_row(struct page_data *data, struct listed_line row) {
    const struct listings *listings = &data->answer->listings;
    json_open_object(&data->json, NULL);
    json_unsigned(&data->json, "line", row.line);
    json_string(&data->json, "text", listings_text(listings, row.text));
    return write_interned(data, "file", listings_text(listings, row.file));
}

static struct error *write_listing(struct page_data *data, const struct listing *listing) {
    const struct listings *listings = &data->answer->listings;
    struct json_writer *json = &data->json;
    json_open_object(json, NULL);
    json_unsigned(json, "function", listing->function);
    TRY(write_interned(data, "build", listings_text(listings, listing->build)));
    write_printable(data, "sourceProblem", listing_problem(listings, listing, false));
    write_printable(data, "codeProblem", listing_problem(listings, listing, true));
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
        write_address(data, "address", row->address);
        json_boolean(json, "startsBlock", row->address == row->block);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
    return NULL;
}

struct error *page_write_data(const struct query *query, const struct answer *answer,
                              struct buffer *out) {
    const struct merged_text *target = &answer->overview.target;
    SCOPED(page_data) struct page_data data = {{.out = out}, answer};
    struct json_writer *json = &data.json;
    json_open_object(json, NULL);
    write_printable(&data, "target", target->first && !target->varies ? target->first : "");
    json_boolean(json, "inNanoseconds", answer->unit == UNIT_NANOSECONDS);
    json_unsigned(json, "results", answer->overview.results);
    TRY(write_remarks(&data));
    write_warnings(&data);
    TRY(write_command(&data, query));
    if (answer_compares(answer))
        write_comparison(&data);
    write_timeline(&data);
    TRY(write_stacks(&data));
    json_open_array(json, "listings");
    for (size_t i = 0; i < answer->listings.list.count; i++)
        TRY(write_listing(&data, &answer->listings.list.items[i]));
    json_close_array(json);
    json_open_array(json, "texts");
    for (uint32_t i = 0; i < interner_count(&data.texts); i++)
        write_printable(&data, NULL, (const char *)interner_get(&data.texts, i).data);
    json_close_array(json);
    json_close_object(json);
    TRY(buffer_check(&data.scratch));
    return buffer_check(out);
}
