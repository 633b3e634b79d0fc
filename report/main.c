/* prof-report: finalized results in, text out. */
#include "format/support/console.h"
#include "report/request.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>

#define PROGRAM "prof-report"

enum {
    EXIT_MISUSE = 2
};

static struct error *choose_newest(text_list *results) {
    SCOPED(memory) char *path = NULL;
    TRY(result_find_newest(&path));
    console_note("using %s, the newest result", path);
    return text_list_add(results, path);
}

static struct error *refuse_overwriting(const struct report_settings *settings) {
    struct stat output;
    if (!settings->output || stat(settings->output, &output) || !S_ISREG(output.st_mode))
        return NULL;
    for (size_t i = 0; i < settings->results.count; i++) {
        struct stat input;
        if (!stat(settings->results.items[i], &input) && input.st_dev == output.st_dev &&
            input.st_ino == output.st_ino)
            return error_misuse("the report would overwrite the result %s; give -o another name",
                                settings->results.items[i]);
    }
    return NULL;
}

/* The terminal's width, or else COLUMNS, or else 0. */
static unsigned page_width(int descriptor) {
    unsigned width = terminal_width(descriptor);
    const char *variable = getenv("COLUMNS");
    uint64_t columns = 0;
    if (!width && variable)
        error_destroy(count_parse(variable, 1, UINT16_MAX, &columns));
    return width ? width : (unsigned)columns;
}

static struct error *report(const struct report_settings *settings) {
    struct query query = request_query(settings);
    SCOPED(answer) struct answer answer = {0};
    SCOPED(table) struct table table = {0};
    SCOPED(sink) struct sink sink = {0};
    TRY(query_run(&query, &settings->results, &answer));
    TRY(request_table(settings, &answer, &table));
    TRY(sink_open(&sink, settings->output));
    warning_list_print(&answer.notices.warnings, NULL);

    struct printout printout = {settings->view->name, &answer, &table, settings->style};
    printout.style.width = page_width(sink.descriptor);
    printout.style.colour = terminal_has_colour(sink.descriptor);
    TRY(settings->format->print(&printout, &sink));
    return sink_finish(&sink);
}

static struct error *run(int argc, char **argv) {
    SCOPED(report_settings) struct report_settings settings = {0};
    TRY(report_settings_parse(&settings, argc, argv));
    if (settings.answered)
        return NULL;
    console_start(PROGRAM, settings.quiet);
    if (!settings.results.count)
        TRY(choose_newest(&settings.results));
    TRY(refuse_overwriting(&settings));
    return report(&settings);
}

int main(int argc, char **argv) {
    /* These become errors of the write, so that a staged file is still removed. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    console_start(PROGRAM, false);
    SCOPED(error) struct error *error = run(argc, argv);
    if (!error || error->number == EPIPE)
        return EXIT_SUCCESS;
    console_error(error);
    return error->misuse ? EXIT_MISUSE : EXIT_FAILURE;
}
