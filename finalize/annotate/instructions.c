/* Stores the instructions of the annotated functions in the profile. They come from disassembling
 * the module's files, or from the previous profile where that has better ones. */
#include "finalize/annotate/steps.h"

enum {
    RECENT_LINES = 64
};

/* Where instructions come from. */
enum code_origin {
    FROM_BINARY,
    FROM_PREVIOUS,
    ORIGIN_COUNT
};

/* Maps the numbers in a module_code to rows and strings of the profile. An entry is 0 until it is
 * first needed. */
struct translation {
    const struct module_code *code;
    uint32_t *functions; /* by position */
    uint32_t *paths;     /* by string number */
    uint32_t *texts;     /* by string number */
};

/* Stores the instructions of one module. */
struct code_writer {
    const struct annotated_functions *targets;
    const struct module *module;
    const struct module_locations *located;
    struct profile *profile;
    function_line_list *lines;
    bool reuses_code; /* some comes from the previous profile */
    struct module_code previous_code;
    struct interner keys; /* of the module's functions: see intern_function_row() */
    position_list rows;   /* the function's row, by the number of its key */
    struct translation translations[ORIGIN_COUNT];
    struct function_line recent[RECENT_LINES]; /* a cache of lines seen, by line number */
    struct map listed;        /* (function and path, line) -> 1 if it is in `lines` */
    struct map chosen_copies; /* (a module_code, a compiled copy to store) -> its function's row */
};

static struct error *translation_init(struct translation *from, const struct module_code *code) {
    from->code = code;
    TRY_ALLOCATE(from->functions, code->names.functions.count);
    TRY_ALLOCATE(from->paths, interner_count(&code->names.strings));
    TRY_ALLOCATE(from->texts, interner_count(&code->names.strings));
    return NULL;
}

static void code_writer_cleanup(struct code_writer *writer) {
    module_code_cleanup(&writer->previous_code);
    interner_cleanup(&writer->keys);
    array_cleanup(&writer->rows);
    for (size_t i = 0; i < COUNT_OF(writer->translations); i++) {
        free(writer->translations[i].functions);
        free(writer->translations[i].paths);
        free(writer->translations[i].texts);
    }
    map_cleanup(&writer->listed);
    map_cleanup(&writer->chosen_copies);
}

/* If a function with the same name, declaration and address has a row, sets `*row` to that.
 * Otherwise it records `*row` as this function's. */
static struct error *intern_function_row(struct code_writer *writer,
                                         const struct profile_function *function, uint32_t *row) {
    const uint64_t key[] = {function->full_name, function->source_file, function->line,
                            function->start_address};
    uint32_t number = 0;
    TRY(interner_add(&writer->keys, (struct bytes){(const uint8_t *)key, sizeof key}, &number));
    if (number == writer->rows.count)
        TRY(array_push(&writer->rows, *row));
    *row = writer->rows.items[number];
    return NULL;
}

/* find_function(), find_path() and find_text() fill the translation's three tables on demand. */
static struct error *find_function(struct code_writer *writer, const struct translation *from,
                                   uint32_t position, uint32_t *row) {
    struct profile *profile = writer->profile;
    if ((*row = from->functions[position]))
        return NULL;
    struct profile_function function;
    TRY(locations_make_function(profile, writer->located->row, &from->code->names, position,
                                &function));
    *row = (uint32_t)profile->functions.count;
    TRY(intern_function_row(writer, &function, row));
    from->functions[position] = *row;
    return *row == profile->functions.count ? array_push(&profile->functions, function) : NULL;
}

