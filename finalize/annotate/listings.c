/* Stores the source files of the annotated functions in the profile, one at a time: the path, the
 * hash, the range of lines of each function and, if it is bundled, the text. */
#include "finalize/annotate/steps.h"
#include "format/profile/schema.h"
#include "format/sources/runtime_source.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    /* Lines that are further apart than this get listings of their own. */
    MAX_GAP_IN_BODY = 500,
    MAX_GAP = 10,
};

struct annotated_module {
    const struct module_code *code;
    struct path_trust trust;
};

struct listing_writer {
    const struct profile *previous;
    enum source_bundling bundling;
    struct source_finder *finder;
    struct profile *profile;
    warning_list *warnings;
    struct annotated_module *modules; /* by row; zeroed unless the module is annotated */
    struct map checksums; /* (a module's row, the string of a path in its code) -> the MD5 sum */
    struct map previous_sources; /* (the hash of a path, 0) -> its row in the previous profile */
};

/* The lines of one file, sorted by function and line. */
struct file_lines {
    const struct function_line *items;
    size_t count;
};

static void listing_writer_cleanup(struct listing_writer *writer) {
    free(writer->modules);
    map_cleanup(&writer->checksums);
    map_cleanup(&writer->previous_sources);
}

static struct error *index_modules(struct listing_writer *writer,
                                   const struct annotate_input *input,
                                   const struct annotated_functions *targets,
                                   const bool *reuses_code) {
    TRY_ALLOCATE(writer->modules, writer->profile->modules.count);
    for (size_t i = 0; i < input->modules->count; i++) {
        if (!targets->modules[i])
            continue;
        const struct module *module = &input->modules->items[i];
        const struct module_locations *located = &input->locations->items[i];
        writer->modules[located->row].code = &module->binary->code;
        TRY(path_trust_of(input->result, writer->finder->options, module,
                          located->reuses_names || reuses_code[i],
                          &writer->modules[located->row].trust));
        const checksum_list *sums = &module->binary->code.checksums;
        for (size_t at = 0; at < sums->count; at++)
            TRY(map_put_pointer(&writer->checksums, located->row, sums->items[at].file,
                                sums->items[at].md5));
    }
    return NULL;
}

static struct error *index_previous_sources(struct listing_writer *writer) {
    for (uint32_t row = 1; row < writer->previous->sources.count; row++) {
        const char *path =
            profile_text(writer->previous, writer->previous->sources.items[row].path);
        TRY(map_put(&writer->previous_sources, bytes_hash(bytes_of_text(path)), 0, row));
    }
    return NULL;
}

/* The recorded path may be opened only if every module that has lines in the file is trusted. */
static struct source_query make_query(const struct listing_writer *writer, struct file_lines lines,
                                      const struct found_source *reused) {
    const struct profile *profile = writer->profile;
    struct source_query query = {profile_text(profile, lines.items->path),
                                 .previous_hash = reused->hash.text, .may_open_path = true};
    for (size_t i = 0; i < lines.count; i++) {
        uint32_t row = profile->functions.items[lines.items[i].function].module;
        query.last_line = MAX(query.last_line, lines.items[i].line);
        query.may_open_path &= writer->modules[row].trust.is_local;
        query.owner = MAX(query.owner, writer->modules[row].trust.owner);
        query.built = MAX(query.built, writer->modules[row].trust.built);
        uint32_t path = 0;
        const uint8_t *md5 = interner_find(&writer->modules[row].code->names.strings,
                                           bytes_of_text(query.path), &path)
                                 ? map_get_pointer(&writer->checksums, row, path)
                                 : NULL;
        if (md5 && !*query.md5.text)
            query.md5 = source_hash_of_md5(md5);
    }
    if (!*query.md5.text && source_hash_is_md5(reused->hash.text))
        query.md5 = reused->hash;
    return query;
}

