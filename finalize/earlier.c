#include "finalize/earlier.h"

#include "format/limits.h"

static struct error *sort_locations(struct earlier *earlier) {
    const struct profile *profile = &earlier->profile;
    SCOPED(memory) bool *used = NULL;
    TRY_ALLOCATE(used, profile->locations.count);
    TRY_ALLOCATE(earlier->innermost, profile->modules.count);
    for (size_t i = 1; i < profile->stacks.count; i++)
        used[profile->stacks.items[i].location] = true;
    for (uint32_t i = 1; i < profile->locations.count; i++) {
        uint32_t module = profile_function_at(profile, i)->module;
        if (used[i])
            TRY(array_push(&earlier->innermost[module], i));
    }
    return NULL;
}

struct error *earlier_open(const struct result *result, struct earlier *earlier) {
    if (!result_has_member(result, MEMBER_PROFILE))
        return NULL;
    SCOPED(error) struct error *error = result_map_member(result, MEMBER_PROFILE, &earlier->file);
    if (!error)
        error = profile_open(&earlier->profile, mapped_file_bytes(&earlier->file));
    if (!error)
        error = profile_check_origin(&earlier->profile, result_manifest(result));
    if (!error)
        error = profile_load_annotations(&earlier->profile);
    if (!error)
        return sort_locations(earlier);
    earlier_cleanup(earlier);
    return error_tolerate(TAKE(error));
}

void earlier_cleanup(struct earlier *earlier) {
    for (size_t i = 0; earlier->innermost && i < earlier->profile.modules.count; i++)
        array_cleanup(&earlier->innermost[i]);
    free(TAKE(earlier->innermost));
    profile_cleanup(&earlier->profile);
    mapped_file_cleanup(&earlier->file);
}

uint32_t earlier_find(const struct earlier *earlier, const char *name, const char *identity) {
    const struct profile *profile = &earlier->profile;
    for (uint32_t row = 1; *identity && row < profile->modules.count; row++)
        if (!strcmp(profile_text(profile, profile->modules.items[row].identity), identity) &&
            !strcmp(profile_text(profile, profile->modules.items[row].name), name))
            return row;
    return 0;
}

static struct error *copy_text(const struct profile *profile, uint32_t string,
                               struct module_names *names, uint32_t *number) {
    return interner_add(&names->strings, bytes_of_text(profile_text(profile, string)), number);
}

/* `functions` leads from a row to 1 + its position in the names. */
static struct error *copy_frame(const struct profile *profile, uint32_t row, struct map *functions,
                                struct module_names *names) {
    const struct profile_location *location = &profile->locations.items[row];
    if (!map_get(functions, location->function, 0)) {
        const struct profile_function *old = &profile->functions.items[location->function];
        struct named_function function = {
            .line = old->line, .flags = old->flags, .start_address = old->start_address};
        TRY(copy_text(profile, old->name, names, &function.name));
        TRY(copy_text(profile, old->full_name, names, &function.full_name));
        TRY(copy_text(profile, old->source_file, names, &function.source_file));
        TRY(array_push(&names->functions, function));
        TRY(map_put(functions, location->function, 0, names->functions.count));
    }
    struct named_frame frame = {.function = (uint32_t)map_get(functions, location->function, 0) - 1,
                                .line = location->line};
    TRY(copy_text(profile, location->source_file, names, &frame.source_file));
    return array_push(&names->frames, frame);
}

/* The profile was refused if a chain is longer. */
static struct error *copy_frames(const struct profile *profile, uint32_t innermost,
                                 struct map *functions, struct module_names *names) {
    uint32_t chain[DEEPEST_STORED_INLINING];
    size_t depth = 0;
    for (uint32_t at = innermost; at; at = profile->locations.items[at].inlined_into)
        chain[depth++] = at;
    while (depth)
        TRY(copy_frame(profile, chain[--depth], functions, names));
    return array_push(&names->first_frames, (uint32_t)names->frames.count);
}

struct error *earlier_names(const struct earlier *earlier, uint32_t row, query_list *queries,
                            struct module_names *names) {
    const struct profile *profile = &earlier->profile;
    const position_list *innermost = &earlier->innermost[row];
    TRY(copy_text(profile, 0, names, &names->problem));
    TRY(copy_text(profile, profile->modules.items[row].symbols_from, names, &names->symbols_from));
    names->status = (enum module_status)profile->modules.items[row].status;
    SCOPED(map) struct map functions = {0};
    TRY(array_push(&names->first_frames, 0));
    /* A module's locations were written in order of address. */
    for (size_t i = 0; i < innermost->count; i++) {
        uint64_t address = profile->locations.items[innermost->items[i]].address;
        if (queries->count && address <= queries->items[queries->count - 1].address)
            continue;
        TRY(copy_frames(profile, innermost->items[i], &functions, names));
        TRY(array_push(queries, (struct name_query){.address = address}));
    }
    return NULL;
}

struct error *earlier_code(const struct earlier *earlier, uint32_t row, struct module_code *code) {
    const struct profile *profile = &earlier->profile;
    struct module_names *names = &code->names;
    SCOPED(map) struct map functions = {0};
    TRY(copy_text(profile, 0, names, &code->problem));
    TRY(array_push(&names->first_frames, 0));
    uint64_t end = 0;
    for (size_t i = 0; i < profile->instructions.count; i++) {
        const struct profile_instruction *old = &profile->instructions.items[i];
        const struct profile_location *location = &profile->locations.items[old->location];
        if (profile->functions.items[location->function].module != row || location->address < end ||
            location->address + old->size <= location->address)
            continue;
        size_t outermost = names->frames.count;
        TRY(copy_frames(profile, old->location, &functions, names));
        struct code_instruction instruction = {location->address, location->block, old->size,
                                               .copy = names->frames.items[outermost].function};
        TRY(copy_text(profile, old->text, names, &instruction.text));
        TRY(array_push(&code->instructions, instruction));
        end = location->address + old->size;
    }
    size_t position = 0;
    for (const struct map_slot *slot; (slot = map_next(&functions, &position));) {
        size_t rank = array_rank(&profile->listings, function, slot->key);
        if (!rank || profile->listings.items[rank - 1].function != slot->key)
            names->functions.items[slot->value - 1].flags |= FUNCTION_PARTLY_STORED;
    }
    return NULL;
}
