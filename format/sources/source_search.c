#include "format/sources/source_search.h"

#include "format/sources/runtime_source.h"
#include "format/support/file.h"

#include <limits.h>
#include <pthread.h>
#include <sys/stat.h>

static struct error *add_file(struct source_index *index, const char *path) {
    uint32_t name = 0;
    TRY(interner_add(&index->names, bytes_of_text(text_base_name(path)), &name));
    TRY(array_push(&index->files,
                   (struct indexed_source){.previous = map_get(&index->last, name, 0)}));
    TRY(text_copy(&index->files.items[index->files.count - 1].path, path));
    return map_put(&index->last, name, 0, index->files.count);
}

/* True if the path resolves to a regular file below one of the roots. */
static bool is_in_roots(const struct source_index *index, const char *path) {
    char target[PATH_MAX];
    struct stat status;
    if (!realpath(path, target) || stat(target, &status) || !S_ISREG(status.st_mode))
        return false;
    for (size_t i = 0; i < index->roots.count; i++)
        if (path_is_within(target, index->roots.items[i]))
            return true;
    return false;
}

/* Indexes the files of one folder, and queues its subfolders. Unreadable ones are skipped. */
static struct error *index_folder(struct source_index *index, const char *folder,
                                  text_list *folders) {
    SCOPED(text_list) text_list names = {0};
    TRY(error_tolerate(folder_list(folder, &names)));
    SCOPED(memory) char *path = NULL;
    for (size_t i = 0; i < names.count; i++) {
        TRY(text_format(&path, "%s/%s", strcmp(folder, "/") ? folder : "", names.items[i]));
        struct stat status;
        if (!strcmp(names.items[i], ".git") || lstat(path, &status))
            continue;
        if (S_ISDIR(status.st_mode))
            TRY(text_list_add(folders, path));
        else if (S_ISREG(status.st_mode) || (S_ISLNK(status.st_mode) && is_in_roots(index, path)))
            TRY(add_file(index, path));
    }
    return NULL;
}

static struct error *resolve_roots(struct source_index *index) {
    if (index->roots.count)
        return NULL;
    for (size_t i = 0; index->folders && i < index->folders->count; i++) {
        SCOPED(memory) char *root = NULL;
        TRY(path_resolve(index->folders->items[i], &root));
        if (root)
            TRY(text_list_add(&index->roots, root));
    }
    return NULL;
}

/* Walks the folders, breadth first. */
static struct error *fill_index(struct source_index *index) {
    index->is_filled = true;
    TRY(resolve_roots(index));
    for (size_t i = 0; i < index->roots.count; i++) {
        SCOPED(text_list) text_list folders = {0};
        TRY(text_list_add(&folders, index->roots.items[i]));
        for (size_t at = 0; at < folders.count; at++)
            TRY(index_folder(index, folders.items[at], &folders));
    }
    return NULL;
}

/* How many trailing path components two paths share. `file` is absolute. */
static size_t common_suffix_length(const char *file, const char *path) {
    size_t count = 0;
    size_t left = strlen(file);
    size_t right = strlen(path);
    for (; left && right && file[left - 1] == path[right - 1]; left--, right--)
        count += file[left - 1] == '/';
    return count + (!right && left && file[left - 1] == '/');
}

struct match {
    size_t suffix_length; /* from common_suffix_length() */
    size_t file;          /* an index in source_index.files */
};

static int compare_matches(const void *left_item, const void *right_item) {
    const struct match *left = left_item;
    const struct match *right = right_item;
    int order = COMPARE(right->suffix_length, left->suffix_length);
    return order ? order : COMPARE(left->file, right->file);
}

struct error *source_index_find(struct source_index *index, const char *path, text_list *found) {
    static pthread_mutex_t filling = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&filling);
    struct error *error = index->is_filled ? NULL : fill_index(index);
    pthread_mutex_unlock(&filling);
    TRY(error);
    uint32_t name = 0;
    if (!interner_find(&index->names, bytes_of_text(text_base_name(path)), &name))
        return NULL;
    SCOPED(array) ARRAY(struct match) matches = {0};
    for (size_t next = map_get(&index->last, name, 0); next;
         next = index->files.items[next - 1].previous)
        TRY(array_push(&matches,
                       (struct match){common_suffix_length(index->files.items[next - 1].path, path),
                                      next - 1}));
    array_sort(&matches, compare_matches);
    for (size_t i = 0; i < matches.count; i++) {
        const char *file = index->files.items[matches.items[i].file].path;
        if (!runtime_source_has_extension(path) || runtime_source_likeness(file, path))
            TRY(text_list_add(found, file));
    }
    return NULL;
}

void source_index_cleanup(struct source_index *index) {
    for (size_t i = 0; i < index->files.count; i++)
        free(index->files.items[i].path);
    array_cleanup(&index->files);
    text_list_cleanup(&index->roots);
    interner_cleanup(&index->names);
    map_cleanup(&index->last);
}

enum {
    UNCHECKED_FILES = 2 /* in source_lookup.files */
};

struct hashed_file {
    struct source_hashes hashes;
    struct source_text text; /* kept only once a wanted hash has matched */
};

struct search {
    struct source_lookup *lookup;
    const char *hash;
    const struct source_text *text; /* the match, or NULL so far */
    char *rejection;                /* why the first candidate that exists was rejected, or NULL */
};

static void search_cleanup(struct search *search) {
    free(search->rejection);
}

