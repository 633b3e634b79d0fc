#include "collect/options.h"

#include "format/support/values.h"

enum {
    MAX_FREQUENCY = 100000, /* Hz */
    MEGABYTE = 1 << 20,
    DEFAULT_DATA_LIMIT = 1000 /* megabytes */
};

enum {
    OPTION_COLLECT,
    OPTION_EVENT,
    OPTION_FREQUENCY,
    OPTION_DURATION_TYPE,
    OPTION_CALL_GRAPH,
    OPTION_DEEP_STACKS,
    OPTION_RUNTIMES,
    OPTION_KNOB,
    OPTION_DURATION,
    OPTION_WORKING_DIR,
    OPTION_TARGET_SYSTEM,
    OPTION_RESULT,
    OPTION_TEMP_DIR,
    OPTION_BUNDLE,
    OPTION_KEEP_ARGUMENTS,
    OPTION_LABEL,
    OPTION_SEARCH_DIR,
    OPTION_PID,
    OPTION_PROCESS,
    OPTION_NO_CHILDREN,
    OPTION_CGROUP,
    OPTION_SYSTEM_WIDE,
    OPTION_SAMPLER,
    OPTION_START_PAUSED,
    OPTION_RESUME_AFTER,
    OPTION_DATA_LIMIT,
    OPTION_RING_BUFFER,
    OPTION_COMMAND,
    OPTION_OUTPUT,
};

static const struct option_entry option_entries[] = {
    {.help = "Target"},
    {OPTION_PID, 'p', "target-pid", "PID[,PID]",
     "attach to running processes and their descendants"},
    {OPTION_PROCESS, 0, "target-process", "NAME", "the same for all processes of this name"},
    {OPTION_NO_CHILDREN, 0, "no-children", NULL,
     "attach to the named processes alone, without their present or later children"},
    {OPTION_CGROUP, 0, "cgroup", "PATH", "sample what runs in a cgroup, or below it"},
    {OPTION_SYSTEM_WIDE, 'a', "system-wide", NULL, "sample all CPUs; so does -d with no target"},
    {OPTION_WORKING_DIR, 0, "app-working-dir", "DIR", "run COMMAND in DIR"},
    {OPTION_TARGET_SYSTEM, 0, "target-system", "HOST", NULL},
    {.help = "Sampling"},
    {OPTION_COLLECT, 0, "collect", "TYPE",
     "the analysis: hotspots (default), threading for waits and concurrency too, or "
     "uarch-exploration for CPI, misses and the pipeline"},
    {OPTION_EVENT, 'e', "event", "LIST",
     "sample these instead of CPU time, by perf's names: cycles, instructions:u, page-faults, "
     "LLC-loads, r01c2, cpu/event=0x3c/"},
    {OPTION_FREQUENCY, 'F', "frequency", "HZ", "samples per second of CPU time (default 997)"},
    {OPTION_DURATION_TYPE, 0, "target-duration-type", "TYPE",
     "pick the rate for a veryshort, short, medium or long run"},
    {OPTION_CALL_GRAPH, 0, "call-graph", "HOW",
     "dwarf (default; needs no frame pointers), fp or none"},
    {OPTION_DEEP_STACKS, 0, "deep-stacks", "HOW",
     "auto (default) reads from the target's memory what the kernel's copy of a stack lacks; none "
     "leaves such stacks cut"},
    {OPTION_RUNTIMES, 0, "runtimes", "HOW",
     "auto (default) records the Python, Java and JavaScript frames of the processes that have "
     "them; none records only native frames"},
    {OPTION_KNOB, 0, "knob", "NAME=VALUE",
     "sampling-interval=MS, enable-stack-collection=true|false or "
     "collection-detail=stack-sampling|hotspots-sampling"},
    {OPTION_DURATION, 'd', "duration", "TIME",
     "stop after TIME (seconds, or with ms, s, m, h); a launched target then gets SIGTERM, and "
     "SIGKILL 10 s later"},
    {OPTION_SAMPLER, 0, "sampler", "NAME",
     "auto (default), perf or ptrace. Where perf_event is denied, auto uses ptrace on a launched "
     "target; its stops can cut a long read or write short, and except in x86-64 programs make "
     "calls such as epoll_wait fail with EINTR"},
    {OPTION_START_PAUSED, 0, "start-paused", NULL, "take no samples until --command resume"},
    {OPTION_RESUME_AFTER, 0, "resume-after", "TIME", "start paused, and resume after TIME"},
    {.help = "Result"},
    {OPTION_RESULT, 'r', "result-dir", "NAME",
     "a new directory; a tarball if NAME ends in .tar, .tar.gz or .tgz; - for standard output. "
     "@@@ is the next free number, and {at}, {host}, {rank} and {time} are filled in "
     "(default r@@@{at})"},
    {OPTION_TEMP_DIR, 0, "temp-dir", "DIR", "stage a tarball in DIR instead of beside it"},
    {OPTION_BUNDLE, 0, "bundle", "WHAT",
     "what to store of the target's files: tables (default; symbols, unwind tables, and the code "
     "that these do not cover), binaries or none"},
    {OPTION_KEEP_ARGUMENTS, 0, "keep-arguments", NULL,
     "store COMMAND whole (default: the program, and the arguments that name an existing file)"},
    {OPTION_LABEL, 0, "label", "KEY=VALUE", "tag the result, for prof-report --group-by label:KEY"},
    {OPTION_SEARCH_DIR, 0, "search-dir", "DIR", "tell prof-finalize to look for binaries in DIR"},
    {OPTION_DATA_LIMIT, 0, "data-limit", "MB",
     "end recording at this size, and let the target run on (default 1000; 0 for none)"},
    {OPTION_RING_BUFFER, 0, "ring-buffer", "TIME", "flight recorder: keep only the last TIME"},
    {.help = "From a second shell, with -r NAME"},
    {OPTION_COMMAND, 0, "command", "WHAT",
     "pause, resume, mark [TEXT], status, snapshot (save what there is as another result), stop "
     "(as -d does) or detach (leave a launched target running)"},
    {OPTION_OUTPUT, 'o', "output", "NAME", "the snapshot's name (default NAME-snapshot@@@)"},
};

