#include "tests/fuzz/recording.h"

#include "collect/runtimes/hotspot/hotspot.h"
#include "collect/runtimes/python/python.h"
#include "collect/runtimes/v8/v8.h"
#include "format/trace/records.h"
#include "tests/fuzz/targets.h"

#include <inttypes.h>
#include <sys/param.h>
#include <zlib.h>

static const struct runtime_reader *const readers[] = {
    [RUNTIME_PYTHON] = &python_reader, [RUNTIME_JAVA] = &hotspot_reader, [RUNTIME_JS] = &v8_reader};

static void require(bool holds, const char *rule) {
    if (holds)
        return;
    (void)fprintf(stderr, "this does not hold: %s\n", rule);
    abort();
}

void recording_load(const char *path, struct buffer *recording) {
    gzFile file = gzopen(path, "rb");
    require(file, "the recording can be opened");
    recording->size = 0;
    uint8_t part[4096];
    for (int size; (size = gzread(file, part, sizeof part)) > 0;)
        buffer_put(recording, part, (size_t)size);
    require(gzclose(file) == Z_OK, "the recording is whole");
    must(buffer_check(recording));
}

/* `blocks` maps the address of each block to its bytes. */
static size_t fetch(void *blocks, const struct target_range *ranges, size_t count, void *out) {
    size_t done = 0;
    for (const struct target_range *range = ranges; range < ranges + count; range++) {
        for (uint64_t at = range->address; at - range->address < range->size;) {
            size_t offset = at % RECORDED_BLOCK_SIZE;
            size_t size = MIN(RECORDED_BLOCK_SIZE - offset, range->size - (at - range->address));
            const uint8_t *block = map_get_pointer(blocks, at - offset, 0);
            if (!block)
                return done;
            memcpy((uint8_t *)out + done, block + offset, size);
            done += size;
            at += size;
        }
    }
    return done;
}

/* `*stack` gets a copy with nothing after it, to be freed. */
static struct runtime_thread read_sample(struct cursor *cursor, const struct runtime_image *image,
                                         struct map *blocks, uint8_t **stack) {
    struct runtime_thread thread = {.tid = (uint32_t)cursor_varint(cursor)};
    thread.namespace_tid = thread.tid;
    thread.is_main = cursor_varint(cursor);
    thread.time = cursor_varint(cursor);
    thread.pc = cursor_varint(cursor);
    thread.register_mask = (uint32_t)cursor_varint(cursor);
    for (size_t i = 0; i < MAX_REGISTERS; i++)
        thread.registers[i] = cursor_varint(cursor);
    thread.sp = thread.registers[image->architecture->sp];
    struct target_range range = {thread.sp, cursor_varint(cursor)};
    for (uint64_t count = cursor_varint(cursor); count; count--) {
        uint64_t address = cursor_varint(cursor);
        must(
            map_put(blocks, address, 0, (uintptr_t)cursor_bytes(cursor, RECORDED_BLOCK_SIZE).data));
    }
    must(cursor_check(cursor));
    require((*stack = malloc(range.size)), "there is memory");
    thread.stack = (struct bytes){*stack, fetch(blocks, &range, 1, *stack)};
    return thread;
}

/* The records of a location begin with those of what it is inlined into. */
static void put_location(struct runtime_names *names, uint32_t location, struct buffer *text) {
    SCOPED(map) struct map written = {0};
    SCOPED(buffer) struct buffer records = {0};
    must(runtime_names_put(names, location, &written, &records));
    SCOPED(array) ARRAY(struct trace_record) all = {0};
    struct cursor cursor = cursor_over(buffer_bytes(&records));
    for (struct trace_record record; record_next(&cursor, &record);)
        must(array_push(&all, record));
    require(all.count >= 2, "a frame's location has been interned");
    for (uint64_t outer = 0; text && outer != location;) {
        const struct trace_record *inner = all.items;
        const struct trace_record *function = all.items;
        while (inner->type != RECORD_RUNTIME_LOCATION ||
               inner->runtime_location.inlined_into != outer)
            inner++;
        while (function->type != RECORD_RUNTIME_FUNCTION ||
               function->runtime_function.id != inner->runtime_location.function)
            function++;
        buffer_printf(text, "%s %s:%" PRIu64 ";", function->runtime_function.name,
                      function->runtime_function.source_file, inner->runtime_location.line);
        outer = inner->runtime_location.id;
    }
}

static void replay_sample(const struct runtime_reader *reader, void *state,
                          const struct runtime_read *read, struct buffer *text) {
    read->frames->count = 0;
    enum runtime_gap gap = reader->read(state, read);
    require(gap <= RUNTIME_GAP_TOO_DEEP && read->frames->count <= MAX_RUNTIME_FRAMES,
            "the gap and the number of frames are in range");
    for (size_t i = read->frames->count; i--;) {
        const struct runtime_frame *frame = &read->frames->items[i];
        require(frame->kind <= RUNTIME_FRAME_NO_RECORD, "a frame is of a known kind");
        if (frame->location)
            put_location(read->names, frame->location, text);
    }
    if (text)
        buffer_put_text(text, gap ? "[gap]\n" : "\n");
}

void recording_replay(struct bytes recording, const struct replay_hooks *hooks,
                      struct buffer *text) {
    struct cursor cursor = cursor_over(recording);
    struct runtime_image image = {architecture_find(cursor_string(&cursor), false), "runtime"};
    const struct runtime_reader *reader = readers[cursor_bounded(&cursor, COUNT_OF(readers) - 1)];
    require(reader && image.architecture, "the recording is of a known runtime and machine");
    image.bias = cursor_varint(&cursor);
    image.code_start = cursor_varint(&cursor);
    image.code_end = cursor_varint(&cursor);
    SCOPED(array) ARRAY(struct runtime_symbol) symbols = {0};
    for (uint64_t count = cursor_varint(&cursor); count; count--) {
        struct runtime_symbol symbol = {cursor_string(&cursor)};
        symbol.address = cursor_varint(&cursor);
        symbol.size = cursor_varint(&cursor);
        must(array_push(&symbols, symbol));
    }
    image.symbols = symbols.items;
    image.symbol_count = symbols.count;
    if (hooks)
        hooks->before_attach(symbols.items, symbols.count);

    struct target_memory *memory = NULL;
    struct runtime_names *names = NULL;
    must(target_memory_create(&memory));
    must(runtime_names_create(&names));
    SCOPED(map) struct map blocks = {0};
    SCOPED(array) runtime_frame_list frames = {0};
    void *state = NULL;
    for (size_t step = 0; cursor_left(&cursor) && (state || !step); step++) {
        SCOPED(memory) uint8_t *stack = NULL;
        struct runtime_thread thread = read_sample(&cursor, &image, &blocks, &stack);
        if (hooks)
            hooks->before_step(step, &thread, stack);
        target_memory_begin(memory, (struct memory_source){fetch, &blocks}, thread.sp,
                            thread.stack);
        char problem[RUNTIME_PROBLEM_SIZE] = "";
        if (step)
            replay_sample(reader, state,
                          &(struct runtime_read){&thread, memory, names, &frames, thread.time},
                          text);
        else if (reader->attach(&image, memory, &state, problem) == ATTACH_REFUSED)
            require(!state && *problem && memchr(problem, 0, sizeof problem),
                    "a refusal has a cause");
        if (state && reader->forget_thread && step % 4 == 3)
            reader->forget_thread(state, thread.tid);
    }
    if (state)
        reader->detach(state);
    runtime_names_destroy(names);
    target_memory_destroy(memory);
}
