#include "finalize/unwind/chunk_stacks.h"

#include "finalize/cfi/tables.h"
#include "finalize/unwind/jit_rules.h"
#include "finalize/unwind/paths.h"
#include "finalize/unwind/stack_tree.h"
#include "format/elf/segments.h"

#include <sys/param.h>

enum {
    PREFETCH_DISTANCE = 8 /* in addresses */
};

/* What is cached for one of the chunk's code addresses. */
struct address_info {
    uint64_t address; /* as the module was linked */
    uint32_t module;
    uint32_t inferred_frame;               /* 1 + an index into the chunk's frames, or 0 */
    const struct unwind_rule *rules[2][2]; /* [the sample is 32-bit][is_return] */
    uint32_t frames[2];                    /* [is_return]; numbered like inferred_frame */
    bool depends_on_time[2];               /* [is_return]; JIT code that has had several names */
    uint8_t calls[2]; /* [the sample is 32-bit]; 1 + an enum call_evidence, or 0 */
};

/* A frame of the previous sample, and the node that it was interned as. */
struct prefix_frame {
    uint32_t position;
    bool is_return;
    uint8_t relation;
    uint32_t node;
};

struct chunk_unwinder {
    const struct unwind_input *input;
    struct unwind_cache *cache;
    struct chunk_stacks *out;
    struct sample_decoder decoder;
    enum event_id *event_ids; /* by event */
    struct buffer encoded_attributes;
    struct buffer attribute_key;

    struct address_info *addresses; /* by position */
    uint8_t *frame_types;           /* by position */
    uint32_t prefetched;            /* the rules of the positions below this were prefetched */
    const struct architecture *architectures[2]; /* [the sample is 32-bit] */
    struct fast_step *fast_steps[2];             /* [the sample is 32-bit] */
    struct unwinder unwinder;
    struct unwound_stack stack; /* of the current sample */
    uint64_t time;              /* likewise */

    struct stack_tree tree;
    uint32_t stackless_frame;  /* 1 + an index into the chunk's frames, or 0 */
    struct map runtime_frames; /* (runtime, location's id) -> the same */
    /* The previous sample's frames, outermost first, as far as another sample can share them. */
    ARRAY(struct prefix_frame) prefix;
    struct stack_node prefix_ending; /* what all the nodes of those frames have in common */
};

static void chunk_unwinder_cleanup(struct chunk_unwinder *chunk) {
    sample_decoder_cleanup(&chunk->decoder);
    free(chunk->event_ids);
    buffer_cleanup(&chunk->encoded_attributes);
    buffer_cleanup(&chunk->attribute_key);
    free(chunk->addresses);
    free(chunk->frame_types);
    free(chunk->fast_steps[false]);
    free(chunk->fast_steps[true]);
    unwound_stack_cleanup(&chunk->stack);
    map_cleanup(&chunk->runtime_frames);
    stack_tree_cleanup(&chunk->tree);
    array_cleanup(&chunk->prefix);
}

/* ---- Addresses and their rules */

static const struct module *module_at(const struct chunk_unwinder *chunk, uint32_t position) {
    return &chunk->input->modules->items[chunk->addresses[position].module];
}

static enum frame_type frame_type_of(const struct module *module) {
    if (module_kind_is_kernel(module->recorded->kind))
        return FRAME_KERNEL;
    return module->recorded->kind == MODULE_JIT ? FRAME_JIT : FRAME_NATIVE;
}

/* Without the file's program headers an offset stays an offset, and will not be symbolized. */
static struct error *translate_addresses(struct chunk_unwinder *chunk) {
    const code_address_list *recorded = &chunk->decoder.addresses;
    TRY_ALLOCATE(chunk->addresses, recorded->count);
    TRY_ALLOCATE(chunk->frame_types, recorded->count);
    for (uint32_t i = 0; i < recorded->count; i++) {
        struct address_info *info = &chunk->addresses[i];
        info->module = module_list_find(chunk->input->modules, recorded->items[i].module);
        info->address = recorded->items[i].offset;
        const struct module *module = module_at(chunk, i);
        struct bytes segments = buffer_bytes(&module->binary->segments);
        /* The rest of an archive is no part of the image, and must not pass for an address in it.
         */
        if (!segments_translate(segments, info->address, &info->address) &&
            module->recorded->image_start)
            info->module = 0;
        chunk->frame_types[i] = (uint8_t)frame_type_of(module);
    }
    return NULL;
}

