/* One finalized result, opened for a query. It says why a result cannot be reported and what to
 * run about it; it sums nothing. */
#pragma once

#include "format/profile/profile.h"
#include "format/result/result.h"

struct amount {
    uint64_t samples;
    uint64_t weight;
};

static inline void amount_add(struct amount *sum, struct amount more) {
    sum->samples += more.samples;
    sum->weight += more.weight;
}

struct source {
    const char *path;
    const struct manifest *manifest;
    struct profile profile;
    uint32_t event;     /* the one that the query is about */
    uint32_t label_set; /* the number of its labels among those of the answer */
    bool is_baseline;

    struct result *result;
    struct mapped_file file;
};

/* Leaves the event and what follows it to the caller. */
MUST_USE struct error *source_open(struct source *source, const char *path);
/* Turns an error of the profile's reader into one with the result's name and the cure. */
MUST_USE struct error *source_explain_damage(const struct source *source, struct error *error);
MUST_USE struct error *source_load_stacks(struct source *source);
bool source_find_event(const struct source *source, const char *name, uint32_t *event);
void source_cleanup(struct source *source);

static inline const struct profile_event *source_event(const struct source *source) {
    return &source->profile.events.items[source->event];
}

/* For messages. */
static inline const char *source_name(const struct source *source) {
    return strcmp(source->path, "-") ? source->path : "the result on standard input";
}
