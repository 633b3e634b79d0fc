#include "collect/session.h"

#include "collect/clock.h"
#include "collect/output/description.h"
#include "collect/watch.h"
#include "format/coverage.h"
#include "format/support/console.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

/* How long a target has between SIGTERM and SIGKILL. */
static const uint64_t termination_grace = 10 * NANOSECONDS_PER_SECOND;
/* How long the result waits for the exit status of a target that has been passed a signal. */
static const uint64_t signal_grace = NANOSECONDS_PER_SECOND;

static const struct choice end_reasons[] = {{"exit", END_EXIT},
                                            {"duration", END_DURATION},
                                            {"signal", END_SIGNAL},
                                            {"failure", END_FAILURE},
                                            {0}};

static void close_sampler(struct session *session) {
    if (session->sampler)
        session->sampler->type->destroy(session->sampler);
    session->sampler = NULL;
}

static void session_cleanup(struct session *session) {
    close_sampler(session);
    recording_cleanup(&session->recording);
    manifest_cleanup(&session->manifest);
    output_cleanup(&session->output);
    target_cleanup(&session->target);
    signals_cleanup(&session->signals);
}

/* These are the collector's own limits. The target was forked before, and keeps its own. */
static void raise_own_limits(void) {
    static const int limits[] = {RLIMIT_NOFILE, RLIMIT_MEMLOCK};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct rlimit limit;
        if (!getrlimit(limits[i], &limit))
            (void)setrlimit(limits[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
}

static struct error *open_sampler(struct session *session) {
    const struct sampler_type *type = &perf_sampler;
    TRY(type->open(session->settings, &session->target, &session->manifest, &session->sampler));
    return text_copy(&session->manifest.sampling.sampler, type->name);
}

static struct error *start(struct session *session, int *exit_status) {
    struct recording *recording = &session->recording;
    TRY(description_fill(session->settings, &session->manifest));
    TRY(target_describe(&session->target, &session->manifest));
    TRY(open_sampler(session));
    TRY(recording_open(recording, &session->manifest, &session->target, session->output.directory));
    recording_begin(recording);
    TRY(output_write_manifest(&session->output, &session->manifest));
    TRY(recording_read_meter(recording));
    recording->usage = (struct trace_usage){0};
    recording->sampling = true;
    TRY(session->sampler->type->start(session->sampler, recording));
    return launch_release(&session->target.launch, exit_status);
}

static bool ends_target(enum end_reason reason) {
    return reason == END_DURATION;
}

static struct error *note_survivors(struct session *session) {
    uint64_t count = 0;
    size_t position = 0;
    struct proc_status status;
    for (const struct live_process *process;
         (process = map_next_pointer(&session->recording.tracker.processes, &position));)
        count += tracker_is_alive(process) &&
                 proc_read_status((uint32_t)process->record.pid, &status) && !status.exiting;
    if (!count)
        return NULL;
    return warning_add(&session->manifest.warnings, "left-running", 0,
                       "the target left %" PRIu64 " process%s running, and sampling ended with the "
                       "target; keep a daemon in the foreground, or attach to it with -p",
                       count, count == 1 ? "" : "es");
}

/* Gets all that was sampled onto the disk. */
static struct error *stop(struct session *session) {
    struct recording *recording = &session->recording;
    struct error *error = session->sampler->type->stop(session->sampler, recording);
    error = error_first(error, recording_read_meter(recording));
    if (session->end == END_EXIT)
        error = error_first(error, note_survivors(session));
    if (ends_target(session->end))
        launch_signal(&session->target.launch, SIGTERM);
    close_sampler(session);
    return error_first(error, recording_settle(recording));
}

static void await_target(struct session *session, uint64_t stopped) {
    if (session->end == END_SIGNAL)
        watch_target(session, stopped + signal_grace);
    if (ends_target(session->end) && !watch_target(session, stopped + termination_grace)) {
        launch_signal(&session->target.launch, SIGKILL);
        watch_target(session, clock_now() + termination_grace);
    }
}

static struct error *write_ending(struct session *session, const struct error *failure) {
    struct manifest *manifest = &session->manifest;
    const struct launch *launch = &session->target.launch;
    manifest->state = failure ? STATE_INTERRUPTED : STATE_COMPLETE;
    if (failure)
        TRY(warning_add(&manifest->warnings, "collection-failed", 1,
                        "the collection ended early: %s", failure->message));
    TRY(text_copy(&manifest->end.reason,
                  choice_name(end_reasons, failure ? END_FAILURE : (int)session->end)));
    if (launch->ended) {
        manifest->end.has_exit_status = true;
        manifest->end.exit_status = (uint64_t)launch_exit_status(launch);
        manifest->end.signal =
            WIFSIGNALED(launch->wait_status) ? (uint64_t)WTERMSIG(launch->wait_status) : 0;
    }
    store_describe(session->recording.store, manifest);
    return output_write_manifest(&session->output, manifest);
}

static struct error *tell_outcome(const struct session *session) {
    const struct recording *recording = &session->recording;
    struct coverage coverage = {&session->manifest, recording->total, recording->recorder.samples,
                                recording->sampled_time};
    SCOPED(warning_list) warning_list warnings = {0};
    TRY(warning_add_copies(&warnings, &session->manifest.warnings));
    TRY(coverage_explain(&coverage, &warnings));
    warning_list_rank(&warnings);
    for (size_t i = 0; i < warnings.count; i++)
        warning_print(&warnings.items[i]);

    SCOPED(buffer) struct buffer place = {0};
    if (strcmp(session->output.name, "-") != 0) {
        buffer_put_text(&place, "; next: prof-finalize ");
        text_put_shell_word(&place, session->output.name);
    }
    console_note("%" PRIu64 " sample%s in %s%s", coverage.samples, plural(coverage.samples),
                 duration_phrase(recording->total.end).text, buffer_text(&place));
    return NULL;
}

static struct error *finish(struct session *session, struct error *cause) {
    uint64_t stopped = clock_now();
    SCOPED(error) struct error *failure = error_first(cause, stop(session));
    await_target(session, stopped);
    struct error *late = write_ending(session, failure);
    if (failure || late)
        return error_advise(error_first(TAKE(failure), late), "what was recorded is kept in %s",
                            session->output.directory);
    TRY(output_finish(&session->output));
    return tell_outcome(session);
}

struct error *session_run(const struct settings *settings, int *exit_status) {
    *exit_status = EXIT_COLLECTOR_FAILED;
    SCOPED(session) struct session session = {.settings = settings};
    TRY(target_open(settings, &session.target));
    TRY(signals_open(&session.signals, session.target.launch.pid));
    raise_own_limits();
    TRY(output_claim(settings, settings->result_name, &session.output));
    struct error *error = start(&session, exit_status);
    if (error) {
        recording_cleanup(&session.recording);
        output_discard(&session.output);
        return error;
    }

    error = finish(&session, watch_sampling(&session));
    /* The target may run on for long, so a failure is told now. */
    if (error)
        console_error(error);
    bool failed = error;
    error_destroy(error);
    recording_cleanup(&session.recording);
    descriptor_cleanup(&session.output.lock);
    if (!ends_target(session.end))
        watch_target(&session, 0);
    if (!failed)
        *exit_status = ends_target(session.end) ? 0 : launch_exit_status(&session.target.launch);
    return NULL;
}
