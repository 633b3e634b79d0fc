/* The signals that end a collection, those that programs use as messages, and the ending of
 * children, as a descriptor to poll.
 *
 * A launched target should get such a signal once. If it was sent to the whole process group, as
 * Ctrl-C is, the target has it already; if it was sent to the collector alone, it must be passed
 * on. Nothing in a signal tells which, so an idle child in the same group acts as a witness. */
#pragma once

#include "format/support/error.h"

struct signals {
    int descriptor;
    pid_t witness; /* or 0 */
    int witness_line;
};

/* Call it after the target has been forked, and before any thread is started. */
MUST_USE struct error *signals_open(struct signals *signals, bool with_witness);
/* The next signal but SIGCHLD, or 0. `*group_has_it` tells whether the witness got it. */
int signals_next(struct signals *signals, bool *group_has_it);
/* The others are only passed on. */
bool signal_ends_collection(int number);
void signals_cleanup(struct signals *signals);