/* The frequencies of --target-duration-type, in Hz. They are primes, so that sampling does not fall
 * into step with a periodic task. */
static const struct choice duration_types[] = {
    {"veryshort", 3989}, {"short", 997}, {"medium", 199}, {"long", 47}, {0}};

static const struct choice samplers[] = {
    {"auto", SAMPLER_AUTO}, {"perf", SAMPLER_PERF}, {"ptrace", SAMPLER_PTRACE}, {0}};

static const struct choice auto_or_none[] = {{"auto", false}, {"none", true}, {0}};

static const struct choice commands[] = {{"pause", COMMAND_PAUSE},       {"resume", COMMAND_RESUME},
                                         {"mark", COMMAND_MARK},         {"status", COMMAND_STATUS},
                                         {"snapshot", COMMAND_SNAPSHOT}, {"stop", COMMAND_STOP},
                                         {"detach", COMMAND_DETACH},     {0}};

static uint64_t period_of(uint64_t frequency) {
    return (NANOSECONDS_PER_SECOND + frequency / 2) / frequency;
}

static struct error *parse_interval(struct collect_options *options, const char *text) {
    double milliseconds = 0;
    TRY(decimal_parse(text, &milliseconds));
    if (milliseconds < 1000.0 / MAX_FREQUENCY || milliseconds > 1000)
        return error_misuse("cannot use '%s'; give from 0.01 to 1000 milliseconds", text);
    options->sampler.events.period = (uint64_t)__builtin_round(milliseconds * 1e6);
    return NULL;
}

static struct error *parse_knob(struct collect_options *options, const char *text) {
    enum {
        KNOB_INTERVAL,
        KNOB_STACKS,
        KNOB_DETAIL
    };
    static const struct choice knobs[] = {{"sampling-interval", KNOB_INTERVAL},
                                          {"enable-stack-collection", KNOB_STACKS},
                                          {"collection-detail", KNOB_DETAIL},
                                          {0}};
    static const struct choice booleans[] = {{"true", true}, {"false", false}, {0}};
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
        return parse_interval(options, text + length + 1);
    int stacks = 0;
    TRY(choice_parse(knob == KNOB_STACKS ? booleans : details, text + length + 1, &stacks));
    if (!stacks || options->sampler.call_graph == CALL_GRAPH_NONE)
        options->sampler.call_graph = stacks ? CALL_GRAPH_DWARF : CALL_GRAPH_NONE;
    return NULL;
}

