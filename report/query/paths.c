#include "report/query/paths.h"

struct grafting {
    struct paths *paths;
    const struct source *source;
    struct map grafted;        /* (top node, stack) -> node */
    ARRAY(uint32_t) stacks;    /* that are still to be grafted, the outermost last */
    ARRAY(uint32_t) locations; /* the same for the frames of one stack node */
};

static void grafting_cleanup(struct grafting *grafting) {
    map_cleanup(&grafting->grafted);
    array_cleanup(&grafting->stacks);
    array_cleanup(&grafting->locations);
}

/* Moves `*node` to its callee of that name. */
static struct error *descend(struct paths *paths, const char *name, uint32_t *node) {
    struct path callee = {.caller = *node};
    TRY(interner_add(&paths->names, bytes_of_text(*name ? name : "[unknown]"), &callee.name));
    *node = (uint32_t)map_get(&paths->callees, callee.caller, callee.name);
    if (*node)
        return NULL;
    if (paths->nodes.count >= UINT32_MAX)
        return error_new("there are too many distinct stacks; merge fewer results");
    *node = (uint32_t)paths->nodes.count;
    TRY(array_push(&paths->nodes, callee));
    return map_put(&paths->callees, callee.caller, callee.name, *node);
}

static struct error *descend_frames(struct grafting *grafting, uint32_t stack, uint32_t *node) {
    const struct profile *profile = &grafting->source->profile;
    for (uint32_t at = source_innermost_frame(grafting->source, stack); at;
         at = profile->locations.items[at].inlined_into)
        TRY(array_push(&grafting->locations, at));
    while (grafting->locations.count) {
        uint32_t at = grafting->locations.items[--grafting->locations.count];
        uint32_t name = profile->functions.items[profile->locations.items[at].function].name;
        TRY(descend(grafting->paths, profile_text(profile, name), node));
    }
    return NULL;
}

static struct error *graft(struct grafting *grafting, const struct profile_stack_total *row) {
    const struct profile *profile = &grafting->source->profile;
    uint32_t process = profile->threads.items[row->thread].process;
    uint32_t top = 0;
    TRY(descend(grafting->paths, profile_text(profile, profile->processes.items[process].name),
                &top));
    if (profile->stacks.items[row->stack].ending != ENDING_COMPLETE)
        TRY(descend(grafting->paths, "[incomplete]", &top));

    uint32_t node = 0;
    for (uint32_t stack = row->stack; stack; stack = profile->stacks.items[stack].caller) {
        node = (uint32_t)map_get(&grafting->grafted, top, stack);
        if (node)
            break;
        TRY(array_push(&grafting->stacks, stack));
    }
    for (node = node ? node : top; grafting->stacks.count;) {
        uint32_t stack = grafting->stacks.items[--grafting->stacks.count];
        TRY(descend_frames(grafting, stack, &node));
        TRY(map_put(&grafting->grafted, top, stack, node));
    }
    amount_add(&grafting->paths->nodes.items[node].self,
               (struct amount){row->samples, row->weight});
    return NULL;
}

struct error *paths_add_source(struct paths *paths, struct source *source) {
    TRY(source_load_stacks(source));
    if (!paths->nodes.count)
        TRY(array_push(&paths->nodes, (struct path){0}));
    SCOPED(grafting) struct grafting grafting = {paths, source};
    for (size_t i = 0; i < source->profile.stack_totals.count; i++)
        if (source->profile.stack_totals.items[i].event == source->event)
            TRY(graft(&grafting, &source->profile.stack_totals.items[i]));
    return NULL;
}

void paths_cleanup(struct paths *paths) {
    array_cleanup(&paths->nodes);
    interner_cleanup(&paths->names);
    map_cleanup(&paths->callees);
}
