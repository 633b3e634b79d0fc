/* Takes apart the names that runtimes write into a JIT map, so that all the tiers in which one
 * function was compiled are one function. A name of no known form stays as it is. */
#pragma once

#include "format/support/bytes.h"

/* Parts of the text that was read. */
struct jit_name {
    struct bytes name;
    struct bytes full_name; /* tells the function from all others */
    struct bytes source_file;
    uint32_t line;
};

struct jit_name jit_name_read(const char *text);
/* Whether both name the same function. */
bool jit_names_agree(const char *left, const char *right);
