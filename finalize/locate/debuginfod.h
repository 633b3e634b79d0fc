/* Downloads files from debuginfod servers. libdebuginfod is loaded at the first request, so that
 * neither the build nor a run without DEBUGINFOD_URLS needs it. */
#pragma once

#include "format/support/error.h"

enum debuginfod_part {
    DEBUGINFOD_DEBUG_INFO,
    DEBUGINFOD_EXECUTABLE,
};

/* A zeroed struct is ready for use, by one thread at a time. */
struct debuginfod {
    void *library; /* never unloaded, since libcurl does not survive that everywhere */
    /* The first failure, with its cure; it stops further requests, which may be slow. */
    char *failure;
};

/* Downloads a file by its build ID in hexadecimal. `*path` names it in the library's cache, and the
 * caller frees it. It stays NULL if no server has the file, or if the request fails. */
MUST_USE struct error *debuginfod_fetch(struct debuginfod *servers, const char *build_id,
                                        enum debuginfod_part part, char **path);
