/* What a perf.data file says beside its samples: its events, its host, and the build IDs of its
 * files. The file form has these in its header, and the pipe form in records of perf's own. A part
 * that is malformed is left out. Nothing here reads a file. */
#pragma once

#include "format/manifest/manifest.h"
#include "format/recording/kernel_record.h"
#include "format/support/interner.h"

/* ---- Events */

struct perf_event {
    struct record_shape shape;
    uint32_t type;
    uint64_t config;
    uint64_t period; /* 0 if it was sampled by frequency */
    uint64_t flags;  /* the bit fields of perf_event_attr */
    uint32_t stack_bytes;
    bool is_monotonic; /* its times are those of CLOCK_MONOTONIC, as with perf record -k mono */
    char *name;        /* NULL until the file gives one */
    /* Its position among the manifest's events; UINT32_MAX for perf's dummy event, which has no
     * samples. */
    uint32_t position;
};

/* A zeroed list is empty. */
struct perf_events {
    ARRAY(struct perf_event) all;
    struct map by_id; /* the id in a record -> 1 + index in `all` */
    uint32_t sampled; /* how many of them are not dummy events */
};

/* `attributes` is a perf_event_attr of any version, and `ids` are 8 bytes each. */
MUST_USE struct error *perf_events_add(struct perf_events *events, struct bytes attributes,
                                       struct bytes ids);

/* The event that a kernel record belongs to; NULL for a sample with an unknown id. There must be at
 * least one event. */
const struct perf_event *perf_events_of_record(const struct perf_events *events,
                                               struct bytes record);
/* The time of a record, on perf's clock; 0 if it has none, like those that perf synthesizes at the
 * start. */
uint64_t perf_events_time_of(const struct perf_events *events, struct bytes bytes);
/* Guesses what uname -m printed, for a file that was cut before it says so. NULL if the events do
 * not show it. */
const char *perf_events_architecture(const struct perf_events *events);

/* True if the event's samples carry the values of counters, with their ids. */
bool perf_event_reads_counters(const struct perf_event *event);
/* True if the kernel was asked to tell exec from renaming. */
bool perf_event_marks_exec(const struct perf_event *event);
/* True if the kernel was asked to count the samples that it lost. */
bool perf_event_counts_losses(const struct perf_event *event);
/* Enters the events in the manifest, and how stacks were taken. */
MUST_USE struct error *perf_events_describe(const struct perf_events *events,
                                            struct manifest *manifest);

/* ---- The counter values that a sample carries under perf's modifier :S. In a group that its
 * leader samples, they are all that the other events have. As in perf report, each event gets a
 * sample whose weight is what it has counted since its last one. */

struct counter_delta {
    const struct perf_event *event;
    uint64_t amount; /* not 0 */
};

/* A zeroed one is empty. */
struct counter_readings {
    struct map last; /* (id, tid if each thread has a counter of its own) -> value */
    ARRAY(struct counter_delta) deltas; /* of the last sample that was taken */
};

/* Fills `deltas` from a sample that has been decoded without error. Samples must come in order of
 * time, and be of an event for which perf_event_reads_counters() holds. */
MUST_USE struct error *counter_readings_take(struct counter_readings *readings,
                                             const struct perf_events *events,
                                             const struct perf_event *event, uint32_t tid,
                                             struct bytes sample);
void counter_readings_cleanup(struct counter_readings *readings);

/* ---- The whole of the metadata */

struct perf_metadata {
    struct perf_events events;
    struct manifest *manifest; /* set by the caller; it gets the description of the host */
    struct interner paths;
    text_list build_ids; /* by the path's number; "" where one path has had several */
    text_list arguments; /* of perf's command line; read only to keep them out of the result */
    uint64_t clock_wall; /* since 1970, at the moment when perf's clock read clock_reading; or 0 */
    uint64_t clock_reading;
    bool has_thread_files; /* the samples are in other files of its folder */
};

/* Takes one of the header's optional sections. */
MUST_USE struct error *perf_metadata_take_feature(struct perf_metadata *metadata, uint64_t feature,
                                                  struct bytes contents);
/* Takes one of perf's own records. Only those about events, features and build IDs are used. */
MUST_USE struct error *perf_metadata_take_record(struct perf_metadata *metadata,
                                                 struct bytes record);
/* The build ID that perf stored for a path, in hexadecimal; "" if there is none. */
const char *perf_metadata_build_id(const struct perf_metadata *metadata, const char *path);
void perf_metadata_cleanup(struct perf_metadata *metadata);

/* The types of the records that perf itself writes, its user records, begin here. */
enum {
    FIRST_USER_RECORD = 64
};
