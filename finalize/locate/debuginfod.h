/* Files from the servers in DEBUGINFOD_URLS. libdebuginfod is loaded at the first request, so that
 * neither the build nor a run without that variable needs it. What arrives is not checked here. */
#pragma once

#include "format/support/error.h"

enum debuginfod_part {
    DEBUGINFOD_DEBUG_INFO,
    DEBUGINFOD_EXECUTABLE,
};

/* A zeroed one is ready. It is for one thread at a time. */
struct debuginfod {
    void *library; /* never unloaded, since libcurl does not survive that everywhere */
    char *failure; /* cause and cure; once it is set nothing is asked, as each try may take long */
};

void debuginfod_cleanup(struct debuginfod *servers);

bool debuginfod_is_configured(void);
/* `build_id` is in hexadecimal. `*path` is in the library's cache and is to be freed. It stays NULL
 * if no server has the file, or on a failure. */
MUST_USE struct error *debuginfod_fetch(struct debuginfod *servers, const char *build_id,
                                        enum debuginfod_part part, char **path);
