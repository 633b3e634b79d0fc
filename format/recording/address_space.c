#include "format/recording/address_space.h"

#include "format/support/text.h"

enum module_kind mapping_kind(const struct raw_mapping *raw) {
    static const char *const anonymous[] = {"//", "/dev/zero", "/anon_hugepage", "/SYSV",
                                            "/memfd:doublemapper"};
    if (!strcmp(raw->path, NAME_VDSO))
        return MODULE_VDSO;
    for (size_t i = 0; i < COUNT_OF(anonymous); i++)
        if (text_starts_with(raw->path, anonymous[i]))
            return MODULE_JIT;
    /* A compiler shares its code with a writable mapping. Loaders of ELF files map privately. */
    if (raw->is_shared && !raw->build_id.size && text_starts_with(raw->path, "/memfd:"))
        return MODULE_JIT;
    return raw->path[0] == '/' ? MODULE_FILE : MODULE_JIT;
}

struct error *mapping_module_path(enum module_kind kind, const char *mapped, char **path) {
    static const char deleted[] = " (deleted)";
    TRY(text_copy(path, kind == MODULE_JIT ? NAME_JIT : mapped));
    if (text_ends_with(*path, deleted))
        (*path)[strlen(*path) - strlen(deleted)] = 0;
    return NULL;
}

struct mapping mapping_onto(const struct raw_mapping *raw, struct tracked_module *module) {
    uint64_t offset = module->record.kind == MODULE_FILE ? raw->offset : 0;
    return (struct mapping){raw->start, raw->start + raw->size,
                            module->record.kind == MODULE_JIT ? raw->start : offset, module};
}

enum {
    MAX_GROWTH = 2 /* one new mapping can split an old one in two */
};

/* Gives `space` a copy of these mappings, which may be its own, with spare storage at both ends. */
static struct error *reallocate(address_space *space, const struct mapping *mappings,
                                size_t count) {
    size_t margin = count / 4 + (size_t)2 * MAX_GROWTH;
    struct mapping *storage = NULL;
    TRY_ALLOCATE(storage, count + 2 * margin);
    if (count)
        memcpy(storage + margin, mappings, count * sizeof *storage);
    free(space->storage);
    *space =
        (address_space){storage + margin, count, storage, count + 2 * margin, space->edits + 1};
    return NULL;
}

static bool can_grow(const address_space *space) {
    size_t before = space->storage ? (size_t)(space->items - space->storage) : 0;
    return before >= MAX_GROWTH && space->capacity - before - space->count >= MAX_GROWTH;
}

/* Puts `count` pieces in place of [first, last), and moves the shorter side to fit. */
static void splice_in(address_space *space, size_t first, size_t last, const struct mapping *pieces,
                      size_t count) {
    size_t after = space->count - last;
    if (first < after) {
        struct mapping *moved = space->items + last - count - first;
        space->items = memmove(moved, space->items, first * sizeof *pieces);
    } else {
        memmove(space->items + first + count, space->items + last, after * sizeof *pieces);
    }
    memcpy(space->items + first, pieces, count * sizeof *pieces);
    space->count = first + count + after;
    space->edits++;
}

struct error *address_space_map(address_space *space, struct mapping mapping) {
    if (mapping.end <= mapping.start)
        return NULL;
    if (!can_grow(space))
        TRY(reallocate(space, space->items, space->count));
    size_t first = address_space_search(space, mapping.start);
    size_t last = first;
    while (last < space->count && space->items[last].start < mapping.end)
        last++;

    /* The mappings [first, last) are replaced by the new one, and by their parts that lie outside
     * it. */
    struct mapping pieces[3];
    size_t count = 0;
    if (first < last && space->items[first].start < mapping.start) {
        pieces[count] = space->items[first];
        pieces[count++].end = mapping.start;
    }
    pieces[count++] = mapping;
    if (first < last && space->items[last - 1].end > mapping.end) {
        pieces[count] = space->items[last - 1];
        pieces[count].offset += mapping.end - pieces[count].start;
        pieces[count++].start = mapping.end;
    }
    for (size_t i = 0; i < count; i++)
        pieces[i].module->references++;
    for (size_t i = first; i < last; i++)
        space->items[i].module->references--;
    splice_in(space, first, last, pieces, count);
    return NULL;
}

struct error *address_space_copy(address_space *space, const address_space *original) {
    TRY(reallocate(space, original->items, original->count));
    for (size_t i = 0; i < original->count; i++)
        original->items[i].module->references++;
    return NULL;
}

void address_space_cleanup(address_space *space) {
    for (size_t i = 0; i < space->count; i++)
        space->items[i].module->references--;
    free(space->storage);
    *space = (address_space){.edits = space->edits + 1};
}
