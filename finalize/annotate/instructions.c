/* Enters the code of the annotated functions in the profile. It comes from the module's files, or
 * from the earlier profile where that knows better. */
#include "finalize/annotate/annotate.h"

#include "finalize/module_rows.h"

enum {
    RECENT_LINES = 64
};

/* What the numbers of a code have become in the profile; 0 until they are first needed. */
struct translation {
    const struct module_code *code;
    uint32_t *functions; /* by position */
    uint32_t *paths;     /* by string */
    uint32_t *texts;     /* likewise */
};

struct coder {
    struct finalization *work;
    struct module *module;
    own_line_list *lines;
    struct interner keys;               /* of the module's functions, by all that their rows say */
    position_list rows;                 /* by the number of a key */
    struct translation translations[2]; /* of the binary's code, and of the earlier profile's */
    struct own_line recent[RECENT_LINES]; /* that have been looked at, by the rest of their line */
    struct map noted;                     /* (a function and a path, a line) -> 1 */
    struct map holders; /* (the code, a wanted copy) -> the row of the function that it is */
};

static struct error *translation_begin(struct translation *from, const struct module_code *code) {
    from->code = code;
    TRY_ALLOCATE(from->functions, code->names.functions.count);
    TRY_ALLOCATE(from->paths, interner_count(&code->names.strings));
    TRY_ALLOCATE(from->texts, interner_count(&code->names.strings));
    return NULL;
}

static void coder_cleanup(struct coder *coder) {
    interner_cleanup(&coder->keys);
    array_cleanup(&coder->rows);
    for (size_t i = 0; i < COUNT_OF(coder->translations); i++) {
        free(coder->translations[i].functions);
        free(coder->translations[i].paths);
        free(coder->translations[i].texts);
    }
    map_cleanup(&coder->noted);
    map_cleanup(&coder->holders);
}

/* `*row` is what the function gets unless an equal one has a row. */
static struct error *claim_row(struct coder *coder, const struct profile_function *function,
                               uint32_t *row) {
    const uint64_t key[] = {function->full_name, function->source_file, function->line,
                            function->start_address};
    uint32_t number = 0;
    TRY(interner_add(&coder->keys, (struct bytes){(const uint8_t *)key, sizeof key}, &number));
    if (number == coder->rows.count)
        TRY(array_push(&coder->rows, *row));
    *row = coder->rows.items[number];
    return NULL;
}

static struct error *find_function(struct coder *coder, const struct translation *from,
                                   uint32_t position, uint32_t *row) {
    struct profile *profile = &coder->work->profile;
    if ((*row = from->functions[position]))
        return NULL;
    struct profile_function function;
    TRY(module_rows_make_function(profile, coder->module->row, &from->code->names, position,
                                  &function));
    *row = (uint32_t)profile->functions.count;
    TRY(claim_row(coder, &function, row));
    from->functions[position] = *row;
    return *row == profile->functions.count ? array_push(&profile->functions, function) : NULL;
}

static struct error *find_path(struct profile *profile, const struct translation *from,
                               uint32_t number, uint32_t *string) {
    if (number && !from->paths[number])
        TRY(module_rows_copy_text(profile, &from->code->names, number, &from->paths[number]));
    *string = from->paths[number];
    return NULL;
}

static struct error *find_text(struct profile *profile, const struct translation *from,
                               uint32_t number, uint32_t *string) {
    if (!from->texts[number])
        TRY(profile_append_text(profile, interner_get(&from->code->names.strings, number),
                                &from->texts[number]));
    *string = from->texts[number];
    return NULL;
}

static struct error *note_line(struct coder *coder, const struct profile_location *location) {
    struct own_line line = {location->function, location->source_file, location->line};
    struct own_line *recent = &coder->recent[line.line % RECENT_LINES];
    if (recent->line == line.line && recent->function == line.function && recent->path == line.path)
        return NULL;
    *recent = line;
    uint64_t key = (uint64_t)location->function << 32 | location->source_file;
    if (!location->line || !location->source_file ||
        !map_get(&coder->work->annotated, location->function, 0) ||
        map_get(&coder->noted, key, location->line))
        return NULL;
    TRY(map_put(&coder->noted, key, location->line, 1));
    return array_push(coder->lines, line);
}

/* Poorer names than the samples kept would make a second function of the same one. */
static struct error *function_of_frame(struct coder *coder, const struct translation *from,
                                       size_t query, size_t frame, uint32_t *row) {
    const struct module_code *code = from->code;
    if (!coder->module->kept_names || code != &coder->module->binary->code ||
        frame != code->names.first_frames.items[query])
        return find_function(coder, from, code->names.frames.items[frame].function, row);
    *row =
        (uint32_t)map_get(&coder->holders, (uintptr_t)code, code->instructions.items[query].copy);
    return NULL;
}