static struct error *find_path(struct profile *profile, const struct translation *from,
                               uint32_t number, uint32_t *string) {
    if (number && !from->paths[number])
        TRY(locations_copy_text(profile, &from->code->names, number, &from->paths[number]));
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

/* Adds the location's line to `lines` once, if its function is annotated. */
static struct error *list_line(struct code_writer *writer,
                               const struct profile_location *location) {
    struct function_line line = {location->function, location->source_file, location->line};
    struct function_line *recent = &writer->recent[line.line % RECENT_LINES];
    if (recent->line == line.line && recent->function == line.function && recent->path == line.path)
        return NULL;
    *recent = line;
    uint64_t key = (uint64_t)location->function << 32 | location->source_file;
    if (!location->line || !location->source_file ||
        !annotation_targets_has(writer->targets, location->function) ||
        map_get(&writer->listed, key, location->line))
        return NULL;
    TRY(map_put(&writer->listed, key, location->line, 1));
    return array_push(writer->lines, line);
}

/* The row of the function of one frame of an instruction. If the samples reuse the previous
 * profile's names, the binary's names may be poorer, and would make a second row for the same
 * function. The outermost frame then takes the row that the samples have. */
static struct error *function_of_frame(struct code_writer *writer, const struct translation *from,
                                       size_t index, size_t frame, uint32_t *row) {
    const struct module_code *code = from->code;
    if (!writer->located->reuses_names || code != &writer->module->binary->code ||
        frame != code->names.first_frames.items[index])
        return find_function(writer, from, code->names.frames.items[frame].function, row);
    *row = (uint32_t)map_get(&writer->chosen_copies, (uintptr_t)code,
                             code->instructions.items[index].copy);
    return NULL;
}

/* Sets `*found` if one of the frames of an instruction is an annotated function. A function may be
 * disassembled only for a callee inlined into it, and no report needs the rest of its code. */
static struct error *is_in_annotated_function(struct code_writer *writer,
                                              const struct translation *from, size_t index,
                                              bool *found) {
    const uint32_t *first = &from->code->names.first_frames.items[index];
    for (size_t i = first[0]; i < first[1] && !*found; i++) {
        uint32_t row = 0;
        TRY(function_of_frame(writer, from, index, i, &row));
        *found = annotation_targets_has(writer->targets, row);
    }
    return NULL;
}

/* Lists the lines of an instruction's frames, and adds their locations unless the instruction has
 * no text. */
static struct error *add_frames(struct code_writer *writer, const struct translation *from,
                                size_t index, uint32_t *innermost) {
    const struct module_code *code = from->code;
    struct profile *profile = writer->profile;
    const struct code_instruction *instruction = &code->instructions.items[index];
    const struct module_names *names = &code->names;
    for (size_t i = names->first_frames.items[index]; i < names->first_frames.items[index + 1];
         i++) {
        const struct named_frame *frame = &names->frames.items[i];
        struct profile_location row = {.address = instruction->address,
                                       .line = frame->line,
                                       .inlined_into = *innermost,
                                       .block = instruction->block};
        TRY(function_of_frame(writer, from, index, i, &row.function));
        TRY(find_path(profile, from, frame->source_file, &row.source_file));
        TRY(list_line(writer, &row));
        if (!instruction->text)
            continue;
        *innermost = (uint32_t)profile->locations.count;
        TRY(array_push(&profile->locations, row));
    }
    return NULL;
}

/* Stores an instruction if it holds a frame's address or lies in an annotated function, and gives
 * the locations at such addresses its basic block. */
static struct error *add_instruction(struct code_writer *writer, const struct translation *from,
                                     size_t index) {
    struct profile *profile = writer->profile;
    const struct module_locations *module = writer->located;
    const struct code_instruction *instruction = &from->code->instructions.items[index];
    struct profile_instruction row = {.size = instruction->size};
    bool is_needed = false;
    for (size_t count =
             array_count_up_to(&module->addresses, address, instruction->address + row.size - 1);
         count && module->addresses.items[count - 1].address >= instruction->address; count--) {
        for (uint32_t at = module->locations[count - 1]; at;
             at = profile->locations.items[at].inlined_into)
            profile->locations.items[at].block = instruction->block;
        if (module->addresses.items[count - 1].address == instruction->address)
            row.location = module->locations[count - 1];
        is_needed = true;
    }
    TRY(is_in_annotated_function(writer, from, index, &is_needed));
    if (!is_needed)
        return NULL;
    if (!row.location)
        TRY(add_frames(writer, from, index, &row.location));
    if (!instruction->text)
        return NULL;
    TRY(find_text(profile, from, instruction->text, &row.text));
    return array_push(&profile->instructions, row);
}

/* Adds the instructions of the chosen copies of both origins, merged by address. */
static struct error *add_copies(struct code_writer *writer) {
    const struct module_code *fresh = writer->translations[FROM_BINARY].code;
    const struct module_code *reused = writer->translations[FROM_PREVIOUS].code;
    size_t next[ORIGIN_COUNT] = {0};
    uint64_t end = 0;
    while (next[FROM_BINARY] < fresh->instructions.count ||
           next[FROM_PREVIOUS] < reused->instructions.count) {
        bool reused_is_next = next[FROM_BINARY] == fresh->instructions.count ||
                              (next[FROM_PREVIOUS] < reused->instructions.count &&
                               reused->instructions.items[next[FROM_PREVIOUS]].address <=
                                   fresh->instructions.items[next[FROM_BINARY]].address);
        enum code_origin origin = reused_is_next ? FROM_PREVIOUS : FROM_BINARY;
        const struct module_code *code = writer->translations[origin].code;
        size_t index = next[origin]++;
        const struct code_instruction *instruction = &code->instructions.items[index];
        if (instruction->address < end ||
            !map_get(&writer->chosen_copies, (uintptr_t)code, instruction->copy))
            continue;
        TRY(add_instruction(writer, &writer->translations[origin], index));
        end = instruction->address + instruction->size;
    }
    return NULL;
}

/* Why a module's code is missing, and the cure. `has_bounds` is true if it is known where the
 * function begins and ends. */
static const char *explain_missing_code(const struct module *module, bool has_bounds) {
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
    case MODULE_RUNTIME:
        return "it is interpreted or compiled at run time, and a result has no machine code of it; "
               "use -R source";
    default:
        return "its code was made at run time and is in no file; ask the runtime to print it";
    }
    if (!binary->files.loaded || !elf_file_has_code(binary->files.loaded))
        return "no file with its identity and its code was found; finalize with --search-dir DIR, "
               "where DIR has the binary, or collect with --bundle binaries";
    return has_bounds
               ? "its file lacks the code at these addresses; finalize with --search-dir DIR, "
                 "where DIR has a sound copy"
               : "neither a symbol nor an unwind entry tells where the function begins; "
                 "finalize with --search-dir DIR, where DIR has its debug file";
}

