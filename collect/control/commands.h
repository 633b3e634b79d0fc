/* What the control commands do to a running session. None of them holds up sampling. */
#pragma once

#include "collect/control/server.h"
#include "collect/session.h"

enum snapshot_phase {
    SNAPSHOT_NONE,
    SNAPSHOT_BUNDLING, /* waiting for the files and names that the samples so far need */
    SNAPSHOT_WRITING,  /* waiting for the chunk that tells of them */
    SNAPSHOT_COPYING,  /* the client copies, so nothing may be deleted */
};

/* Zeroed but for its session, it has no socket. */
struct commands {
    struct session *session;
    struct control_server server;
    ARRAY(int) waiting_for_end; /* connections that asked to stop or detach */
    enum snapshot_phase snapshot_phase;
    int snapshot_client; /* unless the phase is none */
    uint64_t snapshot_deadline;
    uint64_t snapshot_chunks;
};

/* Carries out the requests that have come, and moves a snapshot on. */
MUST_USE struct error *commands_serve(struct commands *commands, bool listener_is_ready);
/* Whether something is under way that no descriptor will wake the collector for. */
bool commands_are_pending(const struct commands *commands);
/* Tells those who asked for the end how it went, and lets all clients go. */
void commands_finish(struct commands *commands, const struct error *failure);
void commands_cleanup(struct commands *commands);