static struct error *parse_duration(const char *text, uint64_t *duration) {
    TRY(duration_parse(text, duration));
    return *duration ? NULL : error_misuse("cannot use '%s'; give a time above zero", text);
}

static struct error *parse_name(const char *text, const char **name) {
    *name = text;
    return *text ? NULL : error_misuse("the name is empty; give one, or leave the option out");
}

static struct error *parse_pids(struct collect_options *options, const char *text) {
    SCOPED(memory) char *copy = NULL;
    TRY(text_copy(&copy, text));
    for (char *rest = copy; rest;) {
        uint64_t pid = 0;
        /* pidof separates its numbers with spaces, and pgrep with line breaks. */
        TRY(count_parse(strsep(&rest, ", \n"), 1, INT32_MAX, &pid));
        TRY(array_push(&options->target.pids, (uint32_t)pid));
    }
    return NULL;
}

static struct error *parse_data_limit(struct collect_options *options, const char *text) {
    double megabytes = 0;
    TRY(decimal_parse(text, &megabytes));
    options->session.data_limit =
        megabytes < 1e12 ? (uint64_t)__builtin_ceil(megabytes * MEGABYTE) : 0;
    return NULL;
}

static struct error *handle_option(void *context, int id, const char *value) {
    struct collect_options *options = context;
    int choice = 0;
    uint64_t count = 0;
    switch (id) {
    case OPTION_COLLECT:
        return analysis_parse(value, &options->sampler.events.analysis);
    case OPTION_EVENT:
        return array_push(&options->sampler.events.lists, value);
    case OPTION_FREQUENCY:
        TRY(count_parse(value, 1, MAX_FREQUENCY, &count));
        options->sampler.events.period = period_of(count);
        return NULL;
    case OPTION_DURATION_TYPE:
        TRY(choice_parse(duration_types, value, &choice));
        options->sampler.events.period = period_of((uint64_t)choice);
        return NULL;
    case OPTION_CALL_GRAPH:
        TRY(choice_parse(call_graph_names, value, &choice));
        options->sampler.call_graph = (enum call_graph)choice;
        return NULL;
    case OPTION_DEEP_STACKS:
        TRY(choice_parse(auto_or_none, value, &choice));
        options->sampler.skips_deep_stacks = choice;
        return NULL;
    case OPTION_RUNTIMES:
        TRY(choice_parse(auto_or_none, value, &choice));
        options->sampler.skips_runtimes = choice;
        return NULL;
    case OPTION_KNOB:
        return parse_knob(options, value);
    case OPTION_DURATION:
        return parse_duration(value, &options->session.duration);
    case OPTION_WORKING_DIR:
        return parse_name(value, &options->target.working_dir);
    case OPTION_TARGET_SYSTEM:
        return error_misuse("prof-collect runs on the target itself; copy it there and run: "
                            "ssh box prof-collect -p 4242 -d 30 -r - > box.tar.gz");
    case OPTION_RESULT:
        return parse_name(value, &options->output.pattern);
    case OPTION_TEMP_DIR:
        return parse_name(value, &options->output.temp_dir);
    case OPTION_BUNDLE:
        TRY(choice_parse(bundle_names, value, &choice));
        options->bundle = (enum bundle)choice;
        return NULL;
    case OPTION_KEEP_ARGUMENTS:
        options->target.keep_arguments = true;
        return NULL;
    case OPTION_LABEL:
        if (*value == '=' || !strchr(value, '='))
            return error_misuse("cannot use '%s'; write KEY=VALUE", value);
        return array_push(&options->labels, value);
    case OPTION_SEARCH_DIR:
        return array_push(&options->search_dirs, value);
    case OPTION_PID:
        return parse_pids(options, value);
    case OPTION_PROCESS:
        TRY(array_push(&options->target.process_names, NULL));
        return parse_name(
            value, &options->target.process_names.items[options->target.process_names.count - 1]);
    case OPTION_NO_CHILDREN:
        options->target.no_children = true;
        return NULL;
    case OPTION_CGROUP:
        return parse_name(value, &options->target.cgroup);
    case OPTION_SYSTEM_WIDE:
        options->system_wide = true;
        return NULL;
    case OPTION_SAMPLER:
        TRY(choice_parse(samplers, value, &choice));
        options->sampler.choice = (enum sampler_choice)choice;
        return NULL;
    case OPTION_START_PAUSED:
    case OPTION_RESUME_AFTER:
        options->sampler.start_paused = true;
        return value ? parse_duration(value, &options->session.resume_after) : NULL;
    case OPTION_DATA_LIMIT:
        return parse_data_limit(options, value);
    case OPTION_RING_BUFFER:
        return parse_duration(value, &options->session.ring_buffer);
    case OPTION_COMMAND:
        TRY(choice_parse(commands, value, &choice));
        options->control.command = (enum control_command)choice;
        return NULL;
    case OPTION_OUTPUT:
        return parse_name(value, &options->control.snapshot_name);
    default:
        return NULL;
    }
}

