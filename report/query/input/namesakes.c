#include "report/query/input/namesakes.h"

#include "format/sources/runtime_source.h"

enum {
    MAX_PAIRS = 1 << 22 /* of files that are compared for one result */
};

/* A file or a function of the result at hand. Texts are numbers in namesakes.texts. */
struct entry {
    uint32_t function; /* its row; 0 for a file */
    uint32_t file;     /* a function's: the number of its file */
    uint32_t name;     /* a file's base name, or a function's name with its parameters */
    uint32_t text;     /* as in struct known_item */
    uint32_t line;
    uint32_t number; /* of the known item that it is; 0 until that is decided */
};

typedef ARRAY(struct entry) entry_list;

static struct known_item *item_at(const struct namesakes *known, uint32_t number) {
    return &known->items.items[number - 1];
}

static const char *text_at(const struct namesakes *known, uint32_t text) {
    return (const char *)interner_get(&known->texts, text).data;
}

static uint64_t pair_of(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}

/* Does nothing if `number` is 0, or another entry of this result has it. */
static void claim(struct namesakes *known, struct entry *entry, uint32_t number) {
    if (entry->number || !number || item_at(known, number)->result == known->results)
        return;
    entry->number = number;
    item_at(known, number)->result = known->results;
}

static struct error *add_item(struct namesakes *known, struct entry *entry, uint32_t line) {
    uint32_t previous = (uint32_t)map_get(&known->groups, entry->file, entry->name);
    TRY(array_push(&known->items,
                   (struct known_item){previous, known->results, entry->text, line}));
    entry->number = (uint32_t)known->items.count;
    return map_put(&known->groups, entry->file, entry->name, entry->number);
}

/* ---- Files */

struct file_pair {
    size_t likeness;
    struct entry *file;
    uint32_t number;
};

typedef ARRAY(struct file_pair) file_pair_list;

static int compare_likeness(const void *left, const void *right) {
    return COMPARE(((const struct file_pair *)right)->likeness,
                   ((const struct file_pair *)left)->likeness);
}

static struct error *list_pairs(const struct namesakes *known, const entry_list *files,
                                file_pair_list *pairs) {
    size_t compared = 0;
    for (struct entry *file = files->items; file < files->items + files->count; file++) {
        for (uint32_t number = file->number ? 0 : (uint32_t)map_get(&known->groups, 0, file->name);
             number && compared++ < MAX_PAIRS; number = item_at(known, number)->previous) {
            size_t likeness = runtime_source_likeness(text_at(known, file->text),
                                                      text_at(known, item_at(known, number)->text));
            TRY(likeness ? array_push(pairs, (struct file_pair){likeness, file, number}) : NULL);
        }
    }
    array_sort(pairs, compare_likeness);
    return NULL;
}

/* Takes those of some equally good pairs that are the only choice left for both their files. */
static struct error *take_certain_pairs(struct namesakes *known, const struct file_pair *pairs,
                                        size_t count) {
    SCOPED(map) struct map choices = {0}; /* (path, 0) or (0, number) -> how many */
    for (const struct file_pair *pair = pairs; pair < pairs + count; pair++) {
        if (pair->file->number || item_at(known, pair->number)->result == known->results)
            continue;
        TRY(map_put(&choices, pair->file->text, 0, map_get(&choices, pair->file->text, 0) + 1));
        TRY(map_put(&choices, 0, pair->number, map_get(&choices, 0, pair->number) + 1));
    }
    for (const struct file_pair *pair = pairs; pair < pairs + count; pair++)
        if (map_get(&choices, pair->file->text, 0) == 1 && map_get(&choices, 0, pair->number) == 1)
            claim(known, pair->file, pair->number);
    return NULL;
}

