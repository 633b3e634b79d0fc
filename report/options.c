#include "report/options.h"

#include "format/support/command_line.h"

#include <sys/stat.h>

/* ---- Which options go with which report and format */

/* Refuses the options that shape a table, for a format that prints the whole profile and no
 * table. */
static struct error *check_whole_profile(const struct report_options *options) {
    /* The reports that take a baseline are those that sum stacks, as such a format does. */
    bool is_about_stacks = options->view->options & TAKES_BASELINE;
    const char *option = options->grouping.fields.count ? "--group-by"
                         : options->sorts.count         ? "sorting"
                         : options->columns.count       ? "--column"
                         : options->limit               ? "--limit"
                         : options->function            ? "--function"
                         : options->interval            ? "--interval"
                         : !is_about_stacks && !(options->format->parts & QUERY_LISTINGS)
                             ? "this -R"
                             : NULL;
    if (!option)
        return NULL;
    return error_misuse("%s does not apply to --format=%s, which holds the whole profile; leave "
                        "it out, or use text, csv or json",
                        option, options->format->name);
}

/* Refuses the options that the chosen report does not take. */
static struct error *check_view(const struct report_options *options) {
    const struct {
        enum view_option option;
        bool given;
        const char *name;
        const char *instead;
    } restricted[] = {
        {TAKES_GROUPING, options->grouping.fields.count, "--group-by",
         "--filter narrows any report"},
        {TAKES_SORTING, options->sorts.count, "sorting",
         "its rows are streamed, so sort its CSV afterwards"},
        {TAKES_BASELINE, options->baselines.count, options->has_versus ? "--vs" : "--baseline",
         "report each side on its own"},
        {TAKES_FUNCTION, options->function, "--function",
         "--filter stack=NAME narrows any report to a function"},
        {TAKES_INTERVAL, options->interval, "--interval",
         "--time-filter narrows any report in time"},
    };
    for (size_t i = 0; i < COUNT_OF(restricted); i++) {
        if (!restricted[i].given || (options->view->options & restricted[i].option))
            continue;
        SCOPED(buffer) struct buffer accepting = {0};
        view_list_accepting(restricted[i].option, &accepting);
        return error_misuse("%s does not apply to -R %s, only to %s; %s", restricted[i].name,
                            options->view->name, buffer_text(&accepting), restricted[i].instead);
    }
    return NULL;
}

/* Applies the report's own event and stack mode, and runs its check. A format of the whole profile
 * takes the event, but not the stack mode. */
static struct error *apply_view_defaults(struct report_options *options) {
    const struct view *view = options->view;
    const char *event = event_by_id(view->event)->name;
    if (event && options->event && strcmp(options->event, event) != 0)
        return error_misuse("--event does not apply to -R %s; use it with hotspots or a tree",
                            view->name);
    if (event)
        options->event = event;
    if (!options->has_stack_mode && !options->format->parts)
        options->frames.mode = view->stack_mode;
    return view->check ? view->check(&options->grouping, &options->criteria) : NULL;
}

static struct error *check_csv_options(const struct report_options *options) {
    const struct output_style *style = &options->style;
    if (options->format->is_delimited || (!style->raw && !style->delimiter))
        return NULL;
    return error_misuse("%s does not apply to --format=%s; give --format=csv, or leave it out",
                        style->raw ? "--csv-raw" : "--csv-delimiter", options->format->name);
}

static struct error *check_source_dirs(const struct report_options *options) {
    unsigned parts = options->format->parts ? options->format->parts : options->view->parts;
    if (!options->source_dirs.count || (parts & QUERY_LISTINGS))
        return NULL;
    return error_misuse("--source-search-dir applies only where source text is shown; give -R "
                        "source, -R asm or --format=html, or leave it out");
}

/* Refuses options that do not go together, and fills in the defaults that depend on the report and
 * the format. */