static const struct command_syntax syntax = {
    .program = "prof-collect",
    .introduction =
        "Usage: prof-collect [OPTIONS] [--] COMMAND [ARG...]\n"
        "       prof-collect [OPTIONS] -p PID | --target-process NAME | --cgroup PATH | -a\n"
        "       prof-collect --command WHAT -r NAME\n"
        "\n"
        "Samples a program with its threads and children, and stores a result for\n"
        "prof-finalize. Nothing is loaded into the program.\n",
    .examples = "Examples:\n"
                "  prof-collect -- ./app && prof-finalize && prof-report\n"
                "  prof-collect -r r.tar.gz -F 499 -d 30 -- python3 work.py\n"
                "  prof-collect -e cycles,instructions -- ./app\n"
                "  ssh box prof-collect -p 4242 -d 30 -r - > box.tar.gz\n"
                "  prof-collect -a --ring-buffer 1m -r box &\n"
                "  prof-collect --command snapshot -r box\n"
                "\n"
                "Exit status: the launched target's (128 + signal if it was killed); 125 for the\n"
                "collector's own failure or misuse; 126 and 127 if the target cannot be run or "
                "found.\n",
    .options = option_entries,
    .option_count = COUNT_OF(option_entries),
    .operand_ends_options = true,
    .handle = handle_option,
};

static struct error *choose_target(struct collect_options *options) {
    bool launches = options->line.operands.count && options->control.command != COMMAND_MARK;
    bool attaches = options->target.pids.count || options->target.process_names.count;
    int given = launches + attaches + !!options->target.cgroup + options->system_wide;
    if (options->control.snapshot_name && options->control.command != COMMAND_SNAPSHOT)
        return error_misuse("-o names a snapshot; name a result with -r");
    if (options->control.command)
        return given ? error_misuse("--command takes no target; name the collection with -r")
                     : NULL;
    if (given > 1)
        return error_misuse("give one target: a command, -p or --target-process, --cgroup, or -a; "
                            "-d TIME limits how long it is sampled");
    if (!given && !options->session.duration)
        return error_misuse("there is nothing to profile; write prof-collect -- COMMAND, or give "
                            "-p PID or -a");
    if (options->target.working_dir && !launches)
        return error_misuse("--app-working-dir is for a launched command; leave it out");
    if (options->target.no_children && !attaches)
        return error_misuse("--no-children is for -p and --target-process; leave it out");
    if (launches || attaches)
        options->target.kind = launches ? TARGET_LAUNCH : TARGET_ATTACH;
    else
        options->target.kind = options->target.cgroup ? TARGET_CGROUP : TARGET_SYSTEM;
    return NULL;
}

struct error *collect_options_parse(int argc, char **argv, struct collect_options *options) {
    options->sampler.events.analysis = default_analysis;
    options->session.data_limit = (uint64_t)DEFAULT_DATA_LIMIT * MEGABYTE;
    TRY(command_line_parse(&syntax, argc, argv, options, &options->line));
    options->target.command = options->control.words = options->line.operands.items;
    options->output.analysis_code = options->sampler.events.analysis->code;
    options->target.stdout_to_stderr =
        options->output.pattern && !strcmp(options->output.pattern, "-");
    return options->line.answered ? NULL : choose_target(options);
}

void collect_options_cleanup(struct collect_options *options) {
    array_cleanup(&options->sampler.events.lists);
    array_cleanup(&options->target.pids);
    array_cleanup(&options->target.process_names);
    array_cleanup(&options->labels);
    array_cleanup(&options->search_dirs);
    command_line_cleanup(&options->line);
}
