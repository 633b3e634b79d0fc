/* Which samples of a result count, and which of their frames are shown: --filter, --time-filter,
 * --inline-mode and --call-stack-mode. A selection is made from the stored totals by stack. The
 * samples themselves are read only where time or CPU matters. Nothing is grouped here. */
#pragma once

#include "format/support/nearest.h"
#include "report/query/group/group.h"

#include <regex.h>

/* ---- Filters */

/* One --filter option. */
struct filter {
    const char *text; /* as the user gave it */
    char *key_name;
    const char *wanted;  /* the part of `text` after the operator */
    struct grouping key; /* the fields that are compared; empty for `stack` */
    unsigned scopes;     /* the union of their scopes */
    bool negated;
    regex_t *pattern; /* NULL to compare with `wanted` */

    /* For the warning about a filter that matches nothing. */
    bool matched;
    struct nearest nearest; /* the values most like `wanted` */
    struct buffer value;    /* the value that was tested last */
};

/* All the conditions that a sample must meet. Zeroed, it passes every sample. */
struct criteria {
    ARRAY(struct filter) filters;
    bool has_time_filter; /* only the times [begin, end) count */
    uint64_t begin;
    uint64_t end;
    bool user_mode_only; /* set by the query, if only some runs sampled kernel mode */
};

/* Parses the value of --filter, which must outlive the criteria. */
MUST_USE struct error *criteria_add_filter(struct criteria *criteria, const char *text);
/* Parses the value of --time-filter. */
MUST_USE struct error *criteria_set_time(struct criteria *criteria, const char *text);
/* Warns of each filter that has matched nothing, and suggests the nearest values. */
MUST_USE struct error *criteria_warn(const struct criteria *criteria, warning_list *warnings);
void criteria_cleanup(struct criteria *criteria);

/* The union of the scopes of all filters but `stack`. */
unsigned criteria_scopes(const struct criteria *criteria);
/* True if some filter tests frames, and so may leave samples undecided. */
bool criteria_have_code_filter(const struct criteria *criteria);
/* True if the user's filters keep or drop each result as a whole. */
bool criteria_keep_results_whole(const struct criteria *criteria);

/* True if the user gave a filter of any kind. */
static inline bool criteria_are_given(const struct criteria *criteria) {
    return criteria->has_time_filter || criteria->filters.count;
}

/* True if any sample may be left out, by the user's filters or by user_mode_only. */
static inline bool criteria_narrow(const struct criteria *criteria) {
    return criteria_are_given(criteria) || criteria->user_mode_only;
}

/* True for the key `stack`, which tests every frame and not only the innermost. */
static inline bool filter_tests_stack(const struct filter *filter) {
    return !filter->key.fields.count;
}

static inline bool filter_tests_code(const struct filter *filter) {
    return filter_tests_stack(filter) || (filter->scopes & SCOPES_OF_FRAME);
}

/* A stack that is cut, or has a frame without a name, may hide what a filter asks about. So there
 * are four outcomes and not two. In this order, "and" is MIN() and "or" is MAX(). */
enum filter_outcome {
    FILTER_FAILS,
    FILTER_MAY_PASS, /* fails by what is known, and is left out */
    FILTER_MAY_FAIL, /* passes by what is known, and is kept */
    FILTER_PASSES,
};

/* What the filters give for the threads and stacks of one result. */
struct filter_outcomes {
    bool result_passes;    /* the filters on host, result and labels */
    bool *thread_passes;   /* by thread: the filters on threads, and those on the result */
    uint8_t *by_stack;     /* enum filter_outcome; a stack without samples fails */
    bool needs_callers;    /* the outcome depends on outer frames, so a cut stack is undecided */
    bool matches_inlined;  /* a filter matches a function where it is inlined */
    bool misses_inlining;  /* a filter matches a function in a module without debug info */
    struct map cpu_passes; /* CPU -> 1 + whether it passes; filled on demand */
};

