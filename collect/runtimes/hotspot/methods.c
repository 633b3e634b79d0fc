#include "collect/runtimes/hotspot/methods.h"

#include "collect/runtimes/hotspot/names.h"

#include <stdlib.h>

enum {
    MAX_CACHE_BYTES = 2 << 20,
    MAX_SYMBOL = 2048, /* a longer one is cut */
    MAX_LINE_TABLE = 1 << 16,
    MAX_CLASS_DEPTH = 64,
    HAS_LINE_TABLE = 1, /* in ConstMethod::_flags */
    TAG_UTF8 = 1,
    LONG_ENTRY = 0xff,
};

/* ---- Line tables. An entry holds the differences of the bytecode index and of the line to the
 * previous entry's: in 5 and 3 bits, or after LONG_ENTRY in two signed numbers. A zero ends it. */

struct line_entry {
    uint32_t index;
    uint32_t line;
};

static uint32_t signed_number(const struct jvm *jvm, struct cursor *cursor) {
    uint32_t zigzag = jvm_compressed_number(jvm, cursor);
    return (zigzag >> 1) ^ (0 - (zigzag & 1));
}

static bool next_line_entry(const struct jvm *jvm, struct cursor *cursor,
                            struct line_entry *entry) {
    uint32_t byte = cursor_u8(cursor);
    entry->index += byte == LONG_ENTRY ? signed_number(jvm, cursor) : byte >> 3;
    entry->line += byte == LONG_ENTRY ? signed_number(jvm, cursor) : byte & 7;
    return byte && !cursor->problem;
}

static uint32_t find_line(const struct jvm *jvm, struct bytes table, uint32_t index) {
    struct cursor cursor = cursor_over(table);
    struct line_entry best = {0};
    for (struct line_entry entry = {0}; best.index != index || !best.line;) {
        if (!next_line_entry(jvm, &cursor, &entry))
            break;
        if (entry.index <= index && entry.index >= best.index)
            best = entry;
    }
    return best.line;
}

uint32_t method_add_location(const struct method *method, const struct jvm *jvm, int32_t index,
                             uint32_t inlined_into) {
    struct bytes table = {method->line_table, method->line_table_size};
    uint32_t line =
        index == NO_BYTECODE ? 0 : find_line(jvm, table, index < 0 ? 0 : (uint32_t)index);
    return runtime_names_add_location(
        jvm->names, (struct trace_runtime_location){0, method->function, line, inlined_into});
}

/* The table follows the bytecodes. Other tables follow it, and its size is not stored. */
static struct bytes read_line_table(struct buffer *scratch, const struct jvm *jvm,
                                    uint64_t const_method, uint64_t start) {
    uint64_t size = const_method + 8 * jvm_number(jvm, const_method, CONST_METHOD_SIZE, 4) - start;
    if (!(jvm_number(jvm, const_method, CONST_METHOD_FLAGS, 1) & HAS_LINE_TABLE))
        return (struct bytes){0};
    size = size < MAX_LINE_TABLE ? size : MAX_LINE_TABLE;
    scratch->size = 0;
    uint8_t *data = buffer_extend(scratch, size);
    if (!data || !target_read(jvm->memory, start, data, size))
        return (struct bytes){0};
    struct cursor cursor = cursor_over((struct bytes){data, size});
    for (struct line_entry entry = {0}; next_line_entry(jvm, &cursor, &entry);)
        continue;
    return (struct bytes){data, cursor.at};
}

/* ---- Names */

static struct bytes read_symbol(const struct jvm *jvm, uint64_t symbol, uint8_t out[MAX_SYMBOL]) {
    size_t size = symbol ? jvm_number(jvm, symbol, SYMBOL_LENGTH, 2) : 0;
    size = size < MAX_SYMBOL ? size : MAX_SYMBOL;
    bool is_text = size &&
                   target_read(jvm->memory, symbol + jvm_offset(jvm, SYMBOL_TEXT), out, size) &&
                   !memchr(out, 0, size);
    return (struct bytes){out, is_text ? size : 0};
}

