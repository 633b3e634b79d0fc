/* Where the functions around the wanted addresses begin and end, asking the sources of names in
 * the order in which they name. It reads no code. */
#pragma once

#include "finalize/disassembly/code.h"
#include "finalize/resolver/resolver.h"

/* A stretch of one compiled copy of a function, in the addresses of the files. */
struct extent {
    uint64_t start; /* [start, end) */
    uint64_t end;
    uint64_t table_start; /* as in name_query */
    uint32_t copy;        /* as in code_instruction */
};

typedef ARRAY(struct extent) extent_list;

/* They come sorted, and none overlaps another. An address that nothing bounds gets none. */
MUST_USE struct error *extents_find(struct resolver *resolver, const struct code_request *request,
                                    extent_list *extents);
/* The next address after `address` at which a row of the line table begins, or `extent`'s end. */
MUST_USE struct error *extent_next_row(struct resolver *resolver, const struct extent *extent,
                                       uint64_t address, uint64_t *next);
