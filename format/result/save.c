#include "format/result/save.h"

#include "format/result/tarball_write.h"
#include "format/support/staged.h"

#include <errno.h>
#include <strings.h>
#include <sys/stat.h>

struct compression {
    const char *ending;
    int code;
    archive_setting *filter;
};

static const struct compression compressions[] = {
    {".tar.gz", ARCHIVE_FILTER_GZIP, tarball_quick_gzip},
    {".tgz", ARCHIVE_FILTER_GZIP, tarball_quick_gzip},
    {".tar.xz", ARCHIVE_FILTER_XZ, archive_write_add_filter_xz},
    {".tar.zst", ARCHIVE_FILTER_ZSTD, archive_write_add_filter_zstd},
    {".tar.bz2", ARCHIVE_FILTER_BZIP2, archive_write_add_filter_bzip2},
    {".tar", ARCHIVE_FILTER_NONE, NULL},
};

/* NULL for the name of a directory. */
static const struct compression *compression_of_name(const char *name) {
    size_t length = strlen(name);
    for (size_t i = 0; i < COUNT_OF(compressions); i++) {
        size_t ending = strlen(compressions[i].ending);
        if (length > ending && !strcasecmp(name + length - ending, compressions[i].ending))
            return &compressions[i];
    }
    return strcmp(name, "-") ? NULL : &compressions[0];
}

static archive_setting *filter_of_code(int code) {
    for (size_t i = 0; i < COUNT_OF(compressions); i++)
        if (compressions[i].code == code)
            return compressions[i].filter;
    return NULL;
}

