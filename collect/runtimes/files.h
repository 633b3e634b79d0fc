/* What the rest of this stage knows of a file that holds a runtime. */
#pragma once

#include "collect/runtimes/runtimes.h"

struct runtime_file {
    const struct runtime_reader *reader;
    ARRAY(struct runtime_symbol) symbols; /* sorted by name */
    text_list names;                      /* which the symbols point to */
    /* The first executable segment: its offset in the mapped file, and its address as linked. */
    uint64_t code_offset;
    uint64_t code_start;
    uint64_t code_end; /* of the last executable segment */

    /* For the thread that drains the sampler. */
    unsigned references;
    bool has_warning; /* the user has been told that its runtime cannot be read */
};