/* The first half of a key into the thread's caches. The second half is the address. */
static uint64_t cache_key(const struct chunk_unwinder *chunk, const struct address_info *info,
                          bool is_return) {
    bool is_32_bit = chunk->unwinder.architecture->word_size == 4;
    return (uint64_t)info->module << 2 | (uint64_t)is_32_bit << 1 | is_return;
}

static struct error *find_rule(void *context, struct unwound_frame frame,
                               const struct unwind_rule **rule) {
    struct chunk_unwinder *chunk = context;
    struct address_info *info = &chunk->addresses[frame.position];
    const struct architecture *architecture = chunk->unwinder.architecture;
    const struct unwind_rule **cached = &info->rules[architecture->word_size == 4][frame.is_return];
    if ((*rule = *cached))
        return NULL;
    uint64_t key = cache_key(chunk, info, frame.is_return);
    if (chunk->frame_types[frame.position] == FRAME_JIT) {
        struct jit_rule_query query = {&module_at(chunk, frame.position)->symbols,
                                       architecture,
                                       {info->address, frame.is_return},
                                       chunk->time,
                                       key};
        bool depends_on_time = false;
        TRY(jit_rule_find(&chunk->cache->rules, query, rule, &depends_on_time));
        *cached = depends_on_time ? NULL : *rule;
        return NULL;
    }
    *cached = rule_cache_find(&chunk->cache->rules, key, info->address);
    if (!*cached) {
        struct unwind_rule *made = NULL;
        TRY(unwind_tables_rule(&module_at(chunk, frame.position)->binary->tables, architecture,
                               (struct frame_address){info->address, frame.is_return}, &made));
        TRY(rule_cache_add(&chunk->cache->rules, key, info->address, made, cached));
    }
    *rule = *cached;
    return NULL;
}

static struct error *find_frame_size(void *context, struct unwound_frame frame, int32_t *size) {
    struct chunk_unwinder *chunk = context;
    const struct address_info *info = &chunk->addresses[frame.position];
    uint64_t key = cache_key(chunk, info, frame.is_return);
    uint64_t cached = map_get(&chunk->cache->frame_sizes, key, info->address);
    *size = (int32_t)cached;
    if (cached)
        return NULL;
    TRY(unwind_tables_frame_size(&module_at(chunk, frame.position)->binary->tables,
                                 chunk->unwinder.architecture,
                                 (struct frame_address){info->address, frame.is_return}, size));
    return map_put(&chunk->cache->frame_sizes, key, info->address,
                   UINT64_C(1) << 32 | (uint32_t)*size);
}

/* A module without tables ends the stack with a cause of its own. */
static enum call_evidence find_listed_call(const struct chunk_unwinder *chunk, uint32_t position) {
    const struct manifest *manifest = chunk->input->manifest;
    const struct module *module = module_at(chunk, position);
    bool has_skeleton = module->recorded->kind == MODULE_FILE && module->binary->tables.found &&
                        manifest->sampling.bundle == BUNDLE_TABLES;
    if (!manifest->sampling.lists_returns ||
        !(has_skeleton || module->recorded->kind == MODULE_JIT))
        return CALL_NOT_KNOWN;
    return map_get(&chunk->input->modules->return_addresses, chunk->addresses[position].module,
                   chunk->decoder.addresses.items[position].offset)
               ? CALL_FOUND
               : CALL_NOT_LISTED;
}

static enum call_evidence find_call(void *context, uint32_t position) {
    struct chunk_unwinder *chunk = context;
    struct address_info *info = &chunk->addresses[position];
    const struct architecture *architecture = chunk->unwinder.architecture;
    uint8_t *cached = &info->calls[architecture->word_size == 4];
    if (!*cached) {
        enum call_evidence call = unwind_tables_call_before(
            &module_at(chunk, position)->binary->tables, architecture, info->address);
        *cached =
            (uint8_t)(1 + (call == CALL_NOT_KNOWN ? find_listed_call(chunk, position) : call));
    }
    return *cached - 1;
}

