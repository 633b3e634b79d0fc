/* What a child process is asked about one module, and how such a child begins. Starting it and
 * hearing its answer is left to sandbox.h and bulk.h. */
#pragma once

#include "finalize/locate/module_files.h"
#include "finalize/symbols/names.h"

struct naming_task {
    const char *name; /* for the progress bar */
    const struct module_files *files;
    const struct name_query *queries;
    size_t count;
    struct module_names *names;

    struct buffer request; /* for the sequel; empty for none */
    struct buffer answer;  /* to be trusted no more than the files are */
    const char *failure;   /* why there is no answer, such as "crashed"; or NULL */
};

/* For a new child: it ends with its parent, and leaves no core. */
void task_confine_child(void);
