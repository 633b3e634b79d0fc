#include "report/query/tally.h"

/* Samples that share a context and a stack. */
struct entry {
    uint32_t context;
    uint32_t stack;
    struct amount amount;
};

/* All zero between walks. */
struct node {
    uint32_t first_callee;
    uint32_t next_sibling;
    bool linked;
    struct amount self;
    struct amount callees;
};

struct tally {
    struct groups *groups;
    struct source *source;
    ARRAY(struct entry) entries;
    struct map contexts;      /* (thread, CPU) -> tuple + 1 */
    struct map entry_numbers; /* (context, stack) -> position + 1; for samples only */
    uint32_t *frames;         /* by location or by function: tuple + 1, or 0 until it is needed */
    uint32_t *open_frames;    /* by tuple: how many are on the way to the node in hand */
    struct node *nodes;       /* by stack */
};

static void tally_cleanup(struct tally *tally) {
    array_cleanup(&tally->entries);
    map_cleanup(&tally->contexts);
    map_cleanup(&tally->entry_numbers);
    free(tally->frames);
    free(tally->open_frames);
    free(tally->nodes);
}

static struct error *find_context(struct tally *tally, uint32_t thread, uint32_t cpu,
                                  uint32_t *context) {
    uint64_t known = map_get(&tally->contexts, thread, cpu);
    *context = (uint32_t)(known - 1);
    if (known)
        return NULL;
    struct site site = {tally->source, .thread = thread, .cpu = cpu};
    TRY(groups_find_tuple(tally->groups, SCOPES_OF_CONTEXT, &site, context));
    return map_put(&tally->contexts, thread, cpu, (uint64_t)*context + 1);
}

static struct error *find_frame(struct tally *tally, uint32_t location, uint32_t *frame) {
    uint32_t function = tally->source->profile.locations.items[location].function;
    bool by_location = tally->groups->grouping->scopes & SCOPE_LOCATION;
    uint32_t *known = &tally->frames[by_location ? location : function];
    if (!*known) {
        struct site site = {tally->source, .function = function, .location = location};
        TRY(groups_find_tuple(tally->groups, SCOPES_OF_FRAME, &site, frame));
        *known = *frame + 1;
    }
    *frame = *known - 1;
    return NULL;
}

/* Adds nothing if two functions fall into one row: only the stacks tell how their totals overlap.
 */
static struct error *add_function_totals(struct tally *tally, bool *added) {
    const struct source *source = tally->source;
    SCOPED(array) ARRAY(struct group) found = {0};
    SCOPED(map) struct map taken = {0};
    uint32_t context = 0;
    TRY(find_context(tally, 0, 0, &context));
    for (size_t i = 0; i < source->profile.function_totals.count; i++) {
        const struct profile_function_total *row = &source->profile.function_totals.items[i];
        if (row->event != source->event || row->inlining != source->inlining)
            continue;
        struct group group = {context, .self = {row->self_samples, row->self_weight},
                              .total = {row->total_samples, row->total_weight}};
        struct site site = {source, .function = row->function};
        TRY(groups_find_tuple(tally->groups, SCOPES_OF_FRAME, &site, &group.frame));
        if (map_get(&taken, group.frame, 0))
            return NULL;
        TRY(map_put(&taken, group.frame, 0, 1));
        TRY(array_push(&found, group));
    }
    for (size_t i = 0; i < found.count; i++)
        TRY(groups_add(tally->groups, found.items[i]));
    *added = true;
    return NULL;
}

static struct error *list_stack_totals(struct tally *tally) {
    const struct profile *profile = &tally->source->profile;
    for (size_t i = 0; i < profile->stack_totals.count; i++) {
        const struct profile_stack_total *row = &profile->stack_totals.items[i];
        if (row->event != tally->source->event)
            continue;
        struct entry entry = {.stack = row->stack, .amount = {row->samples, row->weight}};
        TRY(find_context(tally, row->thread, 0, &entry.context));
        TRY(array_push(&tally->entries, entry));
    }
    return NULL;
}

static struct error *list_samples(void *context, const struct profile_sample *samples,
                                  size_t count) {
    struct tally *tally = context;
    for (const struct profile_sample *sample = samples; sample < samples + count; sample++) {
        if (sample->event != tally->source->event)
            continue;
        struct entry entry = {.stack = sample->stack, .amount = {1, sample->weight}};
        TRY(find_context(tally, sample->thread, sample->cpu, &entry.context));
        uint64_t number = map_get(&tally->entry_numbers, entry.context, entry.stack);
        if (number) {
            amount_add(&tally->entries.items[number - 1].amount, entry.amount);
            continue;
        }
        TRY(array_push(&tally->entries, entry));
        TRY(map_put(&tally->entry_numbers, entry.context, entry.stack, tally->entries.count));
    }
    return NULL;
}

