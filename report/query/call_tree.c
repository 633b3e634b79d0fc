#include "report/query/call_tree.h"

/* Where a node went last. A node of a complete stack is in no other kind. */
struct graft {
    uint32_t context;
    uint32_t row; /* 0 if it has gone nowhere yet */
};

static struct error *find_top(struct grafting *grafting, uint32_t context, uint32_t stack,
                              uint32_t *row) {
    struct row_key key = {.context = context, .tag = TAG_STAND_IN};
    if (selection_is_complete(grafting->selection, stack) && stack)
        return NULL;
    TRY(tuples_find_stand_in(grafting->cache->tuples, INCOMPLETE_NAME, &key.frame));
    return rows_find(grafting->rows, key, row);
}

struct error *grafting_find(struct grafting *grafting, uint32_t context, uint32_t stack,
                            uint32_t *row) {
    const struct frames *frames = &grafting->selection->frames;
    if (!grafting->grafts)
        TRY_ALLOCATE(grafting->grafts, frames->nodes.count);
    *row = 0;
    for (uint32_t node = frames->of_stack[stack]; node && !*row;
         node = frames->nodes.items[node].caller) {
        if (grafting->grafts[node].context == context)
            *row = grafting->grafts[node].row;
        if (!*row)
            TRY(array_push(&grafting->pending, node));
    }
    if (!*row)
        TRY(find_top(grafting, context, stack, row));
    bool joins_runs = !(grafting->cache->tuples->grouping->scopes & SCOPE_FUNCTION);
    while (grafting->pending.count) {
        uint32_t node = grafting->pending.items[--grafting->pending.count];
        struct row_key key = {*row, context};
        TRY(tuple_cache_frame(grafting->cache, frames->nodes.items[node].location, &key.frame));
        if (!joins_runs || !*row || rows_at(grafting->rows, *row)->key.frame != key.frame)
            TRY(rows_find(grafting->rows, key, row));
        grafting->grafts[node] = (struct graft){context, *row};
    }
    return NULL;
}

void grafting_cleanup(struct grafting *grafting) {
    free(grafting->grafts);
    array_cleanup(&grafting->pending);
}

void call_tree_fold_name(struct buffer *line, const char *name) {
    buffer_put_text(line, line->size ? ";" : "");
    size_t start = line->size;
    text_put_printable(line, *name ? name : NAME_UNKNOWN);
    for (uint8_t *at;
         start < line->size && (at = memchr(line->data + start, ';', line->size - start));)
        *at = ':';
}

struct error *call_tree_add(struct rows *rows, struct tuple_cache *cache,
                            struct selection *selection) {
    TRY(selection_load(selection));
    SCOPED(grafting) struct grafting grafting = {rows, cache, selection};
    for (size_t i = 0; i < selection->entries.count; i++) {
        const struct entry *entry = &selection->entries.items[i];
        uint32_t context = 0;
        uint32_t row = 0;
        TRY(tuple_cache_context(cache, entry->thread, entry->cpu, entry->stack, &context));
        TRY(grafting_find(&grafting, context, entry->stack, &row));
        amount_add(&rows_at(rows, row)->self, entry->amount);
    }
    return NULL;
}
