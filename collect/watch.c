#include "collect/watch.h"

#include "collect/clock.h"

#include <poll.h>
#include <sys/param.h>

/* Short of a second, so that a killed collector loses at most that and a little writing. */
static const uint64_t flush_interval = 950 * NANOSECONDS_PER_MILLISECOND;
/* How often the other threads' work is taken in while nothing else happens. */
static const uint64_t idle_interval = 100 * NANOSECONDS_PER_MILLISECOND;

static void wait_until(struct pollfd *descriptors, size_t count, uint64_t deadline) {
    uint64_t now = clock_now();
    uint64_t wait = deadline > now ? deadline - now : 0;
    struct timespec timeout = {(time_t)(wait / NANOSECONDS_PER_SECOND),
                               (long)(wait % NANOSECONDS_PER_SECOND)};
    /* Whatever it says, the caller looks at everything. */
    (void)ppoll(descriptors, count, deadline ? &timeout : NULL, NULL);
}

/* Whether any came. */
static bool pass_signals_on(struct session *session) {
    const struct launch *launch = &session->target.launch;
    bool came = false;
    bool group_has_it = false;
    for (int number; (number = signals_next(&session->signals, &group_has_it)); came = true)
        if (launch->pid && (!group_has_it || getpgid(launch->pid) != getpgrp()))
            launch_signal(launch, number);
    return came;
}

bool watch_target(struct session *session, uint64_t deadline) {
    while (!target_has_ended(&session->target)) {
        if (deadline && clock_now() >= deadline)
            return false;
        wait_until(&(struct pollfd){session->signals.descriptor, POLLIN, 0}, 1, deadline);
        pass_signals_on(session);
    }
    return true;
}

static enum end_reason find_reason_to_end(struct session *session, bool signal_came,
                                          uint64_t deadline) {
    if (signal_came && pass_signals_on(session))
        return END_SIGNAL;
    if (signal_came && target_has_ended(&session->target))
        return END_EXIT;
    return clock_now() >= deadline ? END_DURATION : END_NOT_YET;
}

struct error *watch_sampling(struct session *session) {
    struct recording *recording = &session->recording;
    struct sampler *sampler = session->sampler;
    SCOPED(array) ARRAY(struct pollfd) watched = {0};
    TRY(array_push(&watched, (struct pollfd){session->signals.descriptor, POLLIN, 0}));
    for (size_t i = 0; i < sampler->descriptors.count; i++)
        TRY(array_push(&watched, (struct pollfd){sampler->descriptors.items[i], POLLIN, 0}));

    uint64_t duration = session->settings->duration;
    uint64_t deadline = duration ? recording->zero + duration : UINT64_MAX;
    for (uint64_t next_flush = recording->zero + flush_interval; !session->end;) {
        wait_until(watched.items, watched.count,
                   MIN(MIN(next_flush, deadline), clock_now() + idle_interval));
        TRY(sampler->type->drain(sampler, recording));
        TRY(recording_collect(recording));
        if (clock_now() >= next_flush) {
            TRY(recording_read_meter(recording));
            TRY(recording_flush(recording));
            next_flush = clock_now() + flush_interval;
        }
        session->end = find_reason_to_end(session, watched.items[0].revents, deadline);
    }
    return NULL;
}
