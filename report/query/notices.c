#include "report/query/notices.h"

#include <inttypes.h>

static struct error *add(struct notices *notices, const struct source *source, const char *code,
                         const char *message, double share, bool serious) {
    uint32_t number = 0;
    TRY(interner_add(&notices->messages, bytes_of_text(message), &number));
    if (number < notices->origins.count) {
        notices->origins.items[number].others++;
        return NULL;
    }
    TRY(warning_add(&notices->warnings, code, share, "%s", message));
    notices->warnings.items[number].serious = serious;
    TRY(array_push(&notices->origins, (struct notice_origin){0}));
    return text_copy(&notices->origins.items[number].first, source->path);
}

static bool is_stored(const struct profile *profile, const char *code) {
    for (size_t i = 0; i < profile->warnings.count; i++)
        if (!strcmp(profile_text(profile, profile->warnings.items[i].code), code))
            return true;
    return false;
}

static struct error *add_damage(struct notices *notices, const struct source *source) {
    SCOPED(warning_list) warning_list found = {0};
    TRY(result_warn_of_damage(source->whole ? source->whole : source->result, &found));
    for (size_t i = 0; i < found.count; i++)
        if (!is_stored(&source->profile, found.items[i].code))
            TRY(add(notices, source, found.items[i].code, found.items[i].message, 1, true));
    return NULL;
}

/* The finalizer explains an empty result, but not an empty event beside others. */
static struct error *add_empty_event(struct notices *notices, const struct source *source) {
    const struct profile *profile = &source->profile;
    if (source_event(source)->samples || (profile->warnings.count && profile->events.count == 1))
        return NULL;
    SCOPED(memory) char *message = NULL;
    if (source_event(source)->has_count) {
        TRY(text_format(&message,
                        "%s was counted %" PRIu64 " times, and has no samples; -R hw-events shows "
                        "every event's count",
                        profile_text(profile, source_event(source)->name),
                        source_event(source)->count));
        return add(notices, source, "empty-event", message, 1, false);
    }
    TRY(text_format(&message, "no sample of %s was taken; collect for longer or at a higher rate%s",
                    source_event_name(source),
                    profile->events.count > 1 ? ", or pick another event with --event" : ""));
    return add(notices, source, "empty-event", message, 1, false);
}

/* Wall time lacks what CPU samples miss, but does not suffer from there being few. */
static bool is_beside_the_point(const char *code, const char *event) {
    static const char *const codes[] = {"unsampled-time", "lost-samples", "throttled",
                                        "incomplete-stacks"};
    bool is_of_waits = !strcmp(event, WAIT_TIME_EVENT);
    if (!strcmp(code, "no-samples") || !strcmp(code, "few-samples"))
        return is_of_waits || !strcmp(event, WALL_TIME_EVENT);
    for (size_t i = 0; is_of_waits && i < COUNT_OF(codes); i++)
        if (!strcmp(code, codes[i]))
            return true;
    return false;
}

/* The finalizer judges only the stacks of the main event. */
static struct error *add_short_stacks(struct notices *notices, const struct source *source) {
    const struct profile *profile = &source->profile;
    uint64_t samples = 0;
    for (size_t i = 0; i < profile->ending_totals.count; i++) {
        const struct profile_ending_total *row = &profile->ending_totals.items[i];
        samples += row->ending == ENDING_NO_REGISTERS && source_covers(source, row->event)
                       ? row->samples
                       : 0;
    }
    double share = samples ? (double)samples / (double)source_event(source)->samples : 0;
    if (share < 0.01)
        return NULL;
    SCOPED(memory) char *message = NULL;
    TRY(text_format(
        &message,
        "%.1f%% of the stacks are incomplete (no-registers): /proc does not give a "
        "blocked thread's frame pointer; finalize where the binaries are, or collect as root",
        100 * share));
    return add(notices, source, "incomplete-stacks", message, share, false);
}

static struct error *add_estimates(struct notices *notices, const struct source *source) {
    const struct profile_overview *overview = source->profile.overview.items;
    uint32_t event = 0;
    if (!source_find_event(source, WAIT_TIME_EVENT, &event) || !source_covers(source, event))
        return NULL;
    double whole = (double)source->profile.events.items[event].weight;
    double share =
        ((double)overview->estimated_waits + (double)overview->unseen_waits) / (whole + 1);
    if (share < 0.001)
        return NULL;
    bool thinned = source->manifest->sampling.kernel;
    const char *cause =
        thinned ? "threads switched too often for each wait to get a stack"
                : "without privilege, only waits that last until the collector looks get a stack";
    if (is_stored(&source->profile, "waits-hidden"))
        cause = "not every wait could be looked at";
    SCOPED(memory) char *message = NULL;
    TRY(text_format(
        &message,
        "%s, so %.1f%% of the wait time is estimated from like waits, and %.1f%% has no "
        "stack; each thread's totals are exact%s",
        cause, 100 * (double)overview->estimated_waits / whole,
        100 * (double)overview->unseen_waits / whole, thinned ? "" : ", and root sees every wait"));
    return add(notices, source, thinned ? "thinned-waits" : "estimated-waits", message, share,
               false);
}

struct error *notices_add_source(struct notices *notices, const struct source *source) {
    const struct profile *profile = &source->profile;
    TRY(add_damage(notices, source));
    for (size_t i = 0; i < profile->warnings.count; i++) {
        const struct profile_warning *row = &profile->warnings.items[i];
        if (is_beside_the_point(profile_text(profile, row->code), source_event_name(source)))
            continue;
        TRY(add(notices, source, profile_text(profile, row->code),
                profile_text(profile, row->message), row->share / 1e6, row->serious));
    }
    TRY(add_estimates(notices, source));
    TRY(add_short_stacks(notices, source));
    return add_empty_event(notices, source);
}

struct error *notices_attribute(struct notices *notices) {
    for (size_t i = 0; i < notices->origins.count; i++) {
        const struct notice_origin *origin = &notices->origins.items[i];
        char **message = &notices->warnings.items[i].message;
        if (origin->others)
            TRY(text_format(message, "%s and %zu more: %s", origin->first, origin->others,
                            *message));
        else
            TRY(text_format(message, "%s: %s", origin->first, *message));
    }
    warning_list_rank(&notices->warnings);
    return NULL;
}

void notices_cleanup(struct notices *notices) {
    for (size_t i = 0; i < notices->origins.count; i++)
        free(notices->origins.items[i].first);
    array_cleanup(&notices->origins);
    interner_cleanup(&notices->messages);
    warning_list_cleanup(&notices->warnings);
}
