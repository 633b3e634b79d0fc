#include "format/result/tarball_source.h"

#include "format/support/array.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum {
    BLOCK_SIZE = 1 << 16,
    GZIP_ONLY = 16 + MAX_WBITS
};

static const uint8_t gzip_magic[] = {0x1f, 0x8b};
static const char cut_short[] = "it is cut short";

struct tarball_source {
    int descriptor;
    uint64_t taken;
    off_t start;           /* where libarchive began, while it reads the file itself; or -1 */
    uint64_t given;        /* without gzip */
    uint64_t contents_end; /* only zeros have been given since */
    bool is_gzip;
    bool is_between_members;
    const char *fault; /* told once the bytes before it have been */
    int fault_number;
    z_stream stream; /* its input is what has been read and not used, gzip or not */
    uint8_t input[BLOCK_SIZE];
    uint8_t output[BLOCK_SIZE];
};

/* Whether at least `wanted` bytes are at hand, after reading for them. */
static bool fill(struct tarball_source *source, size_t wanted) {
    z_stream *stream = &source->stream;
    if (stream->avail_in && stream->avail_in < wanted)
        memmove(source->input, stream->next_in, stream->avail_in);
    while (stream->avail_in < wanted) {
        stream->next_in = source->input;
        ssize_t count = TEMP_FAILURE_RETRY(read(
            source->descriptor, source->input + stream->avail_in, BLOCK_SIZE - stream->avail_in));
        if (count < 0)
            source->fault = strerror(source->fault_number = errno);
        if (count <= 0)
            return false;
        stream->avail_in += (uInt)count;
        source->taken += (uint64_t)count;
    }
    return true;
}

static bool is_at_gzip(struct tarball_source *source) {
    return fill(source, sizeof gzip_magic) &&
           !memcmp(source->stream.next_in, gzip_magic, sizeof gzip_magic);
}

/* As gzip does, it takes what follows the last member for padding. */
static size_t inflate_some(struct tarball_source *source) {
    z_stream *stream = &source->stream;
    stream->next_out = source->output;
    stream->avail_out = BLOCK_SIZE;
    while (stream->avail_out == BLOCK_SIZE && !source->fault) {
        if (source->is_between_members && (!is_at_gzip(source) || inflateReset(stream)))
            break;
        (void)fill(source, 1);
        int status = inflate(stream, Z_NO_FLUSH);
        source->is_between_members = status == Z_STREAM_END;
        if (status == Z_MEM_ERROR)
            source->fault_number = ENOMEM;
        if (status != Z_OK && status != Z_STREAM_END && !source->fault)
            source->fault = status == Z_BUF_ERROR ? cut_short : "its gzip data is corrupt";
    }
    return BLOCK_SIZE - stream->avail_out;
}

static void note_given(struct tarball_source *source, const uint8_t *block, size_t size) {
    size_t end = size;
    while (end && !block[end - 1])
        end--;
    source->contents_end = end ? source->given + end : source->contents_end;
    source->given += size;
}

static la_ssize_t read_block(struct archive *archive, void *context, const void **block) {
    struct tarball_source *source = context;
    size_t size = 0;
    if (source->is_gzip) {
        size = inflate_some(source);
        *block = source->output;
    } else if (fill(source, 1)) {
        size = source->stream.avail_in;
        source->stream.avail_in = 0;
        *block = source->stream.next_in;
    }
    note_given(source, *block, size);
    if (size || !source->fault)
        return (la_ssize_t)size;
    archive_set_error(archive, source->fault_number, "%s", source->fault);
    return -1;
}

/* What follows the end of a tar file cannot be looked at behind libarchive's own filters, so there
 * it has to read on itself, or a rewriting would drop that. */
static bool is_at_other_compression(struct tarball_source *source) {
    static const char *const magics[] = {"\3757zXZ", "\50\265\57\375", "BZh"};
    for (size_t i = 0; i < COUNT_OF(magics); i++)
        if (fill(source, strlen(magics[i])) &&
            !memcmp(source->stream.next_in, magics[i], strlen(magics[i])))
            return true;
    return false;
}

struct error *tarball_source_open(struct archive *archive, int descriptor,
                                  struct tarball_source **out, bool *is_open) {
    TRY_ALLOCATE(*out, 1);
    struct tarball_source *source = *out;
    source->descriptor = descriptor;
    source->is_gzip = is_at_gzip(source);
    if (source->is_gzip && inflateInit2(&source->stream, GZIP_ONLY))
        return error_no_memory();
    if (is_at_other_compression(source))
        (void)archive_read_set_format_option(archive, "tar", "read_concatenated_archives", "1");
    /* A zip file is best read from its end, and a plain tar file can be skipped through. */
    source->start = source->is_gzip ? -1 : lseek(descriptor, -(off_t)source->taken, SEEK_CUR);
    bool may_seek = source->start >= 0;
    source->taken = may_seek ? 0 : source->taken;
    *is_open =
        (may_seek ? archive_read_open_fd(archive, descriptor, BLOCK_SIZE)
                  : archive_read_open(archive, source, NULL, read_block, NULL)) == ARCHIVE_OK;
    return NULL;
}

void tarball_source_destroy(struct tarball_source *source) {
    if (source && source->is_gzip)
        (void)inflateEnd(&source->stream);
    free(source);
}

bool tarball_source_is_gzip(const struct tarball_source *source) {
    return source->is_gzip;
}

uint64_t tarball_source_taken(const struct tarball_source *source) {
    return source->taken;
}

/* Goes on from where libarchive has stopped. */
static void take_over(struct tarball_source *source, uint64_t position) {
    if (lseek(source->descriptor, source->start + (off_t)position, SEEK_SET) < 0)
        source->fault = strerror(source->fault_number = errno);
    source->start = -1;
    source->stream.avail_in = 0;
    source->given = source->taken = position;
}

static const char *fault_of_ending(const struct tarball_source *source, struct archive *archive) {
    la_int64_t end = archive_filter_bytes(archive, 0);
    if (end == archive_read_header_position(archive))
        return cut_short;
    return source->contents_end > (uint64_t)end ? "more follows the zeros that end it" : NULL;
}

la_ssize_t tarball_source_skip(struct tarball_source *source, struct archive *archive) {
    /* libarchive's own filters notice a cut or a wiped block. */
    bool is_bare_tar = archive_file_count(archive) &&
                       (archive_format(archive) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR &&
                       archive_filter_code(archive, 0) == ARCHIVE_FILTER_NONE;
    if (!is_bare_tar && !source->is_gzip)
        return 0;
    if (source->start >= 0)
        take_over(source, (uint64_t)archive_filter_bytes(archive, 0));
    const void *block = NULL;
    la_ssize_t size = read_block(archive, source, &block);
    const char *fault = size >= 0 && is_bare_tar ? fault_of_ending(source, archive) : NULL;
    if (fault)
        archive_set_error(archive, 0, "%s", fault);
    return fault ? -1 : size;
}
