/* final/profile: the tables that prof-finalize computes and prof-report reads. docs/format.md
 * specifies the bytes. Nothing here unwinds, symbolizes or filters.
 *
 * A row refers to another by its index. A table marked "Row 0 means none" begins with a row of
 * zeros, so that a reference of 0 means none and is still safe to follow. A string is an offset for
 * profile_text(), and 0 is "". Every reference is validated when its table is loaded, and can be
 * trusted afterwards. Kinds, statuses and endings are not validated, because a later writer may
 * know more of them: name them with choice_name() and never use one as an index. Times are
 * nanoseconds since the collection began.
 *
 * A new column goes at the end of its table, here and in schema.c. Older files read as 0 in it. */
#pragma once

#include "format/events/events.h"
#include "format/support/interner.h"
#include "format/trace/records.h"

/* Why unwinding stopped at a stack's outermost frame. */
enum stack_ending {
    ENDING_COMPLETE,      /* the entry of its process, thread or fiber was reached */
    ENDING_NOT_COLLECTED, /* --call-graph none */
    ENDING_TOO_DEEP,      /* the stack is longer than the copy of it */
    ENDING_ABSENT_PAGE,   /* the copy stopped at a page that was not in memory */
    ENDING_OTHER_STACK,   /* the callers are on another stack */
    ENDING_NO_TABLES,     /* a module's unwind tables were not found */
    ENDING_NO_RULE,       /* code that has no unwind rule and keeps no frame pointer */
    ENDING_BAD_RULE,      /* a rule led to something that is no return address */
    ENDING_FRAME_POINTER, /* only frame pointers were available, and a function keeps none */
    ENDING_UNKNOWN_CODE,  /* an address outside every known mapping */
    ENDING_NO_REGISTERS,  /* a rule needs registers that /proc does not give */
    ENDING_KERNEL_CHAIN,  /* the kernel's own frames stop short of where it was entered */
    /* The kernel's copy is cut, and the rest was not read; see enum unread_cause. */
    ENDING_READ_DENIED,
    ENDING_READ_LATE,
    ENDING_READ_FAILED,
    /* Frames of the process's runtime are missing; see enum runtime_gap. */
    ENDING_RUNTIME_DENIED,
    ENDING_RUNTIME_LATE,
    ENDING_RUNTIME_INCONSISTENT,
    ENDING_RUNTIME_TOO_DEEP,
    ENDING_COUNT,
};

/* The names that reports show, such as "too-deep". */
extern const struct choice stack_ending_names[];

/* What finalizing found of a module's file. */
enum module_status {
    MODULE_MISSING,    /* no file with its identity was found */
    MODULE_MISMATCHED, /* only files with another identity were found */
    MODULE_UNNAMED,    /* found, but no symbol table has its functions */
    MODULE_SYMBOLS,    /* function names */
    MODULE_DEBUG_INFO, /* names, inlining and lines */
    MODULE_STATUS_COUNT,
};

extern const struct choice module_status_names[];

/* The values of the attribute `kind` in samples of wait time. The numbers are stored. */
enum wait_kind {
    WAIT_OTHER,
    WAIT_MUTEX,
    WAIT_READ_WRITE_LOCK,
    WAIT_CONDITION,
    WAIT_SEMAPHORE,
    WAIT_JOIN,
    WAIT_SLEEP,
    WAIT_FILE,
    WAIT_PIPE,
    WAIT_SOCKET,
    WAIT_POLL,
};

extern const struct choice wait_kind_names[];

enum source_status {
    SOURCE_MISSING,   /* finalizing did not find the file */
    SOURCE_UNCHECKED, /* the debug info has no checksum of it */
    SOURCE_MATCHING,
    SOURCE_DIFFERING, /* checksum, length or age suggest that it is not what was compiled */
};