/* The symbol at that index of a constant pool, or 0. */
static uint64_t pool_symbol(const struct jvm *jvm, uint64_t pool, uint64_t index) {
    if (index >= jvm_number(jvm, pool, POOL_LENGTH, 4) ||
        jvm_number(jvm, jvm_pointer(jvm, pool, POOL_TAGS) + index, BYTE_ARRAY_ITEMS, 1) != TAG_UTF8)
        return 0;
    return jvm_pointer(jvm, pool + 8 * index, SIZE_CONSTANT_POOL);
}

static uint32_t add_function(struct buffer *text, const struct jvm *jvm, uint64_t const_method,
                             uint32_t line) {
    uint8_t room[4][MAX_SYMBOL];
    uint64_t pool = jvm_pointer(jvm, const_method, CONST_METHOD_POOL);
    uint64_t class = jvm_pointer(jvm, pool, POOL_CLASS);
    uint64_t name = jvm_number(jvm, const_method, CONST_METHOD_NAME, 2);
    uint64_t signature = jvm_number(jvm, const_method, CONST_METHOD_SIGNATURE, 2);
    uint64_t file = jvm_number(jvm, jvm->layout.version > 11 ? pool : class, SOURCE_FILE_INDEX, 2);
    struct java_method_names names = {
        read_symbol(jvm, jvm_pointer(jvm, class, CLASS_NAME), room[0]),
        read_symbol(jvm, pool_symbol(jvm, pool, name), room[1]),
        read_symbol(jvm, pool_symbol(jvm, pool, signature), room[2]),
        read_symbol(jvm, pool_symbol(jvm, pool, file), room[3])};
    if (!names.class_name.size || !names.name.size || !names.signature.size ||
        names.signature.data[0] != '(')
        return 0;
    text->size = 0;
    java_put_name(text, &names);
    buffer_put_fixed(text, 1, 0);
    size_t full_name_at = text->size;
    java_put_full_name(text, &names);
    buffer_put_fixed(text, 1, 0);
    size_t source_file_at = text->size;
    java_put_source_file(text, &names);
    const char *start = buffer_text(text);
    if (text->failed)
        return 0;
    return runtime_names_add_function(
        jvm->names, (struct trace_runtime_function){0, RUNTIME_JAVA, start, start + full_name_at,
                                                    start + source_file_at, line});
}

/* ---- The cache */

static struct method *read_method(struct method_cache *cache, const struct jvm *jvm,
                                  uint64_t address) {
    unsigned failures = target_failures(jvm->memory);
    uint64_t const_method = jvm_pointer(jvm, address, METHOD_CONST_METHOD);
    uint64_t bytecodes = const_method + jvm_offset(jvm, SIZE_CONST_METHOD);
    uint64_t size = jvm_number(jvm, const_method, CONST_METHOD_CODE_SIZE, 2);
    /* The JVM does not describe this field, which follows the pool's length. */
    uint64_t version =
        jvm_number(jvm, jvm_pointer(jvm, const_method, CONST_METHOD_POOL) + 4, POOL_LENGTH, 4);
    if (target_failures(jvm->memory) != failures)
        return NULL;
    struct bytes table = read_line_table(&cache->scratch, jvm, const_method, bytecodes + size);
    uint32_t function = add_function(&cache->text, jvm, const_method, find_line(jvm, table, 0));
    if (!function || target_failures(jvm->memory) != failures)
        return NULL;
    struct method *method = malloc(sizeof *method + table.size);
    if (!method)
        return NULL;
    *method =
        (struct method){function, bytecodes, size, version, {jvm->now, jvm->now}, 0, table.size};
    if (table.size)
        memcpy(method->line_table, table.data, table.size);
    return method;
}

static void forget_methods(struct method_cache *cache) {
    size_t position = 0;
    for (struct method *method; (method = map_next_pointer(&cache->methods, &position));)
        free(method);
    map_clear(&cache->methods);
    cache->bytes = 0;
}

