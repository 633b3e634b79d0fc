#include "collect/session.h"

#include "collect/sampler/choice.h"

struct error *session_account(struct session *session, bool wholly) {
    struct sampler *sampler = session->sampler;
    TRY(sampler->type->settle ? sampler->type->settle(sampler, wholly) : NULL);
    return recording_read_meter(&session->recording);
}

struct error *session_flush(struct session *session, bool wholly) {
    TRY(session_account(session, wholly));
    return recording_flush(&session->recording);
}

struct error *session_set_paused(struct session *session, bool paused) {
    struct recording *recording = &session->recording;
    struct sampler *sampler = session->sampler;
    if (recording->sampling != paused)
        return NULL;
    if (paused)
        sampler->type->enable(sampler, false);
    TRY(sampler->type->drain(sampler, recording));
    TRY(session_account(session, false));
    recording->sampling = !paused;
    recording_add_moment(recording, paused ? MOMENT_PAUSE : MOMENT_RESUME, NULL);
    if (!paused)
        sampler->type->enable(sampler, true);
    return NULL;
}

void session_cleanup(struct session *session) {
    sampler_destroy(TAKE(session->sampler));
    recording_cleanup(&session->recording);
    manifest_cleanup(&session->manifest);
    output_cleanup(&session->output);
    target_cleanup(&session->target);
    signals_cleanup(&session->signals);
}