/* The samples with the outcomes FILTER_MAY_FAIL (kept) and FILTER_MAY_PASS (dropped). */
struct undecided {
    struct amount kept;
    struct amount dropped;
    uint64_t cut_samples; /* of both kinds, those whose stack is cut; the others lack a name */
    uint64_t unsampled;   /* the weight of the unsampled rows of both kinds; not in the others */
};

static inline void undecided_add(struct undecided *sum, const struct undecided *more) {
    amount_add(&sum->kept, more->kept);
    amount_add(&sum->dropped, more->dropped);
    sum->cut_samples += more->cut_samples;
    sum->unsampled += more->unsampled;
}

static inline struct amount undecided_total(const struct undecided *undecided) {
    struct amount total = undecided->kept;
    amount_add(&total, undecided->dropped);
    return total;
}

/* ---- Shown frames */

enum stack_mode {
    STACKS_ALL,
    STACKS_USER_ONLY,
    STACKS_USER_PLUS_ONE, /* user code, and each system function that it calls directly */
};

extern const struct choice stack_mode_names[];

struct frame_style {
    bool inlining; /* inlined functions are frames of their own */
    enum stack_mode mode;
    enum runtime_view runtime_view;
    bool hides_kernel; /* with STACKS_ALL: kernel frames are charged to the code that entered it */
};

struct shown_frame {
    uint32_t caller; /* an earlier node, or 0 */
    uint32_t location;
};

/* One result's stacks as a frame_style shows them: a prefix tree with a node for each shown frame.
 * Equal nodes are not merged. A stack whose frames would all be hidden keeps one: its innermost, or
 * if its sample has attributes, the innermost outside the kernel and the C library. */
struct frames {
    ARRAY(struct shown_frame) nodes; /* node 0 stands for none */
    uint32_t *by_stack;              /* the innermost node of each of the profile's stacks */
};

/* ---- Selections */

/* The sum of the samples that share a thread, a stack and, with selection.by_cpu, a CPU. */
struct selection_entry {
    uint32_t thread;
    uint32_t cpu;
    uint32_t stack;
    struct amount amount;
    uint64_t occurrences;
};

/* The samples of one result that belong to the reported event and meet the criteria. */
struct selection {
    struct opened_profile *opened;
    struct criteria *criteria;
    struct frame_style style;
    bool by_cpu;

    /* Set by selection_load(). */
    struct frames frames;
    ARRAY(struct selection_entry) entries;
    struct amount all;  /* the sum of the entries that are samples */
    uint64_t unsampled; /* the weight of the other entries */
    struct undecided undecided;
    uint64_t hidden_kernel_weight; /* what user_mode_only removes from the whole result */
    struct filter_outcomes outcomes;
    bool loaded;
};

/* Reads nothing yet, because the default report needs no more than the profile's head. */
static inline struct selection selection_init(struct opened_profile *opened,
                                              struct criteria *criteria, struct frame_style style,
                                              bool by_cpu) {
    return (struct selection){opened, criteria, style, by_cpu};
}

void selection_cleanup(struct selection *selection);

/* Loads the stacks and applies the criteria. A second call does nothing. */
MUST_USE struct error *selection_load(struct selection *selection);

typedef struct error *sample_visitor(void *context, const struct profile_sample *sample);
/* Visits the samples of a loaded selection in order of recording, until the visitor's first error.
 * A span is cut to the part within the time filter. */
MUST_USE struct error *selection_scan(struct selection *selection, sample_visitor *visit,
                                      void *context);

/* How much of a sample's weight lies before `time`. */
uint64_t sample_weight_before(const struct profile_sample *sample, uint64_t time);

/* The location of a stack's innermost shown frame. */
static inline uint32_t selection_leaf(const struct selection *selection, uint32_t stack) {
    return selection->frames.nodes.items[selection->frames.by_stack[stack]].location;
}

/* True if unwinding reached the root of the stack. */
static inline bool selection_is_complete(const struct selection *selection, uint32_t stack) {
    return selection->opened->profile.stacks.items[stack].ending == ENDING_COMPLETE;
}