static enum interpreter_match find_interpreter(void *context, struct unwound_frame frame) {
    const struct chunk_unwinder *chunk = context;
    const interpreter_code *code = &module_at(chunk, frame.position)->interpreter;
    if (interpreter_code_holds(code, chunk->addresses[frame.position].address - frame.is_return))
        return INTERPRETER_FUNCTION;
    return code->count ? INTERPRETER_FILE : INTERPRETER_NONE;
}

/* A chunk lists its addresses in order of first use, and most are return addresses. */
static void prefetch_rules(struct chunk_unwinder *chunk) {
    size_t end = MIN(chunk->decoder.addresses.count,
                     (size_t)chunk->decoder.addresses_used + PREFETCH_DISTANCE);
    for (; chunk->prefetched < end; chunk->prefetched++) {
        const struct address_info *info = &chunk->addresses[chunk->prefetched];
        map_prefetch(&chunk->cache->rules.by_address, cache_key(chunk, info, true), info->address);
    }
}

/* ---- Interning frames and stacks */

/* Appends a frame in the module of the address at `position`, and gives 1 + its index. */
static struct error *add_frame(struct chunk_unwinder *chunk, uint32_t position, uint64_t address,
                               uint32_t *number) {
    TRY(array_push(&chunk->out->frames, (struct frame){address, chunk->addresses[position].module,
                                                       chunk->frame_types[position]}));
    *number = (uint32_t)chunk->out->frames.count;
    return NULL;
}

static struct error *intern_runtime_frame(struct chunk_unwinder *chunk, uint32_t location,
                                          uint32_t *index) {
    enum runtime_id runtime = chunk->stack.runtime;
    uint64_t number = map_get(&chunk->runtime_frames, runtime, location);
    if (!number) {
        TRY(array_push(
            &chunk->out->frames,
            (struct frame){location, chunk->input->modules->runtimes[runtime], FRAME_RUNTIME}));
        number = chunk->out->frames.count;
        TRY(map_put(&chunk->runtime_frames, runtime, location, number));
    }
    *index = (uint32_t)number - 1;
    return NULL;
}

/* A JIT address that has had several names is a different frame for each, chosen by `time`. */
static struct error *intern_frame(struct chunk_unwinder *chunk, struct unwound_frame frame,
                                  uint64_t time, uint32_t *index) {
    struct address_info *info = &chunk->addresses[frame.position];
    uint32_t *cached = frame.is_inferred ? &info->inferred_frame : &info->frames[frame.is_return];
    uint64_t address = frame.is_inferred ? frame.inferred_address : info->address - frame.is_return;
    bool is_new = !*cached;
    if (!frame.is_inferred && chunk->frame_types[frame.position] == FRAME_JIT) {
        const struct symbol_map *symbols = &module_at(chunk, frame.position)->symbols;
        if (is_new)
            info->depends_on_time[frame.is_return] = symbol_map_is_ambiguous(symbols, address);
        if (info->depends_on_time[frame.is_return]) {
            address = symbol_map_tag(symbols, address, time);
            is_new = is_new || address != chunk->out->frames.items[*cached - 1].address;
        }
    }
    if (is_new)
        TRY(add_frame(chunk, frame.position, address, cached));
    *index = *cached - 1;
    return NULL;
}

/* How many outer frames of the current stack, `limit` at most, the previous sample had too. */
static size_t count_shared_frames(const struct chunk_unwinder *chunk, size_t limit) {
    const struct unwound_frame *frame = &chunk->stack.frames.items[chunk->stack.frames.count - 1];
    const struct prefix_frame *previous = chunk->prefix.items;
    size_t depth = 0;
    for (limit = MIN(limit, chunk->prefix.count); depth < limit; depth++)
        if (previous[depth].position != (frame - depth)->position ||
            previous[depth].is_return != (frame - depth)->is_return ||
            previous[depth].relation != (frame - depth)->relation || (frame - depth)->is_inferred)
            break;
    return depth;
}

