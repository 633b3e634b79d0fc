/* Spools the entries of a tarball, within the limits. What they mean is tarball_layout.c's. */
#include "format/limits.h"
#include "format/result/members.h"
#include "format/result/names.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>

enum {
    BLOCK_SIZE = 1 << 16
};

struct reading {
    struct result *result;
    enum result_need need;
    struct archive *archive;
    uint8_t *block;
    uint64_t file_size; /* 0 for a pipe */
    uint64_t unpacked;
    uint64_t name_bytes;
    size_t headers;
    size_t manifest_header; /* the value of `headers` at the last manifest */
    bool has_ended;
};

static void reading_cleanup(struct reading *reading) {
    (void)archive_read_free(reading->archive);
    free(reading->block);
}

static bool is_needed(const char *name, enum result_need need) {
    if (need == NEED_EVERYTHING || name_is_manifest(name))
        return true;
    return need != NEED_MANIFEST && name && strcasestr(name, "final/");
}

/* Only prof-finalize puts a head right after the manifest, with no entry for its folder. So the
 * tarball holds one result, and the head is that of its profile. */
static bool is_head_in_place(const struct reading *reading, const char *name) {
    const struct result *result = reading->result;
    const char *manifest = result->entries.count == 1 ? result->entries.items->name : NULL;
    if (!name || !name_is_manifest(manifest) || reading->headers != reading->manifest_header + 1 ||
        !reading->file_size || !strcmp(result->path, "-"))
        return false;
    size_t folder = (size_t)(text_base_name(manifest) - manifest);
    return !strncmp(name, manifest, folder) && !strcmp(name + folder, MEMBER_HEAD);
}

/* Reading goes on after a bad tar header or zip entry, which costs only itself. */
static struct error *note_damage(struct reading *reading, la_ssize_t status) {
    const char *reason = archive_error_string(reading->archive);
    reading->has_ended |= status == ARCHIVE_FATAL;
    if (archive_errno(reading->archive) == ENOMEM)
        return error_no_memory();
    return reading->result->damage
               ? NULL
               : text_copy(&reading->result->damage, reason ? reason : "it ends early");
}

static struct error *check_expansion(const struct reading *reading, uint64_t more) {
    uint64_t size = MAX(reading->file_size, (uint64_t)archive_filter_bytes(reading->archive, -1));
    uint64_t most = limit_for(size, FREE_UNPACKED_BYTES, UNPACKED_PER_BYTE);
    if (reading->unpacked <= most && more <= most - reading->unpacked)
        return NULL;
    return result_refuse_excess(reading->result, "it unpacks to more than %s and %d times its size",
                                size_phrase(FREE_UNPACKED_BYTES).text, UNPACKED_PER_BYTE);
}

/* Each entry begins on a page, so that it can be mapped alone. */
static struct error *begin_spooling(int spool, struct tarball_entry *entry) {
    off_t end = lseek(spool, 0, SEEK_END);
    off_t start = roundup(end, (off_t)sysconf(_SC_PAGESIZE));
    if (end < 0 || lseek(spool, start, SEEK_SET) < 0)
        return error_system(errno, "cannot write a temporary file");
    entry->offset = (uint64_t)start;
    return NULL;
}

/* Without an entry the data is only counted. */
static struct error *read_data(struct reading *reading, struct tarball_entry *entry) {
    int spool = reading->result->spool;
    TRY(entry ? begin_spooling(spool, entry) : NULL);
    for (la_ssize_t count;
         (count = archive_read_data(reading->archive, reading->block, BLOCK_SIZE));) {
        if (count < 0)
            return note_damage(reading, count);
        TRY(check_expansion(reading, (uint64_t)count));
        reading->unpacked += (uint64_t)count;
        if (!entry)
            continue;
        TRY(file_write_all(spool, "a temporary file in $TMPDIR or /tmp",
                           (struct bytes){reading->block, (size_t)count}));
        entry->size += (size_t)count;
    }
    return NULL;
}

static size_t length_of(const char *text) {
    return text ? strlen(text) : 0;
}

static struct error *check_header(struct reading *reading, struct archive_entry *header) {
    const char *texts[] = {archive_entry_pathname(header), archive_entry_symlink(header),
                           archive_entry_hardlink(header), archive_entry_uname(header),
                           archive_entry_gname(header)};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        reading->name_bytes += length_of(texts[i]);
        if (length_of(texts[i]) > LONGEST_NAME)
            return result_refuse_excess(reading->result, "it has a name of more than %d bytes",
                                        LONGEST_NAME);
    }
    if (reading->name_bytes > MOST_NAME_BYTES)
        return result_refuse_excess(reading->result, "its names take more than %s",
                                    size_phrase(MOST_NAME_BYTES).text);
    if (texts[0] && name_depth(texts[0]) > DEEPEST_FOLDER)
        return result_refuse_excess(reading->result, "it is more than %d folders deep",
                                    DEEPEST_FOLDER);
    return check_expansion(reading, (uint64_t)MAX(archive_entry_size(header), 0));
}

