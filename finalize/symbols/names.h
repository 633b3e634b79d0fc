/* The names of some addresses of one module: for each the function, the chain of inlined functions
 * and the lines. They stand alone, so the module's files can be closed. Nothing is read here. */
#pragma once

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

static inline const char *module_names_text(const struct module_names *names, uint32_t string) {
    return (const char *)interner_get(&names->strings, string).data;
}

/* Leaves them zeroed. */
void module_names_cleanup(struct module_names *names);
