#include "collect/settings.h"

enum {
    HIGHEST_FREQUENCY = 100000
};

enum {
    OPTION_COLLECT,
    OPTION_FREQUENCY,
    OPTION_DURATION_TYPE,
    OPTION_CALL_GRAPH,
    OPTION_KNOB,
    OPTION_DURATION,
    OPTION_WORKING_DIR,
    OPTION_TARGET_SYSTEM,
    OPTION_RESULT,
    OPTION_TEMP_DIR,
    OPTION_BUNDLE,
    OPTION_LABEL,
    OPTION_SEARCH_DIR,
};

static const struct option_entry options[] = {
    {.help = "Target"},
    {OPTION_WORKING_DIR, 0, "app-working-dir", "DIR", "run COMMAND in DIR"},
    {OPTION_TARGET_SYSTEM, 0, "target-system", "HOST", NULL},
    {.help = "Sampling"},
    {OPTION_COLLECT, 0, "collect", "TYPE", "the analysis: hotspots (default)"},
    {OPTION_FREQUENCY, 'F', "frequency", "HZ", "samples per second of CPU time (default 997)"},
    {OPTION_DURATION_TYPE, 0, "target-duration-type", "TYPE",
     "pick the rate for a veryshort, short, medium or long run"},
    {OPTION_CALL_GRAPH, 0, "call-graph", "HOW",
     "dwarf (default; needs no frame pointers), fp or none"},
    {OPTION_KNOB, 0, "knob", "NAME=VALUE",
     "sampling-interval=MS, enable-stack-collection=true|false or "
     "collection-detail=stack-sampling|hotspots-sampling"},
    {OPTION_DURATION, 'd', "duration", "TIME",
     "stop after TIME (seconds, or with ms, s, m, h); a launched target then gets SIGTERM, and "
     "SIGKILL 10 s later"},
    {.help = "Result"},
    {OPTION_RESULT, 'r', "result-dir", "NAME",
     "a new directory; a tarball if NAME ends in .tar, .tar.gz or .tgz; - for standard output. "
     "@@@ is the next free number, and {at}, {host}, {rank} and {time} are filled in "
     "(default r@@@{at})"},
    {OPTION_TEMP_DIR, 0, "temp-dir", "DIR", "stage a tarball in DIR instead of beside it"},
    {OPTION_BUNDLE, 0, "bundle", "WHAT",
     "what to store of the target's files: tables (default; enough to unwind and name), "
     "binaries or none"},
    {OPTION_LABEL, 0, "label", "KEY=VALUE", "tag the result, for prof-report --group-by label:KEY"},
    {OPTION_SEARCH_DIR, 0, "search-dir", "DIR", "tell prof-finalize to look for binaries in DIR"},
};

static const struct analysis analyses[] = {{"hotspots", "hs"}};
static const struct choice analysis_names[] = {
    {"hotspots", 0}, {"advanced-hotspots", 0}, {"lightweight-hotspots", 0}, {0}};

/* Primes, so that sampling does not fall into step with a periodic task. */
static const struct choice duration_types[] = {
    {"veryshort", 3989}, {"short", 997}, {"medium", 199}, {"long", 47}, {0}};

static uint64_t period_of(uint64_t frequency) {
    return (NANOSECONDS_PER_SECOND + frequency / 2) / frequency;
}

static struct error *parse_interval(struct settings *settings, const char *text) {
    double milliseconds = 0;
    TRY(decimal_parse(text, &milliseconds));
    if (milliseconds < 1000.0 / HIGHEST_FREQUENCY || milliseconds > 1000)
        return error_misuse("cannot use '%s'; give from 0.01 to 1000 milliseconds", text);
    settings->period = (uint64_t)__builtin_round(milliseconds * 1e6);
    return NULL;
}

