#include "finalize/locations/runtime_locations.h"

enum {
    MAX_INLINE_DEPTH = 1024
};

/* ---- Names */

struct runtime_namer {
    const struct trace *trace;
    enum runtime_id runtime;
    struct profile *profile;
    uint32_t module_row;
    struct map functions;  /* (id, 0) -> row; the id is 0 for [unknown] */
    struct map locations;  /* (id, 0) -> its depth of inlining << 32 | row */
    ARRAY(uint64_t) chain; /* ids that have no row yet, from the innermost out */
};

static void runtime_namer_cleanup(struct runtime_namer *namer) {
    map_cleanup(&namer->functions);
    map_cleanup(&namer->locations);
    array_cleanup(&namer->chain);
}

/* A location that is missing or malformed reads as one of function 0. */
static struct trace_runtime_location find_location(const struct trace *trace, uint64_t id) {
    size_t position = 0;
    bool is_sound = trace_position(trace, RECORD_RUNTIME_LOCATION, id, &position) &&
                    trace->runtime_locations.items[position].inlined_into < id;
    return is_sound ? trace->runtime_locations.items[position] : (struct trace_runtime_location){0};
}

static struct trace_runtime_function find_function(const struct runtime_namer *namer, uint64_t id) {
    size_t position = 0;
    if (id && trace_position(namer->trace, RECORD_RUNTIME_FUNCTION, id, &position)) {
        const struct trace_runtime_function *found =
            &namer->trace->runtime_functions.items[position];
        if (found->runtime == namer->runtime && *found->name)
            return *found;
    }
    return (struct trace_runtime_function){.name = NAME_UNKNOWN, .full_name = ""};
}

static uint32_t line_number(uint64_t line) {
    return line <= INT32_MAX ? (uint32_t)line : 0;
}

static struct error *intern_function(struct runtime_namer *namer, uint64_t id, uint32_t *row) {
    struct profile *profile = namer->profile;
    struct trace_runtime_function record = find_function(namer, id);
    if ((*row = (uint32_t)map_get(&namer->functions, record.id, 0)))
        return NULL;
    struct profile_function function = {.module = namer->module_row,
                                        .line = line_number(record.line),
                                        .flags = record.id ? 0 : FUNCTION_UNNAMED};
    TRY(profile_add_text(profile, record.name, &function.name));
    TRY(profile_add_text(profile, *record.full_name ? record.full_name : record.name,
                         &function.full_name));
    TRY(profile_add_text(profile, record.source_file, &function.source_file));
    *row = (uint32_t)profile->functions.count;
    TRY(array_push(&profile->functions, function));
    return map_put(&namer->functions, record.id, 0, *row);
}

/* `*entry` is the value in namer.locations of the location that this one is inlined into, or 0. It
 * becomes this one's. One that is inlined too deep gets the row of its caller. */
static struct error *add_location(struct runtime_namer *namer, uint64_t id, uint64_t *entry) {
    struct profile *profile = namer->profile;
    uint64_t depth = *entry >> 32;
    if (depth < MAX_INLINE_DEPTH) {
        struct trace_runtime_location record = find_location(namer->trace, id);
        struct profile_location location = {.inlined_into = (uint32_t)*entry};
        TRY(intern_function(namer, record.function, &location.function));
        location.source_file = profile->functions.items[location.function].source_file;
        location.line = location.source_file ? line_number(record.line) : 0;
        *entry = (depth + 1) << 32 | profile->locations.count;
        TRY(array_push(&profile->locations, location));
    }
    return map_put(&namer->locations, id, 0, *entry);
}

static struct error *intern_location(struct runtime_namer *namer, uint64_t id, uint32_t *row) {
    uint64_t entry = 0;
    for (; id && !(entry = map_get(&namer->locations, id, 0));
         id = find_location(namer->trace, id).inlined_into)
        TRY(array_push(&namer->chain, id));
    while (namer->chain.count)
        TRY(add_location(namer, namer->chain.items[--namer->chain.count], &entry));
    *row = (uint32_t)entry;
    return NULL;
}