static struct error *identify_files(struct namesakes *known, entry_list *files,
                                    bool across_folders) {
    for (struct entry *file = files->items; file < files->items + files->count; file++)
        claim(known, file, (uint32_t)map_get(&known->paths, file->text, 0));
    SCOPED(array) file_pair_list pairs = {0};
    TRY(across_folders ? list_pairs(known, files, &pairs) : NULL);
    for (size_t first = 0, end = 0; first < pairs.count; first = end) {
        while (end < pairs.count && pairs.items[end].likeness == pairs.items[first].likeness)
            end++;
        TRY(take_certain_pairs(known, pairs.items + first, end - first));
    }
    for (struct entry *file = files->items; file < files->items + files->count; file++) {
        TRY(file->number ? NULL : add_item(known, file, 0));
        TRY(map_put(&known->paths, file->text, 0, file->number));
    }
    return NULL;
}

/* ---- The functions of one file, in order of their lines */

struct file_functions {
    struct namesakes *known;
    const struct profile *profile;
    struct entry *entries;
    size_t count;
    uint32_t
        *shifts; /* by entry: how far the last named function up to it has moved, modulo 2^32 */
    bool is_unchanged; /* some named functions are known, and none of them has moved */
};

static uint32_t find_place(const struct file_functions *file, const struct entry *entry,
                           uint32_t shift) {
    return (uint32_t)map_get(&file->known->places, pair_of(entry->file, entry->name),
                             pair_of(entry->line - shift, entry->text));
}

/* A function that alone has its name in the file is the same wherever it has moved. */
static struct error *pair_by_name(struct file_functions *file) {
    SCOPED(map) struct map counts = {0};
    for (const struct entry *entry = file->entries; entry < file->entries + file->count; entry++)
        TRY(map_put(&counts, entry->name, 0, map_get(&counts, entry->name, 0) + 1));
    bool has_moved = false;
    uint32_t shift = 0;
    for (size_t i = 0; i < file->count; i++) {
        struct entry *entry = &file->entries[i];
        uint32_t number = (uint32_t)map_get(&file->known->groups, entry->file, entry->name);
        const char *name =
            profile_text(file->profile, file->profile->functions.items[entry->function].name);
        if (number && !item_at(file->known, number)->previous &&
            map_get(&counts, entry->name, 0) == 1 && !runtime_name_is_anonymous(name)) {
            claim(file->known, entry, number);
            shift = entry->line - item_at(file->known, number)->line;
            has_moved |= shift != 0;
            file->is_unchanged = !has_moved;
        }
        file->shifts[i] = shift;
    }
    return NULL;
}

/* Any other function has moved as far as the named one before it, or the one after it. */
static void pair_by_line(struct file_functions *file) {
    for (size_t i = 0; i < file->count; i++)
        claim(file->known, &file->entries[i], find_place(file, &file->entries[i], file->shifts[i]));
    for (size_t i = file->count - 1, next = i; i--;) {
        next = file->shifts[i + 1] != file->shifts[i] ? i + 1 : next;
        claim(file->known, &file->entries[i],
              find_place(file, &file->entries[i], file->shifts[next]));
    }
}

/* Where a file has changed, and just one function of a name is left on each side, they are a pair.
 */
static struct error *pair_the_rest(struct file_functions *file) {
    SCOPED(map) struct map counts = {0};
    for (const struct entry *entry = file->entries; entry < file->entries + file->count; entry++)
        TRY(entry->number ? NULL
                          : map_put(&counts, entry->name, 0, map_get(&counts, entry->name, 0) + 1));
    for (struct entry *entry = file->entries; entry < file->entries + file->count; entry++) {
        if (entry->number || map_get(&counts, entry->name, 0) != 1)
            continue;
        uint32_t unclaimed = 0;
        size_t count = 0;
        for (uint32_t number = (uint32_t)map_get(&file->known->groups, entry->file, entry->name);
             number; number = item_at(file->known, number)->previous)
            if (item_at(file->known, number)->result != file->known->results && !count++)
                unclaimed = number;
        claim(file->known, entry, count == 1 ? unclaimed : 0);
    }
    return NULL;
}

