/* What a jitdump file tells of one piece of code: its name, and for each address in it the source
 * line and how to find the caller. */
#pragma once

#include "format/elf/cfi.h"
#include "format/jitdump/jitdump.h"
#include "format/jitdump/records.h"
#include "format/trace/records.h"

/* A zeroed one is of no code. */
struct code_details {
    const struct architecture *architecture; /* or NULL */
    uint64_t size;
    /* The bodies of the records, which the rest points into. */
    struct buffer load;
    struct buffer lines_body;
    struct buffer unwinding_body;

    const char *name;  /* "" if the file no longer has the load */
    struct bytes code; /* as much of it as the file has */
    ARRAY(struct source_position {
        uint64_t offset; /* into the code; the positions are sorted by it */
        uint32_t line;
        const char *file;
    })
    positions;
    struct cfi cfi;
    uint64_t cfi_start; /* the address at which `cfi` takes the code to begin */
    struct buffer row;
};

/* Replaces the details with those of a load. */
MUST_USE struct error *code_details_read(struct code_details *details,
                                         const struct jitdump_process *process,
                                         const struct jitdump_file *file,
                                         const struct jitdump_code *load);
/* Fills in the name and what follows it, for an offset into the code. It is valid until the next
 * call. */
MUST_USE struct error *code_details_describe(struct code_details *details, uint64_t offset,
                                             struct trace_symbol *symbol);
void code_details_cleanup(struct code_details *details);
