/* The first stage of a query: decides which of the named results to read, and opens each one's
 * profile. Snapshots of one collection, and copies of one result, hold the same samples, so what
 * overlaps is removed and each sample counts once. Errors say why a result cannot be reported and
 * what to run about it. No sample is filtered or grouped here. */
#pragma once

#include "format/profile/profile.h"
#include "format/result/result.h"

/* What every report sums: a number of samples, and their weight in the event's unit. */
struct amount {
    uint64_t samples;
    uint64_t weight;
};

static inline void amount_add(struct amount *sum, struct amount more) {
    sum->samples += more.samples;
    sum->weight += more.weight;
}

/* Unsampled time has weight and no samples. */
static inline bool amount_is_empty(struct amount amount) {
    return !amount.samples && !amount.weight;
}

/* The two sides of a comparison. Without a baseline, all results are current. */
enum side {
    SIDE_BASELINE,
    SIDE_CURRENT,
    SIDE_COUNT,
};

/* An event that is the sum of stored ones: wall time, or an event of a hybrid CPU over its kinds of
 * core. The indexes of derived events follow those of the stored events. */
struct derived_event {
    char *name;
    struct profile_event totals; /* its `name` is not set */
};

/* The profile's unsampled rows, as opened_show_unsampled() has added them. Zeroed, none are shown.
 */
struct shown_unsampled {
    uint64_t weight;
    uint32_t event; /* CPU time */
    /* The rows of these tables from here on are not stored ones. 0 until they are added. */
    uint32_t first_process;
    uint32_t first_thread;
    uint32_t first_stack;
};

/* Numbers that a runtime's function and its file have in all results; see namesakes.h. */
struct runtime_identity {
    uint32_t file;
    uint32_t function;
};

/* The profile and manifest of one finalized result. */
struct opened_profile {
    const char *path;
    const struct manifest *manifest;
    struct profile profile;
    bool has_switches; /* context switches were recorded, so it has wall time */
    ARRAY(struct derived_event) derived;
    uint32_t *derived_from; /* by stored event: the derived event that includes it, or 0 */

    /* Set by input_open(). */
    uint32_t collection; /* a number that only snapshots of the same collection share */
    enum side side;
    bool continues_run;       /* its beginning was removed, as the input before has it too */
    uint64_t skipped_samples; /* the number of samples in that beginning */

    /* Set by the query. */
    uint32_t event;     /* the index of the stored or derived event that is reported */
    uint32_t label_set; /* the number of its labels in answer.label_sets */
    struct shown_unsampled unsampled;
    struct runtime_identity *identities; /* by function; NULL if none is a runtime's */

    struct result *result;
    struct mapped_file file;
    /* `result` and `file` may hold only the profile's head, the small tables at its start. The
     * result is then opened a second time, into these two, when more is needed. */
    struct result *full_result;
    struct mapped_file full_file;
};

/* One result that was named on the command line. */
struct input {
    const char *path;
    enum side side;
    uint64_t overlap_end; /* earlier inputs have the samples before this time; or 0 */
    bool ends_run;        /* no later input overlaps this one */

    /* Private to inputs.c. */
    struct opened_profile piped; /* a pipe can be read only once, so it stays open */
    size_t position;             /* its index on the command line, baselines first */
    size_t run_position; /* the position of its run's earliest input; SIZE_MAX if it is left out */
    uint32_t collection;
    uint64_t start;
    uint64_t end;
    uint64_t damaged_chunks;
};

struct inputs {
    /* Baselines come first. Inputs that overlap make one run, and are in order of time. */
    ARRAY(struct input) list;
    bool mixes_privilege; /* perf sampled kernel mode in only some of them */
    bool lacks_intervals; /* some of them cannot have unsampled rows, as an import cannot */
    const char *on_both_sides[SIDE_COUNT]; /* a baseline and a result that overlap, or NULL */
    warning_list warnings;                 /* about what is left out */
};

/* Fills zeroed `inputs`. The two lists must outlive it. */
MUST_USE struct error *inputs_list(struct inputs *inputs, const text_list *baselines,
                                   const text_list *results);
void inputs_cleanup(struct inputs *inputs);

/* Opens an input's profile, without the overlap with earlier inputs. Call it once per input. */
MUST_USE struct error *input_open(struct input *input, struct opened_profile *opened);
void opened_profile_cleanup(struct opened_profile *opened);

/* Which frames the stacks of a process with a language runtime have. */
enum runtime_view {
    RUNTIME_VIEW_MERGED, /* the runtime's frames, in place of those of its interpreter */
    RUNTIME_VIEW_ALL,    /* both */
    RUNTIME_VIEW_OFF,    /* the native frames alone */
};

