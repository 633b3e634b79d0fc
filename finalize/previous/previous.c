#include "finalize/previous/previous.h"

#include "format/limits.h"
#include "format/profile/schema.h"

static struct error *index_stack_locations(struct previous_profile *previous) {
    const struct profile *profile = &previous->profile;
    SCOPED(memory) bool *used = NULL;
    TRY_ALLOCATE(used, profile->locations.count);
    TRY_ALLOCATE(previous->stack_locations, profile->modules.count);
    for (size_t i = 1, next = 0; i < profile->stacks.count; i++) {
        const struct profile_full_stack *full = profile->full_stacks.items;
        bool is_changed = next < profile->full_stacks.count && full[next].stack == i;
        used[is_changed ? full[next++].location : profile->stacks.items[i].location] = true;
    }
    for (uint32_t i = 1; i < profile->locations.count; i++) {
        uint32_t module = profile_function_at(profile, i)->module;
        if (used[i])
            TRY(array_push(&previous->stack_locations[module], i));
    }
    return NULL;
}

struct error *previous_open(const struct result *result, struct previous_profile *previous) {
    if (!result_has_member(result, MEMBER_PROFILE))
        return NULL;
    SCOPED(error) struct error *error = result_map_member(result, MEMBER_PROFILE, &previous->file);
    if (!error)
        error = profile_open(&previous->profile, mapped_file_bytes(&previous->file));
    if (!error)
        error = profile_check_origin(&previous->profile, result_manifest(result));
    if (!error)
        error = profile_load_annotations(&previous->profile);
    if (!error)
        return index_stack_locations(previous);
    previous_profile_cleanup(previous);
    return error_tolerate(TAKE(error));
}

void previous_profile_cleanup(struct previous_profile *previous) {
    for (size_t i = 0; previous->stack_locations && i < previous->profile.modules.count; i++)
        array_cleanup(&previous->stack_locations[i]);
    free(TAKE(previous->stack_locations));
    profile_cleanup(&previous->profile);
    mapped_file_cleanup(&previous->file);
}

uint32_t previous_find_module(const struct previous_profile *previous,
                              const struct module *module) {
    const char *identity = module->recorded->identity;
    const struct profile *profile = &previous->profile;
    for (uint32_t row = 1; *identity && row < profile->modules.count; row++)
        if (!strcmp(profile_text(profile, profile->modules.items[row].identity), identity) &&
            !strcmp(profile_text(profile, profile->modules.items[row].name), module->name))
            return row;
    return 0;
}

/* ---- Keeping the whole profile */

/* After a chunk has been damaged, the previous profile is all that is left of its samples. */
static bool has_lost_samples(const struct previous_profile *previous, const struct trace *trace) {
    uint64_t samples = 0;
    for (size_t i = 0; i < previous->profile.events.count; i++)
        samples += previous->profile.events.items[i].samples;
    return samples > trace->samples;
}

/* Likewise for the names of a runtime's frames, unless that profile was made without them too. */
static bool has_lost_runtime_names(const struct profile *profile, const struct trace *trace) {
    if (!trace->damaged_symbols || !profile_has_runtime_module(profile))
        return false;
    for (uint32_t i = 1; i < profile->functions.count; i++)
        if (profile_is_runtime_function(profile, i) &&
            profile->functions.items[i].flags & FUNCTION_UNNAMED)
            return false;
    return true;
}

/* Without a module's unwind tables, the stacks that ran through it would now end there. */
static bool has_lost_tables(const struct previous_profile *previous, const struct module *module,
                            size_t stack_count) {
    uint32_t row = previous_find_module(previous, module);
    /* A debug file alone has no tables either, and may be all that was found the last time too. */
    bool is_as_good =
        module->binary->files.symbols && stack_count == previous->profile.stacks.count;
    return row && module->recorded->kind == MODULE_FILE &&
           previous->profile.modules.items[row].status >= MODULE_UNNAMED &&
           !module->binary->tables.found && !is_as_good;
}

struct error *previous_should_keep(const struct previous_profile *previous,
                                   const struct trace *trace, const struct module_list *modules,
                                   size_t stack_count, bool *keep, warning_list *warnings) {
    *keep = true;
    if (has_lost_samples(previous, trace))
        return warning_add_serious(
            warnings, "kept-profile",
            "the trace has lost samples since this result was last finalized, "
            "so the result stays as it was; --afresh does without them");
    if (has_lost_runtime_names(&previous->profile, trace))
        return warning_add_serious(
            warnings, "kept-profile",
            "the trace has lost names of a runtime's functions since this result was last "
            "finalized, so the result stays as it was; --afresh does without them");
    for (size_t i = 0; i < modules->count; i++) {
        const struct module *module = &modules->items[i];
        if (has_lost_tables(previous, module, stack_count))
            return warning_add(
                warnings, "kept-profile", 1,
                "%s with identity %s was found when this result was last finalized, and "
                "is not now, so the result stays as it was; give the earlier "
                "--search-dir or --sysroot too, or --afresh to start over",
                module->recorded->path, module->recorded->identity);
    }
    *keep = false;
    return NULL;
}