/* A copy that is there for a function inlined into it is mostly of no use to any report. */
static struct error *is_of_annotated(struct coder *coder, const struct translation *from,
                                     size_t query, bool *found) {
    const uint32_t *first = &from->code->names.first_frames.items[query];
    for (size_t i = first[0]; i < first[1] && !*found; i++) {
        uint32_t row = 0;
        TRY(function_of_frame(coder, from, query, i, &row));
        *found = map_get(&coder->work->annotated, row, 0);
    }
    return NULL;
}

/* Without the code, only the lines are of use. */
static struct error *add_frames(struct coder *coder, const struct translation *from, size_t query,
                                uint32_t *innermost) {
    const struct module_code *code = from->code;
    struct profile *profile = &coder->work->profile;
    const struct code_instruction *instruction = &code->instructions.items[query];
    const struct module_names *names = &code->names;
    for (size_t i = names->first_frames.items[query]; i < names->first_frames.items[query + 1];
         i++) {
        const struct named_frame *frame = &names->frames.items[i];
        struct profile_location row = {.address = instruction->address,
                                       .line = frame->line,
                                       .inlined_into = *innermost,
                                       .block = instruction->block};
        TRY(function_of_frame(coder, from, query, i, &row.function));
        TRY(find_path(profile, from, frame->source_file, &row.source_file));
        TRY(note_line(coder, &row));
        if (!instruction->text)
            continue;
        *innermost = (uint32_t)profile->locations.count;
        TRY(array_push(&profile->locations, row));
    }
    return NULL;
}

static struct error *add_instruction(struct coder *coder, const struct translation *from,
                                     size_t query) {
    struct profile *profile = &coder->work->profile;
    const struct module *module = coder->module;
    const struct code_instruction *instruction = &from->code->instructions.items[query];
    struct profile_instruction row = {.size = instruction->size};
    bool is_needed = false;
    for (size_t rank = array_rank(&module->queries, address, instruction->address + row.size - 1);
         rank && module->queries.items[rank - 1].address >= instruction->address; rank--) {
        for (uint32_t at = module->locations[rank - 1]; at;
             at = profile->locations.items[at].inlined_into)
            profile->locations.items[at].block = instruction->block;
        if (module->queries.items[rank - 1].address == instruction->address)
            row.location = module->locations[rank - 1];
        is_needed = true;
    }
    TRY(is_of_annotated(coder, from, query, &is_needed));
    if (!is_needed)
        return NULL;
    if (!row.location)
        TRY(add_frames(coder, from, query, &row.location));
    if (!instruction->text)
        return NULL;
    TRY(find_text(profile, from, instruction->text, &row.text));
    return array_push(&profile->instructions, row);
}

/* Merges the wanted copies of two codes by address. */
static struct error *add_copies(struct coder *coder, const struct module_code *codes[2]) {
    size_t next[2] = {0, 0};
    uint64_t end = 0;
    while (next[0] < codes[0]->instructions.count || next[1] < codes[1]->instructions.count) {
        bool second = next[0] == codes[0]->instructions.count ||
                      (next[1] < codes[1]->instructions.count &&
                       codes[1]->instructions.items[next[1]].address <=
                           codes[0]->instructions.items[next[0]].address);
        const struct module_code *code = codes[second];
        size_t query = next[second]++;
        const struct code_instruction *instruction = &code->instructions.items[query];
        if (instruction->address < end ||
            !map_get(&coder->holders, (uintptr_t)code, instruction->copy))
            continue;
        TRY(add_instruction(coder, &coder->translations[second], query));
        end = instruction->address + instruction->size;
    }
    return NULL;
}

/* `bounded` tells whether it is known where the function is. */
static const char *explain_lack(const struct module *module, bool bounded) {
    const struct binary *binary = module->binary;
    if (binary->code.problem)
        return module_names_text(&binary->code.names, binary->code.problem);
    switch (module->recorded->kind) {
    case MODULE_FILE:
    case MODULE_VDSO:
        break;
    case MODULE_KERNEL:
        return "the kernel's code is not in a result; finalize with --search-dir DIR, where DIR "
               "has the vmlinux of that very kernel";
    case MODULE_KERNEL_MODULE:
        return "a kernel module's code is only complete once it is loaded; use objdump -dr on its "
               ".ko file";
    default:
        return "its code was made at run time and is in no file; ask the runtime to print it";
    }
    if (!binary->files.loaded || !elf_file_has_code(binary->files.loaded))
        return "no file with its identity and its code was found; finalize with --search-dir DIR, "
               "where DIR has the binary, or collect with --bundle binaries";
    return bounded ? "its file lacks the code at these addresses; finalize with --search-dir DIR, "
                     "where DIR has a sound copy"
                   : "neither a symbol nor an unwind entry tells where the function begins; "
                     "finalize with --search-dir DIR, where DIR has its debug file";
}

