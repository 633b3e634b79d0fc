#include "report/query/event_rows.h"

#include "report/query/tally.h"

static struct error *add_sum(struct event_sums *sums, const struct source *source,
                             uint32_t *number) {
    const struct profile_event *event = source_event(source);
    TRY(interner_add(&sums->names, bytes_of_text(profile_text(&source->profile, event->name)),
                     number));
    if (*number == sums->all.count)
        TRY(array_push(&sums->all, (struct event_sum){event->unit}));
    struct event_sum *sum = &sums->all.items[*number];
    sum->results += sum->unit == event->unit;
    sum->measured += event->samples || event->has_count;
    sum->samples += event->samples;
    sum->whole += event->samples ? event->weight : event->count;
    return NULL;
}

static struct error *add_event(struct event_sums *sums, struct rows *rows,
                               struct tuple_cache *cache, const struct selection *model) {
    uint32_t number = 0;
    TRY(add_sum(sums, model->source, &number));
    SCOPED(selection)
    struct selection selection = {model->source, model->criteria, model->style, model->by_cpu};
    SCOPED(rows) struct rows groups = {0};
    TRY(tally_add(&groups, cache, &selection));
    for (size_t i = 0; i < groups.list.count; i++) {
        struct row row = groups.list.items[i];
        row.key.tag = number + 1;
        TRY(row.self.samples ? rows_add(rows, row) : NULL);
    }
    return NULL;
}

struct error *event_rows_add(struct event_sums *sums, struct rows *rows, struct tuple_cache *cache,
                             const struct selection *model) {
    struct source *source = model->source;
    uint32_t chosen = source->event;
    for (source->event = 0; source->event < source->profile.events.count; source->event++)
        TRY(add_event(sums, rows, cache, model));
    source->event = chosen;
    return NULL;
}

void event_sums_cleanup(struct event_sums *sums) {
    interner_cleanup(&sums->names);
    array_cleanup(&sums->all);
}
