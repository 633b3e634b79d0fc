/* Processes that were running before the collector. They are only ever looked at. */
#pragma once

#include "collect/target/procfs.h"

struct attached {
    uint32_t pid;
    struct proc_status first; /* when it was found */
    struct proc_status last;  /* when it was last seen alive */
    bool had_children;        /* whose CPU time it may yet be credited with, though unsampled */
    bool ended;
};

typedef ARRAY(struct attached) attached_list;

MUST_USE struct error *attach_by_pid(attached_list *attached, uint32_t pid);
/* All processes with this name or program, but the collector and its ancestors. */
MUST_USE struct error *attach_by_name(attached_list *attached, const char *name);
/* Updates `last` and `ended`. A reused pid counts as ended. */
void attached_refresh(struct attached *process);
