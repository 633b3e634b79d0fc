/* Tells which functions of runtimes are the same in several results. Names alone do not: many are
 * called main, <module> or <lambda>. Paths and lines alone do not either: they change with each
 * deployment and each edit. So first the files are paired, and then the functions within each. Two
 * functions of one result never get one number. */
#pragma once

#include "report/query/input/input.h"

/* A file or a function of the results so far. */
struct known_item {
    uint32_t previous; /* the number of the last one before it in its group, or 0 */
    uint32_t result;   /* the last result that had it */
    uint32_t text;     /* a file's first path, or the column of a function */
    uint32_t line;     /* of a function, as if its file had not changed since it was first seen */
};

/* Zeroed, it knows no result. */
struct namesakes {
    uint32_t results;
    struct interner texts;
    ARRAY(struct known_item) items; /* an item's number is its index + 1 */
    /* A group is the files of one base name, or the functions of one name in one file. */
    struct map groups; /* (a file's number or 0, text) -> the number of its last item */
    struct map paths;  /* (text, 0) -> a file's number */
    struct map places; /* (file and name, line and column) -> a function's number */
};

/* Fills opened->identities, if the result has functions of a runtime. With `across_folders`, a file
 * may be the same as one with another path. */
MUST_USE struct error *namesakes_identify(struct namesakes *known, struct opened_profile *opened,
                                          bool across_folders);
void namesakes_cleanup(struct namesakes *known);