static struct error *check_and_complete(struct report_options *options) {
    const struct view *view = options->view;
    if (options->gated && !options->baselines.count)
        return error_misuse("--fail-above needs something to compare with; give --baseline RESULT, "
                            "or OLD... --vs NEW...");
    TRY(options->format->parts ? check_whole_profile(options) : check_view(options));
    TRY(check_csv_options(options));
    TRY(check_source_dirs(options));
    if (!options->style.delimiter)
        options->style.delimiter = ',';
    TRY(apply_view_defaults(options));
    /* A listing of code that the user has sorted has no cold stretches to leave out. */
    bool abridges = view->abridges && !((view->parts & QUERY_LISTINGS) && options->sorts.count);
    if (options->style.limit_is_default && !abridges)
        options->limit = view->default_limit ? view->default_limit : options->format->default_limit;
    TRY((options->format->parts ? options->format->add_keys : view->add_keys)(&options->grouping));
    return options->baselines.count ? grouping_match_by_name(&options->grouping) : NULL;
}

/* ---- Parsing */

enum option {
    OPTION_RESULT,
    OPTION_REPORT,
    OPTION_FORMAT,
    OPTION_OUTPUT,
    OPTION_GROUP_BY,
    OPTION_EVENT,
    OPTION_FUNCTION,
    OPTION_SOURCE_DIR,
    OPTION_INTERVAL,
    OPTION_FILTER,
    OPTION_TIME_FILTER,
    OPTION_INLINE_MODE,
    OPTION_STACK_MODE,
    OPTION_RUNTIME_FRAMES,
    OPTION_VERSUS,
    OPTION_BASELINE,
    OPTION_FAIL_ABOVE,
    OPTION_SORT_DESCENDING,
    OPTION_SORT_ASCENDING,
    OPTION_COLUMN,
    OPTION_LIMIT,
    OPTION_HEADER,
    OPTION_DELIMITER,
    OPTION_RAW,
};

static const struct option_entry option_entries[] = {
    {.help = "What to report"},
    {OPTION_RESULT, 'r', "result-dir", "RESULT", "the same as RESULT"},
    {OPTION_REPORT, 'R', "report", "NAME",
     "hotspots (default); summary: how far to trust the result; top-down, callstacks (bottom-up) "
     "and gprof-cc: who calls whom; source and asm: which line; timeline: when; waits and threads: "
     "for what and how long threads waited; hw-events: all events side by side, with CPI and miss "
     "rates; modules: what was found of each file; samples: a row for each"},
    {OPTION_GROUP_BY, 0, "group-by", "LIST",
     "function (default), module, process, pid, thread, tid, cpu, source-file, source-line, "
     "address, basic-block, object, kind, cgroup, container, host, result, label:KEY"},
    {OPTION_FUNCTION, 0, "function", "NAME", "the subject of source, asm and gprof-cc"},
    {OPTION_SOURCE_DIR, 0, "source-search-dir", "DIR",
     "also look for source files anywhere below DIR; html takes text only from here and from the "
     "result; may be repeated"},
    {OPTION_INTERVAL, 0, "interval", "TIME", "the width of the timeline's slices"},
    {.help = "Which samples and frames"},
    {OPTION_EVENT, 0, "event", "NAME",
     "the event to report, such as wait-time or wall-time; default CPU time"},
    {OPTION_FILTER, 0, "filter", "KEY=VALUE",
     "also != and, for a regular expression, ~ and !~; the keys above, or stack for any frame"},
    {OPTION_TIME_FILTER, 0, "time-filter", "BEGIN:END",
     "since the collection began; either may be left out"},
    {OPTION_INLINE_MODE, 0, "inline-mode", "on|off",
     "whether inlined functions are frames of their own; default on"},
    {OPTION_STACK_MODE, 0, "call-stack-mode", "MODE",
     "all (default); user-only charges system code to its caller; user-plus-one keeps its first "
     "frame"},
    {OPTION_RUNTIME_FRAMES, 0, "runtime-frames", "MODE",
     "merged (default) shows Python, Java and JavaScript functions in place of their interpreter; "
     "all keeps both; off shows native frames alone"},
    {.help = "Comparing"},
    {OPTION_VERSUS, 0, "vs", NULL, "compare the results after it with those before it"},
    {OPTION_BASELINE, 0, "baseline", "RESULT",
     "compare with this one result; repeat it for more runs"},
    {OPTION_FAIL_ABOVE, 0, "fail-above", "PERCENT",
     "exit 3 if CPU time grew by more, and beyond noise; exit 1 if the runs cannot tell"},
    {.help = "Rows and columns (by id or title)"},
    {OPTION_SORT_DESCENDING, 'S', "sort-desc", "COLUMN", "sort, largest first; default self time"},
    {OPTION_SORT_ASCENDING, 's', "sort-asc", "COLUMN", "sort, smallest first"},
    {OPTION_COLUMN, 0, "column", "LIST", "print these columns, in this order"},
    {OPTION_LIMIT, 0, "limit", "N",
     "print N rows, or all for 0; only text and summary have a default"},
    {.help = "Output"},
    {OPTION_FORMAT, 0, "format", "NAME",
     "text (default), csv or json; for the whole profile, folded, pprof or html"},
    {OPTION_OUTPUT, 'o', "report-output", "FILE", "write to FILE instead of standard output"},
    {OPTION_HEADER, 0, "header", "STYLE", "ids (default in CSV), titles (in text) or none"},
    {OPTION_DELIMITER, 0, "csv-delimiter", "CHAR",
     "comma (default), tab, semicolon or one character"},
    {OPTION_RAW, 0, "csv-raw", NULL, "put no apostrophe before text that looks like a formula"},
};

