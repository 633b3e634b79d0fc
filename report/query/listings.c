#include "report/query/listings.h"

#include "format/sources/runtime_source.h"

#include <sys/param.h>
#include <sys/utsname.h>

/* What the current result may add to the listing of one of its functions: the parts that no earlier
 * result has supplied. */
struct listing_needs {
    uint32_t number; /* the listing's index + 1, or 0 */
    bool lines;
    bool instructions;
};

struct listing_copier {
    struct listings *listings;
    const struct profile *profile;
    const struct manifest *manifest;
    struct listing_needs *needs_by_function;
};

static struct error *copy_text(const struct listing_copier *copier, uint32_t string,
                               uint32_t *text) {
    return interner_add(&copier->listings->texts,
                        bytes_of_text(profile_text(copier->profile, string)), text);
}

static struct error *find_needs(struct listing_copier *copier, uint32_t function, uint32_t key_id) {
    struct listings *listings = copier->listings;
    const struct profile_module *module =
        &copier->profile->modules.items[copier->profile->functions.items[function].module];
    struct listing added = {key_id};
    TRY(copy_text(copier, module->identity, &added.build));
    if (!map_get(&listings->numbers, key_id, 0)) {
        TRY(array_push(&listings->list, added));
        TRY(map_put(&listings->numbers, key_id, 0, listings->list.count));
    }
    uint32_t number = (uint32_t)map_get(&listings->numbers, key_id, 0);
    struct listing *listing = &listings->list.items[number - 1];
    bool same_build = listing->build == added.build;
    struct listing_needs needs = {number, same_build && !listing->lines.count,
                                  same_build && !listing->instructions.count};
    copier->needs_by_function[function] = needs;
    if (needs.lines)
        listing->source_problem = 0;
    if (!needs.instructions)
        return NULL;
    listing->lacks_code = copier->profile->functions.items[function].flags & FUNCTION_PARTLY_STORED;
    return copy_text(copier, module->code_problem, &listing->code_problem);
}

static struct error *add_line(const struct listing_copier *copier,
                              const struct profile_listing *stored, uint32_t number,
                              const char *text, struct listing *listing) {
    struct listed_line line = {.line = number};
    TRY(copy_text(copier, copier->profile->sources.items[stored->source].path, &line.file));
    TRY(interner_add(&copier->listings->texts, bytes_of_text(text), &line.text));
    return array_push(&listing->lines, line);
}

static struct error *note_other_source(const struct listing_copier *copier,
                                       const struct profile_listing *stored, const char *sign,
                                       struct listing *listing) {
    const struct profile *profile = copier->profile;
    SCOPED(memory) char *problem = NULL;
    TRY(text_format(&problem, "%s %s; " SOURCE_CURE,
                    profile_text(profile, profile->sources.items[stored->source].path), sign));
    listing->source_differs = true;
    return interner_add(&copier->listings->texts, bytes_of_text(problem), &listing->source_problem);
}

/* Copies a listing's lines from the source file. Finalizing may not have found that file, and so
 * not have known where the function's body lies. */
static struct error *copy_from_file(const struct listing_copier *copier,
                                    const struct profile_listing *stored,
                                    const struct source_text *text, struct listing *listing) {
    const struct profile_function *function = &copier->profile->functions.items[stored->function];
    bool is_body = stored->first_line == function->line &&
                   copier->profile->sources.items[stored->source].path == function->source_file;
    struct line_range body = {stored->first_line};
    if (is_body && !profile_is_runtime_function(copier->profile, stored->function))
        body.last = source_text_function_end(text, function->line);
    else if (is_body && (!runtime_source_find_function(text, copier->profile, function, &body) ||
                         !source_text_line(text, stored->last_line)))
        TRY(note_other_source(copier, stored, "does not have it on the lines that ran", listing));
    SCOPED(buffer) struct buffer shown = {0};
    const struct text_line *line = NULL;
    for (uint32_t number = body.first;
         number <= MAX(stored->last_line, body.last) && (line = source_text_line(text, number));
         number++) {
        shown.size = 0;
        text_line_put(&shown, line);
        TRY(add_line(copier, stored, number, buffer_text(&shown), listing));
    }
    return buffer_check(&shown);
}

static bool was_collected_here(const struct manifest *manifest) {
    struct utsname here;
    return !uname(&here) && !strcmp(here.nodename, manifest->host.name);
}

/* For a runtime's function whose file finalizing did not see, so that there is no hash of it. */
static struct error *copy_unchecked(const struct listing_copier *copier,
                                    const struct profile_listing *stored, struct listing *listing) {
    const struct profile *profile = copier->profile;
    const char *path = profile_text(profile, profile->sources.items[stored->source].path);
    struct source_lookup *files = &copier->listings->files;
    struct unchecked_source found;
    TRY(source_lookup_find_unchecked(files, path, was_collected_here(copier->manifest), &found));
    if (found.modified > copier->manifest->start_seconds)
        TRY(note_other_source(copier, stored, "was modified after the collection began", listing));
    if (found.text)
        return copy_from_file(copier, stored, found.text, listing);
    SCOPED(memory) char *problem = NULL;
    TRY(source_lookup_explain_absence(files, path, &problem));
    return interner_add(&copier->listings->texts, bytes_of_text(problem), &listing->source_problem);
}

