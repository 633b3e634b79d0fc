#include "finalize/symbols/dwarf/split_files.h"

#include "finalize/symbols/dwarf/entries.h"
#include "finalize/symbols/dwarf/package.h"

#include <inttypes.h>

void split_files_cleanup(struct split_files *files) {
    map_cleanup(&files->ids);
}

const char *skeleton_file_name(Dwarf_Die *unit) {
    const char *name = entry_text(unit, DW_AT_dwo_name);
    return name ? name : entry_text(unit, DW_AT_GNU_dwo_name);
}

/* Asking for the last entry too would make libdw go looking for files. */
static uint64_t id_of(Dwarf_Die *unit) {
    uint64_t id = 0;
    return dwarf_cu_info(unit->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL) ? 0 : id;
}

static struct error *read_unit(struct dwarf_file *file, Dwarf_Die *unit) {
    TRY(dwarf_file_begin(file->file, &file->dwarf));
    uint8_t type = 0;
    for (Dwarf_CU *at = NULL; !dwarf_get_units(file->dwarf, at, &at, NULL, &type, unit, NULL);)
        if (type == DW_UT_split_compile && unit->addr)
            return NULL;
    return error_new("it holds no split unit");
}

static struct error *open_unit(const char *path, uint64_t id, struct dwarf_file *file,
                               Dwarf_Die *unit) {
    TRY(elf_file_open(path, &file->file));
    if (package_is(file->file))
        TRY(package_narrow(file->file, id));
    TRY(read_unit(file, unit));
    return id_of(unit) == id ? NULL : error_new("its identity is %016" PRIx64, id_of(unit));
}

static struct error *note_ids(struct split_files *files, char *path) {
    SCOPED(dwarf_file) struct dwarf_file file = {0};
    TRY(elf_file_open(path, &file.file));
    if (package_is(file.file))
        return package_list(file.file, &files->ids, path);
    Dwarf_Die unit;
    TRY(read_unit(&file, &unit));
    return map_put_pointer(&files->ids, id_of(&unit), 0, path);
}

/* This opens every split file in the search directories, so it is the last resort. */
static struct error *propose_by_id(struct split_files *files, uint64_t id, text_list *paths) {
    const text_list *all = &files->companions->split_files;
    for (size_t i = 0; !files->has_ids && i < all->count; i++)
        TRY(error_tolerate(note_ids(files, all->items[i])));
    files->has_ids = true;
    const char *path = map_get_pointer(&files->ids, id, 0);
    return path ? text_list_add(paths, path) : NULL;
}

static struct error *propose_by_name(const struct split_files *files, const char *name,
                                     text_list *paths) {
    const struct companions *companions = files->companions;
    TRY(companions_propose(companions, files->referrer, name, paths));
    SCOPED(memory) char *package = NULL;
    const char *binary = companions->recorded_path;
    TRY(text_format(&package, "%s.dwp", text_base_name(binary ? binary : files->referrer->path)));
    TRY(companions_propose(companions, files->referrer, package, paths));
    for (size_t i = 0; i < companions->split_files.count; i++)
        if (!strcmp(text_base_name(companions->split_files.items[i]), text_base_name(name)))
            TRY(text_list_add(paths, companions->split_files.items[i]));
    return NULL;
}

static struct error *recorded_name(Dwarf_Die *skeleton, char **path) {
    const char *name = skeleton_file_name(skeleton);
    const char *folder = entry_text(skeleton, DW_AT_comp_dir);
    return *name != '/' && folder && *folder ? text_format(path, "%s/%s", folder, name)
                                             : text_copy(path, name);
}

struct error *split_files_open(struct split_files *files, Dwarf_Die *skeleton,
                               struct dwarf_file *file, Dwarf_Die *unit) {
    uint64_t id = id_of(skeleton);
    SCOPED(memory) char *name = NULL;
    TRY(recorded_name(skeleton, &name));
    SCOPED(text_list) text_list paths = {0};
    TRY(propose_by_name(files, name, &paths));
    SCOPED(error) struct error *refusal = NULL;
    for (size_t i = 0, named = paths.count;; i++) {
        if (i == named)
            TRY(propose_by_id(files, id, &paths));
        if (i == paths.count)
            break;
        struct error *reason = open_unit(paths.items[i], id, file, unit);
        if (!reason)
            return NULL;
        dwarf_file_cleanup(file);
        TRY(dwarf_file_turn_down(paths.items[i], reason, &refusal));
    }
    SCOPED(memory) char *identity = NULL;
    TRY(text_format(&identity, "%016" PRIx64, id));
    return dwarf_file_missing(name, identity, refusal);
}
