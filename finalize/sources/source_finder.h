/* Chooses the file that stands for a source path: in the source directories, or at the path itself
 * where that may be followed. It serves all the results of one call. */
#pragma once

#include "finalize/locate/locate.h"
#include "finalize/sources/source_index.h"
#include "finalize/sources/source_text.h"
#include "format/profile/profile.h"

/* Set `settings` and index.folders, and zero the rest. */
struct source_finder {
    const struct locator_settings *settings;
    struct source_index index;
};

struct source_wish {
    const char *path;
    const uint8_t *md5; /* or NULL */
    uint32_t last_line; /* the highest that code is known to have */
    bool may_follow;    /* the path itself */
    uid_t owner;        /* whose file it must then be; 0 for anyone's */
};

/* A zeroed one is missing. */
struct found_source {
    enum source_status status;
    struct source_text text;
    char *problem;  /* as in profile_source, or NULL */
    bool was_named; /* it lies in a folder that the command line gave */
};

MUST_USE struct error *source_finder_find(struct source_finder *finder,
                                          const struct source_wish *wish,
                                          struct found_source *found);
/* Higher for a status whose text is likelier to be what was compiled. */
int source_status_merit(uint32_t status);
void found_source_cleanup(struct found_source *found);
void source_finder_cleanup(struct source_finder *finder);