/* Links the nodes from the entry's out to the first that is in the tree already. */
static void plant(struct tally *tally, const struct entry *entry) {
    struct node *nodes = tally->nodes;
    amount_add(&nodes[entry->stack].self, entry->amount);
    for (uint32_t stack = entry->stack; stack && !nodes[stack].linked;) {
        uint32_t caller = tally->source->profile.stacks.items[stack].caller;
        nodes[stack].linked = true;
        nodes[stack].next_sibling = nodes[caller].first_callee;
        nodes[caller].first_callee = stack;
        stack = caller;
    }
}

static struct error *enter(struct tally *tally, uint32_t stack) {
    const struct profile_location *locations = tally->source->profile.locations.items;
    for (uint32_t at = source_innermost_frame(tally->source, stack); at;
         at = locations[at].inlined_into) {
        uint32_t frame = 0;
        TRY(find_frame(tally, at, &frame));
        tally->open_frames[frame]++;
    }
    return NULL;
}

/* A row's total takes a node only if no frame further out belongs to that row too. */
static struct error *leave(struct tally *tally, uint32_t context, uint32_t stack) {
    const struct profile *profile = &tally->source->profile;
    struct amount self = tally->nodes[stack].self;
    struct amount total = tally->nodes[stack].callees;
    amount_add(&total, self);
    amount_add(&tally->nodes[profile->stacks.items[stack].caller].callees, total);
    tally->nodes[stack] = (struct node){0};
    for (uint32_t at = source_innermost_frame(tally->source, stack); at;
         at = profile->locations.items[at].inlined_into) {
        struct group group = {context, .self = self};
        TRY(find_frame(tally, at, &group.frame));
        if (!--tally->open_frames[group.frame])
            group.total = total;
        if (group.self.samples || group.total.samples)
            TRY(groups_add(tally->groups, group));
        self = (struct amount){0};
    }
    return NULL;
}

/* Visits what was planted, and clears it. */
static struct error *walk(struct tally *tally, uint32_t context) {
    for (uint32_t stack = tally->nodes[0].first_callee; stack;) {
        TRY(enter(tally, stack));
        uint32_t next = tally->nodes[stack].first_callee;
        for (; !next && stack; stack = tally->source->profile.stacks.items[stack].caller) {
            next = tally->nodes[stack].next_sibling;
            TRY(leave(tally, context, stack));
        }
        stack = next;
    }
    tally->nodes[0] = (struct node){0};
    return NULL;
}

static int compare_contexts(const void *left, const void *right) {
    return COMPARE(((const struct entry *)left)->context, ((const struct entry *)right)->context);
}

static struct error *add_by_frame(struct tally *tally) {
    const struct profile *profile = &tally->source->profile;
    size_t most_frames = profile->locations.count + profile->functions.count;
    TRY_ALLOCATE(tally->frames, most_frames);
    TRY_ALLOCATE(tally->open_frames, groups_tuple_count(tally->groups) + most_frames);
    TRY_ALLOCATE(tally->nodes, profile->stacks.count);
    if (tally->groups->grouping->scopes & (SCOPE_THREAD | SCOPE_CPU))
        array_sort(&tally->entries, compare_contexts);
    for (size_t i = 0; i < tally->entries.count; i++) {
        const struct entry *entry = &tally->entries.items[i];
        plant(tally, entry);
        if (i + 1 == tally->entries.count || entry[1].context != entry->context)
            TRY(walk(tally, entry->context));
    }
    return NULL;
}

static struct error *add_by_context(struct tally *tally) {
    uint32_t frame = 0;
    TRY(groups_find_tuple(tally->groups, SCOPES_OF_FRAME, &(struct site){tally->source}, &frame));
    for (size_t i = 0; i < tally->entries.count; i++) {
        const struct entry *entry = &tally->entries.items[i];
        TRY(groups_add(tally->groups,
                       (struct group){entry->context, frame, entry->amount, entry->amount}));
    }
    return NULL;
}

struct error *tally_source(struct groups *groups, struct source *source) {
    SCOPED(tally) struct tally tally = {groups, source};
    unsigned scopes = groups->grouping->scopes;
    bool added = false;
    if ((scopes & SCOPE_FUNCTION) && !(scopes & (SCOPE_THREAD | SCOPE_CPU | SCOPE_LOCATION)))
        TRY(add_function_totals(&tally, &added));
    if (added)
        return NULL;
    TRY(source_load_stacks(source));
    if (scopes & SCOPE_CPU)
        TRY(source_explain_damage(source,
                                  profile_scan_samples(&source->profile, list_samples, &tally)));
    else
        TRY(list_stack_totals(&tally));
    return scopes & SCOPES_OF_FRAME ? add_by_frame(&tally) : add_by_context(&tally);
}
