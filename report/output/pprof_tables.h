/* The tables that pprof's samples refer to: strings, mappings, functions and locations. An entry is
 * written when it is first asked for, since the fields of a message may come in any order. Samples
 * and compression are left to pprof.c. */
#pragma once

#include "report/query/stacks.h"

/* Zeroed but for the first member. */
struct pprof_tables {
    const struct stacks *stacks;
    struct buffer out; /* fields of the profile; its owner adds more and takes them away */

    /* Private to pprof_tables.c. */
    struct interner strings;
    struct interner mappings; /* each is its message without the id, like the next two */
    struct interner functions;
    struct interner locations;
    struct pprof_step *steps; /* by row of the tree */
    struct buffer text;       /* the string in hand */
};

MUST_USE struct error *pprof_tables_start(struct pprof_tables *tables);
/* Appends to `message` a field that refers to `text`, which may hold any bytes. */
MUST_USE struct error *pprof_put_string(struct pprof_tables *tables, struct buffer *message,
                                        unsigned field, const char *text);
/* Appends as varints the locations from a row of the tree to its root. */
MUST_USE struct error *pprof_put_stack(struct pprof_tables *tables, struct buffer *out,
                                       uint32_t row);
void pprof_tables_cleanup(struct pprof_tables *tables);
