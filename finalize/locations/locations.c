#include "finalize/locations/locations.h"

#include "finalize/locations/roots.h"
#include "finalize/locations/runtime_locations.h"
#include "finalize/symbolize/symbolize.h"

/* ---- Requests */

static bool is_symbolized_by_binary(const struct module *module) {
    return module_kind_is_image(module->recorded->kind) || module->binary->kernel.usable;
}

struct error *locations_request(const struct module_list *modules,
                                const struct unwound_stacks *stacks) {
    for (uint32_t number = 1; number <= interner_count(&stacks->attributes); number++) {
        struct stack_attributes attributes = attributes_get(stacks, number);
        if (attributes.variable_module)
            TRY(binary_request_name(
                modules->items[attributes.variable_module].binary,
                (struct name_query){attributes.variable_address, .is_variable = true}));
    }
    for (size_t i = 0; i < stacks->frames.count; i++) {
        const struct frame *frame = &stacks->frames.items[i];
        const struct module *module = &modules->items[frame->module];
        if (is_symbolized_by_binary(module))
            TRY(binary_request_name(module->binary, (struct name_query){frame->address}));
    }
    return NULL;
}

/* ---- Modules, functions and locations */

/* Names for some of a module's addresses: from its binary, from the symbols that were recorded, or
 * from the previous profile. */
struct candidate {
    const query_list *queries;
    const struct module_names *names; /* the answers to those queries */
    bool is_used;                     /* it was the best for some address */
};

/* Adds the rows of one module. Only the functions that some location refers to get a row. */
struct module_builder {
    struct profile *profile;
    uint32_t module_row;
    struct candidate candidates[3]; /* the first has every address of the module, and wins a tie */
    size_t candidate_count;
    struct map functions; /* (candidate, position in its functions) -> row */
};

static void module_builder_cleanup(struct module_builder *builder) {
    map_cleanup(&builder->functions);
}

static void add_candidate(struct module_builder *builder, const query_list *queries,
                          const struct module_names *names) {
    builder->candidates[builder->candidate_count++] = (struct candidate){queries, names};
}

struct error *locations_copy_text(struct profile *profile, const struct module_names *names,
                                  uint32_t number, uint32_t *string) {
    return profile_add_text(profile, module_names_text(names, number), string);
}

struct error *locations_make_function(struct profile *profile, uint32_t module_row,
                                      const struct module_names *names, uint32_t position,
                                      struct profile_function *made) {
    const struct named_function *function = &names->functions.items[position];
    *made = (struct profile_function){.module = module_row,
                                      .line = function->line,
                                      .flags = function->flags & FUNCTION_UNNAMED,
                                      .start_address = function->start_address};
    TRY(locations_copy_text(profile, names, function->name, &made->name));
    TRY(locations_copy_text(profile, names, function->full_name, &made->full_name));
    return locations_copy_text(profile, names, function->source_file, &made->source_file);
}

/* One candidate's names for one address. */
struct candidate_frames {
    size_t candidate;
    /* 0 for no answer, 1 for a placeholder name, 2 for a real one, 3 for one with a line.
     */
    int quality;
    uint32_t first_frame; /* [first_frame, end_frame) in the candidate's frames */
    uint32_t end_frame;
};

static struct candidate_frames find_answer(const struct module_builder *builder, size_t candidate,
                                           uint64_t address) {
    const query_list *queries = builder->candidates[candidate].queries;
    const struct module_names *names = builder->candidates[candidate].names;
    size_t count = array_count_up_to(queries, address, address);
    if (!count || queries->items[count - 1].address != address)
        return (struct candidate_frames){candidate};
    const uint32_t *frames = &names->first_frames.items[count - 1];
    const struct named_frame *innermost = &names->frames.items[frames[1] - 1];
    bool is_unnamed = names->functions.items[innermost->function].flags & FUNCTION_UNNAMED;
    return (struct candidate_frames){candidate, is_unnamed ? 1 : 2 + !!innermost->line, frames[0],
                                     frames[1]};
}

static struct candidate_frames find_best_answer(const struct module_builder *builder,
                                                uint64_t address) {
    struct candidate_frames best = find_answer(builder, 0, address);
    for (size_t i = 1; i < builder->candidate_count; i++) {
        struct candidate_frames other = find_answer(builder, i, address);
        /* Debug info whose .dwo or dwz file is gone still has lines, but no inlined calls. */
        bool has_more_frames =
            other.quality == best.quality && builder->candidates[best.candidate].names->problem &&
            other.end_frame - other.first_frame > best.end_frame - best.first_frame;
        if (other.quality > best.quality || has_more_frames)
            best = other;
    }
    return best;
}

static struct error *intern_function(struct module_builder *builder, size_t candidate,
                                     uint32_t position, uint32_t *row) {
    if ((*row = (uint32_t)map_get(&builder->functions, candidate, position)))
        return NULL;
    struct profile_function made;
    TRY(locations_make_function(builder->profile, builder->module_row,
                                builder->candidates[candidate].names, position, &made));
    *row = (uint32_t)builder->profile->functions.count;
    TRY(array_push(&builder->profile->functions, made));
    return map_put(&builder->functions, candidate, position, *row);
}

