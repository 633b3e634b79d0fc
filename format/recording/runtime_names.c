#include "format/recording/runtime_names.h"

#include "format/support/interner.h"
#include "format/support/mutex.h"
#include "format/trace/records.h"

enum {
    /* A program that generates code without end must not exhaust the collector's memory. */
    MAX_NAME_BYTES = 32 << 20,
    MAX_IDS = 1 << 19
};

/* An entry is the body of a state record without the id, which is its number + 1. */
struct runtime_names {
    pthread_mutex_t lock;
    struct interner functions;
    struct interner locations;
    struct buffer scratch;
};

struct error *runtime_names_create(struct runtime_names **names) {
    TRY_ALLOCATE(*names, 1);
    (*names)->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return NULL;
}

void runtime_names_destroy(struct runtime_names *names) {
    if (!names)
        return;
    interner_cleanup(&names->functions);
    interner_cleanup(&names->locations);
    buffer_cleanup(&names->scratch);
    free(names);
}

/* Interns the contents of the scratch buffer, and empties that. */
static uint32_t intern_scratch(struct runtime_names *names, struct interner *table) {
    struct bytes body = buffer_bytes(&names->scratch);
    names->scratch.size = 0;
    uint32_t number = 0;
    if (names->scratch.failed)
        return 0;
    if (table->store.size + body.size > MAX_NAME_BYTES || interner_count(table) >= MAX_IDS)
        return interner_find(table, body, &number) ? number + 1 : 0;
    SCOPED(error) struct error *error = interner_add(table, body, &number);
    return error ? 0 : number + 1;
}

static void put_string(struct buffer *out, const char *text) {
    buffer_put_text(out, text ? text : "");
    buffer_put_fixed(out, 1, 0);
}

uint32_t runtime_names_add_function(struct runtime_names *names,
                                    struct trace_runtime_function function) {
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&names->lock);
    buffer_put_varint(&names->scratch, function.runtime);
    put_string(&names->scratch, function.name);
    put_string(&names->scratch, function.full_name);
    put_string(&names->scratch, function.source_file);
    buffer_put_varint(&names->scratch, function.line);
    return intern_scratch(names, &names->functions);
}

uint32_t runtime_names_add_location(struct runtime_names *names,
                                    struct trace_runtime_location location) {
    SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&names->lock);
    if (location.function - 1 >= interner_count(&names->functions) ||
        location.inlined_into > interner_count(&names->locations))
        return 0;
    BUFFER_PUT_VARINTS(&names->scratch, location.function, location.line, location.inlined_into);
    return intern_scratch(names, &names->locations);
}

static struct error *put_once(struct runtime_names *names, enum record_type type, uint64_t id,
                              struct bytes entry, struct map *written, struct buffer *records) {
    if (map_get(written, id, type))
        return NULL;
    buffer_put_varint(&names->scratch, id);
    buffer_put(&names->scratch, entry.data, entry.size);
    record_put_framed(records, type, buffer_bytes(&names->scratch));
    names->scratch.size = 0;
    TRY(buffer_check(&names->scratch));
    return map_put(written, id, type, 1);
}

struct error *runtime_names_put(struct runtime_names *names, uint32_t location, struct map *written,
                                struct buffer *records) {
    while (location && !map_get(written, location, RECORD_RUNTIME_LOCATION)) {
        SCOPED(mutex) pthread_mutex_t *held = mutex_hold(&names->lock);
        struct bytes entry = interner_get(&names->locations, location - 1);
        struct cursor fields = cursor_over(entry);
        uint32_t function = (uint32_t)cursor_varint(&fields);
        TRY(put_once(names, RECORD_RUNTIME_FUNCTION, function,
                     interner_get(&names->functions, function - 1), written, records));
        TRY(put_once(names, RECORD_RUNTIME_LOCATION, location, entry, written, records));
        (void)cursor_varint(&fields); /* the line */
        location = (uint32_t)cursor_varint(&fields);
    }
    return buffer_check(records);
}
