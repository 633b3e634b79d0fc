#include "report/query/waiting.h"

struct error *waiting_add_waits(struct rows *rows, struct tuple_cache *cache,
                                struct selection *selection) {
    const struct profile *profile = &selection->source->profile;
    TRY(selection_load(selection));
    for (size_t i = 0; i < selection->entries.count; i++) {
        const struct entry *entry = &selection->entries.items[i];
        bool estimated = profile->waits.items[profile->stacks.items[entry->stack].wait].estimated;
        struct row row = {.self = entry->amount,
                          .total = {entry->waits, estimated ? entry->amount.weight : 0}};
        TRY(tuple_cache_context(cache, entry->thread, entry->cpu, entry->stack, &row.key.context));
        TRY(tuple_cache_frame(cache, selection_leaf(selection, entry->stack), &row.key.frame));
        TRY(rows_add(rows, row));
    }
    return NULL;
}

struct error *waiting_add_threads(struct rows *rows, struct tuple_cache *cache,
                                  struct selection *selection) {
    const struct profile *profile = &selection->source->profile;
    TRY(selection_load(selection));
    for (uint32_t i = 1; i < profile->threads.count; i++) {
        const struct profile_thread *thread = &profile->threads.items[i];
        const uint64_t figures[FIGURE_COUNT] = {thread->running, thread->ready, thread->blocked,
                                                thread->waits, thread->preemptions};
        struct row_key key = {0};
        if (!selection->thread_passes[i] || !(thread->running || thread->ready || thread->blocked))
            continue;
        TRY(tuple_cache_context(cache, i, 0, 0, &key.context));
        for (; key.tag < FIGURE_COUNT; key.tag++)
            TRY(rows_add(rows, (struct row){key, {1, figures[key.tag]}}));
    }
    return NULL;
}