static struct error *add_locations(struct module_builder *builder, struct candidate_frames answer,
                                   uint64_t address, uint32_t *innermost) {
    struct candidate *candidate = &builder->candidates[answer.candidate];
    candidate->is_used = true;
    *innermost = 0;
    for (uint32_t i = answer.first_frame; i < answer.end_frame; i++) {
        const struct named_frame *frame = &candidate->names->frames.items[i];
        struct profile_location row = {
            .address = address, .line = frame->line, .inlined_into = *innermost};
        TRY(intern_function(builder, answer.candidate, frame->function, &row.function));
        TRY(locations_copy_text(builder->profile, candidate->names, frame->source_file,
                                &row.source_file));
        *innermost = (uint32_t)builder->profile->locations.count;
        TRY(array_push(&builder->profile->locations, row));
    }
    return NULL;
}

/* The row takes its status from the best candidate that was used. */
static struct error *add_module_row(const struct module_builder *builder,
                                    const struct module *module) {
    const struct module_names *names = builder->candidates[0].names;
    for (size_t i = 1; i < builder->candidate_count; i++)
        if (builder->candidates[i].is_used && builder->candidates[i].names->status >= names->status)
            names = builder->candidates[i].names;
    struct profile *profile = builder->profile;
    struct profile_module row = {.kind = (uint32_t)module->recorded->kind, .status = names->status};
    TRY(profile_add_text(profile, module->name, &row.name));
    TRY(profile_add_text(profile, module->recorded->path, &row.path));
    TRY(profile_add_text(profile, module->recorded->identity, &row.identity));
    TRY(locations_copy_text(profile, names, names->symbols_from, &row.symbols_from));
    return array_push(&profile->modules, row);
}

/* An import has no recorded kernel symbols, so perf's copy of /proc/kallsyms takes their place. */
static struct error *symbolize_from_recorded(const struct module *module, const query_list *queries,
                                             struct module_names *names) {
    const char *kallsyms = module->binary->files.kallsyms_path;
    if (kallsyms && !module->symbols.all.count && !is_symbolized_by_binary(module))
        return kallsyms_resolve(kallsyms, kernel_base_symbol(module->recorded), queries->items,
                                queries->count, names);
    return symbol_map_resolve(&module->symbols, queries->items, queries->count, names);
}

static struct error *add_module(const struct module *module,
                                const struct previous_profile *previous, struct profile *profile,
                                struct module_locations *out) {
    query_list_sort_unique(&out->addresses);
    out->row = (uint32_t)profile->modules.count;
    SCOPED(module_builder) struct module_builder builder = {profile, out->row};
    if (is_symbolized_by_binary(module))
        add_candidate(&builder, &module->binary->queries, &module->binary->names);

    SCOPED(module_names) struct module_names recorded = {0};
    if (!module_kind_is_image(module->recorded->kind)) {
        TRY(symbolize_from_recorded(module, &out->addresses, &recorded));
        add_candidate(&builder, &out->addresses, &recorded);
    }

    SCOPED(array) query_list previous_queries = {0};
    SCOPED(module_names) struct module_names reused = {0};
    uint32_t previous_row = previous_find_module(previous, module);
    if (previous_row) {
        TRY(previous_names(previous, previous_row, &previous_queries, &reused));
        add_candidate(&builder, &previous_queries, &reused);
    }

    TRY_ALLOCATE(out->locations, out->addresses.count);
    for (size_t i = 0; i < out->addresses.count; i++) {
        uint64_t address = out->addresses.items[i].address;
        TRY(add_locations(&builder, find_best_answer(&builder, address),
                          symbol_map_untag(&module->symbols, address), &out->locations[i]));
    }
    out->reuses_names = previous_row && builder.candidates[builder.candidate_count - 1].is_used;
    return add_module_row(&builder, module);
}

static struct error *add_modules(const struct locations_input *input, struct profile *profile,
                                 location_index *index) {
    while (index->count < input->modules->count)
        TRY(array_push(index, (struct module_locations){0}));
    for (size_t i = 0; i < input->stacks->frames.count; i++) {
        const struct frame *frame = &input->stacks->frames.items[i];
        TRY(array_push(&index->items[frame->module].addresses,
                       (struct name_query){frame->address}));
    }
    const uint32_t *runtimes = input->modules->runtimes;
    for (size_t i = 0; i < runtimes[RUNTIME_NONE + 1]; i++)
        if (index->items[i].addresses.count)
            TRY(add_module(&input->modules->items[i], input->previous, profile, &index->items[i]));
    for (enum runtime_id id = RUNTIME_NONE + 1; id < RUNTIME_COUNT; id++)
        if (index->items[runtimes[id]].addresses.count)
            TRY(runtime_locations_add(input->trace, id, profile, &index->items[runtimes[id]]));
    return NULL;
}

