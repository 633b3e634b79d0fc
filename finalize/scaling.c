#include "finalize/scaling.h"

#include <math.h>

/* Counters are switched on, off and read one after another, so their times differ a little. */
static const double unshared = 0.97;
static const double well_sampled = 0.9;
enum {
    NOTABLE_COUNT = 100
};

/* The share of its time for which the event had a counter. */
static double presence(const struct trace_count *sum) {
    double share = sum->wanted ? (double)sum->running / (double)sum->wanted : 1;
    return share < unshared ? share : 1;
}

static double estimate(const struct trace_count *sum) {
    return presence(sum) > 0 ? (double)sum->counted / presence(sum) : 0;
}

static uint64_t whole(double number) {
    return (uint64_t)fmin(fmax(round(number), 0), 0x1p63);
}

struct error *scaling_begin(struct scaling *scaling, const struct trace *trace,
                            struct profile *profile) {
    TRY_ALLOCATE(scaling->events, profile->events.count);
    for (size_t i = 0; i < trace->counts.count; i++) {
        const struct trace_count *count = &trace->counts.items[i];
        if (count->event >= profile->events.count)
            continue;
        struct trace_count *sum = &scaling->events[count->event].sum;
        sum->counted += count->counted;
        sum->sampled += count->sampled;
        sum->wanted += count->wanted;
        sum->running += count->running;
        profile->events.items[count->event].has_count = presence(sum) > 0;
        profile->events.items[count->event].count = whole(estimate(sum));
    }
    return NULL;
}

void scaling_apply(struct scaling *scaling, struct profile_sample *sample) {
    struct event_scale *scale = &scaling->events[sample->event];
    if (!scale->sum.sampled || !scale->sum.counted || !scale->sum.running)
        return;
    double exact =
        (double)sample->weight * estimate(&scale->sum) / (double)scale->sum.sampled + scale->carry;
    sample->weight = whole(exact);
    scale->carry = exact - round(exact);
}

static void put_share(struct buffer *list, const char *name, double share) {
    buffer_printf(list, "%s%s (%.0f%%)", list->size ? ", " : "", name, share * 100);
}

struct error *scaling_explain(const struct scaling *scaling, const struct profile *profile,
                              warning_list *warnings) {
    SCOPED(buffer) struct buffer absent = {0};
    SCOPED(buffer) struct buffer shared = {0};
    SCOPED(buffer) struct buffer thin = {0};
    double least_presence = 1;
    double least_sampled = 1;
    for (size_t i = 0; i < profile->events.count; i++) {
        const struct trace_count *sum = &scaling->events[i].sum;
        const char *name = profile_text(profile, profile->events.items[i].name);
        if (presence(sum) <= 0)
            buffer_printf(&absent, "%s%s", absent.size ? ", " : "", name);
        else if (presence(sum) < 1)
            put_share(&shared, name, presence(sum));
        least_presence = fmin(least_presence, presence(sum));
        double sampled = sum->sampled && sum->counted >= sum->sampled + NOTABLE_COUNT
                             ? (double)sum->sampled / (double)sum->counted
                             : 1;
        if (sampled < well_sampled)
            put_share(&thin, name, sampled);
        least_sampled = fmin(least_sampled, sampled);
    }
    TRY(error_first(buffer_check(&absent),
                    error_first(buffer_check(&shared), buffer_check(&thin))));
    if (absent.size)
        TRY(warning_add(warnings, "event-not-counted", 1,
                        "no counter was ever free for %s, so nothing is shown of it; collect fewer "
                        "events, or for longer",
                        buffer_text(&absent)));
    if (shared.size)
        TRY(warning_add(warnings, "multiplexed", 1 - least_presence,
                        "events took turns on the counters, so these are scaled up from a part of "
                        "the time: %s; collect fewer at once for exact counts",
                        buffer_text(&shared)));
    if (!thin.size)
        return NULL;
    return warning_add(warnings, "unsampled-events", 1 - least_sampled,
                       "samples stand for only a part of %s, and the rest is spread over them in "
                       "proportion; unless samples were lost, raise -F or write NAME/period=N/ to "
                       "catch short threads and bursts",
                       buffer_text(&thin));
}

void scaling_cleanup(struct scaling *scaling) {
    free(scaling->events);
}