static const char introduction[] =
    "Usage: prof-report [OPTIONS] [RESULT...]\n"
    "       prof-report [OPTIONS] OLD... --vs NEW...\n"
    "\n"
    "Prints what a finalized result holds. RESULT is a result directory, a tarball of\n"
    "one, or - for a tarball on standard input; the default is the newest result in\n"
    "the current directory. Several results are merged.\n";

static const char examples[] =
    "Examples:\n"
    "  prof-report                                the hottest functions\n"
    "  prof-report -R summary r000hs              how far to trust them\n"
    "  prof-report -R callstacks                  who calls them\n"
    "  prof-report -R source --function parse     which of its lines are hot\n"
    "  prof-report --group-by thread,function     the hottest of each thread\n"
    "  prof-report --filter stack=parse --time-filter 2:5\n"
    "  prof-report --group-by host *.tar.gz       many machines at once\n"
    "  prof-report old* --vs new*                 what changed\n"
    "  prof-report --format=csv -o hotspots.csv\n"
    "  prof-report --format=html -o profile.html  a page with a flame graph\n"
    "\n"
    "Exit status: 0 (warnings allowed), 1 failure, 2 misuse, 3 for --fail-above.\n";

static const struct choice switch_names[] = {{"on", true}, {"off", false}, {0}};
static const struct choice header_names[] = {
    {"ids", HEADER_IDS}, {"titles", HEADER_TITLES}, {"none", HEADER_NONE}, {0}};
static const struct choice delimiter_names[] = {
    {"comma", ','}, {"tab", '\t'}, {"semicolon", ';'}, {0}};

static struct error *parse_delimiter(const char *text, char *delimiter) {
    int value = (unsigned char)*text;
    if (strlen(text) != 1 || value > '~' || strchr("\"\r\n", value))
        TRY(error_advise(choice_parse(delimiter_names, text, &value),
                         "or give one ASCII character that is no quote or line break"));
    *delimiter = (char)value;
    return NULL;
}

static struct error *parse_percent(const char *text, double *percent) {
    SCOPED(memory) char *number = NULL;
    TRY(text_from_bytes(
        &number, (struct bytes){(const uint8_t *)text, strlen(text) - text_ends_with(text, "%")}));
    return decimal_parse(number, percent);
}

static struct error *take_list_item(struct report_options *options, enum option option,
                                    const char *item) {
    if (option == OPTION_GROUP_BY)
        return grouping_add_key(&options->grouping, item);
    if (option == OPTION_COLUMN)
        return array_push(&options->columns, item);
    return array_push(&options->sorts,
                      (struct sort_request){item, option == OPTION_SORT_DESCENDING});
}