/* Totals of the whole result. The table has exactly one row. */
struct profile_overview {
    uint32_t state; /* enum result_state; never collecting */
    uint64_t start; /* the result covers the times [start, end) */
    uint64_t end;
    uint64_t paused;
    uint64_t user; /* CPU time by the kernel's accounting, while sampling was on */
    uint64_t system;
    uint64_t unsampled;       /* CPU time that no sample covers */
    uint64_t lost_samples;    /* samples that the kernel dropped */
    uint64_t damaged_samples; /* samples that were recorded but cannot be read */
    uint64_t damaged_chunks;
    uint64_t spin;               /* CPU time in functions that wait without blocking */
    uint64_t estimated_waits;    /* wait time charged to the stack of a similar wait */
    uint64_t unseen_waits;       /* wait time that has no stack */
    uint64_t origin_nanoseconds; /* the manifest's start_nanoseconds, to detect a stale profile */
    uint64_t origin_chunks;      /* the manifest's end.chunks, for the same purpose */
    uint32_t has_intervals;      /* 1 if the trace has what unsampled rows are made from */
};

/* An event and its totals. The rows are in the manifest's order. */
struct profile_event {
    uint32_t name;
    uint32_t unit; /* enum event_unit */
    uint64_t period;
    uint64_t samples;
    uint64_t weight;
    uint64_t complete_samples; /* samples whose stack is complete */
    uint64_t resolved_samples; /* samples whose innermost frame has a real name */
    uint32_t has_count;        /* 1 if the event was also read as a plain counter */
    uint64_t count;            /* that counter's value, scaled for multiplexing */
};

/* Row 0 means none. One program image: exec makes a new row with the same pid. */
struct profile_process {
    uint32_t pid;
    uint32_t namespace_pid; /* as the process sees itself; 0 if unknown */
    uint32_t parent_pid;
    uint32_t name;
    uint32_t cgroup;
    uint64_t start;
};

/* Row 0 means none. A thread under one name: renaming makes a new row with the same tid. */
struct profile_thread {
    uint32_t process;
    uint32_t tid;
    uint32_t name;
    /* The sums of the thread's trace_thread_times; 0 unless context switches were recorded. */
    uint64_t running;
    uint64_t ready;
    uint64_t blocked;
    uint64_t waits;
    uint64_t preemptions;
};

/* Row 0 means none. */
struct profile_module {
    uint32_t name; /* the base name, or [kernel], [vdso], [jit], [python]... */
    uint32_t path;
    uint32_t identity;
    uint32_t kind;         /* enum module_kind */
    uint32_t status;       /* enum module_status */
    uint32_t symbols_from; /* the file that gave the names */
    uint32_t code_problem; /* why its annotated functions lack instructions, and the cure */
};

enum {
    FUNCTION_UNNAMED = 1 << 0,       /* the name is made up: func@0x1f40, [unknown] */
    FUNCTION_PARTLY_STORED = 1 << 1, /* annotated, but some instructions are missing */
};

/* Where identical code folding merged several functions, they are one row, named "a or b
 * [folded]". */
#define NAME_FOLDED_SEPARATOR " or "
#define NAME_FOLDED_SUFFIX " [folded]"

/* Row 0 means none. A source-level function of one module, with all its clones, cold parts and
 * inlined copies. */
struct profile_function {
    uint32_t name;      /* demangled and qualified, without parameters */
    uint32_t full_name; /* the name with its parameters */
    uint32_t module;
    uint32_t source_file; /* with `line`, where the function is declared */
    uint32_t line;
    uint32_t flags;
    uint64_t start_address; /* in the module's own addresses; 0 if it is only ever inlined */
};

/* Row 0 means none. One frame at an address. An address inside inlined code has a row for each
 * function, all with that address, linked from the innermost out. */
struct profile_location {
    uint64_t address; /* in the module's own addresses; for a caller, the return address less 1 */
    uint32_t function;
    uint32_t source_file;
    uint32_t line;
    uint32_t inlined_into; /* an earlier row, or 0 if this frame is not inlined */
    uint64_t block;        /* the address of its basic block; 0 unless its code is annotated */
};