/* The previous profile has all the code of a function only if it annotated that function, or one
 * that it is inlined into. This flags the annotated functions at an instruction for which it did
 * not, and sets `*any` if there are some. */
static struct error *flag_partial(struct code_writer *writer,
                                  const struct code_instruction *previous, bool *any) {
    const struct translation *from = &writer->translations[FROM_PREVIOUS];
    const struct module_names *names = &from->code->names;
    const uint32_t *first = &names->first_frames.items[previous - from->code->instructions.items];
    for (size_t i = first[0]; i < first[1]; i++) {
        uint32_t position = names->frames.items[i].function;
        uint32_t row = 0;
        if (!(names->functions.items[position].flags & FUNCTION_PARTLY_STORED))
            break;
        TRY(find_function(writer, from, position, &row));
        if (!annotation_targets_has(writer->targets, row))
            continue;
        writer->profile->functions.items[row].flags |= FUNCTION_PARTLY_STORED;
        *any = true;
    }
    return NULL;
}

/* Flags the annotated functions at a location whose code is missing. Their other copies may still
 * have code. */
static void flag_missing(struct code_writer *writer, uint32_t location) {
    struct profile *profile = writer->profile;
    for (uint32_t at = location; at; at = profile->locations.items[at].inlined_into) {
        uint32_t row = profile->locations.items[at].function;
        if (annotation_targets_has(writer->targets, row))
            profile->functions.items[row].flags |= FUNCTION_PARTLY_STORED;
    }
}

/* Chooses the compiled copy, from either origin, that is to supply the code at one of the module's
 * addresses. */
static struct error *choose_copy(struct code_writer *writer, size_t address_index) {
    const struct module_code *fresh = writer->translations[FROM_BINARY].code;
    const struct module_code *reused = writer->translations[FROM_PREVIOUS].code;
    struct profile *profile = writer->profile;
    const struct module_locations *module = writer->located;
    uint32_t outermost = 0;
    for (uint32_t at = module->locations[address_index]; at;
         at = profile->locations.items[at].inlined_into) {
        TRY(list_line(writer, &profile->locations.items[at]));
        outermost = profile->locations.items[at].function;
    }
    uint64_t address = module->addresses.items[address_index].address;
    const struct code_instruction *found = module_code_find(fresh, address);
    const struct code_instruction *previous = module_code_find(reused, address);
    bool reuses = previous && (!found || !found->text || module->reuses_names);
    writer->reuses_code |= reuses;
    found = reuses ? previous : found;
    if (found)
        TRY(map_put(&writer->chosen_copies, (uintptr_t)(reuses ? reused : fresh), found->copy,
                    outermost));
    bool is_partial = false;
    TRY(reuses ? flag_partial(writer, previous, &is_partial) : NULL);
    bool has_code = found && found->text;
    if (!has_code)
        flag_missing(writer, module->locations[address_index]);
    uint32_t *problem = &profile->modules.items[module->row].code_problem;
    return (has_code && !is_partial) || *problem
               ? NULL
               : profile_add_text(profile, explain_missing_code(writer->module, found), problem);
}

static struct error *store_module(struct code_writer *writer,
                                  const struct previous_profile *previous) {
    struct profile *profile = writer->profile;
    const struct module_locations *module = writer->located;
    for (uint32_t i = 1; i < profile->functions.count; i++)
        if (profile->functions.items[i].module == module->row)
            TRY(intern_function_row(writer, &profile->functions.items[i], &(uint32_t){i}));
    uint32_t previous_row = previous_find_module(previous, writer->module);
    if (previous_row)
        TRY(previous_code(previous, previous_row, &writer->previous_code));
    TRY(translation_init(&writer->translations[FROM_BINARY], &writer->module->binary->code));
    TRY(translation_init(&writer->translations[FROM_PREVIOUS], &writer->previous_code));
    for (size_t i = 0; i < module->addresses.count; i++)
        if (is_in_target(writer->targets, profile, module->locations[i]))
            TRY(choose_copy(writer, i));
    return add_copies(writer);
}

struct error *instructions_store(const struct annotate_input *input,
                                 const struct annotated_functions *targets, struct profile *profile,
                                 function_line_list *lines, bool *reuses_code) {
    const struct module_list *modules = input->modules;
    size_t frames = 0;
    for (size_t i = 0; i < modules->count; i++)
        if (targets->modules[i])
            frames += modules->items[i].binary->code.names.frames.count;
    TRY(array_reserve(&profile->locations, frames));
    for (size_t i = 0; i < modules->count; i++) {
        if (!targets->modules[i])
            continue;
        SCOPED(code_writer)
        struct code_writer writer = {targets, &modules->items[i], &input->locations->items[i],
                                     profile, lines};
        TRY(store_module(&writer, input->previous));
        reuses_code[i] = writer.reuses_code;
    }
    return NULL;
}
