/* One finalized result, opened for a query. It says why a result cannot be reported and what to
 * run about it; it sums nothing. */
#pragma once

#include "format/profile/profile.h"
#include "format/result/result.h"

/* No result stores this event. It is CPU time, wait time and time spent ready to run, together. */
#define WALL_TIME_EVENT "wall-time"
#define WALL_TIME_POSITION UINT32_MAX

struct source {
    const char *path;
    const struct manifest *manifest;
    struct profile profile;
    uint32_t event;     /* the one that the query is about */
    uint32_t label_set; /* the number of its labels among those of the answer */
    bool is_baseline;

    struct profile_event wall; /* without a name */
    bool *in_wall;             /* by event; NULL unless waits were recorded */
    struct result *result;
    struct mapped_file file;
    /* Where those two are only a head, and more is needed. */
    struct result *whole;
    struct mapped_file body;
};

/* Leaves the event and what follows it to the caller. */
MUST_USE struct error *source_open(struct source *source, const char *path);
/* Turns an error of the profile's reader into one with the result's name and the cure. */
MUST_USE struct error *source_explain_damage(const struct source *source, struct error *error);
MUST_USE struct error *source_load_stacks(struct source *source);
bool source_find_event(const struct source *source, const char *name, uint32_t *event);
void source_cleanup(struct source *source);

static inline const struct profile_event *source_event(const struct source *source) {
    return source->event == WALL_TIME_POSITION ? &source->wall
                                               : &source->profile.events.items[source->event];
}

static inline const char *source_event_name(const struct source *source) {
    return source->event == WALL_TIME_POSITION
               ? WALL_TIME_EVENT
               : profile_text(&source->profile, source_event(source)->name);
}

/* Whether samples of an event count for the query's. */
static inline bool source_covers(const struct source *source, uint32_t event) {
    return source->event == WALL_TIME_POSITION ? source->in_wall[event] : event == source->event;
}

/* Whether the event is measured in spans of time, and not sampled at a rate. */
static inline bool event_is_of_spans(const char *name) {
    return !strcmp(name, WAIT_TIME_EVENT) || !strcmp(name, READY_TIME_EVENT) ||
           !strcmp(name, WALL_TIME_EVENT);
}
