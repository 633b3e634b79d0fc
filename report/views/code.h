/* What source and asm share: for each subject a run of rows in the order of its code, of which
 * abridged text leaves out the long cold stretches, and a warning where the code is missing. */
#pragma once

#include "report/views/filler.h"

/* A line or an instruction. Texts are NULL where they are not known. */
struct code_row {
    uint64_t place[2]; /* orders the rows */
    const char *file;
    uint32_t line;
    const char *text;
    uint64_t address;
    uint64_t block;
    const char *instruction;
    struct amount self;
    struct amount total;
};

typedef ARRAY(struct code_row) code_rows;

struct code_view {
    bool of_instructions;
    /* Lists one function's rows in any order. `listing` may be NULL. */
    struct error *(*list)(const struct answer *answer, uint32_t function,
                          const struct listing *listing, code_rows *rows);
    /* These put the columns before the measures, and after them. `before` is the row above, or
     * NULL if there is none or the rows are yet to be sorted. */
    void (*put_place)(struct filler *filler, const struct code_row *row,
                      const struct code_row *before);
    void (*put_code)(struct filler *filler, const struct code_row *row,
                     const struct code_row *before);
};

/* Why a listing lacks its instructions, or has missing or doubtful text, with the cure; or "". */
const char *code_explain_gap(const struct listings *listings, const struct listing *listing,
                             bool of_instructions);
/* The function of one build, with `key`. */
MUST_USE struct error *code_add_keys(struct grouping *grouping, const char *key);
MUST_USE struct error *code_build(const struct code_view *view, const struct view_input *input,
                                  struct table *table);