static struct error *take_list(struct report_options *options, enum option option,
                               const char *list) {
    TRY(text_list_add(&options->list_items, list));
    for (char *rest = options->list_items.items[options->list_items.count - 1]; rest;) {
        char *item = strsep(&rest, ",");
        TRY(take_list_item(options, option, item + strspn(item, " ")));
    }
    return NULL;
}

static struct error *take_result(struct report_options *options, const char *result) {
    if (!options->results.count)
        return text_list_add(&options->results, result);
    const char *first = options->results.items[0];
    return error_misuse("given twice; to merge results, list them (prof-report %s %s), and to "
                        "compare them, use --baseline (prof-report --baseline %s %s)",
                        first, result, first, result);
}

static struct error *take_source_dir(struct report_options *options, const char *path) {
    struct stat status;
    if (stat(path, &status) || !S_ISDIR(status.st_mode))
        return error_misuse("'%s' is no directory; give the one that holds the sources", path);
    return text_list_add(&options->source_dirs, path);
}

/* The state while the command line is parsed. */
struct parser {
    struct report_options *options;
    struct command_line line;
    size_t taken_operands;
    ARRAY(const char *) baseline_arguments; /* the values of --baseline, as they stand in argv */
};

static void parser_cleanup(struct parser *parser) {
    command_line_cleanup(&parser->line);
    array_cleanup(&parser->baseline_arguments);
}

static struct error *take_operands(struct parser *parser) {
    while (parser->taken_operands < parser->line.operands.count)
        TRY(text_list_add(&parser->options->results,
                          parser->line.operands.items[parser->taken_operands++]));
    return NULL;
}

static struct error *refuse_mixed_sides(void) {
    return error_misuse("the sides are given twice; write OLD... --vs NEW..., with one --vs and "
                        "no --baseline");
}

static struct error *take_versus(struct parser *parser) {
    struct report_options *options = parser->options;
    if (options->baselines.count)
        return refuse_mixed_sides();
    TRY(take_operands(parser));
    if (!options->results.count)
        return error_misuse("no result stands before it; write OLD... --vs NEW...");
    options->has_versus = true;
    options->baselines = options->results;
    options->results = (text_list){0};
    return NULL;
}

static struct error *take_baseline(struct parser *parser, const char *result) {
    if (parser->options->has_versus)
        return refuse_mixed_sides();
    TRY(array_push(&parser->baseline_arguments, result));
    return text_list_add(&parser->options->baselines, result);
}

static struct error *take_option(void *context, int id, const char *value) {
    struct parser *parser = context;
    struct report_options *options = parser->options;
    int choice = 0;
    uint64_t count = 0;
    switch ((enum option)id) {
    case OPTION_RESULT:
        return take_result(options, value);
    case OPTION_REPORT:
        return view_find(value, &options->view);
    case OPTION_FORMAT:
        return format_find(value, &options->format);
    case OPTION_OUTPUT:
        options->output = value;
        return *value ? NULL : error_misuse("the name is empty; give a file, or - for the output");
    case OPTION_EVENT:
        options->event = value;
        break;
    case OPTION_INLINE_MODE:
        TRY(choice_parse(switch_names, value, &choice));
        options->frames.inlining = choice;
        break;
    case OPTION_STACK_MODE:
        TRY(choice_parse(stack_mode_names, value, &choice));
        options->frames.mode = (enum stack_mode)choice;
        options->has_stack_mode = true;
        break;
    case OPTION_RUNTIME_FRAMES:
        TRY(choice_parse(runtime_view_names, value, &choice));
        options->frames.runtime_view = (enum runtime_view)choice;
        break;
    case OPTION_FUNCTION:
        options->function = value;
        break;
    case OPTION_SOURCE_DIR:
        return take_source_dir(options, value);
    case OPTION_INTERVAL:
        TRY(duration_parse(value, &options->interval));
        return options->interval
                   ? NULL
                   : error_misuse("a slice cannot be empty; give a time such as 100ms");
    case OPTION_FILTER:
        return criteria_add_filter(&options->criteria, value);
    case OPTION_TIME_FILTER:
        return options->criteria.has_time_filter ? error_misuse("given twice; give one span")
                                                 : criteria_set_time(&options->criteria, value);
    case OPTION_VERSUS:
        return take_versus(parser);
    case OPTION_BASELINE:
        return take_baseline(parser, value);
    case OPTION_FAIL_ABOVE:
        options->gated = true;
        return parse_percent(value, &options->max_percent);
    case OPTION_GROUP_BY:
    case OPTION_SORT_DESCENDING:
    case OPTION_SORT_ASCENDING:
    case OPTION_COLUMN:
        return take_list(options, (enum option)id, value);
    case OPTION_LIMIT:
        TRY(count_parse(value, 0, UINT32_MAX, &count));
        options->limit = (size_t)count;
        options->style.limit_is_default = false;
        break;
    case OPTION_HEADER:
        TRY(choice_parse(header_names, value, &choice));
        options->style.header = (enum header_style)choice;
        break;
    case OPTION_DELIMITER:
        return parse_delimiter(value, &options->style.delimiter);
    case OPTION_RAW:
        options->style.raw = true;
        break;
    }
    return NULL;
}

