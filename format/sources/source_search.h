/* Finds source files in the folders of --source-search-dir. */
#pragma once

#include "format/profile/profile.h"
#include "format/sources/source_text.h"
#include "format/support/interner.h"
#include "format/support/text.h"

struct indexed_source {
    char *path;
    size_t previous; /* position + 1 of the previous file with the same base name, or 0 */
};

/* An index of the regular files below some folders, by base name. A symbolic link counts only if it
 * leads to a file within them, so no path that the index gives lies outside. */
struct source_index {
    const text_list *folders; /* or NULL */
    bool is_filled;
    text_list roots;                    /* the real paths of the folders */
    ARRAY(struct indexed_source) files; /* folder by folder, and in each the shallowest first */
    struct interner names;
    struct map last; /* (the number of a base name, 0) -> position + 1 of its last file */
};

/* `folders` may be NULL, and must outlive the index. They are walked at the first lookup. */
static inline void source_index_init(struct source_index *index, const text_list *folders) {
    *index = (struct source_index){.folders = folders};
}

/* Appends the files with the base name of `path`, those with the longest common suffix first. Safe
 * in any thread. */
MUST_USE struct error *source_index_find(struct source_index *index, const char *path,
                                         text_list *found);
void source_index_cleanup(struct source_index *index);

#define SOURCE_CURE                                                                                \
    "give prof-report --source-search-dir DIR, where DIR has the sources of that build"

/* Finds the text that a profile identifies by path and hash. A result can name any path, so a file
 * is handed out only if it has that hash. Each file is hashed once, however often it is named. */
struct source_lookup {
    struct source_index index;
    bool only_in_folders; /* a recorded path that leads elsewhere is not followed */
    struct map files[3];  /* for SHA-256, MD5 and no hash: (device, inode) -> struct hashed_file */
};

static inline void source_lookup_init(struct source_lookup *lookup, const text_list *folders,
                                      bool only_in_folders) {
    *lookup = (struct source_lookup){.only_in_folders = only_in_folders};
    source_index_init(&lookup->index, folders);
}

/* Sets either `*text`, which lasts as long as the lookup, or `*problem`: the cause and the cure, to
 * be freed. The source's hash must be of a known kind. */
MUST_USE struct error *source_lookup_find(struct source_lookup *lookup,
                                          const struct profile *profile,
                                          const struct profile_source *source,
                                          const struct source_text **text, char **problem);
/* The cause and the cure for a file that was not found, to be freed. */
MUST_USE struct error *source_lookup_explain_absence(const struct source_lookup *lookup,
                                                     const char *path, char **problem);

struct unchecked_source {
    const struct source_text *text; /* NULL if there is none; it lasts as long as the lookup */
    /* Seconds since 1970. 0 for a file in the folders, since a fresh checkout is new too. */
    uint64_t modified;
};

/* For a runtime's source that has no hash. It is looked for in the folders, and then, if the result
 * `is_local` to this machine, at its path. Only a file with a source's extension is opened. */
MUST_USE struct error *source_lookup_find_unchecked(struct source_lookup *lookup, const char *path,
                                                    bool is_local, struct unchecked_source *found);
void source_lookup_cleanup(struct source_lookup *lookup);
