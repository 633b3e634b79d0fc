#include "collect/session/session.h"

#include "collect/control/control.h"
#include "collect/session/status_line.h"
#include "collect/system/clock.h"
#include "format/support/console.h"
#include "format/support/values.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/socket.h>

/* Just under a second, so that a killed collector loses at most a second of samples. */
static const uint64_t max_flush_interval = 950 * NANOSECONDS_PER_MILLISECOND;
/* How often the loop checks on the target and on background work, if nothing else wakes it. */
static const uint64_t idle_interval = 100 * NANOSECONDS_PER_MILLISECOND;
/* How often the loop checks on a control command that is under way, which no descriptor wakes it
 * for. */
static const uint64_t busy_interval = 5 * NANOSECONDS_PER_MILLISECOND;
/* On a busy machine something is always being bundled, so each phase of a snapshot waits only this
 * long. */
static const uint64_t snapshot_timeout = 5 * NANOSECONDS_PER_SECOND;

/* The first positions among the polled descriptors. The sampler's follow. */
enum {
    POLLED_SIGNALS,
    POLLED_CONTROL,
    POLLED_STDOUT /* for its hangup, if the result is piped */
};

/* A snapshot goes through these phases in order, while sampling goes on. */
enum snapshot_phase {
    SNAPSHOT_NONE,
    SNAPSHOT_BUNDLING, /* waiting for the files and names that the samples so far need */
    SNAPSHOT_WRITING,  /* waiting for the chunk that describes those files to be on the disk */
    SNAPSHOT_COPYING,  /* the client is copying, so the flight recorder may delete nothing */
};

/* Times are on clock_now(). */
struct session {
    struct session_options options;
    struct target *target;
    struct sampler *sampler;
    struct recording *recording;
    const struct output *output;

    ARRAY(struct pollfd) descriptors;
    uint64_t resume_time; /* of --resume-after; 0 if no resumption is due */
    uint64_t flush_interval;
    uint64_t next_flush;
    uint64_t next_target_check;
    size_t stored_warnings; /* the manifest on the disk has at least this many */
    struct status_line status_line;
    struct session_end end;

    struct control_server server;
    ARRAY(int) waiting_for_end; /* connections that asked to stop or detach */
    struct {
        enum snapshot_phase phase;
        int client;        /* its connection, unless the phase is SNAPSHOT_NONE */
        uint64_t deadline; /* of the present phase */
        uint64_t chunks;   /* how many must be on the disk before the client may copy */
    } snapshot;
};

struct error *session_create(const struct session_options *options, struct session_stages stages,
                             bool starts_paused, struct session **session) {
    TRY_ALLOCATE(*session, 1);
    **session =
        (struct session){*options, stages.target, stages.sampler, stages.recording, stages.output};
    SCOPED(error)
    struct error *error = control_server_open(&(*session)->server, stages.output->descriptor);
    error = error_advise(error, "for --command to work, collect on another file system");
    if (error && starts_paused && !options->resume_after)
        return TAKE(error);
    if (error)
        console_warning("%s", error->message);
    return NULL;
}

void session_destroy(struct session *session, const struct error *failure) {
    if (!session)
        return;
    control_server_cleanup(&session->server);
    for (size_t i = 0; i < session->waiting_for_end.count; i++) {
        control_reply(session->waiting_for_end.items[i], !failure,
                      bytes_of_text(failure ? failure->message : ""));
        descriptor_cleanup(&session->waiting_for_end.items[i]);
    }
    if (session->snapshot.phase)
        descriptor_cleanup(&session->snapshot.client);
    array_cleanup(&session->waiting_for_end);
    array_cleanup(&session->descriptors);
    free(session);
}

/* Sends the current chunk to the disk. For `all`, see sampler_flush(). */
static struct error *flush(struct session *session, bool all) {
    TRY(sampler_flush(session->sampler, all));
    return recording_flush(session->recording);
}