static struct error *identify_functions(struct file_functions *file) {
    TRY(pair_by_name(file));
    pair_by_line(file);
    TRY(file->is_unchanged ? NULL : pair_the_rest(file));
    for (size_t i = 0; i < file->count; i++) {
        struct entry *entry = &file->entries[i];
        uint32_t line = entry->line - file->shifts[i];
        if (entry->number)
            continue;
        TRY(add_item(file->known, entry, line));
        TRY(map_put(&file->known->places, pair_of(entry->file, entry->name),
                    pair_of(line, entry->text), entry->number));
    }
    return NULL;
}

/* ---- A result */

static struct error *intern_text(struct namesakes *known, const char *text, uint32_t *number) {
    return interner_add(&known->texts, bytes_of_text(text), number);
}

/* Gives each function the index of its file, for now. */
static struct error *add_entries(struct namesakes *known, const struct profile *profile,
                                 uint32_t row, struct map *indexes, entry_list *files,
                                 entry_list *functions) {
    const struct profile_function *function = &profile->functions.items[row];
    const char *path = profile_text(profile, function->source_file);
    struct entry file = {0};
    TRY(intern_text(known, path, &file.text));
    if (!map_get(indexes, file.text, 0)) {
        TRY(intern_text(known, text_base_name(path), &file.name));
        TRY(array_push(files, file));
        TRY(map_put(indexes, file.text, 0, files->count));
    }
    struct entry entry = {row, (uint32_t)map_get(indexes, file.text, 0) - 1,
                          .line = function->line};
    const char *name = profile_text(profile, function->full_name);
    const char *place = *path ? strstr(name, path) : NULL;
    const char *column = place ? strrchr(place, ':') : NULL;
    size_t length = place ? (size_t)(place - name) : strlen(name);
    TRY(interner_add(&known->texts, (struct bytes){(const uint8_t *)name, length}, &entry.name));
    TRY(intern_text(known, column ? column : "", &entry.text));
    return array_push(functions, entry);
}

static int compare_places(const void *left_item, const void *right_item) {
    const struct entry *left = left_item;
    const struct entry *right = right_item;
    int order = COMPARE(left->file, right->file);
    order = order ? order : COMPARE(left->line, right->line);
    return order ? order : COMPARE(left->function, right->function);
}

struct error *namesakes_identify(struct namesakes *known, struct opened_profile *opened,
                                 bool across_folders) {
    const struct profile *profile = &opened->profile;
    SCOPED(map) struct map indexes = {0}; /* (path, 0) -> index + 1 in `files` */
    SCOPED(array) entry_list files = {0};
    SCOPED(array) entry_list functions = {0};
    for (uint32_t row = 1; row < profile->functions.count; row++)
        if (profile_is_runtime_function(profile, row))
            TRY(add_entries(known, profile, row, &indexes, &files, &functions));
    if (!functions.count)
        return NULL;
    known->results++;
    TRY(identify_files(known, &files, across_folders));
    for (size_t i = 0; i < functions.count; i++)
        functions.items[i].file = files.items[functions.items[i].file].number;
    array_sort(&functions, compare_places);

    SCOPED(memory) uint32_t *shifts = NULL;
    TRY_ALLOCATE(shifts, functions.count);
    for (size_t first = 0, end = 0; first < functions.count; first = end) {
        end = array_count_up_to(&functions, file, functions.items[first].file);
        TRY(identify_functions(&(struct file_functions){known, profile, functions.items + first,
                                                        end - first, shifts}));
    }
    TRY_ALLOCATE(opened->identities, profile->functions.count);
    for (const struct entry *at = functions.items; at < functions.items + functions.count; at++)
        opened->identities[at->function] = (struct runtime_identity){at->file, at->number};
    return NULL;
}

void namesakes_cleanup(struct namesakes *known) {
    interner_cleanup(&known->texts);
    array_cleanup(&known->items);
    map_cleanup(&known->groups);
    map_cleanup(&known->paths);
    map_cleanup(&known->places);
}