static struct error *copy_lines(const struct listing_copier *copier,
                                const struct profile_listing *stored, struct listing *listing) {
    const struct profile *profile = copier->profile;
    const struct profile_source *source = &profile->sources.items[stored->source];
    struct stored_lines stored_text = source_lines_of_listing(profile, stored);
    bool differs = stored_text.count && source->status == SOURCE_DIFFERING;
    if (!stored_text.count && !source->hash && stored->source &&
        profile_is_runtime_function(profile, stored->function))
        return copy_unchecked(copier, stored, listing);
    bool is_complete = stored_text.count > stored->last_line - stored->first_line;
    const struct source_text *text = NULL;
    SCOPED(memory) char *problem = NULL;
    if ((differs || !is_complete) && source_hash_is_known(profile_text(profile, source->hash)))
        TRY(source_lookup_find(&copier->listings->files, profile, source, &text, &problem));
    if (text)
        return copy_from_file(copier, stored, text, listing);

    if (!problem || differs)
        TRY(text_copy(&problem, profile_text(profile, source->problem)));
    if (!listing->source_problem || (differs && !listing->source_differs))
        TRY(interner_add(&copier->listings->texts, bytes_of_text(problem),
                         &listing->source_problem));
    listing->source_differs |= differs;
    for (size_t i = 0; i < stored_text.count; i++)
        TRY(add_line(copier, stored, stored_text.items[i].line,
                     profile_text(profile, stored_text.items[i].text), listing));
    return NULL;
}

/* Adds an instruction to the listing of each function in its chain of inlining. A function that is
 * inlined into itself gets it once, with the innermost line. */
static struct error *copy_instruction(const struct listing_copier *copier,
                                      const struct profile_instruction *stored) {
    const struct profile_location *locations = copier->profile->locations.items;
    for (uint32_t at = stored->location; at; at = locations[at].inlined_into) {
        struct listing_needs needs = copier->needs_by_function[locations[at].function];
        if (!needs.instructions)
            continue;
        __auto_type instructions = &copier->listings->list.items[needs.number - 1].instructions;
        struct listed_instruction copy = {locations[at].address, locations[at].block,
                                          .line = locations[at].line};
        if (instructions->count &&
            instructions->items[instructions->count - 1].address >= copy.address)
            continue;
        TRY(copy_text(copier, stored->text, &copy.text));
        TRY(copy_text(copier, locations[at].source_file, &copy.file));
        TRY(array_push(instructions, copy));
    }
    return NULL;
}

static uint32_t module_of(const struct profile *profile, const struct profile_location *location) {
    return profile->functions.items[location->function].module;
}

/* A caller's location has the return address less 1. This moves it to the start of the call
 * instruction. */
static struct error *move_to_instructions(struct profile *profile) {
    SCOPED(map) struct map starts = {0}; /* (module, last byte of an instruction) -> its size */
    for (size_t i = 0; i < profile->instructions.count; i++) {
        const struct profile_instruction *row = &profile->instructions.items[i];
        const struct profile_location *location = &profile->locations.items[row->location];
        if (row->size)
            TRY(map_put(&starts, module_of(profile, location), location->address + row->size - 1,
                        row->size));
    }
    for (size_t i = 1; i < profile->locations.count; i++) {
        struct profile_location *location = &profile->locations.items[i];
        uint64_t size = map_get(&starts, module_of(profile, location), location->address);
        location->address -= size ? size - 1 : 0;
    }
    return NULL;
}

struct error *listings_add(struct listings *listings, struct key_table *keys,
                           struct opened_profile *opened) {
    struct profile *profile = &opened->profile;
    TRY(opened_load_stacks(opened));
    TRY(opened_explain_damage(opened, profile_load_annotations(profile)));
    SCOPED(memory) struct listing_needs *needs_by_function = NULL;
    TRY_ALLOCATE(needs_by_function, profile->functions.count);
    struct listing_copier copier = {listings, profile, opened->manifest, needs_by_function};
    uint32_t number = 0;
    TRY(copy_text(&copier, 0, &number)); /* so that 0 is "" */
    for (size_t i = 0; i < profile->listings.count; i++) {
        const struct profile_listing *stored = &profile->listings.items[i];
        if (!needs_by_function[stored->function].number) {
            TRY(key_table_intern(keys, SCOPES_OF_FUNCTION,
                                 &(struct profile_ref){opened, .function = stored->function},
                                 &number));
            TRY(find_needs(&copier, stored->function, number));
        }
        struct listing_needs needs = needs_by_function[stored->function];
        if (needs.lines)
            TRY(copy_lines(&copier, stored, &listings->list.items[needs.number - 1]));
    }
    for (size_t i = 0; i < profile->instructions.count; i++)
        TRY(copy_instruction(&copier, &profile->instructions.items[i]));
    return move_to_instructions(profile);
}

const struct listing *listings_find(const struct listings *listings, uint32_t function) {
    uint64_t number = map_get(&listings->numbers, function, 0);
    return number ? &listings->list.items[number - 1] : NULL;
}

struct error *listings_count_text(const struct listings *listings, size_t *lines, size_t *files) {
    SCOPED(map) struct map seen_lines = {0};
    SCOPED(map) struct map seen_files = {0};
    for (size_t i = 0; i < listings->list.count; i++) {
        const struct listing *listing = &listings->list.items[i];
        for (size_t at = 0; at < listing->lines.count; at++) {
            struct listed_line line = listing->lines.items[at];
            TRY(map_put(&seen_lines, line.file, line.line, 1));
            TRY(map_put(&seen_files, line.file, 0, 1));
        }
    }
    *lines = seen_lines.count;
    *files = seen_files.count;
    return NULL;
}

void listings_cleanup(struct listings *listings) {
    for (size_t i = 0; i < listings->list.count; i++) {
        array_cleanup(&listings->list.items[i].lines);
        array_cleanup(&listings->list.items[i].instructions);
    }
    array_cleanup(&listings->list);
    map_cleanup(&listings->numbers);
    interner_cleanup(&listings->texts);
    source_lookup_cleanup(&listings->files);
}
