/* The half of the recorder that turns a raw sample into a trace sample. recorder.c is the other
 * half, which keeps the state records and the chunks. */
#include "format/recording/recorder.h"
#include "format/recording/runtime_words.h"

#include <linux/perf_event.h>
#include <sys/param.h>

/* ---- Code addresses and call chains */

static bool has_module(const struct recorder *recorder, const struct tracked_module *module) {
    return map_get(&recorder->written, module->record.id, RECORD_MODULE);
}

static struct error *add_module(struct recorder *recorder, const struct tracked_module *module) {
    recorder_update_module(recorder, module);
    return map_put(&recorder->written, module->record.id, RECORD_MODULE, 1);
}

static struct error *use_address(struct recorder *recorder, struct tracked_module *module,
                                 uint64_t offset) {
    if (!has_module(recorder, module))
        TRY(add_module(recorder, module));
    const struct recorder_hooks *hooks = &recorder->hooks;
    return hooks->on_address ? hooks->on_address(hooks->context, module, offset) : NULL;
}

/* Gives a code address its position in the current chunk. `mapping` is the one that holds the
 * address, or NULL if none does. */
static struct error *intern(struct recorder *recorder, const struct mapping *mapping,
                            uint64_t address, uint32_t *position) {
    struct code_address code = {0, address};
    if (mapping)
        code = (struct code_address){mapping->module->record.id,
                                     address - mapping->start + mapping->offset};
    bool is_new = false;
    TRY(sample_encoder_intern(&recorder->encoder, code, position, &is_new));
    return is_new && mapping ? use_address(recorder, mapping->module, code.offset) : NULL;
}

uint64_t recorder_address_count(const struct recorder *recorder) {
    return recorder->chunks << 32 | recorder->encoder.addresses.count;
}

struct error *recorder_reassign(struct recorder *recorder, uint64_t since, struct code_address old,
                                const struct mapping *mapping) {
    const code_address_list *addresses = &recorder->encoder.addresses;
    for (uint32_t i = since >> 32 == recorder->chunks ? (uint32_t)since : 0; i < addresses->count;
         i++) {
        uint64_t distance = addresses->items[i].offset - old.offset;
        if (addresses->items[i].module != old.module || distance >= mapping->end - mapping->start)
            continue;
        struct code_address code = {mapping->module->record.id, mapping->offset + distance};
        sample_encoder_replace(&recorder->encoder, i, code);
        TRY(use_address(recorder, mapping->module, code.offset));
    }
    return NULL;
}

static struct error *note_jit_frame(struct recorder *recorder, const struct mapping *mapping,
                                    uint64_t address) {
    if (!mapping || mapping->module->record.kind != MODULE_JIT || !recorder->hooks.on_jit_frame)
        return NULL;
    return recorder->hooks.on_jit_frame(recorder->hooks.context, mapping->module, address);
}

static struct error *value_of(struct recorder *recorder, const struct kept_word *word,
                              uint64_t *value) {
    uint32_t position = 0;
    if (word->mapping)
        TRY(intern(recorder, word->mapping, word->value, &position));
    *value = word->mapping ? VALUE_CODE | position : word->value;
    return NULL;
}

static struct bytes bounded_chain(const struct raw_sample *raw, uint64_t context) {
    struct bytes entries = raw_sample_chain(raw, context);
    entries.size = MIN(entries.size, (size_t)MAX_CHAIN_ENTRIES * 8);
    return entries;
}

static struct call_chain outermost_first(position_list *list) {
    for (size_t i = 0; i < list->count / 2; i++) {
        uint32_t inner = list->items[i];
        list->items[i] = list->items[list->count - 1 - i];
        list->items[list->count - 1 - i] = inner;
    }
    return (struct call_chain){list->items, list->count};
}

static struct error *add_kernel_frame(struct recorder *recorder, uint64_t address) {
    const struct kernel_space *kernel = &recorder->tracker->kernel;
    const struct mapping core = {.start = kernel->base, .module = kernel->core};
    const struct mapping *mapping = address_space_find(&kernel->modules, address);
    uint32_t position = 0;
    /* A counter's skid can pair the kernel's mode with an address in the user's half. */
    if (!mapping && kernel->core && address >> 63 >= kernel->base >> 63)
        mapping = &core;
    TRY(intern(recorder, mapping, address, &position));
    return array_push(&recorder->kernel_chain, position);
}

