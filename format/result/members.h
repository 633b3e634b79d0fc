/* The inside of struct result, for the files of this folder. */
#pragma once

#include "format/result/result.h"

#include <archive.h>
#include <archive_entry.h>

/* Anything that a tarball holds, within the result or not. */
struct tarball_entry {
    struct archive_entry *header;
    char *name;      /* of a regular file, tidied; NULL for anything else, or an unsafe name */
    uint64_t offset; /* in the spool */
    uint64_t size;
};

struct member {
    char *name;   /* relative to the result */
    size_t entry; /* in a tarball */
};

struct result {
    char *path;
    struct manifest manifest;
    ARRAY(struct member) members; /* sorted by name, each name once */

    bool is_tarball;
    int spool;
    ARRAY(struct tarball_entry) entries; /* in the tarball's order */
    char *folder;                        /* of the result inside it: "" or ending with a slash */
    int format;                          /* libarchive's codes for it */
    int filter;
    char *damage;
    bool is_only_head;
};

MUST_USE struct error *result_create(const char *path, struct result **result);
MUST_USE struct error *result_add_member(struct result *result, const char *name, size_t entry);
/* Of several members with one name, the last stands. */
void result_sort_members(struct result *result);
MUST_USE struct error *result_list_directory(struct result *result);
MUST_USE struct error *result_read_tarball(struct result *result, enum result_need need);
MUST_USE struct error *result_map_entry(const struct result *result, size_t entry,
                                        struct mapped_file *file);
/* Whether finalizing replaces it. */
static inline bool member_is_final(const char *name) {
    return !strcmp(name, MEMBER_PROFILE) || !strcmp(name, MEMBER_HEAD);
}

/* "PATH is not a result: REASON; ..." */
NEW_ERROR struct error *result_refuse(const struct result *result, const char *reason);