/* Row 0 means none. A node of the prefix tree of stacks. */
struct profile_stack {
    uint32_t caller;     /* an earlier row, or 0 in the outermost frame */
    uint32_t location;   /* the innermost of the rows that have its address */
    uint32_t ending;     /* enum stack_ending, the same all along a stack */
    uint32_t attributes; /* a row of profile.attributes; 0 except in a sample's leaf */
};

/* In the stacks, a runtime's frames replace those of its interpreter. Each row of the stacks that
 * this has changed is here as it was before. Sorted by `stack`. */
struct profile_full_stack {
    uint32_t stack;
    uint32_t caller; /* below `stack` */
    uint32_t location;
    uint32_t native_ending; /* enum stack_ending, whatever the runtime's frames lack */
};

/* The samples summed over time and CPU. Sorted by event, thread and stack. */
struct profile_stack_total {
    uint32_t event;
    uint32_t thread;
    uint32_t stack;
    uint64_t samples;
    uint64_t weight;
    uint64_t occurrences;
};

/* The samples summed by function, sorted by event, inlining and function. Functions with no total
 * have no row, and recursion counts once. */
struct profile_function_total {
    uint32_t event;
    uint32_t inlining; /* 1 if inlined functions are frames of their own, else 0 */
    uint32_t function;
    uint64_t self_samples;
    uint64_t self_weight;
    uint64_t total_samples;
    uint64_t total_weight;
};

/* How many samples of an event have stacks that end for one reason. */
struct profile_ending_total {
    uint32_t event;
    uint32_t ending;
    uint64_t samples;
};

/* A point in time: a user's mark, a pause, a resumption or a loss of samples. Sorted by time. */
struct profile_marker {
    uint64_t time;
    uint32_t kind; /* enum marker_kind */
    uint64_t amount;
    uint32_t text;
};

/* A warning from collecting or finalizing. The most important comes first. */
struct profile_warning {
    uint32_t code;
    uint32_t message;
    uint32_t share; /* how much of the result is affected, in millionths */
    uint32_t serious;
};

/* One sample. The rows are in order of recording, which within a thread is the order of time. */
struct profile_sample {
    uint64_t time;
    uint32_t thread;
    uint32_t cpu;
    uint32_t event;
    uint64_t weight;
    uint32_t stack;
    uint32_t occurrences; /* how many spans, such as waits, begin in it; 0 for an instant */
    uint64_t span;        /* its weight lies evenly in [time, time + span); 0 for an instant */
};

/* Row 0 means none. The optional attributes of a sample, such as the object of a wait. A
 * sample refers to them through the leaf of its stack, so that the totals by stack keep samples
 * with different attributes apart. The finalizer merges equal rows, so a new field must join the
 * key in add_attributes(). */
struct profile_attributes {
    uint32_t kind;      /* enum wait_kind */
    uint32_t object;    /* a string: a variable, an address, a descriptor's file, or "" */
    uint32_t estimated; /* 1 if its samples were scaled up to cover spans that have no stack */
    uint64_t address;   /* the object's address in its process, or 0 */
};

/* The time during which exactly `threads` threads were running. Sorted by `threads`. */
struct profile_concurrency {
    uint32_t threads;
    uint64_t time;
};

/* A result that misses less than this share of its CPU time has no unsampled rows. */
#define MIN_UNSAMPLED_SHARE 0.02

/* CPU time of one process and cause that no sample stands for. No other total includes it. */
struct profile_unsampled {
    uint32_t process;  /* 0 if it is not known */
    uint32_t thread;   /* 0 unless the process had only one */
    uint32_t function; /* "[unsampled: CAUSE]" */
    uint64_t weight;
};

/* The part of an unsampled row that lies in [time, time + span). Sorted by time. */
struct profile_unsampled_span {
    uint64_t time;
    uint64_t span;
    uint32_t row;
    uint64_t weight;
};

/* Row 0 means none. A source file that annotated functions have lines in. */
struct profile_source {
    uint32_t path;     /* equal to profile_location.source_file */
    uint32_t status;   /* enum source_status */
    uint32_t problem;  /* if it is missing or differing: the cause and the cure */
    uint32_t hash;     /* "sha256:HEX" or "md5:HEX" of the text that was compiled, or "" */
    uint32_t found_at; /* where finalizing found that text, unless that is `path` */
};

