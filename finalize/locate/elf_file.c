#include "finalize/locate/elf_file.h"

static bool holds(const struct elf_file *file, uint64_t offset, uint64_t size) {
    return offset <= file->bytes.size && size <= file->bytes.size - offset;
}

/* The build ID is at the front of a file, so it survives where the rest does not. */
static bool is_cut_short(const struct elf_file *file) {
    GElf_Ehdr header;
    if (!gelf_getehdr(file->source.elf, &header) ||
        !holds(file, header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize))
        return true;
    for (struct elf_section section = {0}; elf_file_next_section(file, &section);)
        if (section.header.sh_type != SHT_NOBITS && section.header.sh_size &&
            !holds(file, section.header.sh_offset, section.header.sh_size))
            return true;
    return false;
}

struct error *elf_file_adopt(const char *path, struct mapped_file *bytes, struct elf_file **file) {
    SCOPED(elf_file) struct elf_file *made = calloc(1, sizeof *made);
    if (!made) {
        mapped_file_cleanup(bytes);
        return error_no_memory();
    }
    made->bytes = *bytes;
    *bytes = (struct mapped_file){0};
    TRY(text_copy(&made->path, path));
    TRY(elf_source_open_memory(&made->source, made->bytes.data, made->bytes.size));
    if (is_cut_short(made))
        return error_new("it is cut short");
    *file = TAKE(made);
    return NULL;
}

struct error *elf_file_open(const char *path, struct elf_file **file) {
    struct mapped_file bytes = {0};
    SCOPED(error) struct error *error = file_map(path, &bytes);
    if (!error)
        return elf_file_adopt(path, &bytes, file);
    if (error_is_no_memory(error))
        return TAKE(error);
    return error->number ? error_system(error->number, "it cannot be read")
                         : error_new("it is not a regular file");
}

void elf_file_destroy(struct elf_file *file) {
    if (!file)
        return;
    elf_source_cleanup(&file->source);
    mapped_file_cleanup(&file->bytes);
    free(file->path);
    free(file);
}

bool elf_file_next_section(const struct elf_file *file, struct elf_section *section) {
    Elf *elf = file->source.elf;
    section->handle = elf_nextscn(elf, section->handle);
    if (!section->handle || !gelf_getshdr(section->handle, &section->header))
        return false;
    size_t names = 0;
    const char *name =
        elf_getshdrstrndx(elf, &names) ? NULL : elf_strptr(elf, names, section->header.sh_name);
    section->name = name ? name : "";
    return true;
}

static bool answers_to(const char *actual, const char *wanted) {
    return !strcmp(actual, wanted) ||
           (text_starts_with(actual, ".zdebug_") && !strcmp(actual + 2, wanted + 1));
}

bool elf_file_find_section(const struct elf_file *file, const char *name,
                           struct elf_section *section) {
    for (*section = (struct elf_section){0}; elf_file_next_section(file, section);)
        if (section->header.sh_type != SHT_NOBITS && section->header.sh_size &&
            answers_to(section->name, name))
            return true;
    return false;
}

uint64_t elf_file_section_size(const struct elf_file *file, const char *name) {
    struct elf_section section;
    return elf_file_find_section(file, name, &section) ? section.header.sh_size : 0;
}

struct bytes elf_section_bytes(const struct elf_section *section) {
    const Elf_Data *data = elf_getdata(section->handle, NULL);
    return data && data->d_buf ? (struct bytes){data->d_buf, data->d_size} : (struct bytes){0};
}
