#include "report/pipeline.h"

#include <sys/param.h>

enum {
    DEFAULT_SLICES = 100,    /* of a timeline that need not fit a terminal */
    MAX_FITTED_SLICES = 200, /* however wide the terminal is */
    WIDTH_BESIDE_LANE = 40,  /* terminal columns that the other cells of a timeline's row take */
    MIN_LANE_LENGTH = 20,
};

/* Puts the user's sort keys before the view's own, which then break ties. */
static struct error *choose_order(const struct report_options *options, struct table *table) {
    for (size_t i = 0; i < options->sorts.count; i++) {
        const struct sort_request *sort = &options->sorts.items[i];
        struct sort_key key = {.descending = sort->descending};
        TRY(error_context(table_find_column(table, sort->column, &key.column), "%s",
                          sort->descending ? "--sort-desc" : "--sort-asc"));
        TRY(array_reserve(&table->order, 1));
        struct sort_key *inserted = table->order.items + i;
        memmove(inserted + 1, inserted, (table->order.count++ - i) * sizeof key);
        *inserted = key;
    }
    return NULL;
}

/* A column that is named twice is shown once, since a JSON object can hold it only once. */
static struct error *choose_columns(const struct report_options *options, struct table *table) {
    for (size_t i = 0; i < options->columns.count; i++) {
        size_t column = 0;
        TRY(error_context(table_find_column(table, options->columns.items[i], &column),
                          "--column"));
        table->columns_chosen = true;
        bool shown = false;
        for (size_t j = 0; j < table->shown_columns.count; j++)
            shown |= table->shown_columns.items[j] == column;
        if (!shown)
            TRY(array_push(&table->shown_columns, column));
    }
    return NULL;
}

/* True if undecided samples are reported in a remark above the table, and not in a warning. Only
 * text has remarks, and a stream begins to print before all samples are read. */
static bool has_undecided_remark(const struct pipeline *pipeline) {
    return pipeline->input.human_readable && !(pipeline->query.parts & QUERY_SAMPLES) &&
           (criteria_have_code_filter(pipeline->query.criteria) ||
            pipeline->answer.undecided[SIDE_CURRENT].unsampled);
}

static struct error *build_table(struct pipeline *pipeline) {
    const struct report_options *options = pipeline->options;
    struct table *table = &pipeline->table;
    TRY(options->view->build(&pipeline->input, table));
    TRY(answer_compares(&pipeline->answer) ? change_describe(&pipeline->answer, table) : NULL);
    TRY(has_undecided_remark(pipeline) ? undecided_add_remark(&pipeline->answer, table) : NULL);
    TRY(choose_order(options, table));
    TRY(choose_columns(options, table));
    return table_arrange(table, options->limit);
}

static struct error *print(struct pipeline *pipeline, bool unfinished) {
    const struct report_options *options = pipeline->options;
    struct print_job job = {
        .report = options->view->name,
        .query = &pipeline->query,
        .answer = &pipeline->answer,
        .table = &pipeline->table,
        .style = options->style,
        .resumed = pipeline->printed_rows,
        .unfinished = unfinished,
        .columns = &pipeline->columns,
    };
    return options->format->print(&job, pipeline->output);
}

static struct error *flush_rows(void *context) {
    struct pipeline *pipeline = context;
    TRY(table_arrange(&pipeline->table, 0));
    TRY(print(pipeline, true));
    pipeline->printed_rows = true;
    table_clear_rows(&pipeline->table);
    return NULL;
}

/* Prints the samples of one result for -R samples. The columns are made when the first result is
 * open, because they depend on its event's unit. */
static struct error *stream_result(void *context, struct key_cache *cache,
                                   struct selection *selection) {
    struct pipeline *pipeline = context;
    struct table *table = &pipeline->table;
    if (!table->columns.count) {
        TRY(build_table(pipeline));
        pipeline->stream = sample_stream_init(&pipeline->input, table, flush_rows, pipeline);
    }
    return sample_stream_add(&pipeline->stream, cache, selection,
                             answer_has_all_results(&pipeline->answer));
}

/* The number of time slices that fit a terminal of this width, which is 0 if unknown. */
static size_t slices_for_width(size_t width) {
    size_t lane = MAX(width, (size_t)(WIDTH_BESIDE_LANE + MIN_LANE_LENGTH)) - WIDTH_BESIDE_LANE;
    return width ? MIN(lane, (size_t)MAX_FITTED_SLICES) : DEFAULT_SLICES;
}

struct error *pipeline_prepare(struct pipeline *pipeline) {
    struct report_options *options = pipeline->options;
    bool is_text = options->format->is_human_readable;
    pipeline->input = (struct view_input){
        .answer = &pipeline->answer,
        .function = options->function,
        .limit = options->limit,
        .human_readable = is_text && !options->columns.count,
        .abridged = is_text && options->style.limit_is_default,
        .sorted = options->sorts.count,
        .warnings = &pipeline->answer.warnings.list,
    };
    pipeline->query = (struct query){
        .parts = options->format->parts ? options->format->parts : options->view->parts,
        .sum_rows = options->format->parts ? NULL : options->view->sum_rows,
        .results = &options->results,
        .baselines = &options->baselines,
        .source_dirs = &options->source_dirs,
        .source_dirs_only = options->format->parts & QUERY_LISTINGS,
        .grouping = &options->grouping,
        .criteria = &options->criteria,
        .event = options->event,
        .style = options->frames,
        .max_slices = slices_for_width(pipeline->input.human_readable ? options->style.width : 0),
        .slice_width = options->interval,
        .stream = stream_result,
        .stream_context = pipeline,
    };
    TRY(query_run(&pipeline->query, &pipeline->answer));
    TRY(has_undecided_remark(pipeline) ? NULL : undecided_warn(&pipeline->answer));
    return options->format->parts || (pipeline->query.parts & QUERY_SAMPLES)
               ? NULL
               : build_table(pipeline);
}

struct error *pipeline_print(struct pipeline *pipeline) {
    return print(pipeline, false);
}

void pipeline_cleanup(struct pipeline *pipeline) {
    array_cleanup(&pipeline->columns);
    table_cleanup(&pipeline->table);
    answer_cleanup(&pipeline->answer);
}
