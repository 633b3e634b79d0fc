/* Reads modules in child processes, several at once. Whatever a damaged file makes a library do,
 * crash, loop or block, costs only that child: the module is then named again without its debug
 * info, and failing that without any file.
 *
 * Each module may then be asked one more question, which can depend on the names of all. Children
 * wait for it with their files open, as many as is reasonable; the others start over. No other
 * thread may be running during a call. */
#pragma once

#include "finalize/resolver/resolver.h"
#include "finalize/resolver/task.h"

/* Runs in the child, after the naming. */
typedef struct error *sandbox_sequel(struct resolver *resolver, struct bytes request,
                                     struct buffer *answer);

/* Set the first two and zero the rest. */
struct sandbox {
    unsigned jobs;
    sandbox_sequel *sequel;         /* NULL if nothing more will be asked */
    ARRAY(struct reader *) readers; /* the first has the largest debug file */
};

/* The task must outlive the sandbox. */
MUST_USE struct error *sandbox_add(struct sandbox *sandbox, struct naming_task *task);
/* Fills the names of every task. */
MUST_USE struct error *sandbox_resolve(struct sandbox *sandbox);
/* Gives an answer or a failure to every task that has a request. */
MUST_USE struct error *sandbox_follow_up(struct sandbox *sandbox);
void sandbox_cleanup(struct sandbox *sandbox);
