#include "collect/runtimes/python/code.h"

#include "collect/runtimes/python/line_table.h"
#include "collect/runtimes/python/method_name.h"
#include "format/support/text.h"

#include <sys/param.h>

enum {
    MAX_CODES = 1 << 12,
    MAX_LOCATIONS = 1 << 14,
    MAX_LINE_TABLE_SIZE = 1 << 20,
    MAX_CHECKED_LINE_TABLE_SIZE = 256,
    MAX_CHECKED_RANGES = 5,
    KNOWN_COPIES = 4,
    CODE_UNIT = 2,          /* bytes */
    COPY_ARRAY_ENTRIES = 8, /* the offset of _PyCodeArray's pointers */
    FIRST_WITH_CODE_VERSION = 12,
};

struct code {
    uint64_t serial;
    uint64_t checked_sample;
    uint32_t function; /* 0 for the interpreter's own code */
    uint32_t first_line;
    uint64_t bytecode_size;        /* from 3.11 */
    uint64_t copies[KNOWN_COPIES]; /* addresses of threads' copies of the bytecode, by index */

    /* While these ranges have this hash, the address holds the same code. The first is that of
     * constant_members(). From 3.12 on, co_version among them is unique. Before that, new code
     * can reuse the addresses of the old code's strings too, so those are further ranges. */
    struct target_range ranges[MAX_CHECKED_RANGES];
    size_t range_count;
    uint64_t hash;
};

static void forget_all(struct python_code_cache *cache) {
    struct code *code;
    for (size_t position = 0; (code = map_next_pointer(&cache->codes, &position));)
        free(code);
    map_clear(&cache->codes);
    map_clear(&cache->locations);
}

void python_code_cache_begin_sample(struct python_code_cache *cache) {
    cache->sample++;
    if (cache->codes.count > MAX_CODES || cache->locations.count > MAX_LOCATIONS)
        forget_all(cache);
}

void python_code_cache_cleanup(struct python_code_cache *cache) {
    forget_all(cache);
    map_cleanup(&cache->codes);
    map_cleanup(&cache->locations);
}

/* ---- Code objects */

/* 0 if a range cannot be read. */
static uint64_t hash_ranges(struct python_heap heap, const struct code *code) {
    uint64_t hash = 0;
    for (size_t i = 0; i < code->range_count; i++) {
        uint8_t contents[PYTHON_TEXT_SIZE];
        struct target_range range = code->ranges[i];
        if (!target_read(heap.memory, range.address, contents, range.size))
            return 0;
        hash = map_hash(hash, bytes_hash((struct bytes){contents, range.size}));
    }
    return hash | 1;
}

/* The members of a code object that never change. */
static struct target_range constant_members(struct python_heap heap, uint64_t code) {
    const uint16_t *at = heap.layout->offsets;
    return (struct target_range){code + at[CODE_FIRST_LINE],
                                 at[CODE_LINE_TABLE] + sizeof(uint64_t) - at[CODE_FIRST_LINE]};
}

void python_announce_codes(const struct python_code_cache *cache, struct python_heap heap,
                           const uint64_t *codes, size_t count) {
    struct target_range ranges[MAX_ANNOUNCED_CODES * MAX_CHECKED_RANGES];
    size_t range_count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct code *code = map_get_pointer(&cache->codes, codes[i], 0);
        ranges[range_count++] = constant_members(heap, codes[i]);
        for (size_t further = 1; code && further < code->range_count; further++)
            ranges[range_count++] = code->ranges[further];
    }
    target_announce(heap.memory, ranges, range_count);
}

static struct target_range line_table_of(struct python_heap heap, uint64_t code, size_t limit) {
    uint64_t table = python_word(heap, code, CODE_LINE_TABLE);
    uint64_t size = python_word(heap, table, OBJECT_SIZE);
    return (struct target_range){table + heap.layout->offsets[BYTES_DATA], MIN(size, limit)};
}

/* A program can assign any __qualname__, so one counts only if it ends in the code's name. */
static void qualify(struct python_heap heap, const struct python_frame *frame, struct code *code,
                    char name[PYTHON_TEXT_SIZE]) {
    char qualified[PYTHON_TEXT_SIZE];
    if (!python_read_text(heap, python_method_name(heap, frame->address, frame->code), qualified,
                          &code->ranges[code->range_count]))
        return;
    size_t size = strlen(qualified), own_size = strlen(name);
    if (size > own_size && qualified[size - own_size - 1] == '.' &&
        text_ends_with(qualified, name)) {
        memcpy(name, qualified, size + 1);
        code->range_count++;
    }
}