/* ---- Control commands. None of them holds up sampling. */

static void describe_status(const struct session *session, struct buffer *out) {
    const struct recording *recording = session->recording;
    struct recording_progress progress = recording_progress(recording);
    SCOPED(buffer) struct buffer target = {0};
    manifest_describe_target(recording_manifest(recording), &target);
    buffer_printf(out,
                  "state: %s\ntarget: ", recording_is_sampling(recording) ? "running" : "paused");
    text_put_printable(out, buffer_text(&target));
    buffer_printf(out,
                  "\nsampler: %s\ncollector_pid: %d\nelapsed_seconds: %.3f\nsamples: %" PRIu64
                  "\nlost_samples: %" PRIu64 "\nbytes: %" PRIu64 "\n",
                  session->sampler->backend->name, getpid(),
                  (double)recording_time(recording, clock_now()) / 1e9, progress.samples,
                  progress.lost_samples, progress.bytes);
}

static struct error *begin_snapshot(struct session *session, int *connection) {
    session->snapshot.phase = SNAPSHOT_BUNDLING;
    session->snapshot.client = descriptor_take(connection);
    session->snapshot.deadline = clock_now() + snapshot_timeout;
    recording_hold_files(session->recording, true);
    recording_set_names_urgent(session->recording, true);
    return flush(session, true);
}

static struct error *send_snapshot_manifest(const struct session *session, int client) {
    /* A shallow copy, in which only the state and the end differ. */
    struct manifest manifest = *recording_manifest(session->recording);
    SCOPED(memory) char *reason = NULL;
    TRY(text_copy(&reason, "snapshot"));
    manifest.state = STATE_COMPLETE;
    manifest.end.reason = reason;
    recording_describe_files(session->recording, &manifest);
    SCOPED(buffer) struct buffer text = {0};
    SCOPED(buffer) struct buffer reply = {0};
    TRY(manifest_encode(&manifest, &text));
    buffer_printf(&reply, "%" PRIu64 "\n%s", manifest.end.chunks, buffer_text(&text));
    TRY(buffer_check(&reply));
    control_reply(client, true, buffer_bytes(&reply));
    return NULL;
}

static struct error *advance_snapshot(struct session *session) {
    struct recording *recording = session->recording;
    if (session->snapshot.phase == SNAPSHOT_BUNDLING &&
        (!recording_progress(recording).is_bundling || clock_now() > session->snapshot.deadline)) {
        TRY(flush(session, true));
        session->snapshot.phase = SNAPSHOT_WRITING;
        session->snapshot.chunks = recording_progress(recording).flushed_chunks;
        session->snapshot.deadline = clock_now() + snapshot_timeout;
    }
    /* The kernel and JIT names of the last samples are looked up after their chunk is written. */
    struct recording_progress progress = recording_progress(recording);
    bool has_names = !progress.is_finding_names && !progress.is_writing;
    if (session->snapshot.phase == SNAPSHOT_WRITING &&
        (has_names || clock_now() > session->snapshot.deadline) &&
        progress.stored_chunks >= session->snapshot.chunks) {
        TRY(send_snapshot_manifest(session, session->snapshot.client));
        session->snapshot.phase = SNAPSHOT_COPYING;
        recording_set_names_urgent(recording, false);
    }
    /* The client closes the connection when it has its copy. */
    char byte = 0;
    if (session->snapshot.phase == SNAPSHOT_COPYING &&
        (recv(session->snapshot.client, &byte, 1, MSG_DONTWAIT) >= 0 || errno != EAGAIN)) {
        descriptor_cleanup(&session->snapshot.client);
        session->snapshot.phase = SNAPSHOT_NONE;
        recording_hold_files(recording, false);
    }
    return NULL;
}

