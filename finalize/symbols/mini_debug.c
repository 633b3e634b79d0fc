#include "finalize/symbols/mini_debug.h"

#include <archive.h>

enum {
    READ_SIZE = 1 << 16,
    /* Several times the symbols of the largest programs. */
    MOST_MEGABYTES = 512
};

static void archive_cleanup(struct archive **archive) {
    (void)archive_read_free(*archive);
}

static struct error *unpack(struct bytes packed, struct buffer *out) {
    SCOPED(archive) struct archive *archive = archive_read_new();
    if (!archive)
        return error_no_memory();
    struct archive_entry *entry = NULL;
    if (archive_read_support_filter_xz(archive) || archive_read_support_format_raw(archive) ||
        archive_read_open_memory(archive, packed.data, packed.size) ||
        archive_read_next_header(archive, &entry))
        return error_new("it cannot be decompressed");
    while (out->size >> 20 < MOST_MEGABYTES) {
        uint8_t *room = buffer_extend(out, READ_SIZE);
        TRY(buffer_check(out));
        la_ssize_t count = archive_read_data(archive, room, READ_SIZE);
        if (count < 0)
            return error_new("it cannot be decompressed");
        out->size -= READ_SIZE - (size_t)count;
        if (!count)
            return out->size ? NULL : error_new("it is empty");
    }
    return error_new("it holds more than %d MB", MOST_MEGABYTES);
}

struct error *mini_debug_open(const struct elf_file *file, struct elf_file **embedded) {
    struct elf_section section;
    if (!elf_file_find_section(file, ".gnu_debugdata", &section))
        return NULL;
    SCOPED(buffer) struct buffer image = {0};
    TRY(unpack(elf_section_bytes(&section), &image));
    return elf_file_copy(file->path, buffer_bytes(&image), embedded);
}
