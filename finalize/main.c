/* prof-finalize: a raw result in, a finalized result out. */
#include "finalize/finalization.h"
#include "finalize/import/import.h"
#include "finalize/settings.h"
#include "format/result/save.h"
#include "format/support/console.h"

#include <inttypes.h>
#include <signal.h>

enum {
    EXIT_MISUSE = 2
};

static void tell_outcome(const struct finalization *work, const char *name) {
    for (size_t i = 0; i < work->warnings.count; i++)
        warning_print(&work->warnings.items[i]);
    const struct profile_event *event =
        &work->profile.events.items[profile_main_event(&work->profile)];
    SCOPED(buffer) struct buffer text = {0};
    if (event->samples)
        buffer_printf(&text, ", %.1f%% with complete stacks, %.1f%% named",
                      100 * (double)event->complete_samples / (double)event->samples,
                      100 * (double)event->resolved_samples / (double)event->samples);
    if (strcmp(name, "-") != 0) {
        buffer_put_text(&text, "; next: prof-report ");
        text_put_shell_word(&text, name);
    }
    console_note("%" PRIu64 " sample%s%s", event->samples, plural(event->samples),
                 buffer_text(&text));
}

/* `destination` is NULL for in place, and `name` is what messages call the input. */
static struct error *finalize_result(const struct settings *settings, struct locator *locator,
                                     const char *path, const char *name, const char *destination) {
    SCOPED(result) struct result *result = NULL;
    TRY(result_open(path, NEED_EVERYTHING, &result));
    if (result_is_collecting(result))
        return error_new(
            "%s is still being collected; wait, or use prof-collect --command snapshot "
            "or stop",
            name);
    TRY(result_check_destination(result, destination));

    SCOPED(finalization) struct finalization work = {.result = result, .jobs = settings->jobs};
    TRY(error_context(finalization_run(&work, locator), "cannot finalize %s", name));
    const char *outcome = destination ? destination : result_path(result);
    console_progress("writing", outcome, 1, 1);
    SCOPED(buffer) struct buffer profile = {0};
    TRY(profile_encode(&work.profile, &profile));
    TRY(result_save(result, destination, buffer_bytes(&profile)));
    tell_outcome(&work, outcome);
    return NULL;
}

static struct error *finalize(const struct settings *settings, struct locator *locator,
                              const char *path) {
    if (!settings->output && !strcmp(path, "-"))
        return error_misuse("standard input cannot be finalized in place; name an output with -o");
    SCOPED(import) struct import import = {0};
    TRY(import_if_perf_data(path, &import));
    if (!import.staged.path)
        return finalize_result(settings, locator, path, path, settings->output);
    SCOPED(memory) char *destination = NULL;
    TRY(settings->output ? text_copy(&destination, settings->output)
                         : import_default_name(path, &destination));
    return finalize_result(settings, locator, import.staged.path, path, destination);
}

/* Prints the error, if there is one, and gives the exit status for it. */
static int conclude(struct error *error) {
    console_clear_status();
    if (!error)
        return EXIT_SUCCESS;
    console_error(error);
    int status = error->misuse ? EXIT_MISUSE : EXIT_FAILURE;
    error_destroy(error);
    return status;
}

int main(int argc, char **argv) {
    /* These are to show as failed writes, which leave nothing half made. */
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    SCOPED(settings) struct settings settings = {0};
    struct error *error = settings_parse(argc, argv, &settings);
    console_start("prof-finalize", settings.line.quiet);
    SCOPED(locator) struct locator *locator = NULL;
    if (!error && !settings.line.answered)
        error = locator_create(&settings.locator, &locator);
    if (error || settings.line.answered)
        return conclude(error);
    if (settings.result_was_chosen)
        console_note("using the newest result, %s", settings.results.items[0]);

    int worst = EXIT_SUCCESS;
    for (size_t i = 0; i < settings.results.count; i++) {
        int status = conclude(finalize(&settings, locator, settings.results.items[i]));
        worst = status > worst ? status : worst;
    }
    return worst;
}