/* A class's memory is reused somewhat after the class counts as unloaded. A JVM without counters
 * does not show that an agent has redefined a class, so each method is read again after a second.
 */
static bool is_current(const struct method *method, const struct unloading *unloading,
                       uint64_t time) {
    uint64_t seen = method->sightings.last;
    return seen >= time ||
           (time - seen < ONE_SECOND &&
            (!unloading->classes_freed_at || seen > unloading->classes_freed_at + ONE_SECOND));
}

/* The JVM lists class loaders from the newest to the oldest. The oldest three are its own, and the
 * last is that of Object. A loader that has been unloaded is on another list, which ends elsewhere.
 */
static bool is_never_unloaded(const struct jvm *jvm, const struct method *method) {
    uint64_t const_method = method->bytecodes - jvm_offset(jvm, SIZE_CONST_METHOD);
    uint64_t class =
        jvm_pointer(jvm, jvm_pointer(jvm, const_method, CONST_METHOD_POOL), POOL_CLASS);
    uint64_t loader = jvm_pointer(jvm, class, CLASS_LOADER);
    unsigned depth = 0;
    for (uint64_t super; (super = jvm_pointer(jvm, class, CLASS_SUPER)); class = super)
        if (++depth > MAX_CLASS_DEPTH)
            return false;
    char name[sizeof "java/lang/Object"];
    uint64_t symbol = jvm_pointer(jvm, class, CLASS_NAME);
    if (jvm_number(jvm, symbol, SYMBOL_LENGTH, 2) != sizeof name - 1 ||
        !target_read(jvm->memory, symbol + jvm_offset(jvm, SYMBOL_TEXT), name, sizeof name - 1) ||
        memcmp(name, "java/lang/Object", sizeof name - 1) != 0)
        return false;
    uint64_t oldest = jvm_pointer(jvm, class, CLASS_LOADER);
    for (unsigned i = 0; loader && loader != oldest && i < 2; i++)
        loader = jvm_pointer(jvm, loader, LOADER_NEXT);
    return loader && loader == oldest;
}

/* In two rounds of unloading, a class can give way to another and then be loaded there again. */
static bool was_there_all_along(const struct jvm *jvm, const struct method *old,
                                const struct method *method) {
    return old->function == method->function && old->bytecodes == method->bytecodes &&
           old->class_version == method->class_version &&
           (method->rounds - old->rounds < 2 || is_never_unloaded(jvm, method));
}

const struct method *method_find(struct method_cache *cache, const struct jvm *jvm,
                                 struct unloading *unloading, uint64_t address, uint64_t time) {
    unloading_poll(unloading, jvm, time);
    if (cache->bytes > MAX_CACHE_BYTES)
        forget_methods(cache);
    struct method *old = map_get_pointer(&cache->methods, address, 0);
    if (old && is_current(old, unloading, time))
        return old;
    struct method *method = read_method(cache, jvm, address);
    if (!method)
        return old && jvm_has_exited(jvm) && old->sightings.last > unloading->classes_freed_at
                   ? old
                   : NULL;
    struct error *error = map_put_pointer(&cache->methods, address, 0, method);
    if (error) {
        error_destroy(error);
        free(method);
        return NULL;
    }
    if (old && old->rounds != unloading->rounds)
        unloading_poll(unloading, jvm, jvm->now + 1);
    method->rounds = unloading->rounds;
    if (old && was_there_all_along(jvm, old, method))
        method->sightings.first = old->sightings.first;
    /* It may be what is left of a method that was unloaded a moment ago. */
    method->rounds -=
        unloading->classes_freed_at && unloading->classes_freed_at + ONE_SECOND > jvm->sample_time;
    cache->bytes += sizeof *method + method->line_table_size;
    cache->bytes -= old ? sizeof *old + old->line_table_size : 0;
    free(old);
    return method;
}

void method_cache_cleanup(struct method_cache *cache) {
    forget_methods(cache);
    map_cleanup(&cache->methods);
    buffer_cleanup(&cache->scratch);
    buffer_cleanup(&cache->text);
}