/* The lines [first_line, last_line] of an annotated function in one file. Every annotated function
 * has a row, with source 0 if it has no lines. Sorted by function; its own file comes first. */
struct profile_listing {
    uint32_t function;
    uint32_t source;
    uint32_t first_line;
    uint32_t last_line;
};

/* Bundled text of the lines that listings cover, sorted by source and line. */
struct profile_source_line {
    uint32_t source;
    uint32_t line;
    uint32_t text; /* without its line end */
};

/* The machine code of the annotated functions, in order of address within a module. */
struct profile_instruction {
    uint32_t location; /* the innermost of the rows that have its address */
    uint32_t size;
    uint32_t text; /* "call 0x1040 <memcpy@plt>" */
};

/* The ids of the file's sections. The numbers are stored. */
enum profile_table {
    TABLE_END,
    TABLE_STRINGS,
    TABLE_OVERVIEW,
    TABLE_EVENTS,
    TABLE_WARNINGS,
    TABLE_PROCESSES,
    TABLE_THREADS,
    TABLE_MODULES,
    TABLE_FUNCTIONS,
    TABLE_FUNCTION_TOTALS,
    TABLE_ENDING_TOTALS,
    TABLE_MARKERS,
    TABLE_LOCATIONS,
    TABLE_STACKS,
    TABLE_STACK_TOTALS,
    TABLE_SAMPLES,
    TABLE_SOURCES,
    TABLE_LISTINGS,
    TABLE_SOURCE_LINES,
    TABLE_INSTRUCTIONS,
    TABLE_ATTRIBUTES,
    TABLE_CONCURRENCY,
    TABLE_UNSAMPLED,
    TABLE_UNSAMPLED_SPANS,
    TABLE_FULL_STACKS,
    TABLE_COUNT,
};

struct profile {
    ARRAY(struct profile_overview) overview; /* exactly one row */
    ARRAY(struct profile_event) events;      /* at least one */
    ARRAY(struct profile_warning) warnings;
    ARRAY(struct profile_process) processes;
    ARRAY(struct profile_thread) threads;
    ARRAY(struct profile_module) modules;
    ARRAY(struct profile_function) functions;
    ARRAY(struct profile_function_total) function_totals;
    ARRAY(struct profile_ending_total) ending_totals;
    ARRAY(struct profile_marker) markers;
    ARRAY(struct profile_location) locations;
    ARRAY(struct profile_stack) stacks;
    ARRAY(struct profile_stack_total) stack_totals;
    ARRAY(struct profile_source) sources;
    ARRAY(struct profile_listing) listings;
    ARRAY(struct profile_source_line) source_lines;
    ARRAY(struct profile_instruction) instructions;
    ARRAY(struct profile_attributes) attributes;
    ARRAY(struct profile_concurrency) concurrency;
    ARRAY(struct profile_unsampled) unsampled;
    ARRAY(struct profile_unsampled_span) unsampled_spans;
    ARRAY(struct profile_full_stack) full_stacks;

    /* Private to format/profile/. */
    struct bytes strings;
    struct interner new_strings;
    struct buffer new_samples; /* the sections of the samples, encoded as they are added */
    struct bytes file;
    uint64_t stored_rows[TABLE_COUNT];
    bool stacks_loaded;
};

static inline const char *profile_text(const struct profile *profile, uint32_t string) {
    return (const char *)profile->strings.data + string;
}

/* Follows inlined_into to the end: the location of the function whose machine code holds the
 * address. */
static inline uint32_t profile_outermost_location(const struct profile *profile,
                                                  uint32_t location) {
    while (profile->locations.items[location].inlined_into)
        location = profile->locations.items[location].inlined_into;
    return location;
}

static inline const struct profile_function *profile_function_at(const struct profile *profile,
                                                                 uint32_t location) {
    return &profile->functions.items[profile->locations.items[location].function];
}

