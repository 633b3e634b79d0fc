/* An event by one of perf's names, worked out into what perf_event_open needs. Whether the kernel
 * will take it is for trial.h to find out. */
#pragma once

#include "collect/counters/pmu.h"
#include "format/event_names.h"

#include <linux/perf_event.h>

/* How one kind of core counts the event. */
struct encoding {
    const struct pmu *pmu; /* NULL for the same on every CPU */
    uint32_t type;
    uint64_t config[CONFIG_WORDS];
    uint64_t scale;     /* how many events one count stands for; at least 1 */
    bool counts_guests; /* its PMU cannot leave out guests and the hypervisor */
};

enum counter_role {
    COUNTER_SAMPLED,
    COUNTER_LEADER, /* only counted, and so are the members that come right after it */
    COUNTER_MEMBER, /* in its leader's group, on the CPUs where that exists */
};

struct counter {
    char *name;                       /* as typed, or as its name= term says */
    ARRAY(struct encoding) encodings; /* no two for one CPU */
    bool user;                        /* the modes that were asked for; neither means both */
    bool kernel;
    unsigned precision; /* 0 to 3 */
    uint64_t period;    /* events between two samples; 0 lets the kernel keep a frequency */
    uint64_t frequency; /* 0 leaves it to the collection */
    enum counter_role role;
    bool optional; /* it is left out if the machine lacks it */
};

typedef ARRAY(struct counter) counter_list;

/* Adds the events of a comma-separated list, but none whose name is there already. `pmus` must
 * outlive the counters. */
MUST_USE struct error *counter_list_parse(const pmu_list *pmus, const char *list,
                                          counter_list *counters);
void counter_cleanup(struct counter *counter);
void counter_list_cleanup(counter_list *counters);

/* NULL if that CPU does not count it. */
const struct encoding *counter_encoding(const struct counter *counter, int cpu);

static inline bool encoding_is_generic(const struct encoding *encoding) {
    return encoding->type == PERF_TYPE_HARDWARE || encoding->type == PERF_TYPE_HW_CACHE;
}

static inline struct event_code counter_code(const struct counter *counter) {
    return (struct event_code){counter->encodings.items->type, counter->encodings.items->config[0]};
}

static inline bool counter_is_clock(const struct counter *counter) {
    return event_code_is_clock(counter_code(counter));
}

static inline bool counter_is_sampled_count(const struct counter *counter) {
    return counter->role == COUNTER_SAMPLED && !counter_is_clock(counter);
}
