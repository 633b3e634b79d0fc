#include "finalize/finalization.h"

#include "finalize/annotate/annotate.h"
#include "finalize/waits/spin.h"
#include "finalize/waits/waits.h"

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

struct error *finalization_begin(struct finalization *work, struct locator *locator,
                                 struct catalog *catalog) {
    TRY(trace_open(work->result, &work->trace));
    TRY(profile_begin(&work->profile));
    TRY(copy_events(work));
    TRY(scaling_begin(&work->scaling, &work->trace, &work->profile));
    TRY(copy_moments(work));
    TRY(copy_tasks(work));
    TRY(finalize_modules(work, locator, catalog));
    return waits_copy_times(work);
}

struct error *finalization_ask_names(struct finalization *work) {
    TRY(waits_ask_names(work));
    return finalize_queries(work);
}

/* A debug file alone has no tables either, and may be all that was found the last time too. */
static bool does_as_well(const struct finalization *work, const struct binary *binary) {
    return binary->files.symbols &&
           work->profile.stacks.count == work->earlier.profile.stacks.count;
}

/* The earlier profile is all that is left of the samples in a chunk that has been damaged since. */
static struct error *weigh_damage(struct finalization *work) {
    uint64_t earlier = 0;
    for (size_t i = 0; i < work->earlier.profile.events.count; i++)
        earlier += work->earlier.profile.events.items[i].samples;
    work->keeps_earlier = earlier > work->trace.samples;
    if (!work->keeps_earlier)
        return NULL;
    return warning_add_serious(&work->warnings, "kept-profile",
                               "the trace has lost samples since this result was last finalized, "
                               "so the result stays as it was; --afresh does without them");
}

/* Without a module's tables, stacks that ran through it would now end there. */
static struct error *weigh_earlier(struct finalization *work) {
    for (size_t i = 0; i < work->modules.count && !work->keeps_earlier; i++) {
        const struct module *module = &work->modules.items[i];
        uint32_t row = earlier_find(&work->earlier, module->name, module->recorded->identity);
        work->keeps_earlier = row && module->recorded->kind == MODULE_FILE &&
                              work->earlier.profile.modules.items[row].status >= MODULE_UNNAMED &&
                              !module->binary->tables.found && !does_as_well(work, module->binary);
        if (work->keeps_earlier)
            TRY(warning_add(
                &work->warnings, "kept-profile", 1,
                "%s with identity %s was found when this result was last finalized, and "
                "is not now, so the result stays as it was; give the earlier "
                "--search-dir or --sysroot too, or --afresh to start over",
                module->recorded->path, module->recorded->identity));
    }
    return NULL;
}

struct error *finalization_name(struct finalization *work) {
    if (!work->afresh)
        TRY(earlier_open(work->result, &work->earlier));
    TRY(weigh_damage(work));
    TRY(weigh_earlier(work));
    if (work->keeps_earlier) {
        TRY(result_warn_of_damage(work->result, &work->warnings));
        return trace_warn_of_damage(&work->trace, &work->warnings);
    }
    TRY(finalize_naming(work));
    TRY(waits_describe(work));
    TRY(profile_aggregate(&work->profile));
    return annotate_choose(work);
}

struct error *finalization_finish(struct finalization *work) {
    if (work->keeps_earlier)
        return NULL;
    SCOPED(array) own_line_list lines = {0};
    TRY(annotate_instructions(work, &lines));
    TRY(annotate_listings(work, &lines));
    TRY(finalize_diagnosis(work));
    return spin_measure(&work->profile);
}

void finalization_cleanup(struct finalization *work) {
    for (size_t i = 0; i < work->modules.count; i++) {
        struct module *module = &work->modules.items[i];
        free(module->locations);
        array_cleanup(&module->queries);
        recorded_symbols_cleanup(&module->symbols);
        free(module->name);
    }
    array_cleanup(&work->modules);
    map_cleanup(&work->module_of_id);
    array_cleanup(&work->frames);
    interner_cleanup(&work->wait_sites);
    map_cleanup(&work->annotated);
    profile_cleanup(&work->profile);
    warning_list_cleanup(&work->warnings);
    earlier_cleanup(&work->earlier);
    scaling_cleanup(&work->scaling);
    trace_cleanup(&work->trace);
}
