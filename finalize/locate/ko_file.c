#include "finalize/locate/ko_file.h"

#include "finalize/elf/packed_elf.h"

bool ko_file_is_compressed(const char *path) {
    return text_ends_with(path, ".ko.gz") || text_ends_with(path, ".ko.xz") ||
           text_ends_with(path, ".ko.zst");
}

/* The kernel turns the dashes of a file's name into underscores. */
bool ko_file_is_called(const char *path, const char *module) {
    const char *file = text_base_name(path);
    const char *name = *module == '[' ? module + 1 : text_base_name(module);
    size_t size = strcspn(name, ".]");
    for (size_t i = 0; i < size; i++)
        if (file[i] != name[i] && !(file[i] == '-' && name[i] == '_'))
            return false;
    return text_starts_with(file + size, ".ko");
}

struct error *ko_file_unpack(const char *path, struct elf_file **file) {
    SCOPED(mapped_file) struct mapped_file packed = {0};
    TRY(file_map(path, &packed));
    return packed_elf_open(path, mapped_file_bytes(&packed), file);
}