static struct error *run_command(struct session *session, const struct control_request *request) {
    SCOPED(descriptor) int connection = request->connection;
    SCOPED(buffer) struct buffer reply = {0};
    const char *refusal = NULL;
    switch (request->command) {
    case COMMAND_PAUSE:
    case COMMAND_RESUME:
        if (session->end.reached_data_limit) {
            refusal = "recording has ended at the data limit; use stop or detach";
            break;
        }
        session->resume_time = 0;
        TRY(sampler_set_paused(session->sampler, request->command == COMMAND_PAUSE));
        break;
    case COMMAND_MARK:
        recording_add_marker(session->recording, MARKER_MARK, request->text);
        break;
    case COMMAND_STATUS:
        describe_status(session, &reply);
        break;
    case COMMAND_SNAPSHOT:
        if (!session->snapshot.phase)
            return begin_snapshot(session, &connection);
        refusal = "another snapshot is being made; try again when that is done";
        break;
    case COMMAND_STOP:
    case COMMAND_DETACH:
        if (!session->end.reason)
            session->end.reason = request->command == COMMAND_STOP ? END_STOP : END_DETACH;
        TRY(array_push(&session->waiting_for_end, connection));
        descriptor_take(&connection);
        return NULL;
    default:
        refusal = "its collector does not know this command; use the same prof-collect for both";
    }
    control_reply(connection, !refusal, refusal ? bytes_of_text(refusal) : buffer_bytes(&reply));
    return NULL;
}

static struct error *serve_commands(struct session *session, bool listener_is_ready) {
    struct control_server *server = &session->server;
    TRY(advance_snapshot(session));
    struct control_request request;
    if (listener_is_ready || server->pending.count)
        while (control_server_next(server, &request))
            TRY(run_command(session, &request));
    return NULL;
}

/* ---- The loop */

/* True while a launched JVM has yet to write its JIT map, which it does as it exits. An
 * attached target does not end with the collection, so its exit is never waited for. */
static bool awaits_jvm(const struct session *session) {
    return session->target->launch.pid &&
           recording_next_awaited_jvm(session->recording, &(size_t){0});
}

static struct error *check_data_limit(struct session *session) {
    const struct session_options *options = &session->options;
    struct recording *recording = session->recording;
    if (session->end.reached_data_limit || !options->data_limit ||
        recording_progress(recording).bytes < options->data_limit)
        return NULL;
    session->end.reached_data_limit = true;
    TRY(warning_add(&recording_manifest(recording)->warnings, "data-limit", 0,
                    "recording ended after %s, at the limit of %s, while the target ran on; raise "
                    "--data-limit, lower -F, or %s --ring-buffer",
                    duration_phrase(recording_time(recording, clock_now())).text,
                    size_phrase(options->data_limit).text,
                    options->ring_buffer ? "shorten" : "use"));
    if (!awaits_jvm(session))
        return NULL;
    console_note("the data limit is reached; the result stays open until the JVM exits and writes "
                 "its map of names");
    session->resume_time = 0;
    return sampler_set_paused(session->sampler, true);
}

static enum end_reason find_reason_to_end(struct session *session) {
    bool signal_came = session->descriptors.items[POLLED_SIGNALS].revents;
    uint64_t now = clock_now();
    if (signal_came || now >= session->next_target_check) {
        session->next_target_check = now + idle_interval;
        if (target_forward_signals(session->target))
            return END_SIGNAL;
        if (target_has_ended(session->target))
            return END_EXIT;
    }
    if (session->end.reached_data_limit && !awaits_jvm(session))
        return END_DATA_LIMIT;
    return now >= session->end.deadline ? END_DURATION : END_NOT_YET;
}

/* Flushes, and rewrites the manifest if it has new warnings, so that the result has them even if
 * the collector is killed. */
static struct error *flush_periodically(struct session *session) {
    session->next_flush = clock_now() + session->flush_interval;
    TRY(flush(session, false));
    if (session->stored_warnings == recording_manifest(session->recording)->warnings.count)
        return NULL;
    session->stored_warnings = recording_manifest(session->recording)->warnings.count;
    return output_write_manifest(session->output, recording_manifest(session->recording));
}