/* The hashes are taken of the very bytes that are kept, since the file may change at any time. */
static struct error *read_and_hash(struct hashed_file *file, const char *path, const char *hash) {
    SCOPED(source_text) struct source_text text = {0};
    TRY(source_text_read(path, &text));
    file->hashes = source_hashes_of_text(&text, source_hash_is_md5(hash));
    if (source_hashes_contain(&file->hashes, hash)) {
        source_text_cleanup(&file->text);
        file->text = text;
        text = (struct source_text){0};
    }
    return NULL;
}

static struct error *intern_file(struct map *files, const struct stat *status,
                                 struct hashed_file **file) {
    if ((*file = map_get_pointer(files, status->st_dev, status->st_ino)))
        return NULL;
    SCOPED(memory) struct hashed_file *fresh = NULL;
    TRY_ALLOCATE(fresh, 1);
    TRY(map_put_pointer(files, status->st_dev, status->st_ino, fresh));
    *file = TAKE(fresh);
    return NULL;
}

/* Sets `search->text` if the file has the wanted hash, and fails otherwise. */
static struct error *check_hash(struct search *search, const char *path,
                                const struct stat *status) {
    struct hashed_file *file = NULL;
    TRY(intern_file(&search->lookup->files[source_hash_is_md5(search->hash)], status, &file));
    if (!file->hashes.count ||
        (!file->text.lines.count && source_hashes_contain(&file->hashes, search->hash)))
        TRY(read_and_hash(file, path, search->hash));
    if (!source_hashes_contain(&file->hashes, search->hash))
        return error_new("%s has changed: its hash is not the recorded one", path);
    search->text = &file->text;
    return NULL;
}

/* Does nothing if a match has been found already, or if the file does not exist. */
static struct error *try_candidate(struct search *search, const char *path) {
    struct stat status;
    if (search->text || stat(path, &status))
        return NULL;
    SCOPED(error) struct error *error = check_hash(search, path, &status);
    if (error_is_no_memory(error))
        return TAKE(error);
    return error && !search->rejection ? text_copy(&search->rejection, error->message) : NULL;
}

/* Tries a path that the profile has recorded, which may lead anywhere. */
static struct error *try_recorded_path(struct search *search, const char *path) {
    struct source_index *index = &search->lookup->index;
    if (search->lookup->only_in_folders) {
        TRY(resolve_roots(index));
        if (!index->roots.count || !is_in_roots(index, path))
            return NULL;
    }
    return try_candidate(search, path);
}

struct error *source_lookup_find(struct source_lookup *lookup, const struct profile *profile,
                                 const struct profile_source *source,
                                 const struct source_text **text, char **problem) {
    const char *path = profile_text(profile, source->path);
    SCOPED(search) struct search search = {lookup, profile_text(profile, source->hash)};
    TRY(try_recorded_path(&search, profile_text(profile, source->found_at)));
    TRY(try_recorded_path(&search, path));
    SCOPED(text_list) text_list candidates = {0};
    if (!search.text)
        TRY(source_index_find(&lookup->index, path, &candidates));
    for (size_t i = 0; i < candidates.count; i++)
        TRY(try_candidate(&search, candidates.items[i]));
    *text = search.text;
    if (search.text)
        return NULL;
    if (search.rejection)
        return text_format(problem, "%s; " SOURCE_CURE, search.rejection);
    return source_lookup_explain_absence(lookup, path, problem);
}

struct error *source_lookup_explain_absence(const struct source_lookup *lookup, const char *path,
                                            char **problem) {
    return text_format(problem, "%s %s; " SOURCE_CURE, path,
                       lookup->only_in_folders
                           ? "is left out, since a page takes text only from folders that you name"
                           : "was not found");
}

/* The file is read once for all its functions. */
static struct error *read_unchecked(struct source_lookup *lookup, const char *path,
                                    struct unchecked_source *found) {
    struct stat status;
    if (stat(path, &status))
        return NULL;
    struct hashed_file *file = NULL;
    TRY(intern_file(&lookup->files[UNCHECKED_FILES], &status, &file));
    if (!file->text.lines.count)
        TRY(error_tolerate(source_text_read(path, &file->text)));
    if (file->text.lines.count)
        *found = (struct unchecked_source){&file->text, (uint64_t)status.st_mtim.tv_sec};
    return NULL;
}

struct error *source_lookup_find_unchecked(struct source_lookup *lookup, const char *path,
                                           bool is_local, struct unchecked_source *found) {
    *found = (struct unchecked_source){0};
    if (!runtime_source_has_extension(path))
        return NULL;
    SCOPED(text_list) text_list candidates = {0};
    TRY(source_index_find(&lookup->index, path, &candidates));
    if (candidates.count)
        TRY(read_unchecked(lookup, candidates.items[0], found));
    found->modified = 0;
    return !found->text && is_local && !lookup->only_in_folders && *path == '/'
               ? read_unchecked(lookup, path, found)
               : NULL;
}

void source_lookup_cleanup(struct source_lookup *lookup) {
    for (size_t i = 0; i < COUNT_OF(lookup->files); i++) {
        size_t position = 0;
        for (struct hashed_file *file; (file = map_next_pointer(&lookup->files[i], &position));) {
            source_text_cleanup(&file->text);
            free(file);
        }
        map_cleanup(&lookup->files[i]);
    }
    source_index_cleanup(&lookup->index);
}
