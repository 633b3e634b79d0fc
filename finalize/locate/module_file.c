#include "finalize/locate/module_file.h"

#include <archive.h>

enum {
    READ_SIZE = 1 << 16,
    LARGEST_MODULE = 1 << 30
};

bool module_file_is_compressed(const char *path) {
    return text_ends_with(path, ".ko.gz") || text_ends_with(path, ".ko.xz") ||
           text_ends_with(path, ".ko.zst");
}

/* The kernel turns the dashes of a file's name into underscores. */
bool module_file_is_called(const char *path, const char *module) {
    const char *file = text_base_name(path);
    const char *name = *module == '[' ? module + 1 : text_base_name(module);
    size_t size = strcspn(name, ".]");
    for (size_t i = 0; i < size; i++)
        if (file[i] != name[i] && !(file[i] == '-' && name[i] == '_'))
            return false;
    return text_starts_with(file + size, ".ko");
}

static void reader_cleanup(struct archive **reader) {
    (void)archive_read_free(*reader);
}

static struct error *inflate_all(struct bytes packed, struct buffer *out) {
    SCOPED(reader) struct archive *reader = archive_read_new();
    if (!reader)
        return error_no_memory();
    (void)archive_read_support_filter_gzip(reader);
    (void)archive_read_support_filter_xz(reader);
    (void)archive_read_support_filter_zstd(reader);
    (void)archive_read_support_format_raw(reader);
    struct archive_entry *entry = NULL;
    bool sound = archive_read_open_memory(reader, packed.data, packed.size) == ARCHIVE_OK &&
                 archive_read_next_header(reader, &entry) == ARCHIVE_OK;
    while (sound && out->size < LARGEST_MODULE) {
        uint8_t piece[READ_SIZE];
        ssize_t size = archive_read_data(reader, piece, sizeof piece);
        if (!size)
            return NULL;
        if ((sound = size > 0))
            buffer_put(out, piece, (size_t)size);
        TRY(buffer_check(out));
    }
    return error_new("it %s", sound ? "unpacks to more than 1 GiB" : "cannot be decompressed");
}

struct error *module_file_unpack(const char *path, struct elf_file **file) {
    SCOPED(mapped_file) struct mapped_file packed = {0};
    SCOPED(buffer) struct buffer plain = {0};
    TRY(file_map(path, &packed));
    TRY(inflate_all(mapped_file_bytes(&packed), &plain));
    return plain.size ? elf_file_copy(path, buffer_bytes(&plain), file) : error_new("it is empty");
}
