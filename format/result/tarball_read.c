#include "format/result/members.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>

enum {
    BLOCK_SIZE = 1 << 16,
    MOST_ENTRIES = 1 << 20
};

static void reader_cleanup(struct archive **reader) {
    (void)archive_read_free(*reader);
}

/* Drops "." and empty parts. A name that climbs with ".." gives NULL. */
static struct error *tidy_name(const char *stored, char **name) {
    SCOPED(buffer) struct buffer tidy = {0};
    for (const char *part = stored ? stored : ""; *(part += strspn(part, "/"));) {
        size_t length = strcspn(part, "/");
        if (length == 2 && !memcmp(part, "..", 2))
            return NULL;
        if (length != 1 || *part != '.')
            buffer_printf(&tidy, "%s%.*s", tidy.size ? "/" : "", (int)length, part);
        part += length;
    }
    return tidy.size ? buffer_take_text(&tidy, name) : buffer_check(&tidy);
}

static bool is_manifest(const char *name) {
    return name && !strcmp(text_base_name(name), MEMBER_MANIFEST);
}

static bool is_needed(const char *name, enum result_need need) {
    if (need == NEED_EVERYTHING || is_manifest(name))
        return true;
    return need != NEED_MANIFEST && name &&
           (text_starts_with(name, "final/") || strstr(name, "/final/"));
}

/* Only prof-finalize puts a head right after the manifest, with no entry for its folder. So the
 * tarball holds one result, and the head is that of its profile. */
static bool is_head_in_place(const struct result *result, const char *name, size_t since_manifest) {
    const char *manifest = result->entries.count == 1 ? result->entries.items->name : NULL;
    if (!name || !is_manifest(manifest) || since_manifest != 1 || !strcmp(result->path, "-"))
        return false;
    size_t folder = (size_t)(text_base_name(manifest) - manifest);
    return !strncmp(name, manifest, folder) && !strcmp(name + folder, MEMBER_HEAD);
}

static struct error *note_damage(struct result *result, struct archive *reader) {
    const char *reason = archive_error_string(reader);
    return text_copy(&result->damage, reason ? reason : "it ends early");
}

/* Each entry begins on a page, so that it can be mapped alone. */
static struct error *spool_entry(struct result *result, struct archive *reader, uint8_t *block,
                                 struct tarball_entry *entry) {
    off_t end = lseek(result->spool, 0, SEEK_END);
    off_t start = roundup(end, (off_t)sysconf(_SC_PAGESIZE));
    if (end < 0 || lseek(result->spool, start, SEEK_SET) < 0)
        return error_system(errno, "cannot write a temporary file");
    entry->offset = (uint64_t)start;
    for (la_ssize_t count; (count = archive_read_data(reader, block, BLOCK_SIZE));) {
        if (count < 0)
            return note_damage(result, reader);
        TRY(file_write_all(result->spool, "a temporary file in $TMPDIR or /tmp",
                           (struct bytes){block, (size_t)count}));
        entry->size += (size_t)count;
    }
    return NULL;
}

static struct error *read_entries(struct result *result, struct archive *reader,
                                  enum result_need need) {
    SCOPED(memory) uint8_t *block = NULL;
    TRY_ALLOCATE(block, BLOCK_SIZE);
    TRY(file_create_scratch(&result->spool));
    for (size_t since_manifest = 0; !result->damage && !result->is_only_head;
         since_manifest += result->entries.count) {
        struct archive_entry *header = NULL;
        int status = archive_read_next_header(reader, &header);
        if (status == ARCHIVE_EOF)
            break;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return note_damage(result, reader);
        result->format = archive_format(reader);
        result->filter = archive_filter_code(reader, 0);

        SCOPED(memory) char *name = NULL;
        if (archive_entry_filetype(header) == AE_IFREG && !archive_entry_hardlink(header))
            TRY(tidy_name(archive_entry_pathname(header), &name));
        result->is_only_head = need <= NEED_HEAD && is_head_in_place(result, name, since_manifest);
        if (!is_needed(name, need))
            continue;
        if (result->entries.count == MOST_ENTRIES)
            return result_refuse(result, "it holds more than a million files");
        TRY(array_push(&result->entries, (struct tarball_entry){0}));
        struct tarball_entry *entry = &result->entries.items[result->entries.count - 1];
        entry->name = TAKE(name);
        entry->header = archive_entry_clone(header);
        if (!entry->header)
            return error_no_memory();
        TRY(spool_entry(result, reader, block, entry));
    }
    return NULL;
}

/* The result is the folder of the one manifest that is ours. */
static struct error *find_folder(struct result *result) {
    SCOPED(buffer) struct buffer others = {0};
    for (size_t i = 0; i < result->entries.count; i++) {
        const char *name = result->entries.items[i].name;
        SCOPED(mapped_file) struct mapped_file text = {0};
        if (is_manifest(name))
            TRY(result_map_entry(result, i, &text));
        if (!manifest_is_recognized(mapped_file_bytes(&text)))
            continue;
        SCOPED(memory) char *folder = NULL;
        TRY(text_format(&folder, "%.*s", (int)(text_base_name(name) - name), name));
        if (!result->folder)
            result->folder = TAKE(folder);
        else if (strcmp(folder, result->folder) != 0)
            buffer_printf(&others, ", %s", *folder ? folder : "./");
    }
    if (others.size)
        return error_new("%s holds several results (%s%s); unpack it and name one", result->path,
                         *result->folder ? result->folder : "./", buffer_text(&others));
    if (!result->folder && result->damage && result->format)
        return error_new("cannot read %s: %s; copy it again", result->path, result->damage);
    if (!result->folder)
        return result_refuse(result, result->format ? "it holds no " MEMBER_MANIFEST
                                                    : "it is neither a directory nor a tarball");
    return NULL;
}

static struct error *list_members(struct result *result) {
    for (size_t i = 0; i < result->entries.count; i++) {
        const char *name = result->entries.items[i].name;
        if (name && text_starts_with(name, result->folder))
            TRY(result_add_member(result, name + strlen(result->folder), i));
    }
    result_sort_members(result);
    return NULL;
}

struct error *result_read_tarball(struct result *result, enum result_need need) {
    result->is_tarball = true;
    bool piped = !strcmp(result->path, "-");
    if (piped && isatty(STDIN_FILENO))
        return result_refuse(result, "it is a terminal");
    SCOPED(descriptor) int file = piped ? -1 : open(result->path, O_RDONLY | O_CLOEXEC);
    if (!piped && file < 0)
        return error_advise(error_system(errno, "cannot open %s", result->path),
                            "ask its owner for access");
    SCOPED(reader) struct archive *reader = archive_read_new();
    if (!reader)
        return error_no_memory();
    /* Only filters that libarchive has built in: others would run outside programs. */
    (void)archive_read_support_filter_gzip(reader);
    (void)archive_read_support_filter_xz(reader);
    (void)archive_read_support_filter_zstd(reader);
    (void)archive_read_support_filter_bzip2(reader);
    (void)archive_read_support_format_tar(reader);
    (void)archive_read_support_format_zip(reader);
    if (archive_read_open_fd(reader, piped ? STDIN_FILENO : file, BLOCK_SIZE) == ARCHIVE_OK)
        TRY(read_entries(result, reader, need));
    TRY(find_folder(result));
    return list_members(result);
}