/* Most of a stack is the same as in the previous sample, and needs no look-up. */
static struct error *intern_stack(struct chunk_unwinder *chunk, uint64_t time, uint32_t attributes,
                                  uint32_t *number) {
    const struct unwound_stack *stack = &chunk->stack;
    size_t count = stack->frames.count;
    struct stack_node node = {
        .ending = (uint8_t)stack->ending,
        .root_evidence = (uint8_t)(stack->has_gap ? ROOT_IMPOSSIBLE : stack->root_evidence),
        .runtime_ending = (uint8_t)stack->runtime_ending,
        .runtime = stack->runtime & 0xf};
    bool has_same_ending = !memcmp(&node, &chunk->prefix_ending, sizeof node);
    size_t depth = has_same_ending ? count_shared_frames(chunk, count - !!attributes) : 0;
    *number = depth ? chunk->prefix.items[depth - 1].node : 0;
    chunk->prefix.count = depth;
    chunk->prefix_ending = node;
    TRY(array_reserve(&chunk->prefix, count));
    for (; depth < count; depth++) {
        struct unwound_frame frame = stack->frames.items[count - 1 - depth];
        node.caller = *number;
        node.attributes = depth + 1 == count ? attributes : 0;
        node.relation = frame.relation & 0xfU;
        bool is_runtime = frame.type == FRAME_RUNTIME;
        TRY(is_runtime ? intern_runtime_frame(chunk, frame.position, &node.frame)
                       : intern_frame(chunk, frame, time, &node.frame));
        TRY(stack_tree_add(&chunk->tree, node, number));
        if (chunk->prefix.count == depth && !node.attributes && !frame.is_inferred &&
            (is_runtime || !chunk->addresses[frame.position].depends_on_time[frame.is_return]))
            chunk->prefix.items[chunk->prefix.count++] =
                (struct prefix_frame){frame.position, frame.is_return, frame.relation, *number};
    }
    return NULL;
}

static struct error *intern_empty_stack(struct chunk_unwinder *chunk, uint32_t attributes,
                                        uint32_t *number) {
    if (!chunk->stackless_frame) {
        TRY(array_push(&chunk->out->frames, (struct frame){.address = STACKLESS_ADDRESS}));
        chunk->stackless_frame = (uint32_t)chunk->out->frames.count;
    }
    struct stack_node node = {0, chunk->stackless_frame - 1, attributes, ENDING_NOT_COLLECTED,
                              ROOT_IMPOSSIBLE};
    return stack_tree_add(&chunk->tree, node, number);
}

/* ---- Attributes */

/* Leaves `*number` alone if the sample's event has no use for attributes. */
static struct error *intern_attributes(struct chunk_unwinder *chunk,
                                       const struct trace_sample *sample, uint32_t *number) {
    struct stack_attributes attributes = {chunk->event_ids[sample->event]};
    const struct event_handler *handler = &chunk->input->handlers[attributes.event];
    if (!handler->extract)
        return NULL;
    struct extracted_attributes extracted = {&chunk->attribute_key};
    extracted.key->size = 0;
    handler->extract(sample, chunk->stack.frames.count, &extracted);
    TRY(buffer_check(extracted.key));
    struct attribute_sums *sums = &chunk->out->attribute_sums[sample->event];
    sums->estimated_weight += extracted.estimated_weight;
    sums->stackless_weight += chunk->stack.frames.count ? 0 : sample->weight;

    uint32_t code = extracted.code_position;
    uint64_t variable = 0;
    if (extracted.may_be_variable &&
        segments_find_variable(buffer_bytes(&module_at(chunk, code)->binary->segments),
                               chunk->decoder.addresses.items[code].offset, extracted.distance,
                               &variable)) {
        attributes.variable_module = chunk->addresses[code].module;
        attributes.variable_address = variable;
    }
    struct buffer *encoded = &chunk->encoded_attributes;
    encoded->size = 0;
    BUFFER_PUT_VARINTS(encoded, attributes.event, attributes.variable_module,
                       attributes.variable_address);
    buffer_put_sized(encoded, buffer_bytes(extracted.key));
    TRY(buffer_check(encoded));
    TRY(interner_add(&chunk->out->attributes, buffer_bytes(encoded), number));
    ++*number;
    return NULL;
}