static struct error *take_kernel_chain(struct recorder *recorder, const struct raw_sample *raw,
                                       struct trace_sample *sample) {
    recorder->kernel_chain.count = 0;
    bool is_hidden = recorder->tracker->kernel.is_hidden;
    TRY(add_kernel_frame(recorder, is_hidden ? 0 : raw->address));
    struct bytes entries = is_hidden ? (struct bytes){0} : bounded_chain(raw, PERF_CONTEXT_KERNEL);
    /* The first entry is the sampled address again. */
    for (size_t at = 8; at < entries.size; at += 8)
        TRY(add_kernel_frame(recorder, bytes_load(entries.data + at, 8)));
    sample->kernel = outermost_first(&recorder->kernel_chain);
    /* The chain's user-mode part begins with the pc, unless kernel.perf_event_max_stack left no
     * room. */
    const struct bytes chain = raw->call_chain;
    sample->kernel_cut =
        entries.size && bytes_load(chain.data + chain.size - 8, 8) == (uint64_t)PERF_CONTEXT_USER;
    return NULL;
}

/* All that a virtual machine runs gets one and the same frame. Its addresses mean nothing on the
 * host. */
static struct error *take_guest_frame(struct recorder *recorder, struct trace_sample *sample) {
    /* Other modules are numbered from 1, so this id is free. */
    static const struct tracked_module guest = {
        {.id = UINT32_MAX, .kind = MODULE_GUEST, .path = NAME_GUEST}};
    uint64_t id = guest.record.id;
    if (!has_module(recorder, &guest)) {
        recorder_add_record(recorder, RECORD_SYMBOL,
                            &(struct trace_symbol){.module = id, .size = 1, .name = NAME_GUEST});
        TRY(add_module(recorder, &guest));
    }
    uint32_t position = 0;
    bool is_new = false;
    TRY(sample_encoder_intern(&recorder->encoder, (struct code_address){id, 0}, &position,
                              &is_new));
    recorder->kernel_chain.count = 0;
    TRY(array_push(&recorder->kernel_chain, position));
    sample->kernel = outermost_first(&recorder->kernel_chain);
    return NULL;
}

/* In code without frame pointers the kernel mistakes the target's data for return addresses, so the
 * chain ends at the first entry that does not point into code. */
static struct error *take_user_chain(struct recorder *recorder, const struct stack_filter *filter,
                                     const struct raw_sample *raw, struct trace_sample *sample) {
    recorder->user_chain.count = 0;
    struct bytes entries = bounded_chain(raw, PERF_CONTEXT_USER);
    for (size_t at = 8; at < entries.size; at += 8) {
        uint64_t address = bytes_load(entries.data + at, 8);
        const struct mapping *mapping = stack_filter_code(filter, &address);
        if (!mapping)
            break;
        uint32_t position = 0;
        TRY(intern(recorder, mapping, address, &position));
        TRY(note_jit_frame(recorder, mapping, address - 1));
        TRY(array_push(&recorder->user_chain, position));
    }
    sample->chain = outermost_first(&recorder->user_chain);
    return NULL;
}

/* ---- Stacks */

/* Appends recorder->kept to recorder->words. */
static struct error *append_kept_words(struct recorder *recorder) {
    /* One word more than fits is kept, by which take_stack() sees where to end the copy. */
    size_t count = MIN(recorder->kept.count, (size_t)MAX_SAMPLE_WORDS + 1);
    const struct kept_word *kept = recorder->kept.items + recorder->kept.count - count;
    TRY(array_reserve(&recorder->words, count));
    struct stack_word *words = recorder->words.items + recorder->words.count;
    for (size_t i = 0; i < count; i++) {
        words[i].address = kept[i].address;
        TRY(value_of(recorder, &kept[i], &words[i].value));
    }
    recorder->words.count += count;
    return NULL;
}

/* Filters the bytes [from, to) of the copy, and appends the kept words to recorder->words. */
static struct error *filter_part(struct recorder *recorder, const struct stack_filter *filter,
                                 struct bytes stack, size_t from, size_t to, bool *cacheable) {
    if (from == to)
        return NULL;
    TRY(stack_filter_words(filter, (struct bytes){stack.data + from, to - from}, filter->sp + from,
                           &recorder->kept, cacheable));
    return append_kept_words(recorder);
}

/* Appends the words that the thread's previous sample had at the addresses [from, to). */
static struct error *reuse_part(struct recorder *recorder, uint64_t thread, uint64_t from,
                                uint64_t to) {
    stack_word_list old = sample_encoder_last_words(&recorder->encoder, thread);
    size_t first = stack_words_from(old.items, old.count, to);
    size_t count = stack_words_from(old.items, old.count, from) - first;
    TRY(array_reserve(&recorder->words, count));
    if (count)
        memcpy(recorder->words.items + recorder->words.count, old.items + first,
               count * sizeof *old.items);
    recorder->words.count += count;
    return NULL;
}

/* Fills recorder->words, and filters only the blocks that have changed since the thread's previous
 * sample. The end of a full window moves with sp, so such a copy is not cached. */
