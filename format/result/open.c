#include "format/result/collecting.h"
#include "format/result/members.h"

#include <errno.h>

/* Leaves `*path` NULL if `folder` has no manifest, or is not a folder. */
static struct error *find_manifest(const char *folder, char **path) {
    SCOPED(memory) char *usual = NULL;
    TRY(text_format(&usual, "%s/" MEMBER_MANIFEST, folder));
    if (!access(usual, F_OK) || (errno != ENOENT && errno != ENOTDIR)) {
        *path = TAKE(usual);
        return NULL;
    }
    SCOPED(text_list) text_list names = {0};
    error_destroy(folder_list(folder, &names));
    for (size_t i = 0; i < names.count && !*path; i++)
        if (name_is_manifest(names.items[i]))
            TRY(text_format(path, "%s/%s", folder, names.items[i]));
    return NULL;
}

/* Fails, with advice to import it, if the file at `header_path` has the magic of perf.data. */
static struct error *refuse_perf_data(const struct result *result, const char *header_path) {
    char start[sizeof "PERFILE2"];
    struct stat status;
    if (stat(header_path, &status) || !S_ISREG(status.st_mode) ||
        !file_read_line(header_path, start, sizeof start) || strcmp(start, "PERFILE2") != 0)
        return NULL;
    return error_new("%s is a perf.data file; import it first: prof-finalize %s", result->path,
                     result->path);
}

/* For a folder without a manifest. A collector replaces that now and then, and on SMB it is missing
 * meanwhile. */
static struct error *refuse_running_collection(const struct result *result) {
    if (!collecting_is_locked(result->path))
        return NULL;
    return error_new(
        "%s is still being collected; wait, or use prof-collect --command snapshot or stop",
        result->path);
}

static struct error *open_directory(struct result *result) {
    SCOPED(memory) char *path = NULL;
    TRY(find_manifest(result->path, &path));
    if (!path) {
        TRY(refuse_running_collection(result));
        TRY(text_format(&path, "%s/data", result->path));
        TRY(refuse_perf_data(result, path));
        return result_refuse(result, "it has no " MEMBER_MANIFEST);
    }
    TRY(result_list_directory(result));
    if (result_has_member(result, MEMBER_MANIFEST))
        return NULL;
    TRY(refuse_running_collection(result));
    return error_new("%s is a link or a special file, and only regular files are read; copy "
                     "the result with cp -RL",
                     path);
}

static struct error *explain_failed_stat(const char *path, int number) {
    SCOPED(memory) char *staging = NULL;
    TRY(text_format(&staging, "%s" STAGING_SUFFIX, path));
    if (!access(staging, F_OK))
        return error_new("%s has not been packed: its collector is still running, or was killed; "
                         "wait for it, or use what it left in %s",
                         path, staging);
    return error_advise(error_system(number, "cannot open %s", path),
                        "give a directory or tarball made by prof-collect");
}

static struct error *open_file(struct result *result, enum result_need need) {
    TRY(refuse_perf_data(result, result->path));
    return result_read_tarball(result, need);
}

static struct error *find_members(struct result *result, enum result_need need) {
    struct stat status;
    if (!strcmp(result->path, "-"))
        return result_read_tarball(result, need);
    TRY(collecting_follow_link(&result->path));
    if (stat(result->path, &status))
        return explain_failed_stat(result->path, errno);
    if (S_ISDIR(status.st_mode))
        return open_directory(result);
    const char *name = text_base_name(result->path);
    if (!name_is_manifest(name))
        return open_file(result, need);
    int length = (int)(name - result->path);
    TRY(text_format(&result->path, "%.*s", length > 1 ? length - 1 : 1,
                    length ? result->path : "."));
    return open_directory(result);
}

struct error *result_open(const char *path, enum result_need need, struct result **out) {
    SCOPED(result) struct result *result = NULL;
    TRY(result_create(path, &result));
    SCOPED(error) struct error *error = find_members(result, need);
    if (result->lacks_link_target && S_ISREG(result->status.st_mode) && strcmp(path, "-") != 0)
        return result_open(path, NEED_EVERYTHING, out);
    TRY(TAKE(error));
    SCOPED(mapped_file) struct mapped_file text = {0};
    TRY(result_map_member(result, MEMBER_MANIFEST, &text));
    if (!manifest_is_recognized(mapped_file_bytes(&text)))
        return result_refuse(result, "its " MEMBER_MANIFEST " is not that of a result");
    TRY(error_context(manifest_parse(mapped_file_bytes(&text), &result->manifest),
                      "cannot read %s/" MEMBER_MANIFEST, result->path));
    *out = TAKE(result);
    return NULL;
}

struct candidate {
    const char *name;
    struct timespec changed;
    bool is_directory;
};

static int compare_newest_first(const void *left_item, const void *right_item) {
    const struct candidate *left = left_item;
    const struct candidate *right = right_item;
    int order = COMPARE(right->changed.tv_sec, left->changed.tv_sec);
    if (!order)
        order = COMPARE(right->changed.tv_nsec, left->changed.tv_nsec);
    return order ? order : strcmp(right->name, left->name);
}

static bool is_named_like_an_archive(const char *name) {
    static const char *const extensions[] = {".zip", ".tgz", ".txz", ".tzst", ".tbz2"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (text_has_extension(name, extensions[i]))
            return true;
    return strcasestr(name, ".tar");
}

/* A result that cannot be read still counts as one, so that an older one is not silently used
 * instead. */
static struct error *check_candidate(const struct candidate *candidate, bool *is_result) {
    SCOPED(result) struct result *result = NULL;
    TRY(result_create(candidate->name, &result));
    SCOPED(mapped_file) struct mapped_file text = {0};
    SCOPED(error) struct error *error = NULL;
    if (candidate->is_directory) {
        SCOPED(memory) char *manifest = NULL;
        TRY(find_manifest(candidate->name, &manifest));
        error = manifest ? file_map(manifest, &text) : NULL;
        *is_result = manifest_is_recognized(mapped_file_bytes(&text));
    } else {
        error = result_read_tarball(result, NEED_MANIFEST);
        *is_result = !error || result->holds_several || result->lacks_link_target;
    }
    return error_tolerate(TAKE(error));
}

struct error *result_find_newest(char **path) {
    SCOPED(text_list) text_list names = {0};
    SCOPED(array) ARRAY(struct candidate) candidates = {0};
    TRY(folder_list(".", &names));
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        SCOPED(memory) char *manifest = NULL;
        TRY(find_manifest(name, &manifest));
        struct stat status;
        bool is_directory = manifest && !stat(manifest, &status);
        if (name[0] != '.' && (is_directory || (is_named_like_an_archive(name) &&
                                                !stat(name, &status) && S_ISREG(status.st_mode))))
            TRY(array_push(&candidates, (struct candidate){name, status.st_mtim, is_directory}));
    }
    array_sort(&candidates, compare_newest_first);
    for (size_t i = 0; i < candidates.count; i++) {
        bool is_result = false;
        TRY(check_candidate(&candidates.items[i], &is_result));
        if (is_result)
            return text_copy(path, candidates.items[i].name);
    }
    return error_new("there is no result in the current directory; name one, or make one with "
                     "prof-collect -- COMMAND");
}