extern const struct choice runtime_view_names[];

/* Changes the stacks and their totals, which are stored merged. Call it at most once, and before
 * opened_show_unsampled(). */
MUST_USE struct error *opened_choose_runtime_view(struct opened_profile *opened,
                                                  enum runtime_view view);
/* Adds the unsampled rows to what the profile's tables of totals and stacks hold. Call it at most
 * once, before the stacks are used. */
MUST_USE struct error *opened_show_unsampled(struct opened_profile *opened);
/* As profile_load_stacks(). It opens the result again if only the head was read. */
MUST_USE struct error *opened_load_stacks(struct opened_profile *opened);
/* As profile_scan_samples(), without the skipped samples. The spans of the shown unsampled rows
 * come among them. */
MUST_USE struct error *opened_scan_samples(const struct opened_profile *opened,
                                           profile_sample_visitor *visit, void *context);
/* Adds the result's name and the cure to an error of the profile's reader. Passes NULL on. */
MUST_USE struct error *opened_explain_damage(const struct opened_profile *opened,
                                             struct error *error);
/* True if the finalizer stored a warning with this code. */
bool opened_has_warning(const struct opened_profile *opened, const char *code);

/* Finds a stored or derived event. *event is left alone if there is none. */
bool opened_find_event(const struct opened_profile *opened, const char *name, uint32_t *event);
/* The event that is reported unless another is asked for. */
uint32_t opened_main_event(const struct opened_profile *opened);

static inline bool opened_find_event_by_id(const struct opened_profile *opened, enum event_id id,
                                           uint32_t *event) {
    return opened_find_event(opened, event_by_id(id)->name, event);
}

/* The reported event if it is a derived one, and otherwise NULL. */
static inline const struct derived_event *
opened_derived_event(const struct opened_profile *opened) {
    size_t stored = opened->profile.events.count;
    return opened->event < stored ? NULL : &opened->derived.items[opened->event - stored];
}

/* The totals of the reported event. */
static inline const struct profile_event *opened_event(const struct opened_profile *opened) {
    const struct derived_event *derived = opened_derived_event(opened);
    return derived ? &derived->totals : &opened->profile.events.items[opened->event];
}

static inline const char *opened_event_name(const struct opened_profile *opened) {
    const struct derived_event *derived = opened_derived_event(opened);
    return derived ? derived->name : profile_text(&opened->profile, opened_event(opened)->name);
}

static inline const struct event_descriptor *
opened_descriptor(const struct opened_profile *opened) {
    return event_by_name(opened_event_name(opened));
}

/* True if samples of the stored event `event` count towards the reported event. */
static inline bool opened_includes_event(const struct opened_profile *opened, uint32_t event) {
    return opened->event == (opened_derived_event(opened) ? opened->derived_from[event] : event);
}

/* The weight of the shown unsampled rows, if they count towards the reported event. */
static inline uint64_t opened_unsampled_weight(const struct opened_profile *opened) {
    return opened_includes_event(opened, opened->unsampled.event) ? opened->unsampled.weight : 0;
}

static inline bool opened_stack_is_unsampled(const struct opened_profile *opened, uint32_t stack) {
    return opened->unsampled.first_stack && stack >= opened->unsampled.first_stack;
}

/* What one of the rows from opened_scan_samples() adds to a sum. */
static inline struct amount opened_sample_amount(const struct opened_profile *opened,
                                                 const struct profile_sample *sample) {
    return (struct amount){!opened_stack_is_unsampled(opened, sample->stack), sample->weight};
}

static inline bool opened_uses_ptrace(const struct opened_profile *opened) {
    return !strcmp(opened->manifest->sampling.sampler, "ptrace");
}

/* The rest is used only within this folder. */

MUST_USE struct error *opened_profile_open(struct opened_profile *opened, const char *path,
                                           enum result_need need);
/* Computes the derived events anew from the profile's events. */
MUST_USE struct error *opened_derive_events(struct opened_profile *opened);
/* Adds a stack for each shown unsampled row to the loaded ones. A second call does nothing. */
MUST_USE struct error *unsampled_add_stacks(struct opened_profile *opened);
/* `span` is a position in the profile's unsampled spans. The stacks must have been added. */
struct profile_sample unsampled_span_as_sample(const struct opened_profile *opened, size_t span);
/* Takes the spans that begin before `until` out of the unsampled rows. */
void unsampled_remove_before(struct profile *profile, uint64_t until);
/* Removes what was recorded before `until`, the end of another snapshot of the collection. The
 * result must have been opened with NEED_EVERYTHING. */
MUST_USE struct error *overlap_remove(struct opened_profile *opened, uint64_t until);