static struct error *add_descriptor(struct session *session, int descriptor, short events) {
    return array_push(&session->descriptors, (struct pollfd){descriptor, events, 0});
}

static struct error *list_descriptors(struct session *session) {
    session->descriptors.count = 0;
    TRY(add_descriptor(session, target_signal_descriptor(session->target), POLLIN));
    TRY(add_descriptor(session, session->server.listener, POLLIN));
    TRY(add_descriptor(session, session->output->piped ? STDOUT_FILENO : -1, 0));
    for (size_t i = 0; i < session->sampler->descriptors.count; i++)
        TRY(add_descriptor(session, session->sampler->descriptors.items[i], POLLIN));
    return NULL;
}

static void wait_for_descriptors(struct session *session, uint64_t deadline) {
    static_assert(POLLED_SIGNALS == 0, "the signalfd is left out by skipping the first");
    struct pollfd *descriptors = session->descriptors.items;
    size_t skipped = session->sampler->samples_send_signals;
    clock_poll_until(descriptors + skipped, session->descriptors.count - skipped, deadline);
    if (skipped)
        clock_poll_until(descriptors, skipped, 0);
}

static struct error *iterate(struct session *session) {
    TRY(list_descriptors(session));
    uint64_t wake =
        MIN(MIN(session->next_flush, session->next_target_check), session->end.deadline);
    if (session->resume_time)
        wake = MIN(wake, session->resume_time);
    if (session->sampler->next_drain)
        wake = MIN(wake, session->sampler->next_drain);
    if (session->snapshot.phase || session->server.pending.count)
        wake = MIN(wake, clock_now() + busy_interval);
    if (recording_is_finding_runtimes(session->recording))
        wake = MIN(wake, clock_now() + busy_interval);
    wait_for_descriptors(session, wake);

    /* A runtime that is recognized now still gives frames to the samples in the rings. */
    TRY(recording_is_finding_runtimes(session->recording) ? recording_poll(session->recording)
                                                          : NULL);
    TRY(sampler_drain(session->sampler));
    TRY(recording_poll(session->recording));
    /* When ssh is cut off no signal comes, and a collection without -d would never end. */
    if (session->descriptors.items[POLLED_STDOUT].revents)
        return error_new("nothing reads standard output any more");
    if (session->resume_time && clock_now() >= session->resume_time) {
        session->resume_time = 0;
        TRY(sampler_set_paused(session->sampler, false));
    }
    TRY(serve_commands(session, session->descriptors.items[POLLED_CONTROL].revents));
    if (clock_now() >= session->next_flush)
        TRY(flush_periodically(session));
    status_line_update(&session->status_line, session->recording);
    if (!session->end.reason)
        TRY(check_data_limit(session));
    if (!session->end.reason)
        session->end.reason = find_reason_to_end(session);
    return NULL;
}

static struct error *run_loop(struct session *session) {
    const struct session_options *options = &session->options;
    uint64_t start = recording_zero(session->recording);
    session->end.deadline = options->duration ? start + options->duration : NO_DEADLINE;
    session->resume_time = options->resume_after ? start + options->resume_after : 0;
    /* The flight recorder drops whole chunks, so they must be short beside what it keeps. */
    session->flush_interval = max_flush_interval;
    if (options->ring_buffer)
        session->flush_interval =
            MIN(max_flush_interval, MAX(options->ring_buffer / 16, idle_interval));
    session->next_flush = start + session->flush_interval;
    session->next_target_check = start;
    while (!session->end.reason)
        TRY(iterate(session));
    return NULL;
}

struct error *session_run(struct session *session, struct session_end *end) {
    struct error *error = run_loop(session);
    control_server_cleanup(&session->server);
    *end = session->end;
    return error;
}