void location_index_cleanup(location_index *index) {
    for (size_t i = 0; i < index->count; i++) {
        array_cleanup(&index->items[i].addresses);
        free(index->items[i].locations);
    }
    array_cleanup(index);
}

/* ---- Stacks */

/* Names the frame that samples without a stack were given. */
static struct error *name_stackless_frame(struct profile *profile, uint32_t module_row,
                                          uint32_t location) {
    struct profile_function function = {.module = module_row, .flags = FUNCTION_UNNAMED};
    TRY(profile_add_text(profile, "[unseen]", &function.name));
    profile->locations.items[location] =
        (struct profile_location){.function = (uint32_t)profile->functions.count};
    return array_push(&profile->functions, function);
}

static struct error *add_stacks(const struct locations_input *input, const location_index *index,
                                struct profile *profile) {
    const struct unwound_stacks *stacks = input->stacks;
    SCOPED(memory) uint32_t *locations = NULL; /* by frame */
    TRY_ALLOCATE(locations, stacks->frames.count);
    uint32_t stackless = 0;
    for (size_t i = 0; i < stacks->frames.count; i++) {
        const struct frame *frame = &stacks->frames.items[i];
        const struct module_locations *module = &index->items[frame->module];
        locations[i] =
            module->locations[array_count_up_to(&module->addresses, address, frame->address) - 1];
        if (!frame->module && frame->address == STACKLESS_ADDRESS)
            stackless = locations[i];
    }
    TRY(array_reserve(&profile->stacks, stacks->nodes.count));
    for (size_t i = 1; i < stacks->nodes.count; i++) {
        const struct stack_node *node = &stacks->nodes.items[i];
        struct profile_stack row = {node->caller, locations[node->frame],
                                    profile->stacks.items[node->caller].ending};
        if (!node->caller) {
            const struct frame *frame = &stacks->frames.items[node->frame];
            struct stack_root root = {frame->type, &input->modules->items[frame->module],
                                      row.location, node->ending, node->root_evidence};
            row.ending = stack_root_ending(&root, profile, input->is_import);
        }
        profile->stacks.items[profile->stacks.count++] = row;
    }
    return stackless ? name_stackless_frame(profile, index->items[0].row, stackless) : NULL;
}

/* ---- Attributes */

static struct object_variable find_variable(const struct binary *binary, uint64_t address) {
    const struct module_names *names = &binary->names;
    size_t count = array_count_up_to(&binary->queries, address, address);
    if (!count || count >= names->first_frames.count)
        return (struct object_variable){0};
    /* The symbolizer describes a variable as a function whose line is the variable's size. */
    const struct named_function *variable =
        &names->functions.items[names->frames.items[names->first_frames.items[count - 1]].function];
    if (variable->flags & FUNCTION_UNNAMED)
        return (struct object_variable){0};
    return (struct object_variable){module_names_text(names, variable->name),
                                    address - variable->start_address, variable->line};
}

static struct error *describe_stack(const struct locations_input *input, uint32_t row,
                                    struct profile *profile, struct profile_attributes *described) {
    struct stack_attributes attributes =
        attributes_get(input->stacks, input->stacks->nodes.items[row].attributes);
    struct attributed_stack stack = {row, attributes.key};
    if (attributes.variable_module)
        stack.variable = find_variable(input->modules->items[attributes.variable_module].binary,
                                       attributes.variable_address);
    /* Unwinding is deterministic, so a previous profile with as many stacks has this one in the
     * same row.
     */
    const struct profile *previous = &input->previous->profile;
    if (previous->stacks.count == profile->stacks.count) {
        const struct profile_attributes *before =
            &previous->attributes.items[previous->stacks.items[row].attributes];
        stack.previous_object = before->object ? profile_text(previous, before->object) : NULL;
        stack.previous_address = before->address;
    }
    return input->handlers[attributes.event].describe(&stack, profile, described);
}

static struct error *add_attributes(const struct locations_input *input, struct profile *profile) {
    SCOPED(map)
    struct map rows = {0}; /* (object, kind and estimated packed together, address) -> row */
    for (uint32_t stack = 1; stack < profile->stacks.count; stack++) {
        if (!input->stacks->nodes.items[stack].attributes)
            continue;
        struct profile_attributes row;
        TRY(describe_stack(input, stack, profile, &row));
        uint64_t key = (uint64_t)row.object << 32 | row.kind << 1 | row.estimated;
        if (!map_get(&rows, key, row.address)) {
            TRY(map_put(&rows, key, row.address, profile->attributes.count));
            TRY(array_push(&profile->attributes, row));
        }
        profile->stacks.items[stack].attributes = (uint32_t)map_get(&rows, key, row.address);
    }
    return NULL;
}

struct error *locations_build(const struct locations_input *input, struct profile *profile,
                              location_index *index) {
    TRY(add_modules(input, profile, index));
    TRY(add_stacks(input, index, profile));
    TRY(add_attributes(input, profile));
    return runtime_locations_replace_frames(input, profile);
}