/* Of a header, only what a plain tar file holds is kept: the rest can be of any size. */
static struct error *keep_header(struct archive_entry *header, struct archive_entry **copy) {
    archive_entry_xattr_clear(header);
    archive_entry_acl_clear(header);
    archive_entry_sparse_clear(header);
    archive_entry_copy_fflags_text(header, "");
    *copy = archive_entry_clone(header);
    return *copy ? NULL : error_no_memory();
}

static struct error *read_entry(struct reading *reading, struct archive_entry *header) {
    struct result *result = reading->result;
    result->format = archive_format(reading->archive);
    result->filter = archive_filter_code(reading->archive, 0);
    TRY(check_header(reading, header));
    SCOPED(memory) char *name = NULL;
    const char *stored = archive_entry_pathname(header);
    if (stored && archive_entry_filetype(header) == AE_IFREG && !archive_entry_hardlink(header))
        TRY(name_tidy(stored, &name));
    result->is_only_head = reading->need <= NEED_HEAD && is_head_in_place(reading, name);
    reading->has_ended = result->is_only_head;
    if (name_is_manifest(name))
        reading->manifest_header = reading->headers;
    if (!is_needed(name, reading->need)) {
        reading->unpacked += (uint64_t)MAX(archive_entry_size(header), 0);
        return archive_entry_size_is_set(header) ? NULL : read_data(reading, NULL);
    }
    TRY(array_push(&result->entries, (struct tarball_entry){0}));
    struct tarball_entry *entry = &result->entries.items[result->entries.count - 1];
    entry->name = TAKE(name);
    TRY(keep_header(header, &entry->header));
    return read_data(reading, entry);
}

static struct error *read_entries(struct reading *reading) {
    TRY_ALLOCATE(reading->block, BLOCK_SIZE);
    TRY(file_create_scratch(&reading->result->spool));
    while (!reading->has_ended) {
        struct archive_entry *header = NULL;
        int status = archive_read_next_header(reading->archive, &header);
        if (status == ARCHIVE_EOF)
            break;
        if (status != ARCHIVE_RETRY && ++reading->headers > MOST_ENTRIES)
            return result_refuse_excess(reading->result, "it holds more than %d files",
                                        MOST_ENTRIES);
        TRY(status == ARCHIVE_OK || status == ARCHIVE_WARN ? read_entry(reading, header)
                                                           : note_damage(reading, status));
        /* Headers, and what is passed over in search of one, are unpacked too. */
        reading->unpacked =
            MAX(reading->unpacked, (uint64_t)archive_filter_bytes(reading->archive, 0));
        TRY(check_expansion(reading, 0));
    }
    return NULL;
}

struct error *result_read_tarball(struct result *result, enum result_need need) {
    result->is_tarball = true;
    bool piped = !strcmp(result->path, "-");
    if (piped && isatty(STDIN_FILENO))
        return result_refuse(result, "it is a terminal");
    SCOPED(descriptor) int file = piped ? -1 : open(result->path, O_RDONLY | O_CLOEXEC);
    int input = piped ? STDIN_FILENO : file;
    if (input < 0 || fstat(input, &result->status))
        return error_advise(error_system(errno, "cannot open %s", result->path),
                            "ask its owner for access");
    SCOPED(utf8_names) struct utf8_names names = utf8_names_begin();
    SCOPED(reading) struct reading reading = {result, need, archive_read_new()};
    if (!reading.archive)
        return error_no_memory();
    reading.file_size = S_ISREG(result->status.st_mode) ? (uint64_t)result->status.st_size : 0;
    /* Only filters that libarchive has built in: others would run outside programs. */
    (void)archive_read_support_filter_gzip(reading.archive);
    (void)archive_read_support_filter_xz(reading.archive);
    (void)archive_read_support_filter_zstd(reading.archive);
    (void)archive_read_support_filter_bzip2(reading.archive);
    (void)archive_read_support_format_tar(reading.archive);
    (void)archive_read_support_format_zip(reading.archive);
    if (archive_read_open_fd(reading.archive, input, BLOCK_SIZE) == ARCHIVE_OK) {
        TRY(read_entries(&reading));
    } else if (archive_filter_count(reading.archive) > 1) {
        TRY(note_damage(&reading, ARCHIVE_FATAL));
    }
    return result_list_tarball(result);
}
