/* manifest.json: what was collected, where and how, and how the collection ended. It is written
 * first and replaced atomically, and finalizing leaves it alone. It holds no samples or symbols.
 * After manifest_parse() no string is NULL; otherwise NULL is written as "". */
#pragma once

#include "format/support/text.h"
#include "format/support/values.h"
#include "format/warning.h"

enum result_state {
    STATE_COLLECTING, /* once no collector holds the result, this means interrupted */
    STATE_COMPLETE,
    STATE_INTERRUPTED,
};

enum call_graph {
    CALL_GRAPH_DWARF,
    CALL_GRAPH_FP,
    CALL_GRAPH_NONE,
};

enum bundle {
    BUNDLE_TABLES,
    BUNDLE_BINARIES,
    BUNDLE_NONE,
};

enum target_kind {
    TARGET_LAUNCH,
    TARGET_ATTACH,
    TARGET_CGROUP,
    TARGET_SYSTEM,
    TARGET_IMPORT,
};

enum event_unit {
    UNIT_NANOSECONDS,
    UNIT_COUNT,
};

extern const struct choice result_state_names[];
extern const struct choice call_graph_names[];
extern const struct choice bundle_names[];
extern const struct choice target_kind_names[];
extern const struct choice event_unit_names[];

struct manifest_event {
    char *name;
    enum event_unit unit;
    uint64_t period; /* the usual weight of one sample; 0 if it varies */
};

struct manifest_label {
    char *key;
    char *value;
};

struct manifest {
    char *writer; /* program and version */
    enum result_state state;
    char *analysis;             /* the proper name of the --collect type */
    uint64_t start_seconds;     /* time 0 of the trace, since 1970 UTC */
    uint64_t start_nanoseconds; /* below one second */

    struct {
        char *name;
        char *kernel;
        char *architecture; /* as uname -m prints it */
        char *cpu_model;
        uint64_t cpus;           /* online */
        uint64_t available_cpus; /* the CPUs that the target may run on */
    } host;

    struct {
        enum target_kind kind;
        text_list command; /* of a launched target */
        char *subject;     /* of any other: the pids, the cgroup or the imported file */
    } target;

    struct {
        char *sampler; /* perf or ptrace */
        enum call_graph call_graph;
        enum bundle bundle;
        bool kernel;               /* samples are taken in kernel mode too */
        uint64_t stack_bytes;      /* how much of a stack is copied at most */
        uint64_t ring_bytes;       /* of one CPU's sample ring */
        uint64_t keep_nanoseconds; /* only this much of the latest time is kept; 0 for all */
        bool lists_returns; /* the collector lists the return addresses in skeletons and JIT code */
    } sampling;

    ARRAY(struct manifest_event) events; /* a sample names its event by position */
    ARRAY(struct manifest_label) labels;
    text_list search_dirs;
    warning_list warnings; /* the collector's own */

    /* All zero while the state is collecting. */
    struct {
        char *reason;
        bool has_exit_status; /* a launched target ended */
        uint64_t exit_status; /* 128 + signal if it was killed */
        uint64_t signal;      /* the signal that killed it, or 0 */
        uint64_t first_chunk; /* the trace holds the chunks [first_chunk, chunks) */
        uint64_t chunks;
        uint64_t first_sample; /* and the samples [first_sample, samples) */
        uint64_t samples;
        uint64_t symbol_chunks; /* raw/symbols holds at least this many chunks */
    } end;

    bool damaged; /* not stored: the checksum did not match */
};

/* NULL if the manifest has no event of that name. */
const struct manifest_event *manifest_find_event(const struct manifest *manifest, const char *name);
MUST_USE struct error *manifest_add_event(struct manifest *manifest, const char *name,
                                          enum event_unit unit, uint64_t period);
/* A key that is there already gets the new value. */
MUST_USE struct error *manifest_set_label(struct manifest *manifest, const char *key,
                                          const char *value);
/* Appends what was profiled: the launched command, quoted for a shell, or else the subject. */
void manifest_describe_target(const struct manifest *manifest, struct buffer *out);
void manifest_cleanup(struct manifest *manifest);

MUST_USE struct error *manifest_encode(const struct manifest *manifest, struct buffer *out);
/* True if the text is recognizably a result's manifest, even a damaged one. */
bool manifest_is_recognized(struct bytes text);
/* Fails for a newer format version, and names it. A wrong checksum only sets `damaged`. */
MUST_USE struct error *manifest_parse(struct bytes text, struct manifest *manifest);