static struct error *list_declarations(const struct profile *profile, struct file_lines lines,
                                       declaration_list *declarations) {
    for (size_t i = 0; i < lines.count; i++) {
        const struct profile_function *function =
            &profile->functions.items[lines.items[i].function];
        if ((!i || lines.items[i - 1].function != lines.items[i].function) && function->line &&
            function->source_file == lines.items[i].path &&
            !profile_is_runtime_function(profile, lines.items[i].function))
            TRY(array_push(declarations, (struct declaration){profile_text(profile, function->name),
                                                              function->line}));
    }
    return NULL;
}

/* Fills `reused` with what the previous profile has for `path`, if anything. */
static struct error *load_previous_source(const struct listing_writer *writer, const char *path,
                                          struct found_source *reused) {
    const struct profile *previous = writer->previous;
    uint32_t row = (uint32_t)map_get(&writer->previous_sources, bytes_hash(bytes_of_text(path)), 0);
    if (!row || strcmp(path, profile_text(previous, previous->sources.items[row].path)) != 0)
        return NULL;
    for (size_t i = array_count_up_to(&previous->source_lines, source, row - 1);
         i < previous->source_lines.count && previous->source_lines.items[i].source == row; i++) {
        const struct profile_source_line *line = &previous->source_lines.items[i];
        size_t count = reused->text.lines.count;
        if (line->line > (count ? reused->text.lines.items[count - 1].number : 0))
            TRY(array_push(
                &reused->text.lines,
                (struct text_line){line->line, bytes_of_text(profile_text(previous, line->text))}));
    }
    const struct profile_source *source = &previous->sources.items[row];
    reused->status = (enum source_status)source->status;
    (void)snprintf(reused->hash.text, sizeof reused->hash.text, "%s",
                   profile_text(previous, source->hash));
    TRY(text_copy(&reused->path, profile_text(previous, source->found_at)));
    return text_copy(&reused->problem, profile_text(previous, source->problem));
}

/* Sets `*same` if the file that was found now is the one that the previous profile describes. If
 * that profile has no hash, its text is compared. */
static struct error *is_same_file(const struct found_source *reused,
                                  const struct found_source *found, bool *same) {
    *same = found_source_is_usable(reused) && found_source_is_usable(found) &&
            (!*reused->hash.text || !strcmp(reused->hash.text, found->hash.text));
    SCOPED(buffer) struct buffer text = {0};
    for (size_t i = 0; *same && i < reused->text.lines.count; i++) {
        const struct text_line *stored = &reused->text.lines.items[i];
        const struct text_line *line = source_text_line(&found->text, stored->number);
        text.size = 0;
        if (line)
            text_line_put(&text, line);
        *same = line && bytes_equal(stored->text, buffer_bytes(&text));
    }
    return buffer_check(&text);
}

/* Chooses between two different files. The previous one is closer in time to the build, so a new
 * one of the same status replaces it only if the user named its folder or its checksum matches, and
 * only if the result loses no text by that. */
static bool prefers_previous(const struct found_source *reused, const struct found_source *found,
                             enum source_bundling bundling) {
    int order = COMPARE(source_status_rank(reused->status), source_status_rank(found->status));
    if (bundling == SOURCES_KEEP && reused->text.lines.count)
        return order >= 0 || found_source_is_usable(reused);
    if (order || !found_source_is_usable(found))
        return order > 0;
    return !found->in_given_folder && found->status != SOURCE_MATCHING;
}

/* `first` is the line of the function's declaration. */
static uint32_t function_end(const struct profile *profile, struct function_line first,
                             const struct source_text *text) {
    if (!profile_is_runtime_function(profile, first.function))
        return source_text_function_end(text, first.line);
    struct line_range body;
    (void)runtime_source_find_function(text, profile, &profile->functions.items[first.function],
                                       &body);
    return body.last;
}

/* Makes one listing of the lines from `*next` on that belong together, and advances `*next` past
 * them. A function's body ends at its closing brace, where the text shows that. */