static struct error *take_words(struct recorder *recorder, const struct stack_filter *filter,
                                const struct raw_sample *raw, uint64_t thread) {
    struct bytes stack = raw->stack;
    struct stack_cache *cache = &recorder->stack_caches[thread % STACK_CACHES];
    struct stack_cache_key key = {thread, recorder->chunks, filter->space->edits, filter->word_size,
                                  filter->sp + stack.size};
    bool cacheable = stack.size && stack.size <= MAX_CACHED_STACK && !raw->window_full &&
                     key.end % filter->word_size == 0;
    bool unchanged[MAX_STACK_BLOCKS] = {0};
    if (cacheable)
        TRY(stack_cache_update(cache, key, stack, unchanged));
    recorder->words.count = 0;
    size_t left = stack.size;
    for (const bool *run = unchanged, *end = unchanged + MAX_STACK_BLOCKS;
         (run = memchr(run, true, (size_t)(end - run)));) {
        size_t to = stack.size - (size_t)(run - unchanged) * STACK_BLOCK_SIZE;
        TRY(filter_part(recorder, filter, stack, to, left, &cacheable));
        for (left = to; run < end && *run; run++)
            left -= STACK_BLOCK_SIZE;
        TRY(reuse_part(recorder, thread, filter->sp + left, filter->sp + to));
    }
    TRY(filter_part(recorder, filter, stack, 0, left, &cacheable));
    if (!cacheable)
        cache->size = 0;
    return NULL;
}

/* Like take_words(), for a process with a runtime. Whether a word is kept then depends on the
 * others, so nothing is cached. */
static struct error *take_runtime_words(struct recorder *recorder,
                                        const struct stack_filter *filter,
                                        const struct raw_sample *raw,
                                        const struct trace_sample *sample) {
    const struct architecture *architecture = recorder->tracker->architectures[false];
    bool pushes_returns = architecture->link == NO_REGISTER;
    uint64_t fp = 0;
    (void)raw_sample_register(raw, architecture->perf_numbers[architecture->fp], &fp);
    struct runtime_stack stack = {filter,
                                  raw->stack,
                                  fp,
                                  sample->runtime_frames,
                                  sample->runtime_frame_count,
                                  .lists_all_code = raw->runtime == RUNTIME_JAVA &&
                                                    !sample->runtime_gap && pushes_returns};
    recorder->stack_caches[sample->thread % STACK_CACHES].size = 0;
    recorder->words.count = 0;
    TRY(runtime_words_filter(&stack, &recorder->unpruned, &recorder->kept));
    return append_kept_words(recorder);
}

static struct error *take_stack(struct recorder *recorder, const struct stack_filter *filter,
                                const struct raw_sample *raw, struct trace_sample *sample) {
    const struct architecture *architecture = recorder->tracker->architectures[raw->is_32_bit];
    sample->has_stack = true;
    sample->is_32_bit = architecture->word_size == 4;
    sample->window_full = raw->window_full;
    sample->unread = raw->unread;
    sample->sp = filter->sp;
    sample->copied = filter->copied;
    for (unsigned i = 0; i < architecture->register_count; i++) {
        uint64_t value = 0;
        struct kept_word word;
        if (i != architecture->sp &&
            raw_sample_register(raw, architecture->perf_numbers[i], &value) &&
            stack_filter_register(filter, value, &word)) {
            sample->register_mask |= 1U << i;
            TRY(value_of(recorder, &word, &sample->registers[i]));
        }
    }
    TRY(raw->runtime && !sample->is_32_bit ? take_runtime_words(recorder, filter, raw, sample)
                                           : take_words(recorder, filter, raw, sample->thread));
    sample->words = recorder->words.items;
    sample->word_count = recorder->words.count;
    if (sample->word_count > MAX_SAMPLE_WORDS) {
        sample->words += sample->word_count - MAX_SAMPLE_WORDS;
        sample->word_count = MAX_SAMPLE_WORDS;
        sample->copied = sample->words[-1].address - sample->sp;
        sample->window_full = true;
    }
    return NULL;
}

/* ---- Runtime frames */

static struct error *name_location(struct recorder *recorder, uint32_t location) {
    __auto_type is_named = &recorder->is_location_named;
    while (is_named->count <= location)
        TRY(array_push(is_named, false));
    if (!location || is_named->items[location])
        return NULL;
    is_named->items[location] = true;
    return runtime_names_put(recorder->tracker->runtime_names, location, &recorder->named,
                             &recorder->runtime_names);
}

/* A reader works addresses out from the target's memory, so they may be anything. */
static bool can_be_stored(const struct runtime_frame *frame) {
    return !((frame->sp | frame->cfa) & VALUE_CODE) &&
           (frame->kind == RUNTIME_FRAME_HEAP ? !frame->cfa : frame->sp <= frame->cfa);
}