/* Copies one table, and only the strings that its rows refer to. */
static struct error *copy_table(const struct profile *profile, enum profile_table table,
                                struct profile *copy) {
    const struct table_schema *schema = &table_schemas[table];
    row_array rows = profile_rows(profile, table);
    if (!rows.count)
        return NULL;
    uint8_t *items = NULL;
    TRY_ALLOCATE(items, rows.count * schema->row_size);
    memcpy(items, rows.items, rows.count * schema->row_size);
    profile_set_rows(copy, table, (row_array){items, rows.count, rows.count});
    for (size_t i = 0; i < schema->column_count; i++)
        for (size_t row = 0; schema->columns[i].target == TABLE_STRINGS && row < rows.count;
             row++) {
            uint32_t *string = (void *)(items + row * schema->row_size + schema->columns[i].offset);
            TRY(profile_add_text(copy, profile_text(profile, *string), string));
        }
    return NULL;
}

static struct error *copy_samples(void *copy, const struct profile_sample *samples, size_t count) {
    return profile_add_samples(copy, samples, count);
}

struct error *previous_copy_without_text(const struct previous_profile *previous,
                                         struct profile *copy) {
    const struct profile *profile = &previous->profile;
    uint32_t empty = 0;
    TRY(profile_add_text(copy, "", &empty));
    for (enum profile_table table = TABLE_OVERVIEW; table < TABLE_COUNT; table++)
        if (table != TABLE_SAMPLES && table != TABLE_SOURCE_LINES)
            TRY(copy_table(profile, table, copy));
    return profile_scan_samples(profile, copy_samples, copy);
}

/* ---- Reusing names and code */

static struct error *copy_text(const struct profile *profile, uint32_t string,
                               struct module_names *names, uint32_t *number) {
    return interner_add(&names->strings, bytes_of_text(profile_text(profile, string)), number);
}

/* `functions` maps a function's row to 1 + its position in the names. */
static struct error *copy_frame(const struct profile *profile, uint32_t row, struct map *functions,
                                struct module_names *names) {
    const struct profile_location *location = &profile->locations.items[row];
    if (!map_get(functions, location->function, 0)) {
        const struct profile_function *stored = &profile->functions.items[location->function];
        struct named_function function = {
            .line = stored->line, .flags = stored->flags, .start_address = stored->start_address};
        TRY(copy_text(profile, stored->name, names, &function.name));
        TRY(copy_text(profile, stored->full_name, names, &function.full_name));
        TRY(copy_text(profile, stored->source_file, names, &function.source_file));
        TRY(array_push(&names->functions, function));
        TRY(map_put(functions, location->function, 0, names->functions.count));
    }
    struct named_frame frame = {.function = (uint32_t)map_get(functions, location->function, 0) - 1,
                                .line = location->line};
    TRY(copy_text(profile, location->source_file, names, &frame.source_file));
    return array_push(&names->frames, frame);
}

/* Copies the frames of one location, outermost first. profile_load_stacks() has refused any profile
 * with deeper inlining than `chain` holds. */
static struct error *copy_frames(const struct profile *profile, uint32_t innermost,
                                 struct map *functions, struct module_names *names) {
    uint32_t chain[MAX_STORED_INLINE_DEPTH];
    size_t depth = 0;
    for (uint32_t at = innermost; at; at = profile->locations.items[at].inlined_into)
        chain[depth++] = at;
    while (depth)
        TRY(copy_frame(profile, chain[--depth], functions, names));
    return array_push(&names->first_frames, (uint32_t)names->frames.count);
}

struct error *previous_names(const struct previous_profile *previous, uint32_t row,
                             query_list *queries, struct module_names *names) {
    const struct profile *profile = &previous->profile;
    const position_list *locations = &previous->stack_locations[row];
    TRY(copy_text(profile, 0, names, &names->problem));
    TRY(copy_text(profile, profile->modules.items[row].symbols_from, names, &names->symbols_from));
    names->status = (enum module_status)profile->modules.items[row].status;
    SCOPED(map) struct map functions = {0};
    TRY(array_push(&names->first_frames, 0));
    /* A module's locations were written in order of address. */
    for (size_t i = 0; i < locations->count; i++) {
        uint64_t address = profile->locations.items[locations->items[i]].address;
        if (queries->count && address <= queries->items[queries->count - 1].address)
            continue;
        TRY(copy_frames(profile, locations->items[i], &functions, names));
        TRY(array_push(queries, (struct name_query){.address = address}));
    }
    return NULL;
}

struct error *previous_code(const struct previous_profile *previous, uint32_t row,
                            struct module_code *code) {
    const struct profile *profile = &previous->profile;
    struct module_names *names = &code->names;
    SCOPED(map) struct map functions = {0};
    TRY(copy_text(profile, 0, names, &code->problem));
    TRY(array_push(&names->first_frames, 0));
    uint64_t end = 0;
    for (size_t i = 0; i < profile->instructions.count; i++) {
        const struct profile_instruction *stored = &profile->instructions.items[i];
        const struct profile_location *location = &profile->locations.items[stored->location];
        if (profile->functions.items[location->function].module != row || location->address < end ||
            location->address + stored->size <= location->address)
            continue;
        size_t outermost = names->frames.count;
        TRY(copy_frames(profile, stored->location, &functions, names));
        struct code_instruction instruction = {location->address, location->block, stored->size,
                                               .copy = names->frames.items[outermost].function};
        TRY(copy_text(profile, stored->text, names, &instruction.text));
        TRY(array_push(&code->instructions, instruction));
        end = location->address + stored->size;
    }
    size_t position = 0;
    for (const struct map_slot *slot; (slot = map_next(&functions, &position));) {
        size_t count = array_count_up_to(&profile->listings, function, slot->key);
        if (!count || profile->listings.items[count - 1].function != slot->key)
            names->functions.items[slot->value - 1].flags |= FUNCTION_PARTLY_STORED;
    }
    return NULL;
}
