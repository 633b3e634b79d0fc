#include "finalize/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

struct team {
    parallel_task *run;
    void *context;
    size_t count;
    atomic_size_t next;
};

struct member {
    struct team *team;
    unsigned number;
    pthread_t thread;
    struct error *error;
    size_t failed_task;
};

static void *work(void *argument) {
    struct member *member = argument;
    struct team *team = member->team;
    for (size_t task; !member->error && (task = team->next++) < team->count;) {
        member->error = team->run(team->context, task, member->number);
        member->failed_task = task;
    }
    if (member->error)
        team->next = team->count;
    return NULL;
}

struct error *parallel_run(unsigned jobs, size_t count, parallel_task *run, void *context) {
    struct team team = {run, context, count, 0};
    SCOPED(memory) struct member *members = NULL;
    TRY_ALLOCATE(members, jobs);
    /* The caller is the first member, so the work gets done even if no thread can be started. */
    members[0].team = &team;
    unsigned started = 1;
    for (; started < jobs && started < count; started++) {
        members[started] = (struct member){.team = &team, .number = started};
        if (pthread_create(&members[started].thread, NULL, work, &members[started]))
            break;
    }
    work(&members[0]);
    struct member *first = &members[0];
    for (unsigned i = 1; i < started; i++) {
        pthread_join(members[i].thread, NULL);
        if (members[i].error && (!first->error || members[i].failed_task < first->failed_task))
            first = &members[i];
    }
    struct error *error = TAKE(first->error);
    for (unsigned i = 0; i < started; i++)
        error_destroy(members[i].error);
    return error;
}
