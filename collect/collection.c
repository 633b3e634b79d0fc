#include "collect/collection.h"

#include "collect/system/clock.h"
#include "collect/system/host.h"
#include "collect/system/perf_event.h"
#include "collect/system/priority.h"
#include "format/events/coverage.h"
#include "format/support/console.h"
#include "format/support/file.h"
#include "format/support/values.h"
#include "format/support/version.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>

/* How long a target has between SIGTERM and SIGKILL. */
static const uint64_t termination_grace = 10 * NANOSECONDS_PER_SECOND;
/* After a signal ends the collection, how long the result waits for the target's exit status. */
static const uint64_t signal_grace = NANOSECONDS_PER_SECOND;
/* How long the result then waits for a JVM, which writes its JIT map as it exits. */
static const uint64_t jvm_grace = 60 * NANOSECONDS_PER_SECOND;
static const uint64_t jvm_check_interval = 100 * NANOSECONDS_PER_MILLISECOND;

/* As the manifest spells them. */
static const struct choice end_reasons[] = {
    {"exit", END_EXIT},       {"duration", END_DURATION},
    {"signal", END_SIGNAL},   {"stop", END_STOP},
    {"detach", END_DETACH},   {"data-limit", END_DATA_LIMIT},
    {"failure", END_FAILURE}, {0}};

/* What belongs to one result. */
struct open_result {
    struct output output;
    struct manifest manifest;
    size_t announced_warnings; /* the manifest's first warnings, which were printed at the start */
};

struct collection {
    const struct collect_options *options;
    struct target target;
    struct sampler *sampler;
    struct recording *recording;
    struct open_result result;
    struct session *session;
    struct session_end end;
};

static void collection_cleanup(struct collection *collection) {
    session_destroy(TAKE(collection->session), NULL);
    sampler_destroy(TAKE(collection->sampler));
    recording_destroy(TAKE(collection->recording));
    manifest_cleanup(&collection->result.manifest);
    output_cleanup(&collection->result.output);
    target_cleanup(&collection->target);
}

/* ---- Starting */

