/* A command that the collector starts. It is forked before the collector changes anything about
 * itself, and held until sampling is ready, so it inherits just what it would have without the
 * collector. If the collector goes away before releasing it, it never runs. */
#pragma once

#include "format/support/error.h"

#include <sys/resource.h>

enum {
    EXIT_COLLECTOR_FAILED = 125,
    EXIT_NOT_RUNNABLE = 126,
    EXIT_NOT_FOUND = 127
};

struct launch {
    pid_t pid; /* 0 if nothing was launched */
    char **command;
    const char *working_dir;
    int gate; /* a socket to the held child; -1 once it is released */

    bool ended;
    int wait_status;
    struct rusage usage; /* once it has ended */
};

/* `command` and `working_dir` (or NULL) must outlive the launch. The caller's descriptors become
 * the command's alone, but for standard error, and standard output if `output_to_errors`. */
MUST_USE struct error *launch_hold(struct launch *launch, char **command, const char *working_dir,
                                   bool output_to_errors);
/* Returns once the command runs. On failure `*exit_status` is the collector's. */
MUST_USE struct error *launch_release(struct launch *launch, int *exit_status);
/* Whether it has ended; it does not wait. */
bool launch_has_ended(struct launch *launch);
void launch_signal(const struct launch *launch, int signal);
/* As a shell reports it. */
int launch_exit_status(const struct launch *launch);
/* Dismisses a child that is still held, and leaves a running one alone. */
void launch_cleanup(struct launch *launch);
