/* The work on one result, as the state that its stages hand on:
 *
 *     modules -> stacks -> naming -> diagnosis
 *
 * Each stage is a file. Whatever the number of threads, the profile comes out the same. */
#pragma once

#include "finalize/symbols/recorded.h"
#include "finalize/unwind/tables.h"
#include "format/trace/trace.h"

/* All the trace's modules that are one and the same file. */
struct module {
    const struct trace_module *recorded; /* the best informed of them */
    char *name;
    struct module_files files;
    struct buffer segments; /* the recorded ones, or else those of its binary; or none */
    struct unwind_tables tables;
    struct recorded_symbols symbols;

    ARRAY(struct name_query) queries; /* the addresses of its frames */
    struct module_names names;
    uint32_t row; /* in the profile; 0 if no frame lies in it */
};

/* A distinct address in some stack. */
struct frame {
    uint32_t module;
    uint32_t location; /* its innermost row in the profile, once it has been named */
    uint64_t address;
};

struct finalization {
    const struct result *result;
    unsigned jobs;
    struct trace trace;

    ARRAY(struct module) modules; /* the first stands for addresses in no mapping */
    struct map module_of_id;      /* a trace's id -> position + 1 */
    ARRAY(struct frame) frames;
    /* Until naming, a stack's location is a position in `frames`, and its ending may have
     * ENDING_WITH_GAP added. */
    struct profile profile;
    warning_list warnings;
};

enum {
    ENDING_WITH_GAP = 1 << 8
};

/* Finds each module's files, and loads its unwind tables. */
MUST_USE struct error *finalize_modules(struct finalization *work, struct locator *locator);
/* Unwinds every sample, and fills the profile's threads, stacks, samples and stack totals. */
MUST_USE struct error *finalize_stacks(struct finalization *work);
/* Names each frame once, and fills the profile's modules, functions and locations. */
MUST_USE struct error *finalize_naming(struct finalization *work);
/* Fills the overview and the warnings. */
MUST_USE struct error *finalize_diagnosis(struct finalization *work);

/* All the stages. `work` is zeroed but for the result and the jobs. */
MUST_USE struct error *finalization_run(struct finalization *work, struct locator *locator);
void finalization_cleanup(struct finalization *work);