static struct profile_listing next_listing(const struct profile *profile, struct file_lines lines,
                                           const struct source_text *text, size_t *next) {
    struct function_line first = lines.items[*next];
    const struct profile_function *function = &profile->functions.items[first.function];
    bool is_declared_here = function->source_file == first.path;
    bool is_body = !function->line || (is_declared_here && first.line == function->line);
    uint32_t end = is_body && function->line ? function_end(profile, first, text) : 0;
    uint32_t last = MAX(first.line, end);
    uint32_t gap = end ? 0 : is_body ? MAX_GAP_IN_BODY : MAX_GAP;
    for (; *next < lines.count && lines.items[*next].function == first.function; ++*next) {
        uint32_t line = lines.items[*next].line;
        if (line > last && (line - last > gap || line - first.line >= MAX_LISTING_LINES ||
                            (is_declared_here && line == function->line)))
            break;
        last = MAX(last, line);
    }
    return (struct profile_listing){first.function, (uint32_t)profile->sources.count - 1,
                                    first.line, last};
}

/* Adds the listings of one file. `full_text` is used to find where functions end. The lines of
 * `text` that the listings cover go into the profile. */
static struct error *add_listings(struct profile *profile, struct file_lines lines,
                                  const struct source_text *full_text,
                                  const struct source_text *text) {
    SCOPED(memory) bool *listed = NULL;
    TRY_ALLOCATE(listed, text->lines.count);
    for (size_t next = 0; next < lines.count;) {
        struct profile_listing listing = next_listing(profile, lines, full_text, &next);
        TRY(array_push(&profile->listings, listing));
        for (size_t i = array_count_up_to(&text->lines, number, listing.first_line - 1);
             i < text->lines.count && text->lines.items[i].number <= listing.last_line; i++)
            listed[i] = true;
    }
    SCOPED(buffer) struct buffer line = {0};
    for (size_t i = 0; i < text->lines.count; i++) {
        if (!listed[i])
            continue;
        struct profile_source_line row = {(uint32_t)profile->sources.count - 1,
                                          text->lines.items[i].number};
        line.size = 0;
        text_line_put(&line, &text->lines.items[i]);
        TRY(profile_add_text(profile, buffer_text(&line), &row.text));
        TRY(array_push(&profile->source_lines, row));
    }
    return buffer_check(&line);
}

static struct error *add_source_row(const struct listing_writer *writer, uint32_t path,
                                    const struct found_source *source, enum source_status status) {
    struct profile_source row = {.path = path, .status = status};
    TRY(profile_add_text(writer->profile, source->problem, &row.problem));
    TRY(profile_add_text(writer->profile, source->hash.text, &row.hash));
    TRY(profile_add_text(writer->profile, source->path, &row.found_at));
    TRY(array_push(&writer->profile->sources, row));
    return status == SOURCE_DIFFERING
               ? warning_add(writer->warnings, "source-differs", 0, "%s", source->problem)
               : NULL;
}

static struct error *add_source(const struct listing_writer *writer, struct file_lines lines) {
    SCOPED(found_source) struct found_source reused = {0};
    TRY(load_previous_source(writer, profile_text(writer->profile, lines.items->path), &reused));
    struct source_query query = make_query(writer, lines, &reused);
    SCOPED(array) declaration_list declarations = {0};
    TRY(list_declarations(writer->profile, lines, &declarations));
    query.declarations = &declarations;
    SCOPED(found_source) struct found_source found = {0};
    TRY(source_finder_find(writer->finder, &query, &found));
    bool same = false;
    TRY(is_same_file(&reused, &found, &same));
    const struct found_source *best =
        !same && prefers_previous(&reused, &found, writer->bundling) ? &reused : &found;
    TRY(add_source_row(writer, lines.items->path, best,
                       same && reused.status == SOURCE_MATCHING ? SOURCE_MATCHING : best->status));

    const struct source_text *text = &(struct source_text){0};
    if (writer->bundling == SOURCES_ADD)
        text = &best->text;
    else if (writer->bundling == SOURCES_KEEP && (same || best == &reused))
        text = &reused.text;
    return add_listings(writer->profile, lines, &best->text, text);
}

static int compare_lines(const void *left_item, const void *right_item) {
    const struct function_line *left = left_item;
    const struct function_line *right = right_item;
    int order = COMPARE(left->path, right->path);
    order = order ? order : COMPARE(left->function, right->function);
    return order ? order : COMPARE(left->line, right->line);
}

