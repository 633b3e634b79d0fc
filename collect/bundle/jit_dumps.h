/* The jitdump files of one process. A runtime maps its file as code, so the module table has opened
 * that very file, in whichever namespace, and also if it has been deleted since. */
#pragma once

#include "collect/bundle/jit_selection.h"
#include "format/jitdump/jitdump.h"
#include "format/recording/tracker.h"

struct jit_dump {
    struct tracked_module *module; /* a reference is held */
    bool is_inherited;             /* this and `forked` are as in jitdump_names_add_file() */
    uint64_t forked;
};

/* A zeroed one has no files. */
struct jit_dumps {
    /* These belong to the thread that owns the tracker. */
    ARRAY(struct jit_dump) files;
    size_t added;   /* how many of the files `names` has been given */
    uint64_t edits; /* of the address space, when it was last searched */

    /* These belong to the thread that reads the files. */
    struct jitdump_names *names; /* NULL while there is no file */
    uint32_t pid;
    bool is_gone;
};

/* Notes the files that the process has mapped. */
MUST_USE struct error *jit_dumps_find(struct jit_dumps *dumps,
                                      const struct tracked_process *process);
/* Gives a child, which was forked at the trace's time `forked`, the files of its parent. */
MUST_USE struct error *jit_dumps_inherit(struct jit_dumps *child, const struct jit_dumps *parent,
                                         uint64_t forked);
/* Hands the files that are open by now to the reading thread, which must be idle. `process` is NULL
 * if it has exited or called exec. */
MUST_USE struct error *jit_dumps_prepare(struct jit_dumps *dumps, uint64_t module,
                                         const struct tracked_process *process,
                                         struct jit_clock clock);
/* For the reading thread. */
MUST_USE struct error *jit_dumps_add_hits(struct jit_dumps *dumps, const jit_hit_list *hits);
void jit_dumps_cleanup(struct jit_dumps *dumps);
