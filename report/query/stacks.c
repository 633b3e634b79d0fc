#include "report/query/stacks.h"

enum {
    MANY_CELLS = 400000, /* beyond this, time is cut into fewer slices */
    FEWEST_SLICES = 50,
};

struct filling {
    struct stacks *stacks;
    struct timeline *timeline;
    struct tuple_cache cache;
    struct grafting grafting;
};

static void filling_cleanup(struct filling *filling) {
    tuple_cache_cleanup(&filling->cache);
    grafting_cleanup(&filling->grafting);
}

static struct error *choose_fields(struct stacks *stacks) {
    stacks->tuples.grouping = &stacks->grouping;
    TRY(grouping_add_key(&stacks->grouping, "function"));
    return grouping_add_fields(&stacks->grouping, PLACE_NOWHERE,
                               FIELD_LIST(FIELD_DECLARING_LINE, FIELD_SYSTEM, FIELD_PATH,
                                          FIELD_IDENTITY, FIELD_SOURCE_FILE, FIELD_LINE,
                                          FIELD_ADDRESS, FIELD_INLINED, FIELD_PROCESS, FIELD_PID,
                                          FIELD_THREAD, FIELD_TID, FIELD_CONTAINER, FIELD_HOST,
                                          FIELD_LABEL_SET));
}

static struct error *find_key(struct filling *filling, uint32_t thread, uint32_t stack,
                              struct row_key *key) {
    key->frame = filling->cache.source->is_baseline ? SIDE_BASELINE : SIDE_CURRENT;
    TRY(tuple_cache_context(&filling->cache, thread, 0, stack, &key->context));
    return grafting_find(&filling->grafting, 0, stack, &key->parent);
}

static struct error *add_entry(struct filling *filling, const struct entry *entry) {
    struct row cell = {.self = entry->amount};
    TRY(find_key(filling, entry->thread, entry->stack, &cell.key));
    return rows_add(&filling->stacks->cells, cell);
}

static struct error *add_sample(void *context, const struct profile_sample *sample) {
    struct filling *filling = context;
    struct timeline *timeline = filling->timeline;
    if (filling->stacks->cells.list.count > MANY_CELLS &&
        timeline_slice_count(timeline) > FEWEST_SLICES)
        TRY(timeline_widen(timeline, &filling->stacks->cells, timeline_slice_count(timeline) - 1));
    struct row_key key = {0};
    TRY(find_key(filling, sample->thread, sample->stack, &key));
    return timeline_spread(timeline, &filling->stacks->cells, key, sample);
}

static struct error *link_function(struct stacks *stacks, uint32_t frame, uint32_t function) {
    while (stacks->functions.count <= frame)
        TRY(array_push(&stacks->functions, 0));
    stacks->functions.items[frame] = function;
    return NULL;
}

static struct error *link_functions(struct filling *filling, struct tuples *own) {
    const struct source *source = filling->cache.source;
    SCOPED(tuple_cache) struct tuple_cache cache = {own, source};
    uint32_t frame = 0;
    uint32_t function = 0;
    for (uint32_t at = 0; filling->cache.frames && at < source->profile.locations.count; at++) {
        if (!filling->cache.frames[at])
            continue;
        TRY(tuple_cache_frame(&cache, at, &function));
        TRY(link_function(filling->stacks, filling->cache.frames[at] - 1,
                          tuples_function(own, function)));
    }
    TRY(tuples_find_stand_in(&filling->stacks->tuples, INCOMPLETE_NAME, &frame));
    TRY(tuples_find_stand_in(own, INCOMPLETE_NAME, &function));
    return link_function(filling->stacks, frame, function);
}

struct error *stacks_add(struct stacks *stacks, struct tuples *own, struct timeline *timeline,
                         struct selection *selection) {
    TRY(stacks->tuples.grouping ? NULL : choose_fields(stacks));
    TRY(selection_load(selection));
    SCOPED(filling)
    struct filling filling = {stacks, timeline, {&stacks->tuples, selection->source}};
    filling.grafting = (struct grafting){&stacks->tree, &filling.cache, selection};
    if (timeline) {
        TRY(timeline_admit(timeline, &stacks->cells, &stacks->tuples, selection));
        TRY(selection_scan(selection, add_sample, &filling));
    } else {
        for (size_t i = 0; i < selection->entries.count; i++)
            TRY(add_entry(&filling, &selection->entries.items[i]));
    }
    return link_functions(&filling, own);
}

void stacks_cleanup(struct stacks *stacks) {
    tuples_cleanup(&stacks->tuples);
    grouping_cleanup(&stacks->grouping);
    array_cleanup(&stacks->functions);
    rows_cleanup(&stacks->tree);
    rows_cleanup(&stacks->cells);
}
