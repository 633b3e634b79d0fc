/* Names the sampled addresses of one module, all in one call: the function, the chain of inlined
 * functions and the lines. The answer stands alone, so the module's files can be closed after it.
 * It finds no files and knows nothing of stacks. */
#pragma once

#include "finalize/locate/locate.h"
#include "format/profile/profile.h"

struct name_query {
    uint64_t address;     /* as the module was linked; for a caller, the return address less 1 */
    uint64_t table_start; /* of the unwind table entry that covers it, or 0 if there is none */
    /* It is answered with one "function": the variable, with its size for a line. */
    bool is_variable;
};

/* Strings are numbers in module_names.strings, where 0 is "". The fields mean what those of
 * profile_function do, and no two functions of a module are the same source function. */
struct named_function {
    uint32_t name;
    uint32_t full_name;
    uint32_t source_file;
    uint32_t line;
    uint32_t flags;
    uint64_t start_address;
};

struct named_frame {
    uint32_t function; /* a position in module_names.functions */
    uint32_t source_file;
    uint32_t line;
};

struct module_names {
    struct interner strings;
    ARRAY(struct named_function) functions;
    ARRAY(struct named_frame) frames;
    /* Query i has the frames [first_frames[i], first_frames[i + 1]), at least one, from the
     * function that holds the code to the innermost inlined one. */
    ARRAY(uint32_t) first_frames;
    enum module_status status; /* missing and mismatched included */
    uint32_t symbols_from;     /* the path of the file that gave the names */
    uint32_t problem;          /* what in the files could not be read, and so was done without */
};

/* `queries` are sorted by address, each address once. An address that nothing names gets an
 * unnamed function: func@0xSTART by its table_start, else [unknown]. Damaged files are no error.
 * Different modules may be named in different threads at once. */
MUST_USE struct error *names_resolve(const struct module_files *files,
                                     const struct name_query *queries, size_t count,
                                     struct module_names *names);
void module_names_cleanup(struct module_names *names);
