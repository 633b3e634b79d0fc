/* The third stage. Modules are named side by side, and entered in the profile in their order. */
#include "finalize/finalization.h"
#include "finalize/parallel.h"
#include "format/support/console.h"

/* Where threads, fibers and goroutines begin in code whose unwind tables do not say so. Frame
 * pointers, too, lead no further than the C library's callers of main and of a thread's function.
 */
static const char *const root_functions[] = {
    "_start",        "_start_c",       "__libc_start_main", "__libc_start_call_main",
    "start_thread",  "clone",          "__clone",           "clone3",
    "__clone3",      "thread_start",   "__start_context",   "__startcontext",
    "make_fcontext", "runtime.goexit", "runtime.mstart",    "runtime.rt0_go",
};

static int compare_queries(const void *left, const void *right) {
    return COMPARE(((const struct name_query *)left)->address,
                   ((const struct name_query *)right)->address);
}

static struct error *name_module(void *context, size_t task, unsigned thread) {
    (void)thread;
    struct finalization *work = context;
    struct module *module = &work->modules.items[task];
    struct name_query *queries = module->queries.items;
    size_t count = module->queries.count;
    if (!count)
        return NULL;
    console_progress("naming", module->name, task, work->modules.count);
    array_sort(&module->queries, compare_queries);
    if (module->recorded->kind != MODULE_FILE && module->recorded->kind != MODULE_VDSO)
        return recorded_symbols_resolve(&module->symbols, queries, count, &module->names);
    for (size_t i = 0; i < count; i++)
        queries[i].table_start = unwind_tables_start(&module->tables, queries[i].address);
    return names_resolve(&module->files, queries, count, &module->names);
}

static struct error *copy_text(struct profile *profile, const struct module *module,
                               uint32_t number, uint32_t *string) {
    return profile_add_text(
        profile, (const char *)interner_get(&module->names.strings, number).data, string);
}

static struct error *add_module(struct profile *profile, struct module *module) {
    struct profile_module row = {.kind = (uint32_t)module->recorded->kind,
                                 .status = module->names.status};
    TRY(profile_add_text(profile, module->name, &row.name));
    TRY(profile_add_text(profile, module->recorded->path, &row.path));
    TRY(profile_add_text(profile, module->recorded->identity, &row.identity));
    TRY(copy_text(profile, module, module->names.symbols_from, &row.symbols_from));
    module->row = (uint32_t)profile->modules.count;
    return array_push(&profile->modules, row);
}

static struct error *add_functions(struct profile *profile, const struct module *module) {
    for (size_t i = 0; i < module->names.functions.count; i++) {
        const struct named_function *function = &module->names.functions.items[i];
        struct profile_function row = {.module = module->row,
                                       .line = function->line,
                                       .flags = function->flags,
                                       .start_address = function->start_address};
        TRY(copy_text(profile, module, function->name, &row.name));
        TRY(copy_text(profile, module, function->full_name, &row.full_name));
        TRY(copy_text(profile, module, function->source_file, &row.source_file));
        TRY(array_push(&profile->functions, row));
    }
    return NULL;
}

/* Each of the module's named frames becomes a location, in the same order. */
static struct error *add_locations(struct profile *profile, const struct module *module,
                                   size_t first_function) {
    const struct module_names *names = &module->names;
    for (size_t query = 0; query < module->queries.count; query++) {
        uint64_t address =
            recorded_symbols_untag(&module->symbols, module->queries.items[query].address);
        uint32_t outer = 0;
        for (size_t i = names->first_frames.items[query]; i < names->first_frames.items[query + 1];
             i++) {
            const struct named_frame *frame = &names->frames.items[i];
            struct profile_location row = {.address = address,
                                           .function = (uint32_t)first_function + frame->function,
                                           .line = frame->line,
                                           .inlined_into = outer};
            TRY(copy_text(profile, module, frame->source_file, &row.source_file));
            outer = (uint32_t)profile->locations.count;
            TRY(array_push(&profile->locations, row));
        }
    }
    return NULL;
}

static struct error *enter_modules(struct finalization *work) {
    struct profile *profile = &work->profile;
    SCOPED(memory) size_t *first_locations = NULL;
    TRY_ALLOCATE(first_locations, work->modules.count);
    for (size_t i = 0; i < work->modules.count; i++) {
        struct module *module = &work->modules.items[i];
        size_t first_function = profile->functions.count;
        first_locations[i] = profile->locations.count;
        if (!module->queries.count)
            continue;
        TRY(add_module(profile, module));
        TRY(add_functions(profile, module));
        TRY(add_locations(profile, module, first_function));
    }
    for (size_t i = 0; i < work->frames.count; i++) {
        struct frame *frame = &work->frames.items[i];
        const struct module *module = &work->modules.items[frame->module];
        size_t next_query = array_rank(&module->queries, address, frame->address);
        frame->location = (uint32_t)first_locations[frame->module] +
                          module->names.first_frames.items[next_query] - 1;
    }
    return NULL;
}

static bool is_root(const struct profile *profile, uint32_t location) {
    while (profile->locations.items[location].inlined_into)
        location = profile->locations.items[location].inlined_into;
    uint32_t function = profile->locations.items[location].function;
    const char *name = profile_text(profile, profile->functions.items[function].name);
    for (size_t i = 0; i < COUNT_OF(root_functions); i++)
        if (!strcmp(name, root_functions[i]))
            return true;
    return false;
}

static void settle_stacks(struct finalization *work) {
    struct profile_stack *stacks = work->profile.stacks.items;
    for (size_t i = 1; i < work->profile.stacks.count; i++) {
        struct profile_stack *stack = &stacks[i];
        stack->location = work->frames.items[stack->location].location;
        if (stack->caller)
            stack->ending = stacks[stack->caller].ending;
        else if (stack->ending & ENDING_WITH_GAP)
            stack->ending -= ENDING_WITH_GAP;
        else if (stack->ending != ENDING_NOT_COLLECTED && is_root(&work->profile, stack->location))
            stack->ending = ENDING_COMPLETE;
    }
}

struct error *finalize_naming(struct finalization *work) {
    for (size_t i = 0; i < work->frames.count; i++)
        TRY(array_push(&work->modules.items[work->frames.items[i].module].queries,
                       (struct name_query){.address = work->frames.items[i].address}));
    TRY(parallel_run(work->jobs, work->modules.count, name_module, work));
    TRY(enter_modules(work));
    settle_stacks(work);
    return NULL;
}