/* The order of a function's listings: 0 for its body, 1 for other parts of the file that declares
 * it, and 2 for other files. */
static int listing_order(const struct profile *profile, const struct profile_listing *listing) {
    const struct profile_function *function = &profile->functions.items[listing->function];
    if (profile->sources.items[listing->source].path != function->source_file)
        return 2;
    return listing->first_line != function->line;
}

static int compare_listings(const void *left_item, const void *right_item, void *profile) {
    const struct profile_listing *left = left_item;
    const struct profile_listing *right = right_item;
    int order = COMPARE(left->function, right->function);
    order = order ? order : COMPARE(listing_order(profile, left), listing_order(profile, right));
    order = order ? order : COMPARE(left->source, right->source);
    return order ? order : COMPARE(left->first_line, right->first_line);
}

/* Adds the declaration line of each annotated function to `lines`. A function that has no line at
 * all gets an empty listing. */
static struct error *add_declarations(const struct annotated_functions *targets,
                                      struct profile *profile, function_line_list *lines) {
    SCOPED(memory) bool *has_lines = NULL;
    TRY_ALLOCATE(has_lines, profile->functions.count);
    for (size_t i = 0; i < lines->count; i++)
        has_lines[lines->items[i].function] = true;
    for (uint32_t row = 1; row < profile->functions.count; row++) {
        const struct profile_function *function = &profile->functions.items[row];
        if (!annotation_targets_has(targets, row))
            continue;
        if (function->source_file && function->line)
            TRY(array_push(lines,
                           (struct function_line){row, function->source_file, function->line}));
        else if (!has_lines[row])
            TRY(array_push(&profile->listings, (struct profile_listing){.function = row}));
    }
    return NULL;
}

struct error *annotate_store(const struct annotate_input *input,
                             const struct annotated_functions *targets,
                             struct source_finder *finder, struct profile *profile,
                             warning_list *warnings) {
    SCOPED(array) function_line_list lines = {0};
    SCOPED(memory) bool *reuses_code = NULL;
    TRY_ALLOCATE(reuses_code, input->modules->count);
    TRY(instructions_store(input, targets, profile, &lines, reuses_code));

    SCOPED(listing_writer)
    struct listing_writer writer = {&input->previous->profile, input->bundling, finder, profile,
                                    warnings};
    TRY(index_modules(&writer, input, targets, reuses_code));
    TRY(index_previous_sources(&writer));
    TRY(add_declarations(targets, profile, &lines));
    array_sort(&lines, compare_lines);
    for (size_t at = 0, end = 0; at < lines.count; at = end) {
        end = array_count_up_to(&lines, path, lines.items[at].path);
        TRY(add_source(&writer, (struct file_lines){lines.items + at, end - at}));
    }
    if (profile->listings.count)
        qsort_r(profile->listings.items, profile->listings.count, sizeof *profile->listings.items,
                compare_listings, profile);
    return NULL;
}

struct error *annotate_warn_of_missing_text(const struct profile *profile, bool is_previous,
                                            warning_list *warnings) {
    SCOPED(map) struct map warned = {0};
    for (size_t i = 0; i < profile->listings.count; i++) {
        const struct profile_listing *listing = &profile->listings.items[i];
        const struct profile_source *source = &profile->sources.items[listing->source];
        if (!text_starts_with(profile_text(profile, source->hash), SOURCE_SHA256_PREFIX) ||
            source_lines_of_listing(profile, listing).count || map_get(&warned, listing->source, 0))
            continue;
        TRY(map_put(&warned, listing->source, 0, 1));
        TRY(warning_add(
            warnings, "source-not-bundled", 0,
            "%s was found when this result was last finalized, and cannot be bundled now; give "
            "%s--source-search-dir DIR, where DIR has the sources of that build",
            profile_text(profile, source->path),
            is_previous ? "what kept-profile asks for, and " : ""));
    }
    return NULL;
}