static struct error *take_runtime_frames(struct recorder *recorder, const struct raw_sample *raw,
                                         struct trace_sample *sample) {
    const struct runtime_frame *frames = (const void *)raw->runtime_frames.data;
    size_t listed = raw->runtime_frames.size / sizeof *frames;
    if (!listed && !raw->runtime_gap)
        return NULL;
    size_t count = 0;
    for (; count < MIN(listed, (size_t)MAX_RUNTIME_FRAMES) && can_be_stored(&frames[count]);
         count++)
        TRY(name_location(recorder, frames[count].location));
    TRY(array_reserve(&recorder->runtime_frames, count));
    for (size_t i = 0; i < count; i++)
        recorder->runtime_frames.items[i] = frames[count - 1 - i];
    sample->runtime = raw->runtime;
    sample->runtime_gap = count == listed ? raw->runtime_gap : RUNTIME_GAP_INCONSISTENT;
    sample->runtime_frames = recorder->runtime_frames.items;
    sample->runtime_frame_count = count;
    return NULL;
}

/* ---- Samples */

static struct error *take_user_part(struct recorder *recorder, const address_space *space,
                                    const struct raw_sample *raw, struct trace_sample *sample) {
    uint64_t pc = 0;
    if (!tracker_user_pc(recorder->tracker, raw, &pc))
        return NULL;
    const struct mapping *mapping = address_space_find(space, pc);
    sample->has_pc = true;
    TRY(intern(recorder, mapping, pc, &sample->pc));
    TRY(note_jit_frame(recorder, mapping, pc));
    TRY(take_runtime_frames(recorder, raw, sample));

    const struct architecture *architecture = recorder->tracker->architectures[raw->is_32_bit];
    struct stack_filter filter = {
        .space = space,
        .word_size = architecture ? architecture->word_size : 8,
        .code_mask = architecture ? architecture->code_mask : UINT64_MAX,
        .copied = raw->stack.size,
    };
    if (architecture &&
        raw_sample_register(raw, architecture->perf_numbers[architecture->sp], &filter.sp) &&
        filter.sp < VALUE_CODE / 2)
        TRY(take_stack(recorder, &filter, raw, sample));
    /* The chain would only repeat the frames of a runtime that are all within the copy. */
    bool is_walked = sample->runtime_frame_count && !sample->runtime_gap && sample->has_stack &&
                     sample->runtime_frames[0].cfa - filter.sp <= filter.copied;
    return is_walked ? NULL : take_user_chain(recorder, &filter, raw, sample);
}

/* An object may be a variable of a file, and a file's variables follow its code. Only the
 * finalizer, which has the program headers, can tell how far the variables reach, so this notes the
 * nearest mapping at or below the object. Where the code comes first in the file, its mapping
 * covers the variables. */
static struct error *take_object_base(struct recorder *recorder, const address_space *space,
                                      struct sample_attributes *attributes) {
    size_t above = array_count_up_to(space, start, attributes->object);
    const struct mapping *mapping = above ? &space->items[above - 1] : NULL;
    if (!mapping || mapping->module->record.kind != MODULE_FILE ||
        attributes->object - mapping->start > UINT32_MAX)
        return NULL;
    attributes->flags |= SAMPLE_HAS_OBJECT_BASE;
    attributes->object_offset = attributes->object - mapping->start;
    return intern(recorder, mapping, mapping->start, &attributes->object_base);
}

struct error *recorder_add_sample(struct recorder *recorder, const struct tracked_thread *thread,
                                  const struct sample_header *header,
                                  const struct raw_sample *raw) {
    const struct tracked_process *process = thread->process;
    TRY(recorder_add_thread(recorder, thread));
    if (!recorder->encoder.sample_count || header->time < recorder->earliest_time)
        recorder->earliest_time = header->time;

    struct trace_sample sample = {.time = header->time,
                                  .thread = thread->record.id,
                                  .cpu = header->cpu,
                                  .event = header->event,
                                  .weight = raw->weight};
    if (raw->in_guest)
        TRY(take_guest_frame(recorder, &sample));
    else if (raw->in_kernel)
        TRY(take_kernel_chain(recorder, raw, &sample));
    if (sample_has_address(header, raw) && !process->executing)
        TRY(take_user_part(recorder, &process->space, raw, &sample));
    if (header->attributes) {
        sample.has_attributes = true;
        sample.attributes = *header->attributes;
        if (sample.attributes.flags & SAMPLE_HAS_OBJECT)
            TRY(take_object_base(recorder, &process->space, &sample.attributes));
    }
    TRY(sample_encoder_put(&recorder->encoder, &sample));
    recorder->samples++;
    return NULL;
}