/* The operand that directly follows `word`, which is a pointer from argv. NULL if an option or
 * nothing follows. */
static const char *operand_after(const struct parser *parser, char **argv, const char *word) {
    while (*argv && *argv != word)
        argv++;
    for (size_t i = 0; *argv && i < parser->line.operands.count; i++)
        if (parser->line.operands.items[i] == argv[1])
            return argv[1];
    return NULL;
}

/* In `--baseline old? new?`, the shell gives the option only the first match of its pattern, and
 * the others would silently count as new runs. So a result may directly follow only the last of
 * several --baseline options, or a single --baseline if it is the only new run. */
static struct error *refuse_baseline_pattern(const struct parser *parser, char **argv) {
    size_t count = parser->baseline_arguments.count;
    for (size_t i = 0; i < count; i++) {
        const char *baseline = parser->baseline_arguments.items[i];
        const char *operand = operand_after(parser, argv, baseline);
        if (operand && (i + 1 < count || (count == 1 && parser->options->results.count > 1)))
            return error_misuse("--baseline takes only %s, so %s would be judged as a new run; "
                                "under --fail-above, write OLD... --vs NEW...",
                                baseline, operand);
    }
    return NULL;
}

static struct error *check_results(const struct report_options *options) {
    if (options->has_versus && !options->results.count)
        return error_misuse("--vs: no result stands after it; write OLD... --vs NEW...");
    size_t from_stdin = 0;
    for (size_t i = 0; i < options->results.count; i++)
        from_stdin += !strcmp(options->results.items[i], "-");
    for (size_t i = 0; i < options->baselines.count; i++)
        from_stdin += !strcmp(options->baselines.items[i], "-");
    if (from_stdin > 1)
        return error_misuse("standard input holds only one result; give - once");
    return NULL;
}

struct error *report_options_parse(struct report_options *options, int argc, char **argv) {
    static const struct command_syntax syntax = {
        "prof-report", introduction, examples, option_entries, COUNT_OF(option_entries),
        false,         take_option};
    options->frames.inlining = true;
    options->style = (struct output_style){.limit_is_default = true};
    TRY(view_find(NULL, &options->view));
    TRY(format_find(NULL, &options->format));
    SCOPED(parser) struct parser parser = {options};
    TRY(command_line_parse(&syntax, argc, argv, &parser, &parser.line));
    options->answered = parser.line.answered;
    options->quiet = parser.line.quiet;
    if (options->answered)
        return NULL;
    TRY(take_operands(&parser));
    TRY(check_results(options));
    TRY(options->gated ? refuse_baseline_pattern(&parser, argv) : NULL);
    return check_and_complete(options);
}

void report_options_cleanup(struct report_options *options) {
    text_list_cleanup(&options->results);
    text_list_cleanup(&options->baselines);
    text_list_cleanup(&options->source_dirs);
    criteria_cleanup(&options->criteria);
    grouping_cleanup(&options->grouping);
    array_cleanup(&options->sorts);
    array_cleanup(&options->columns);
    text_list_cleanup(&options->list_items);
}
