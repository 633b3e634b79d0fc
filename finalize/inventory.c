/* The first stage: what the profile takes over from the manifest and the trace as it stands. */
#include "finalize/finalization.h"

static struct error *copy_events(struct finalization *work) {
    const struct manifest *manifest = result_manifest(work->result);
    for (size_t i = 0; i < manifest->events.count; i++) {
        const struct manifest_event *event = &manifest->events.items[i];
        struct profile_event row = {.unit = event->unit, .period = event->period};
        TRY(profile_add_text(&work->profile, event->name, &row.name));
        TRY(array_push(&work->profile.events, row));
    }
    return NULL;
}

static int compare_moments(const void *left_item, const void *right_item) {
    const struct profile_moment *left = left_item;
    const struct profile_moment *right = right_item;
    int order = COMPARE(left->time, right->time);
    order = order ? order : COMPARE(left->kind, right->kind);
    order = order ? order : COMPARE(left->amount, right->amount);
    return order ? order : COMPARE(left->text, right->text);
}

static struct error *copy_moments(struct finalization *work) {
    for (size_t i = 0; i < work->trace.moments.count; i++) {
        const struct trace_moment *moment = &work->trace.moments.items[i];
        struct profile_moment row = {moment->time, (uint32_t)moment->kind, moment->amount, 0};
        TRY(profile_add_text(&work->profile, moment->text, &row.text));
        TRY(array_push(&work->profile.moments, row));
    }
    array_sort(&work->profile.moments, compare_moments);
    return NULL;
}

/* A process or thread of the trace gets the row after its position. */
static struct error *copy_tasks(struct finalization *work) {
    const struct trace *trace = &work->trace;
    struct profile *profile = &work->profile;
    for (size_t i = 0; i < trace->processes.count; i++) {
        const struct trace_process *process = &trace->processes.items[i];
        struct profile_process row = {.pid = (uint32_t)process->pid,
                                      .namespace_pid = (uint32_t)process->namespace_pid,
                                      .parent_pid = (uint32_t)process->parent_pid,
                                      .start = process->start};
        TRY(profile_add_text(profile, process->name, &row.name));
        TRY(profile_add_text(profile, process->cgroup, &row.cgroup));
        TRY(array_push(&profile->processes, row));
    }
    for (size_t i = 0; i < trace->threads.count; i++) {
        const struct trace_thread *thread = &trace->threads.items[i];
        struct profile_thread row = {.tid = (uint32_t)thread->tid};
        size_t position = 0;
        if (trace_position(trace, RECORD_PROCESS, thread->process, &position))
            row.process = (uint32_t)position + 1;
        TRY(profile_add_text(profile, thread->name, &row.name));
        TRY(array_push(&profile->threads, row));
    }
    return NULL;
}

struct error *finalize_inventory(struct finalization *work) {
    TRY(profile_begin(&work->profile));
    TRY(copy_events(work));
    TRY(scaling_begin(&work->scaling, &work->trace, &work->profile));
    TRY(copy_moments(work));
    return copy_tasks(work);
}