struct error *runtime_locations_add(const struct trace *trace, enum runtime_id runtime,
                                    struct profile *profile, struct module_locations *module) {
    query_list_sort_unique(&module->addresses);
    module->row = (uint32_t)profile->modules.count;
    struct profile_module row = {.kind = MODULE_RUNTIME, .status = MODULE_DEBUG_INFO};
    TRY(profile_add_text(profile, runtime_rules_of(runtime)->module, &row.name));
    TRY(array_push(&profile->modules, row));
    SCOPED(runtime_namer) struct runtime_namer namer = {trace, runtime, profile, module->row};
    TRY_ALLOCATE(module->locations, module->addresses.count);
    for (size_t i = 0; i < module->addresses.count; i++)
        TRY(intern_location(&namer, module->addresses.items[i].address, &module->locations[i]));
    return NULL;
}

/* ---- Replacing native frames */

struct replacer {
    const struct locations_input *input;
    const struct profile *profile;
    /* By function, runtime and relation: 1 + what the rules say, or 0 until they are asked. */
    uint8_t (*answers)[RUNTIME_COUNT][RELATION_STUB];
};

static void replacer_cleanup(struct replacer *replacer) {
    free(replacer->answers);
}

static bool is_replaced(struct replacer *replacer, const struct stack_node *node,
                        uint32_t location) {
    const struct profile *profile = replacer->profile;
    uint32_t row = profile->locations.items[location].function;
    const struct profile_function *function = &profile->functions.items[row];
    bool is_unnamed = function->flags & FUNCTION_UNNAMED;
    if (node->relation == RELATION_STUB)
        return is_unnamed;
    uint8_t *answer = &replacer->answers[row][node->runtime][node->relation];
    if (!*answer) {
        const struct locations_input *input = replacer->input;
        const struct module *module =
            &input->modules->items[input->stacks->frames.items[node->frame].module];
        struct native_function native = {is_unnamed ? "" : profile_text(profile, function->name),
                                         module->name, module->interpreter.count, node->relation,
                                         function->start_address};
        /* A trampoline has the name of the Python frame that follows it. */
        bool is_trampoline =
            node->runtime == RUNTIME_PYTHON &&
            jit_name_is_python_trampoline(profile_text(profile, function->full_name));
        *answer = is_trampoline || runtime_rules_of(node->runtime)->is_replaced(&native) ? 2 : 1;
    }
    return *answer > 1;
}

/* All that is inlined into a replaced function goes with it. Of any other frame, only the innermost
 * functions can be left out. */
static uint32_t choose_location(void *context, uint32_t stack) {
    struct replacer *replacer = context;
    const struct profile *profile = replacer->profile;
    const struct stack_node *node = &replacer->input->stacks->nodes.items[stack];
    uint32_t location = profile->stacks.items[stack].location;
    if (node->relation == RELATION_NONE || node->relation == RELATION_SAME)
        return location;
    if (node->relation == RELATION_RUNS ||
        is_replaced(replacer, node, profile_outermost_location(profile, location)))
        return 0;
    while (is_replaced(replacer, node, location))
        location = profile->locations.items[location].inlined_into;
    return location;
}

static bool concerns_runtimes(const stack_node_list *nodes) {
    for (size_t i = 1; i < nodes->count; i++)
        if (nodes->items[i].runtime || nodes->items[i].runtime_ending)
            return true;
    return false;
}

struct error *runtime_locations_replace_frames(const struct locations_input *input,
                                               struct profile *profile) {
    const stack_node_list *nodes = &input->stacks->nodes;
    if (!concerns_runtimes(nodes))
        return NULL;
    __auto_type full = &profile->full_stacks;
    struct profile_stack *stacks = profile->stacks.items;
    TRY(array_reserve(full, nodes->count));
    for (uint32_t i = 0; i < nodes->count; i++)
        full->items[i] =
            (struct profile_full_stack){i, stacks[i].caller, stacks[i].location, stacks[i].ending};
    SCOPED(replacer) struct replacer replacer = {input, profile};
    TRY_ALLOCATE(replacer.answers, profile->functions.count);
    TRY(profile_choose_frames(profile, choose_location, &replacer));
    for (uint32_t i = 1; i < nodes->count; i++) {
        struct profile_full_stack before = full->items[i];
        if (nodes->items[i].runtime_ending)
            stacks[i].ending = nodes->items[i].runtime_ending;
        if (stacks[i].caller != before.caller || stacks[i].location != before.location ||
            (!before.caller && stacks[i].ending != before.native_ending))
            full->items[full->count++] = before;
    }
    return NULL;
}
