/* Names one process's sampled JIT addresses from jitdump files. A runtime announces such a file by
 * mapping it as code. Its records tell when each piece of code was loaded or moved, so an address
 * gets one symbol for each piece that was there while it was sampled.
 *
 * Memory grows with the sampled addresses, and not with the files, which are read again when there
 * are new addresses. No code goes into a symbol. Times are the trace's. This is the one header for
 * other folders. */
#pragma once

#include "format/support/buffer.h"

enum {
    MAX_JITDUMP_FILES = 16 /* of a process and its ancestors */
};

/* True for jit-PID.dump in any folder. */
bool jitdump_has_name(const char *path);

struct jitdump_process {
    uint64_t module; /* the id that its symbols get */
    uint32_t pid;    /* in its own namespace; 0 if that is not known */
    /* Time 0, on the process's CLOCK_MONOTONIC. With `lacks_clock` it is not known, so the records
     * have no times, and an address that had two pieces of code gets no name. */
    uint64_t zero;
    bool lacks_clock;
    /* Reads the process's memory as it is now, and returns false if it cannot. May be NULL. */
    bool (*read_memory)(void *context, uint64_t address, void *out, size_t size);
    void *context;
};

struct jitdump_names;

MUST_USE struct error *jitdump_names_create(struct jitdump_process process,
                                            struct jitdump_names **names);
void jitdump_names_destroy(struct jitdump_names *names);
DEFINE_SCOPED(jitdump_names)

/* The descriptor stays the caller's. If the file is an ancestor's, `forked` is when the process, or
 * its next ancestor, was forked from that one; or 0 if that was before the collection. Files beyond
 * MAX_JITDUMP_FILES are ignored. */
void jitdump_names_add_file(struct jitdump_names *names, int descriptor, bool is_inherited,
                            uint64_t forked);
/* Tells that samples in [from, to] refer to an address. The first two arguments are as in struct
 * jit_hit. */
MUST_USE struct error *jitdump_names_add_hit(struct jitdump_names *names, uint64_t address,
                                             bool is_frame, uint64_t from, uint64_t to);
/* Reads the files, and appends the symbol records that the hits so far still need. */
MUST_USE struct error *jitdump_names_update(struct jitdump_names *names, uint64_t now,
                                            struct buffer *records);