static inline bool profile_is_runtime_function(const struct profile *profile, uint32_t function) {
    return profile->modules.items[profile->functions.items[function].module].kind == MODULE_RUNTIME;
}

/* Such modules come last, so the search is short where there is one. */
static inline bool profile_has_runtime_module(const struct profile *profile) {
    for (size_t i = profile->modules.count; i--;)
        if (profile->modules.items[i].kind == MODULE_RUNTIME)
            return true;
    return false;
}

/* The name of the attribute `kind` in a row of profile.attributes; "" for the null row. */
const char *profile_attribute_kind(const struct profile *profile, uint32_t attributes);

/* The event that a result is judged and reported by unless another is asked for: CPU time, or
 * failing that the first with samples. */
uint32_t profile_main_event(const struct profile *profile);

/* Gives the location that a row of the stacks is to have, or 0 to leave its frame out. */
typedef uint32_t profile_frame_chooser(void *context, uint32_t stack);
/* Leaves frames out of the stacks. Every row keeps its number: one whose frame is left out becomes
 * a copy of its caller's. A stack that would have no frame left keeps its innermost. */
MUST_USE struct error *profile_choose_frames(struct profile *profile, profile_frame_chooser *choose,
                                             void *context);

void profile_cleanup(struct profile *profile);

/* Writing: call profile_begin() on a zeroed profile, push rows onto its tables, and encode it. */

/* Adds the null rows and the overview. */
MUST_USE struct error *profile_begin(struct profile *profile);
/* Interns a string; NULL counts as "". Pointers from profile_text() become invalid. */
MUST_USE struct error *profile_add_text(struct profile *profile, const char *text,
                                        uint32_t *string);
/* Adds a string without interning it, which is faster. Equal texts then have different offsets. */
MUST_USE struct error *profile_append_text(struct profile *profile, struct bytes text,
                                           uint32_t *string);
MUST_USE struct error *profile_add_samples(struct profile *profile,
                                           const struct profile_sample *samples, size_t count);
/* Fills function_totals, ending_totals and the events' sums from stack_totals. */
MUST_USE struct error *profile_aggregate(struct profile *profile);
MUST_USE struct error *profile_encode(const struct profile *profile, struct buffer *out);

/* Reading. `file` must outlive the profile. An error means that the file is damaged, which
 * finalizing again cures. */

/* Loads the small tables: those before TABLE_LOCATIONS, concurrency and unsampled. They stand first
 * in the file and are called its head. Nothing beyond is read, so `file` may be only the head. */
MUST_USE struct error *profile_open(struct profile *profile, struct bytes file);
/* Fails if the profile was not made from the collection that the manifest describes. */
MUST_USE struct error *profile_check_origin(const struct profile *profile,
                                            const struct manifest *manifest);
/* Appends to `head` a valid profile file that holds only the small tables of `file`. */
MUST_USE struct error *profile_copy_head(struct bytes file, struct buffer *head);
/* Supplies the whole file to a profile that was opened from its head. */
MUST_USE struct error *profile_attach_body(struct profile *profile, struct bytes file);
/* Loads locations, stacks, stack_totals, attributes and unsampled_spans. A second call does
 * nothing. */
MUST_USE struct error *profile_load_stacks(struct profile *profile);
/* Loads the stacks, and then sources, listings, source_lines, instructions and full_stacks. */
MUST_USE struct error *profile_load_annotations(struct profile *profile);
/* Puts back into the loaded stacks the native frames that a runtime's frames have replaced. With
 * `native_endings`, a stack then ends as its native frames do. The totals stay as they are. */
MUST_USE struct error *profile_restore_full_stacks(struct profile *profile, bool native_endings);

typedef struct error *profile_sample_visitor(void *context, const struct profile_sample *samples,
                                             size_t count);
/* Passes all samples to `visit`, a block at a time, and stops at its first error. The stacks must
 * have been loaded. */
MUST_USE struct error *profile_scan_samples(const struct profile *profile,
                                            profile_sample_visitor *visit, void *context);
