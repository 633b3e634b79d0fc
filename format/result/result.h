/* A stored result, as a directory or a tarball, opened for reading: its manifest, and its other
 * members by name. A tarball is never unpacked under its members' names; what is wanted of it is
 * spooled into one nameless file. This layer does not look inside the trace or the profile. */
#pragma once

#include "format/manifest/manifest.h"
#include "format/support/file.h"

#define MEMBER_MANIFEST "manifest.json"
#define MEMBER_RAW_PREFIX "raw/"
#define MEMBER_TRACE_PREFIX "raw/trace-"
#define MEMBER_SYMBOLS "raw/symbols"
#define MEMBER_FILES_PREFIX "raw/files/"
#define MEMBER_CARRIED_PREFIX "files/"
#define MEMBER_PROFILE "final/profile"
/* The profile's small tables once more, right after the manifest of a large tarball. */
#define MEMBER_HEAD "final/head"

/* Added to a tarball's name for the directory in which it is collected. */
#define STAGING_SUFFIX ".part"

/* Which members will be asked for. */
enum result_need {
    NEED_MANIFEST,
    /* The manifest and final/. A tarball that begins with a head is read no further than that,
     * unless it is piped. */
    NEED_HEAD,
    NEED_FINAL, /* the same, to the end */
    NEED_EVERYTHING,
};

struct result;

/* `path` is a directory, its manifest, a tarball, or "-" for a tarball on standard input. */
MUST_USE struct error *result_open(const char *path, enum result_need need, struct result **result);
/* Opens a directory without reading its manifest, which stays empty. This needs no cJSON. */
MUST_USE struct error *result_open_members(const char *directory, struct result **result);
void result_destroy(struct result *result);
DEFINE_SCOPED(result)

/* The name of the newest result in the current directory, to be freed. */
MUST_USE struct error *result_find_newest(char **path);

/* The directory or tarball, without a trailing slash. */
const char *result_path(const struct result *result);
/* The same for a message: "standard input" instead of "-". */
const char *result_name(const struct result *result);
const struct manifest *result_manifest(const struct result *result);
/* The first fault of a tarball, or NULL. What could be read of it is available. */
const char *result_damage(const struct result *result);
/* Adds warnings of that, and of a manifest that fails its checksum. */
MUST_USE struct error *result_warn_of_damage(const struct result *result, warning_list *warnings);
/* Whether reading stopped at a head, so that the manifest and that are its only members. */
bool result_is_only_head(const struct result *result);
/* Whether a collector is still writing it. */
bool result_is_collecting(const struct result *result);

/* The members' names in sorted order; NULL after the last. */
const char *result_member_name(const struct result *result, size_t index);
/* These two take a name in another letter case where there is none in this. */
bool result_has_member(const struct result *result, const char *name);
/* Each call gives a private copy. Safe in any thread. */
MUST_USE struct error *result_map_member(const struct result *result, const char *name,
                                         struct mapped_file *file);