/* The target was forked before this, and keeps the limits that it inherited. */
static void raise_own_limits(void) {
    static const unsigned limits[] = {RLIMIT_NOFILE, RLIMIT_MEMLOCK};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct rlimit limit;
        if (!getrlimit(limits[i], &limit))
            (void)setrlimit(limits[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
}

static struct error *describe_options(const struct collect_options *options,
                                      struct manifest *manifest) {
    TRY(text_copy(&manifest->writer, "prof-collect " PROF_VERSION));
    TRY(text_copy(&manifest->analysis, options->sampler.events.analysis->name));
    manifest->sampling.call_graph = options->sampler.call_graph;
    manifest->sampling.bundle = options->bundle;
    manifest->sampling.lists_returns = true;
    manifest->sampling.keep_nanoseconds = options->session.ring_buffer;
    for (size_t i = 0; i < options->labels.count; i++) {
        const char *label = options->labels.items[i];
        size_t length = strcspn(label, "=");
        SCOPED(memory) char *key = NULL;
        TRY(text_format(&key, "%.*s", (int)length, label));
        TRY(manifest_set_label(manifest, key, label + length + 1));
    }
    for (size_t i = 0; i < options->search_dirs.count; i++) {
        /* A folder that is not here may be meant for the machine that finalizes. */
        SCOPED(memory) char *absolute = NULL;
        TRY(path_resolve(options->search_dirs.items[i], &absolute));
        TRY(text_list_add(&manifest->search_dirs,
                          absolute ? absolute : options->search_dirs.items[i]));
    }
    return NULL;
}

/* Prints the warnings so far, and says what is sampled. For a launched target that is sampled at
 * once, the latter is left out, since the target has output of its own. */
static void announce(const struct collection *collection) {
    const warning_list *warnings = &collection->result.manifest.warnings;
    for (size_t i = 0; i < warnings->count; i++)
        warning_print(&warnings->items[i]);
    if (collection->target.kind == TARGET_LAUNCH && !collection->options->sampler.start_paused)
        return;
    SCOPED(buffer) struct buffer target = {0};
    manifest_describe_target(&collection->result.manifest, &target);
    const struct output *output = &collection->result.output;
    console_note("%s %s into %s",
                 recording_is_sampling(collection->recording) ? "sampling" : "paused; will sample",
                 buffer_text(&target), output->piped ? output->directory : output->name);
}

static struct error *start(struct collection *collection, int *exit_status) {
    const struct collect_options *options = collection->options;
    struct target *target = &collection->target;
    struct manifest *manifest = &collection->result.manifest;
    const struct output *output = &collection->result.output;
    bool paused = options->sampler.start_paused;
    TRY(describe_options(options, manifest));
    TRY(host_describe(manifest));
    TRY(target_describe(target, manifest));
    TRY(sampler_open(&options->sampler, target, manifest, &collection->sampler));
    TRY(recording_create(manifest, target, output->directory, &collection->recording));
    struct recording *recording = collection->recording;
    if (!options->sampler.skips_runtimes && options->sampler.call_graph == CALL_GRAPH_DWARF)
        TRY(recording_read_runtimes(recording));
    struct session_stages stages = {target, collection->sampler, recording, output};
    TRY(session_create(&options->session, stages, paused, &collection->session));
    TRY(recording_begin(recording, paused));
    TRY(output_write_manifest(output, manifest));
    TRY(sampler_start(collection->sampler, recording));
    priority_raise();
    TRY(target_release(target, exit_status));
    announce(collection);
    collection->result.announced_warnings = manifest->warnings.count;
    return NULL;
}

/* ---- Ending the target */

/* True if the collector ends a launched target when sampling ends for this reason. */
static bool ends_target(enum end_reason reason) {
    return reason == END_DURATION || reason == END_STOP;
}

/* Waits for a target that was sent SIGTERM at `signalled`, and kills it if it takes too long. */
static void await_or_kill(struct target *target, uint64_t signalled) {
    if (target_await_exit(target, signalled + termination_grace))
        return;
    target_kill(target, SIGKILL);
    target_await_exit(target, clock_now() + termination_grace);
}

/* Waits until every JVM has exited and so written its map, or until a deadline.
 * `deadline_after_target` applies once the target itself has ended. */
static void await_jvms(struct collection *collection, uint64_t deadline,
                       uint64_t deadline_after_target) {
    struct target *target = &collection->target;
    while (recording_next_awaited_jvm(collection->recording, &(size_t){0}) &&
           clock_now() < (target_has_ended(target) ? deadline_after_target : deadline))
        target_await_signal(target, clock_now() + jvm_check_interval);
}

/* Sends SIGTERM to the JVMs that outlive the target. A script that started a JVM ends without
 * passing the signal on, and the JVM would write no map. */
static void end_remaining_jvms(struct collection *collection) {
    size_t position = 0;
    for (uint32_t pid; (pid = recording_next_awaited_jvm(collection->recording, &position));)
        (void)kill((pid_t)pid, SIGTERM);
    uint64_t deadline = clock_now() + termination_grace;
    await_jvms(collection, deadline, deadline);
}

/* If a launched target has been signalled to end, waits for it, so that the result gets its exit
 * status and the names of its JIT code. `stopped` is when sampling ended. */
static void await_ending_target(struct collection *collection, uint64_t stopped) {
    if (collection->target.kind != TARGET_LAUNCH)
        return;
    if (collection->end.reason == END_SIGNAL) {
        target_await_exit(&collection->target, stopped + signal_grace);
        await_jvms(collection, stopped + jvm_grace, stopped + termination_grace);
    } else if (ends_target(collection->end.reason)) {
        await_or_kill(&collection->target, stopped);
        end_remaining_jvms(collection);
    }
}

/* Once the result is finished, waits for a launched target that runs on, and returns the
 * collector's exit status. --duration holds for the target even if recording has ended sooner. */
static int await_exit_status(struct collection *collection) {
    struct target *target = &collection->target;
    enum end_reason reason = collection->end.reason;
    if (target->kind != TARGET_LAUNCH || ends_target(reason) || reason == END_DETACH)
        return 0;
    if (target_await_exit(target, collection->end.deadline))
        return target_exit_status(target);
    target_kill(target, SIGTERM);
    await_or_kill(target, clock_now());
    return 0;
}

/* ---- Finishing the result */

static struct error *warn_of_survivors(struct collection *collection) {
    uint64_t count = 0;
    size_t position = 0;
    struct proc_stat status;
    for (const struct tracked_process *process;
         (process =
              map_next_pointer(&recording_tracker(collection->recording)->processes, &position));)
        count += tracker_is_alive(process) &&
                 proc_read_stat((uint32_t)process->record.pid, &status) && !status.exiting;
    if (!count)
        return NULL;
    return warning_add(&collection->result.manifest.warnings, "left-running", 0,
                       "the target left %" PRIu64 " process%s running, and sampling ended with the "
                       "target; keep a daemon in the foreground, or attach to it with -p",
                       count, count == 1 ? "" : "es");
}

/* Stops sampling, and gets all that was sampled onto the disk. */
static struct error *stop(struct collection *collection) {
    console_clear_status();
    struct error *error = sampler_stop(collection->sampler);
    priority_restore();
    error = error_first(error, sampler_flush(collection->sampler, true));
    if (collection->end.reason == END_EXIT)
        error = error_first(error, warn_of_survivors(collection));
    sampler_destroy(TAKE(collection->sampler));
    if (ends_target(collection->end.reason))
        target_kill(&collection->target, SIGTERM);
    return error_first(error, recording_finish(collection->recording));
}

static struct error *write_last_manifest(struct collection *collection,
                                         const struct error *failure) {
    struct manifest *manifest = &collection->result.manifest;
    manifest->state = failure ? STATE_INTERRUPTED : STATE_COMPLETE;
    if (failure)
        TRY(warning_add(&manifest->warnings, "collection-failed", 1,
                        "the collection ended early: %s", failure->message));
    enum end_reason reason =
        collection->end.reached_data_limit ? END_DATA_LIMIT : collection->end.reason;
    TRY(text_copy(&manifest->end.reason,
                  choice_name(end_reasons, failure ? END_FAILURE : (int)reason)));
    target_describe_exit(&collection->target, manifest);
    recording_describe_files(collection->recording, manifest);
    return output_write_manifest(&collection->result.output, manifest);
}

static struct error *print_summary(const struct collection *collection) {
    struct recording_progress progress = recording_progress(collection->recording);
    struct coverage coverage = {&collection->result.manifest, progress.usage,
                                progress.sampler_samples, progress.sampled_time};
    SCOPED(warning_list) warning_list warnings = {0};
    warning_list later = collection->result.manifest.warnings;
    later.items += later.count ? collection->result.announced_warnings : 0;
    later.count -= collection->result.announced_warnings;
    TRY(warning_add_copies(&warnings, &later));
    TRY(coverage_explain(&coverage, &warnings));
    warning_list_rank(&warnings);
    for (size_t i = 0; i < warnings.count; i++)
        warning_print(&warnings.items[i]);
    /* A shell would report the target's death by a signal, but it sees only our exit status. */
    int signal = (int)collection->result.manifest.end.signal;
    if (signal && collection->end.reason == END_EXIT)
        console_note("the target was killed by signal %d (%s)", signal, strsignal(signal));

    SCOPED(buffer) struct buffer next_step = {0};
    if (!collection->result.output.piped) {
        buffer_put_text(&next_step, "; next: prof-finalize ");
        text_put_shell_word(&next_step, collection->result.output.name);
    }
    uint64_t dropped = collection->result.manifest.end.first_sample;
    uint64_t kept = progress.samples - dropped;
    console_note("%" PRIu64 " sample%s %s %s%s", kept, plural(kept),
                 dropped ? "from the end of" : "in", duration_phrase(progress.usage.end).text,
                 buffer_text(&next_step));
    return NULL;
}

/* `cause` is the error that ended the session, or NULL. It is taken over. */
static struct error *finish(struct collection *collection, struct error *cause) {
    uint64_t stopped = clock_now();
    SCOPED(error) struct error *failure = error_first(cause, stop(collection));
    await_ending_target(collection, stopped);
    if (!failure)
        failure = recording_reread_jit_maps(collection->recording);
    struct output *output = &collection->result.output;
    struct error *manifest_error = write_last_manifest(collection, failure);
    /* Pack even after a failure, since the tarball may go to a pipe or to another disk. */
    recording_close_files(collection->recording);
    struct error *pack_error = output_finish(output);
    if (!failure && !manifest_error && !pack_error)
        return print_summary(collection);
    const char *destination = output->piped ? "the tarball on standard output" : output->name;
    return error_advise(error_first(error_first(TAKE(failure), manifest_error), pack_error),
                        "what was recorded is kept in %s",
                        pack_error ? output->directory : destination);
}

struct error *collection_run(const struct collect_options *options, int *exit_status) {
    *exit_status = EXIT_COLLECTOR_FAILED;
    SCOPED(collection) struct collection collection = {options};
    struct output *output = &collection.result.output;
    TRY(perf_event_check_kernel());
    TRY(target_open(&options->target, &collection.target));
    raise_own_limits();
    TRY(output_open(&options->output, output));
    struct error *error = start(&collection, exit_status);
    if (error) {
        priority_restore();
        /* Removing the result takes descriptors, and the sampler may hold the last. */
        sampler_destroy(TAKE(collection.sampler));
        session_destroy(TAKE(collection.session), NULL);
        output_discard(output);
        return error;
    }

    error = session_run(collection.session, &collection.end);
    SCOPED(error) struct error *failure = finish(&collection, error);
    /* The target may run on for long, so report a failure and let go of the result first. */
    if (failure)
        console_error(failure);
    descriptor_cleanup(&output->descriptor);
    session_destroy(TAKE(collection.session), failure);
    /* NFS keeps the name of the socket for as long as a command such as stop is connected. */
    SCOPED(error) struct error *leftover = output_remove_leftover(output);
    if (leftover)
        console_warning("%s; the tarball is whole, so remove that once nothing has it open",
                        leftover->message);
    recording_destroy(TAKE(collection.recording));
    int status = await_exit_status(&collection);
    if (!failure)
        *exit_status = status;
    return NULL;
}