/* The earlier profile has all of a function only if it annotated that one, or one around it. */
static struct error *flag_partial(struct coder *coder, const struct code_instruction *kept,
                                  bool *any) {
    const struct translation *from = &coder->translations[1];
    const struct module_names *names = &from->code->names;
    const uint32_t *first = &names->first_frames.items[kept - from->code->instructions.items];
    for (size_t i = first[0]; i < first[1]; i++) {
        uint32_t position = names->frames.items[i].function;
        uint32_t row = 0;
        if (!(names->functions.items[position].flags & FUNCTION_PARTLY_STORED))
            break;
        TRY(find_function(coder, from, position, &row));
        if (!map_get(&coder->work->annotated, row, 0))
            continue;
        coder->work->profile.functions.items[row].flags |= FUNCTION_PARTLY_STORED;
        *any = true;
    }
    return NULL;
}

/* Other copies of the functions at a location may well have their code. */
static void flag_missing(struct finalization *work, uint32_t location) {
    struct profile *profile = &work->profile;
    for (uint32_t at = location; at; at = profile->locations.items[at].inlined_into) {
        uint32_t row = profile->locations.items[at].function;
        if (map_get(&work->annotated, row, 0))
            profile->functions.items[row].flags |= FUNCTION_PARTLY_STORED;
    }
}

static struct error *want_address(struct coder *coder, const struct module_code *codes[2],
                                  size_t query) {
    struct profile *profile = &coder->work->profile;
    const struct module *module = coder->module;
    uint32_t holder = 0;
    for (uint32_t at = module->locations[query]; at;
         at = profile->locations.items[at].inlined_into) {
        TRY(note_line(coder, &profile->locations.items[at]));
        holder = profile->locations.items[at].function;
    }
    uint64_t address = module->queries.items[query].address;
    const struct code_instruction *found = module_code_find(codes[0], address);
    const struct code_instruction *kept = module_code_find(codes[1], address);
    bool keeps = kept && (!found || !found->text || module->kept_names);
    coder->module->kept_code |= keeps;
    found = keeps ? kept : found;
    if (found)
        TRY(map_put(&coder->holders, (uintptr_t)codes[keeps], found->copy, holder));
    bool is_partial = false;
    TRY(keeps ? flag_partial(coder, kept, &is_partial) : NULL);
    bool has_code = found && found->text;
    if (!has_code)
        flag_missing(coder->work, module->locations[query]);
    uint32_t *problem = &profile->modules.items[module->row].code_problem;
    return (has_code && !is_partial) || *problem
               ? NULL
               : profile_add_text(profile, explain_lack(module, found), problem);
}

static struct error *enter_module(struct finalization *work, struct module *module,
                                  own_line_list *lines) {
    SCOPED(coder) struct coder coder = {work, module, lines};
    for (uint32_t i = 1; i < work->profile.functions.count; i++)
        if (work->profile.functions.items[i].module == module->row)
            TRY(claim_row(&coder, &work->profile.functions.items[i], &(uint32_t){i}));
    SCOPED(module_code) struct module_code earlier = {0};
    uint32_t row = earlier_find(&work->earlier, module->name, module->recorded->identity);
    if (row)
        TRY(earlier_code(&work->earlier, row, &earlier));
    const struct module_code *codes[2] = {&module->binary->code, &earlier};
    TRY(translation_begin(&coder.translations[0], codes[0]));
    TRY(translation_begin(&coder.translations[1], codes[1]));
    for (size_t i = 0; i < module->queries.count; i++)
        if (annotate_is_wanted(work, module->locations[i]))
            TRY(want_address(&coder, codes, i));
    return add_copies(&coder, codes);
}

struct error *annotate_instructions(struct finalization *work, own_line_list *lines) {
    size_t frames = 0;
    for (size_t i = 0; i < work->modules.count; i++)
        if (work->modules.items[i].is_annotated)
            frames += work->modules.items[i].binary->code.names.frames.count;
    TRY(array_reserve(&work->profile.locations, frames));
    for (size_t i = 0; i < work->modules.count; i++)
        if (work->modules.items[i].is_annotated)
            TRY(enter_module(work, &work->modules.items[i], lines));
    return NULL;
}
