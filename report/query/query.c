#include "report/query/query.h"

#include "report/query/tally.h"

static const char *list_events(const struct profile *profile, struct buffer *out) {
    for (size_t i = 0; i < profile->events.count; i++)
        buffer_printf(out, "%s%s", i ? ", " : "",
                      profile_text(profile, profile->events.items[i].name));
    return buffer_text(out);
}

static struct error *choose_event(const struct query *query, struct source *source,
                                  struct answer *answer) {
    SCOPED(buffer) struct buffer events = {0};
    source->event = profile_main_event(&source->profile);
    if (query->event && !source_find_event(source, query->event, &source->event))
        return error_misuse("--event: %s has no event '%s'; use one of: %s", source_name(source),
                            query->event, list_events(&source->profile, &events));
    answer->unit = source_event(source)->unit;
    TRY(text_copy(&answer->first_result, source_name(source)));
    return text_copy(&answer->event, profile_text(&source->profile, source_event(source)->name));
}

static struct error *match_event(struct source *source, const struct answer *answer) {
    SCOPED(buffer) struct buffer events = {0};
    if (source_find_event(source, answer->event, &source->event) &&
        source_event(source)->unit == answer->unit)
        return NULL;
    return error_new("cannot merge unlike events: %s has %s, but %s has %s; report them one by "
                     "one, or name an event that they share with --event",
                     answer->first_result, answer->event, source_name(source),
                     list_events(&source->profile, &events));
}

struct error *query_add_source(const struct query *query, struct source *source,
                               struct answer *answer) {
    TRY(answer->event ? match_event(source, answer) : choose_event(query, source, answer));
    source->inlining = query->inlining;
    answer->groups.grouping = query->grouping;
    TRY(overview_add_source(&answer->overview, source));
    TRY(notices_add_source(&answer->notices, source));
    if (query->parts & QUERY_GROUPS)
        TRY(tally_source(&answer->groups, source));
    return query->parts & QUERY_PATHS ? paths_add_source(&answer->paths, source) : NULL;
}

struct error *query_run(const struct query *query, const text_list *results,
                        struct answer *answer) {
    for (size_t i = 0; i < results->count; i++) {
        SCOPED(source) struct source source = {0};
        TRY(source_open(&source, results->items[i]));
        TRY(query_add_source(query, &source, answer));
    }
    return results->count > 1 ? notices_attribute(&answer->notices) : NULL;
}

void answer_cleanup(struct answer *answer) {
    free(answer->event);
    free(answer->first_result);
    overview_cleanup(&answer->overview);
    notices_cleanup(&answer->notices);
    groups_cleanup(&answer->groups);
    paths_cleanup(&answer->paths);
}