static struct error *check_in_place(const struct result *result) {
    static const char cure[] = "write the finalized result elsewhere with -o NAME";
    if (!strcmp(result->path, "-"))
        return error_misuse("standard input cannot be finalized in place; %s", cure);
    if (result->damage)
        return error_new("%s is damaged (%s), so it is left as it is; save what can be read with "
                         "-o NAME",
                         result->path, result->damage);
    struct stat status;
    SCOPED(memory) char *folder = realpath(result->path, NULL);
    if (!folder || stat(folder, &status) || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return error_new("%s cannot be finalized in place; %s", result->path, cure);
    bool writable = !eaccess(folder, W_OK);
    if (writable && result->is_tarball) {
        strrchr(folder, '/')[1] = 0;
        writable = !eaccess(folder, W_OK);
    }
    return writable ? NULL : error_advise(error_system(errno, "cannot write %s", folder), cure);
}

struct error *result_check_destination(const struct result *result, const char *destination) {
    if (!destination)
        return check_in_place(result);
    struct stat status;
    if (!strcmp(destination, "-") && isatty(STDOUT_FILENO))
        return error_misuse("a tarball is not written to a terminal; redirect standard output");
    if (strcmp(destination, "-") != 0 && !lstat(destination, &status))
        return error_new("%s exists, and is never overwritten; remove it or choose another name",
                         destination);
    return NULL;
}

static struct error *write_member(const char *directory, const char *name, struct bytes contents,
                                  unsigned how) {
    SCOPED(memory) char *path = NULL;
    TRY(text_format(&path, "%s/%s", directory, name));
    TRY(folder_make_parents(path, PRIVATE_FOLDER));
    return staged_write_file(path, contents, how);
}

/* What root adds to a user's result must stay readable to that user. */
static struct error *add_in_place(const struct result *result, struct new_member member) {
    SCOPED(memory) char *folder = NULL;
    SCOPED(memory) char *file = NULL;
    TRY(text_format(&folder, "%s/%.*s", result->path, (int)strcspn(member.name, "/"), member.name));
    TRY(text_format(&file, "%s/%s", result->path, member.name));
    struct stat status;
    if (!lstat(folder, &status) && !S_ISDIR(status.st_mode))
        return error_new("%s is not a folder; remove it", folder);
    TRY(write_member(result->path, member.name, member.contents, STAGED_REPLACE));
    if (geteuid() || stat(result->path, &status) || !status.st_uid)
        return NULL;
    if (lchown(file, status.st_uid, status.st_gid) || lchown(folder, status.st_uid, status.st_gid))
        return error_system(errno, "cannot give %s to the result's owner", file);
    return NULL;
}

/* The files, and after them the profile. */
static struct new_member addition_at(const struct additions *additions, size_t index) {
    return index < additions->file_count ? additions->files[index]
                                         : (struct new_member){MEMBER_PROFILE, additions->profile};
}

/* A head that came out of a tarball would no longer be that of the profile. */
static struct error *update_directory(const struct result *result,
                                      const struct additions *additions) {
    SCOPED(memory) char *head = NULL;
    TRY(text_format(&head, "%s/" MEMBER_HEAD, result->path));
    if (result_has_member(result, MEMBER_HEAD) && unlink(head) && errno != ENOENT)
        return error_system(errno, "cannot remove %s", head);
    for (size_t i = 0; i <= additions->file_count; i++)
        TRY(add_in_place(result, addition_at(additions, i)));
    return NULL;
}

static struct bytes head_if_useful(const struct additions *additions) {
    enum {
        LARGE_PROFILE = 2 << 20
    };
    size_t size = additions->profile.size;
    return size >= LARGE_PROFILE && size / 2 >= additions->head.size ? additions->head
                                                                     : (struct bytes){0};
}

static struct error *finish_tarball(struct tarball_writer *writer, const struct result *result,
                                    const char *folder, const struct additions *additions) {
    for (size_t i = 0; i <= additions->file_count; i++) {
        struct new_member member = addition_at(additions, i);
        TRY(tarball_put_file(writer, folder, member.name, result->manifest.start_seconds,
                             member.contents));
    }
    return tarball_finish(writer);
}

/* Everything else goes back as it came: names, order, dates, and what lies outside the result. */
static struct error *update_tarball(const struct result *result,
                                    const struct additions *additions) {
    SCOPED(memory) char *path = realpath(result->path, NULL);
    if (!path)
        return error_system(errno, "cannot open %s", result->path);
    SCOPED(staged) struct staged staged = {0};
    TRY(staged_create_file(&staged, path));
    bool zip = (result->format & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_ZIP;
    SCOPED(tarball_writer) struct tarball_writer writer = {0};
    TRY(tarball_begin(&writer, result->path, staged.descriptor,
                      zip ? archive_write_set_format_zip : archive_write_set_format_gnutar,
                      filter_of_code(result->filter)));
    for (size_t i = 0; i < result->entries.count; i++) {
        const struct tarball_entry *entry = &result->entries.items[i];
        bool is_member = entry->name && text_starts_with(entry->name, result->folder);
        const char *member = is_member ? entry->name + strlen(result->folder) : "";
        if (member_is_final(member))
            continue;
        SCOPED(mapped_file) struct mapped_file file = {0};
        TRY(result_map_entry(result, i, &file));
        TRY(tarball_put_entry(&writer, entry->header, mapped_file_bytes(&file)));
        if (!strcmp(member, MEMBER_MANIFEST))
            TRY(tarball_put_head(&writer, result, result->folder, head_if_useful(additions)));
    }
    TRY(finish_tarball(&writer, result, result->folder, additions));
    return staged_commit(&staged, STAGED_REPLACE);
}

static struct error *save_directory(const struct result *result, const char *destination,
                                    const struct additions *additions) {
    SCOPED(staged) struct staged staged = {0};
    TRY(staged_create_folder(&staged, destination));
    const char *name = NULL;
    for (size_t i = 0; (name = result_member_name(result, i)); i++) {
        if (member_is_final(name))
            continue;
        SCOPED(mapped_file) struct mapped_file file = {0};
        TRY(result_map_member(result, name, &file));
        TRY(write_member(staged.path, name, mapped_file_bytes(&file), STAGED_KEEP_EXISTING));
    }
    for (size_t i = 0; i <= additions->file_count; i++) {
        struct new_member member = addition_at(additions, i);
        TRY(write_member(staged.path, member.name, member.contents, STAGED_KEEP_EXISTING));
    }
    return staged_commit(&staged, STAGED_KEEP_EXISTING);
}

static struct error *save_tarball(const struct result *result, const char *destination,
                                  const struct compression *compression,
                                  const struct additions *additions) {
    bool piped = !strcmp(destination, "-");
    const char *name = text_base_name(destination);
    int stem = piped ? 0 : (int)(strlen(name) - strlen(compression->ending));
    SCOPED(memory) char *folder = NULL;
    bool usable = stem > 0 && name[0] != '.';
    TRY(usable ? text_format(&folder, "%.*s/", stem, name) : text_copy(&folder, "result/"));

    SCOPED(staged) struct staged staged = {0};
    if (!piped)
        TRY(staged_create_file(&staged, destination));
    SCOPED(tarball_writer) struct tarball_writer writer = {0};
    TRY(tarball_begin(&writer, piped ? "standard output" : destination,
                      piped ? STDOUT_FILENO : staged.descriptor, archive_write_set_format_gnutar,
                      piped ? archive_write_add_filter_gzip : compression->filter));
    TRY(tarball_put_members(&writer, result, folder, head_if_useful(additions)));
    TRY(finish_tarball(&writer, result, folder, additions));
    return piped ? NULL : staged_commit(&staged, STAGED_KEEP_EXISTING);
}

struct error *result_save(const struct result *result, const char *destination,
                          const struct additions *additions) {
    TRY(result_check_destination(result, destination));
    if (!destination)
        return result->is_tarball ? update_tarball(result, additions)
                                  : update_directory(result, additions);
    SCOPED(memory) char *path = NULL;
    TRY(text_copy(&path, destination));
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/';)
        path[--end] = 0;
    TRY(folder_make_parents(path, 0777));
    const struct compression *compression = compression_of_name(destination);
    return compression ? save_tarball(result, path, compression, additions)
                       : save_directory(result, path, additions);
}
