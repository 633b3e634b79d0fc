/* Paths of the target, looked up in a folder that stands for its root. It opens nothing. */
#pragma once

#include "format/support/error.h"

/* Where the target's `path` is on this machine, to be freed. Links are followed as after chroot:
 * neither an absolute link nor ".." leads out of `root`. `*found` is NULL if links loop, and need
 * not exist otherwise. Without a root, it is `path` itself. */
MUST_USE struct error *sysroot_resolve(const char *root, const char *path, char **found);