static struct error *parse_knob(struct settings *settings, const char *text) {
    enum {
        KNOB_INTERVAL,
        KNOB_STACKS,
        KNOB_DETAIL
    };
    static const struct choice knobs[] = {{"sampling-interval", KNOB_INTERVAL},
                                          {"enable-stack-collection", KNOB_STACKS},
                                          {"collection-detail", KNOB_DETAIL},
                                          {0}};
    static const struct choice switches[] = {{"true", true}, {"false", false}, {0}};
    static const struct choice details[] = {
        {"stack-sampling", true}, {"hotspots-sampling", false}, {0}};
    size_t length = strcspn(text, "=");
    SCOPED(memory) char *name = NULL;
    TRY(text_format(&name, "%.*s", (int)length, text));
    int knob = 0;
    TRY(choice_parse(knobs, name, &knob));
    if (!text[length])
        return error_misuse("%s needs a value; write %s=VALUE", name, name);
    if (knob == KNOB_INTERVAL)
        return parse_interval(settings, text + length + 1);
    int stacks = 0;
    TRY(choice_parse(knob == KNOB_STACKS ? switches : details, text + length + 1, &stacks));
    if (!stacks || settings->call_graph == CALL_GRAPH_NONE)
        settings->call_graph = stacks ? CALL_GRAPH_DWARF : CALL_GRAPH_NONE;
    return NULL;
}

static struct error *parse_span(const char *text, uint64_t *span) {
    TRY(duration_parse(text, span));
    return *span ? NULL : error_misuse("cannot use '%s'; give a time above zero", text);
}

static struct error *parse_name(const char *text, const char **name) {
    *name = text;
    return *text ? NULL : error_misuse("the name is empty; give one, or leave the option out");
}

static struct error *handle(void *context, int id, const char *value) {
    struct settings *settings = context;
    int choice = 0;
    uint64_t count = 0;
    switch (id) {
    case OPTION_COLLECT:
        TRY(choice_parse(analysis_names, value, &choice));
        settings->analysis = &analyses[choice];
        return NULL;
    case OPTION_FREQUENCY:
        TRY(count_parse(value, 1, HIGHEST_FREQUENCY, &count));
        settings->period = period_of(count);
        return NULL;
    case OPTION_DURATION_TYPE:
        TRY(choice_parse(duration_types, value, &choice));
        settings->period = period_of((uint64_t)choice);
        return NULL;
    case OPTION_CALL_GRAPH:
        TRY(choice_parse(call_graph_names, value, &choice));
        settings->call_graph = (enum call_graph)choice;
        return NULL;
    case OPTION_KNOB:
        return parse_knob(settings, value);
    case OPTION_DURATION:
        return parse_span(value, &settings->duration);
    case OPTION_WORKING_DIR:
        return parse_name(value, &settings->working_dir);
    case OPTION_TARGET_SYSTEM:
        return error_misuse("prof-collect runs on the target itself; copy it there and run: "
                            "ssh box prof-collect -p 4242 -d 30 -r - > box.tar.gz");
    case OPTION_RESULT:
        return parse_name(value, &settings->result_name);
    case OPTION_TEMP_DIR:
        return parse_name(value, &settings->temp_dir);
    case OPTION_BUNDLE:
        TRY(choice_parse(bundle_names, value, &choice));
        settings->bundle = (enum bundle)choice;
        return NULL;
    case OPTION_LABEL:
        if (*value == '=' || !strchr(value, '='))
            return error_misuse("cannot use '%s'; write KEY=VALUE", value);
        return array_push(&settings->labels, value);
    case OPTION_SEARCH_DIR:
        return array_push(&settings->search_dirs, value);
    default:
        return NULL;
    }
}

static const struct command_syntax syntax = {
    .program = "prof-collect",
    .introduction = "Usage: prof-collect [OPTIONS] [--] COMMAND [ARG...]\n"
                    "\n"
                    "Samples a program with its threads and children, and stores a result for\n"
                    "prof-finalize. Nothing is loaded into the program.\n",
    .examples = "Examples:\n"
                "  prof-collect -- ./app && prof-finalize && prof-report\n"
                "  prof-collect -r r.tar.gz -F 499 -d 30 -- python3 work.py\n"
                "\n"
                "Exit status: the launched target's (128 + signal if it was killed); 125 for the\n"
                "collector's own failure or misuse; 126 and 127 if the target cannot be run or "
                "found.\n",
    .options = options,
    .option_count = COUNT_OF(options),
    .operand_ends_options = true,
    .handle = handle,
};

struct error *settings_parse(int argc, char **argv, struct settings *settings) {
    settings->analysis = &analyses[0];
    TRY(command_line_parse(&syntax, argc, argv, settings, &settings->line));
    settings->command = settings->line.operands.items;
    if (!settings->line.answered && !settings->line.operands.count)
        return error_misuse("there is nothing to profile; write prof-collect -- COMMAND");
    return NULL;
}

void settings_cleanup(struct settings *settings) {
    array_cleanup(&settings->labels);
    array_cleanup(&settings->search_dirs);
    command_line_cleanup(&settings->line);
}