static enum runtime_gap load_code(struct python_heap heap, struct runtime_names *names,
                                  const struct python_frame *frame, struct code *code) {
    unsigned minor = heap.layout->minor;
    *code = (struct code){
        .first_line = (uint32_t)python_number(heap, frame->code, CODE_FIRST_LINE, sizeof(uint32_t)),
        .bytecode_size = python_word(heap, frame->code, OBJECT_SIZE) * CODE_UNIT,
        .ranges = {constant_members(heap, frame->code)},
        .range_count = 1,
    };
    uint64_t name_string = python_word(heap, frame->code, CODE_NAME);
    uint64_t file_string = python_word(heap, frame->code, CODE_FILE);
    char name[PYTHON_TEXT_SIZE], file[PYTHON_TEXT_SIZE];
    if (!python_has_type(heap, frame->code, "code") ||
        !python_read_text(heap, name_string, name, &code->ranges[1]) ||
        !python_read_text(heap, file_string, file, &code->ranges[2]))
        return RUNTIME_GAP_INCONSISTENT;
    if (minor < FIRST_WITH_CODE_VERSION)
        code->range_count = 3;
    /* For code from a file, the name and the first line settle the other lines. */
    if (minor < FIRST_WITH_CODE_VERSION && *file != '/' && !text_starts_with(file, "<frozen "))
        code->ranges[code->range_count++] =
            line_table_of(heap, frame->code, MAX_CHECKED_LINE_TABLE_SIZE);
    if (minor <= 10)
        qualify(heap, frame, code, name);
    code->hash = hash_ranges(heap, code);
    if (!code->hash)
        return RUNTIME_GAP_INCONSISTENT;

    /* _Py_InitCleanup, whose frame stands between a class's caller and its __init__. */
    if (!code->first_line && name_string == file_string)
        return RUNTIME_GAP_NONE;
    code->function = runtime_names_add_function(
        names, (struct trace_runtime_function){.runtime = RUNTIME_PYTHON,
                                               .name = name,
                                               .source_file = file,
                                               .line = code->first_line});
    return code->function ? RUNTIME_GAP_NONE : RUNTIME_GAP_TOO_DEEP;
}

static bool remember(struct map *map, uint64_t key, uint64_t subkey, uint64_t value) {
    SCOPED(error) struct error *error = map_put(map, key, subkey, value);
    return !error;
}

static enum runtime_gap find_code(struct python_code_cache *cache, struct python_heap heap,
                                  struct runtime_names *names, const struct python_frame *frame,
                                  struct code **found) {
    struct code *code = map_get_pointer(&cache->codes, frame->code, 0);
    if (!code || (code->checked_sample != cache->sample && hash_ranges(heap, code) != code->hash)) {
        struct code loaded;
        enum runtime_gap gap = load_code(heap, names, frame, &loaded);
        if (gap)
            return gap;
        if (!code) {
            code = malloc(sizeof *code);
            if (!code || !remember(&cache->codes, frame->code, 0, (uintptr_t)code)) {
                free(code);
                return RUNTIME_GAP_TOO_DEEP;
            }
        }
        *code = loaded;
        code->serial = ++cache->last_serial;
    }
    code->checked_sample = cache->sample;
    *found = code;
    return RUNTIME_GAP_NONE;
}

/* ---- Locations */

/* The address of the bytecode that the frame runs. Without the GIL, each thread has a copy. */
static uint64_t bytecode_of(struct python_heap heap, const struct python_frame *frame,
                            struct code *code) {
    uint64_t own = frame->code + heap.layout->offsets[CODE_BYTECODE];
    if (!frame->copy_index || frame->instruction - own < code->bytecode_size)
        return own;
    uint64_t *copy = &code->copies[frame->copy_index % KNOWN_COPIES];
    if (frame->instruction - *copy >= code->bytecode_size)
        *copy = target_pointer(heap.memory, python_word(heap, frame->code, CODE_COPIES) +
                                                COPY_ARRAY_ENTRIES +
                                                frame->copy_index * sizeof(uint64_t));
    return *copy;
}

/* In bytes. Until 3.12, a frame that has not started points just before its bytecode. */
static bool find_offset(struct python_heap heap, const struct python_frame *frame,
                        struct code *code, uint64_t *offset) {
    if (heap.layout->minor <= 10) {
        int32_t index = MAX((int32_t)frame->instruction, 0);
        *offset = (uint64_t)index * (heap.layout->minor == 10 ? CODE_UNIT : 1);
        return true;
    }
    uint64_t start = bytecode_of(heap, frame, code);
    *offset = frame->instruction == start - CODE_UNIT ? 0 : frame->instruction - start;
    return *offset < code->bytecode_size;
}

static bool read_line(struct python_heap heap, uint64_t address, const struct code *code,
                      uint64_t offset, uint32_t *line) {
    struct target_range range = line_table_of(heap, address, MAX_LINE_TABLE_SIZE);
    SCOPED(memory) uint8_t *table = malloc(range.size + 1);
    if (!table || !target_read(heap.memory, range.address, table, range.size))
        return false;
    *line = python_line_at(heap.layout->minor, (struct bytes){table, range.size}, code->first_line,
                           offset);
    return true;
}

enum runtime_gap python_locate(struct python_code_cache *cache, struct python_heap heap,
                               struct runtime_names *names, const struct python_frame *frame,
                               uint32_t *location) {
    *location = 0;
    struct code *code;
    enum runtime_gap gap = find_code(cache, heap, names, frame, &code);
    if (gap || !code->function)
        return gap;
    uint64_t offset;
    if (!find_offset(heap, frame, code, &offset))
        return RUNTIME_GAP_INCONSISTENT;
    *location = (uint32_t)map_get(&cache->locations, code->serial, offset);
    if (*location)
        return RUNTIME_GAP_NONE;

    uint32_t line;
    if (!read_line(heap, frame->code, code, offset, &line))
        return RUNTIME_GAP_INCONSISTENT;
    *location = runtime_names_add_location(
        names, (struct trace_runtime_location){.function = code->function, .line = line});
    return *location && remember(&cache->locations, code->serial, offset, *location)
               ? RUNTIME_GAP_NONE
               : RUNTIME_GAP_TOO_DEEP;
}