struct stack_attributes attributes_get(const struct unwound_stacks *stacks, uint32_t number) {
    struct cursor encoded = cursor_over(interner_get(&stacks->attributes, number - 1));
    struct stack_attributes attributes = {(enum event_id)cursor_varint(&encoded)};
    attributes.variable_module = (uint32_t)cursor_varint(&encoded);
    attributes.variable_address = cursor_varint(&encoded);
    attributes.key = cursor_sized(&encoded);
    return attributes;
}

/* ---- Samples */

static struct error *unwind_sample(struct chunk_unwinder *chunk,
                                   const struct trace_sample *sample) {
    if (!chunk->fast_steps[sample->is_32_bit])
        TRY_ALLOCATE(chunk->fast_steps[sample->is_32_bit], 2 * chunk->decoder.addresses.count);
    chunk->time = sample->time;
    chunk->unwinder.architecture = chunk->architectures[sample->is_32_bit];
    chunk->unwinder.fast_steps = chunk->fast_steps[sample->is_32_bit];
    if (chunk->unwinder.architecture)
        prefetch_rules(chunk);
    return unwinder_run(&chunk->unwinder, sample, &chunk->stack);
}

static struct error *add_sample(void *context, const struct trace_sample *sample, size_t thread) {
    struct chunk_unwinder *chunk = context;
    TRY(unwind_sample(chunk, sample));
    struct profile_sample row = {.time = sample->time,
                                 .thread = (uint32_t)thread + 1,
                                 .cpu = (uint32_t)sample->cpu,
                                 .event = (uint32_t)sample->event,
                                 .weight = sample->weight};
    uint32_t attributes = 0;
    if (sample->has_attributes) {
        row.occurrences = (uint32_t)sample->attributes.count;
        row.span = sample->attributes.span;
        TRY(intern_attributes(chunk, sample, &attributes));
    }
    TRY(chunk->stack.frames.count ? intern_stack(chunk, sample->time, attributes, &row.stack)
                                  : intern_empty_stack(chunk, attributes, &row.stack));
    return array_push(&chunk->out->samples, row);
}

static struct error *add_samples(struct chunk_unwinder *chunk, const struct chunk *stored) {
    TRY(chunk_samples_begin(stored, &chunk->cache->inflated, &chunk->decoder));
    TRY(translate_addresses(chunk));
    chunk->unwinder = (struct unwinder){.call_graph = chunk->input->manifest->sampling.call_graph,
                                        .addresses = &chunk->decoder.addresses,
                                        .frame_types = chunk->frame_types,
                                        .find_rule = find_rule,
                                        .find_frame_size = find_frame_size,
                                        .find_call = find_call,
                                        .find_interpreter = find_interpreter,
                                        .context = chunk};
    return chunk_samples_visit(chunk->input->trace, stored, &chunk->decoder, add_sample, chunk);
}

struct error *chunk_stacks_unwind(const struct unwind_input *input, const struct chunk *stored,
                                  struct unwind_cache *cache, struct chunk_stacks *stacks) {
    const struct manifest *manifest = input->manifest;
    stacks->frames.count = stacks->samples.count = 0;
    interner_cleanup(&stacks->attributes);
    free(TAKE(stacks->attribute_sums));
    TRY_ALLOCATE(stacks->attribute_sums, manifest->events.count);

    SCOPED(chunk_unwinder) struct chunk_unwinder chunk = {input, cache, stacks};
    TRY(stack_tree_init(&chunk.tree, &stacks->nodes));
    TRY_ALLOCATE(chunk.event_ids, manifest->events.count);
    for (size_t i = 0; i < manifest->events.count; i++)
        chunk.event_ids[i] = event_by_name(manifest->events.items[i].name)->id;
    chunk.architectures[false] = architecture_find(manifest->host.architecture, false);
    chunk.architectures[true] = architecture_find(manifest->host.architecture, true);
    return error_tolerate(add_samples(&chunk, stored));
}

void chunk_stacks_cleanup(struct chunk_stacks *stacks) {
    array_cleanup(&stacks->frames);
    array_cleanup(&stacks->nodes);
    interner_cleanup(&stacks->attributes);
    free(stacks->attribute_sums);
    array_cleanup(&stacks->samples);
}

void unwind_cache_cleanup(struct unwind_cache *cache) {
    rule_cache_cleanup(&cache->rules);
    map_cleanup(&cache->frame_sizes);
    buffer_cleanup(&cache->inflated);
}
