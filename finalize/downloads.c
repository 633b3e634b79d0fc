#include "finalize/downloads.h"

#include "finalize/locate/debuginfod.h"
#include "format/support/console.h"

static bool may_gain(const struct module *module) {
    return !module->binary->may_download &&
           locator_could_download(module->recorded, &module->binary->files);
}

/* It shares all but the frames, the scaling and the profile with the real work. */
static void trial_cleanup(struct finalization *trial) {
    array_cleanup(&trial->frames);
    interner_cleanup(&trial->wait_sites);
    profile_cleanup(&trial->profile);
    scaling_cleanup(&trial->scaling);
}

static struct error *find_needed(const struct finalization *work, bool *needed) {
    SCOPED(trial)
    struct finalization trial = {.result = work->result,
                                 .jobs = work->jobs,
                                 .trace = work->trace,
                                 .modules = work->modules,
                                 .module_of_id = work->module_of_id};
    TRY(profile_begin(&trial.profile));
    while (trial.profile.events.count < work->profile.events.count)
        TRY(array_push(&trial.profile.events, (struct profile_event){0}));
    TRY(scaling_begin(&trial.scaling, &trial.trace, &trial.profile));
    TRY(finalize_stacks(&trial));
    for (size_t i = 0; i < trial.frames.count; i++)
        needed[trial.frames.items[i].module] = true;
    return NULL;
}

static unsigned count_table_files(const struct binary *binary) {
    return (binary->files.loaded ? 1U : 0U) + (binary->files.debug_frame ? 1U : 0U);
}

static struct error *download_needed(struct finalization *work, struct locator *locator,
                                     bool *new_tables) {
    SCOPED(memory) bool *needed = NULL;
    TRY_ALLOCATE(needed, work->modules.count);
    TRY(find_needed(work, needed));
    for (size_t i = 0; i < work->modules.count; i++) {
        const struct module *module = &work->modules.items[i];
        if (!needed[i] || !may_gain(module))
            continue;
        console_progress("downloading", module->name, i, work->modules.count);
        unsigned before = count_table_files(module->binary);
        module->binary->may_download = true;
        TRY(binary_load(module->binary, locator, work->result, module->recorded));
        *new_tables |= count_table_files(module->binary) > before;
    }
    return NULL;
}

static bool any_may_gain(const struct finalization *work) {
    for (size_t i = 0; i < work->modules.count; i++)
        if (may_gain(&work->modules.items[i]))
            return true;
    return false;
}

struct error *downloads_run(struct finalization *work, struct locator *locator) {
    for (bool again = debuginfod_is_configured(); again && any_may_gain(work);) {
        again = false;
        TRY(download_needed(work, locator, &again));
    }
    return NULL;
}
