/* The stage that decides whether finalizing again would make the result poorer than it is. */
#include "finalize/finalization.h"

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

struct error *finalize_keeping(struct finalization *work) {
    if (!work->afresh)
        TRY(earlier_open(work->result, &work->earlier));
    TRY(weigh_damage(work));
    TRY(weigh_earlier(work));
    if (!work->keeps_earlier)
        return NULL;
    TRY(result_warn_of_damage(work->result, &work->warnings));
    return trace_warn_of_damage(&work->trace, &work->warnings);
}
