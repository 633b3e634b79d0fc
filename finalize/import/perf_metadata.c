/* The layouts are those of tools/perf/Documentation/perf.data-file-format.txt in Linux. */
#include "finalize/import/perf_metadata.h"

#include "format/events/events.h"
#include "format/events/generic_names.h"
#include "format/limits.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/param.h>
#include <time.h>

/* ---- Events */

/* Positions among the bit fields of perf_event_attr. */
enum {
    IS_INHERITED = 1,
    EXCLUDES_USER = 4,
    EXCLUDES_KERNEL = 5,
    BY_FREQUENCY = 10,
    HAS_TRAILER = 18,
    MARKS_EXEC = 24,
    USES_CLOCK_ID = 25
};

static bool has_flag(const struct perf_event *event, unsigned flag) {
    return event->flags >> flag & 1;
}

static struct event_code code_of(const struct perf_event *event) {
    return (struct event_code){event->type, event->config};
}

/* A field that an older perf did not write is 0. */
#define FIELD(attributes, name)                                                                    \
    field_at(attributes, offsetof(struct perf_event_attr, name),                                   \
             sizeof(((struct perf_event_attr *)0)->name))

static uint64_t field_at(struct bytes attributes, size_t offset, size_t size) {
    struct cursor cursor = cursor_over(attributes);
    cursor_seek(&cursor, offset);
    return cursor_fixed(&cursor, size);
}

struct error *perf_events_add(struct perf_events *events, struct bytes attributes,
                              struct bytes ids) {
    if (attributes.size < PERF_ATTR_SIZE_VER0 || events->all.count == MAX_EVENTS)
        return error_new("its events are malformed");
    struct perf_event event = {
        .shape = {.sample_type = FIELD(attributes, sample_type),
                  .register_mask = FIELD(attributes, sample_regs_user),
                  .read_format = FIELD(attributes, read_format),
                  .branch_type = FIELD(attributes, branch_sample_type)},
        .type = (uint32_t)FIELD(attributes, type),
        .config = FIELD(attributes, config),
        .flags = field_at(attributes, offsetof(struct perf_event_attr, read_format) + 8, 8),
    };
    event.shape.has_trailer = has_flag(&event, HAS_TRAILER);
    event.is_monotonic =
        has_flag(&event, USES_CLOCK_ID) && FIELD(attributes, clockid) == CLOCK_MONOTONIC;
    event.period = has_flag(&event, BY_FREQUENCY) ? 0 : FIELD(attributes, sample_period);
    if (event.shape.sample_type & PERF_SAMPLE_STACK_USER)
        event.stack_bytes = (uint32_t)FIELD(attributes, sample_stack_user);
    bool dummy = event.type == PERF_TYPE_SOFTWARE && event.config == PERF_COUNT_SW_DUMMY;
    event.position = dummy ? UINT32_MAX : events->sampled++;
    /* The kernel turns a clock's frequency into a fixed period. */
    uint64_t frequency = event.period ? 0 : FIELD(attributes, sample_freq);
    if (event_code_is_clock(code_of(&event)) && frequency)
        event.period = NANOSECONDS_PER_SECOND / frequency;
    TRY(array_push(&events->all, event));
    for (struct cursor cursor = cursor_over(ids); cursor_left(&cursor) >= 8;)
        TRY(map_put(&events->by_id, cursor_u64(&cursor), 0, events->all.count));
    return NULL;
}

/* NULL for an id that is not known. */
static struct perf_event *perf_events_by_id(const struct perf_events *events, uint64_t id) {
    uint64_t found = map_get(&events->by_id, id, 0);
    return found ? &events->all.items[found - 1] : NULL;
}

/* perf makes sure that the id is at the same offset in the samples of all events. */
const struct perf_event *perf_events_of_record(const struct perf_events *events,
                                               struct bytes record) {
    const struct perf_event *first = &events->all.items[0];
    uint64_t fields = first->shape.sample_type;
    if (events->all.count == 1 || !(fields & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
        return first;
    if (field_at(record, 0, 4) != PERF_RECORD_SAMPLE) {
        const struct perf_event *event =
            fields & PERF_SAMPLE_IDENTIFIER && first->shape.has_trailer
                ? perf_events_by_id(events, field_at(record, record.size - 8, 8))
                : NULL;
        return event ? event : first;
    }
    uint64_t before =
        fields & PERF_SAMPLE_IDENTIFIER
            ? 0
            : fields & (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
    uint64_t id = field_at(record, 8 + 8 * (size_t)__builtin_popcountll(before), 8);
    return id ? perf_events_by_id(events, id) : first;
}

uint64_t perf_events_time_of(const struct perf_events *events, struct bytes bytes) {
    const struct perf_event *event = perf_events_of_record(events, bytes);
    struct kernel_record record = {0};
    if (event) {
        /* The registers and the stack are not decoded. The stack's end lies far from the time, and
         * to fetch it from memory twice is slow. */
        struct record_shape shape = event->shape;
        shape.sample_type &= ~(uint64_t)(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
        error_destroy(kernel_record_decode(&shape, bytes, &record));
    }
    return record.time == UINT64_MAX ? 0 : record.time;
}

bool perf_event_reads_counters(const struct perf_event *event) {
    return event->shape.sample_type & PERF_SAMPLE_READ && event->shape.read_format & PERF_FORMAT_ID;
}

bool perf_event_marks_exec(const struct perf_event *event) {
    return has_flag(event, MARKS_EXEC);
}

bool perf_event_counts_losses(const struct perf_event *event) {
    return event->shape.read_format & READ_FORMAT_LOST;
}

/* perf asks for all the general registers, whose number tells the architecture. */
const char *perf_events_architecture(const struct perf_events *events) {
    const uint64_t vector_length = UINT64_C(1) << 46; /* where an arm64 CPU has SVE */
    for (size_t i = 0; i < events->all.count; i++) {
        uint64_t mask = events->all.items[i].shape.register_mask;
        if (mask == 0xff0fff)
            return "x86_64";
        if ((mask & ~vector_length) == 0x1ffffffff)
            return "aarch64";
    }
    return NULL;
}

/* The name of an event in a file that was cut before its names. */
static struct error *default_name(const struct perf_event *event, char **name) {
    const char *mode = has_flag(event, EXCLUDES_KERNEL) ? ":u" : "";
    mode = has_flag(event, EXCLUDES_USER) ? ":k" : mode;
    const char *known = event_code_name(code_of(event));
    if (known)
        return text_format(name, "%s%s", known, mode);
    return text_format(name, "type%u/0x%" PRIx64 "/%s", event->type, event->config, mode);
}

static struct error *describe_event(const struct perf_event *event, struct manifest *manifest) {
    SCOPED(memory) char *name = NULL;
    TRY(event->name ? text_copy(&name, event->name) : default_name(event, &name));
    bool is_clock = event_code_is_clock(code_of(event));
    /* Under its plain name, CPU time merges with that of our own results. */
    if (is_clock && event->config == PERF_COUNT_SW_CPU_CLOCK &&
        !event_find_in_manifest(manifest, EVENT_CPU_TIME))
        TRY(text_copy(&name, event_by_id(EVENT_CPU_TIME)->name));
    if (manifest_find_event(manifest, name))
        TRY(text_format(&name, "%s#%u", name, event->position + 1));
    return manifest_add_event(manifest, name, is_clock ? UNIT_NANOSECONDS : UNIT_COUNT,
                              perf_event_reads_counters(event) ? 0 : event->period);
}

struct error *perf_events_describe(const struct perf_events *events, struct manifest *manifest) {
    bool chains = false;
    for (size_t i = 0; i < events->all.count; i++) {
        const struct perf_event *event = &events->all.items[i];
        if (event->position == UINT32_MAX)
            continue;
        TRY(describe_event(event, manifest));
        chains |= (event->shape.sample_type & PERF_SAMPLE_CALLCHAIN) != 0;
        manifest->sampling.kernel |= !has_flag(event, EXCLUDES_KERNEL);
        manifest->sampling.stack_bytes = MAX(manifest->sampling.stack_bytes, event->stack_bytes);
    }
    manifest->sampling.call_graph = chains ? CALL_GRAPH_FP : CALL_GRAPH_NONE;
    if (manifest->sampling.stack_bytes)
        manifest->sampling.call_graph = CALL_GRAPH_DWARF;
    return events->sampled ? NULL : error_new("it has no event that takes samples");
}

/* ---- Counter values */

static void skip_words(struct cursor *cursor, uint64_t one_for_each_bit) {
    (void)cursor_bytes(cursor, 8 * (uint64_t)__builtin_popcountll(one_for_each_bit));
}

struct error *counter_readings_take(struct counter_readings *readings,
                                    const struct perf_events *events,
                                    const struct perf_event *event, uint32_t tid,
                                    struct bytes sample) {
    const uint64_t fields_before = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                                   PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
                                   PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;
    uint64_t format = event->shape.read_format;
    uint64_t times = format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
    bool is_group = format & PERF_FORMAT_GROUP;
    uint32_t owner = has_flag(event, IS_INHERITED) ? tid : 0;
    struct cursor cursor = cursor_over(sample);
    cursor_seek(&cursor, sizeof(struct perf_event_header));
    skip_words(&cursor, event->shape.sample_type & fields_before);
    uint64_t count = is_group ? cursor_u64(&cursor) : 1;
    skip_words(&cursor, is_group ? times : 0);
    readings->deltas.count = 0;
    for (; count && cursor_left(&cursor); count--) {
        uint64_t value = cursor_u64(&cursor);
        skip_words(&cursor, is_group ? 0 : times);
        uint64_t id = cursor_u64(&cursor);
        skip_words(&cursor, format & READ_FORMAT_LOST);
        const struct perf_event *counted = perf_events_by_id(events, id);
        uint64_t last = map_get(&readings->last, id, owner);
        if (!counted || !value || value == last || value > INT64_MAX)
            continue;
        TRY(map_put(&readings->last, id, owner, value));
        /* A counter that has fallen is that of a new thread with an old tid. */
        TRY(array_push(&readings->deltas,
                       (struct counter_delta){counted, value > last ? value - last : value}));
    }
    return NULL;
}

void counter_readings_cleanup(struct counter_readings *readings) {
    map_cleanup(&readings->last);
    array_cleanup(&readings->deltas);
}

/* ---- Features and user records */

enum {
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_OS_RELEASE = 4,
    FEATURE_ARCHITECTURE = 6,
    FEATURE_CPU_COUNT = 7,
    FEATURE_CPU_MODEL = 8,
    FEATURE_COMMAND_LINE = 11,
    FEATURE_EVENT_NAMES = 12,
    FEATURE_DIRECTORY = 24,
    FEATURE_CLOCK = 29,
};

enum {
    USER_ATTRIBUTES = 64,
    USER_BUILD_ID = 67,
    USER_EVENT_UPDATE = 78,
    USER_FEATURE = 80
};
enum {
    UPDATE_NAME = 2,
    MISC_HAS_BUILD_ID_SIZE = 1 << 15
};

static struct error *read_string(struct cursor *cursor, char **text) {
    struct bytes bytes = cursor_bytes(cursor, cursor_u32(cursor));
    return cursor->problem ? NULL : text_from_bytes(text, bytes);
}

static struct error *add_build_id(struct perf_metadata *metadata, const char *path,
                                  struct bytes id) {
    SCOPED(buffer) struct buffer text = {0};
    text_put_hex(&text, id);
    TRY(buffer_check(&text));
    uint32_t number = 0;
    TRY(interner_add(&metadata->paths, bytes_of_text(path), &number));
    if (number == metadata->build_ids.count)
        return text_list_add(&metadata->build_ids, buffer_text(&text));
    if (strcmp(metadata->build_ids.items[number], buffer_text(&text)) != 0)
        metadata->build_ids.items[number][0] = 0;
    return NULL;
}

static struct error *read_build_ids(struct perf_metadata *metadata, struct cursor *cursor) {
    while (cursor_left(cursor)) {
        (void)cursor_u32(cursor);
        uint16_t misc = cursor_u16(cursor);
        struct cursor body = cursor_over(cursor_bytes(cursor, cursor_u16(cursor) - UINT64_C(8)));
        (void)cursor_u32(&body); /* the machine's pid */
        struct bytes id = cursor_bytes(&body, BUILD_ID_FIELD_SIZE);
        size_t size = cursor_u32(&body) & 0xff;
        const char *path = cursor_string(&body);
        unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
        if (body.problem || !id.data || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
            mode == PERF_RECORD_MISC_GUEST_USER)
            continue;
        /* An older perf padded the shorter kinds of ID with zeros, and did not say so. */
        if (!(misc & MISC_HAS_BUILD_ID_SIZE) || size > BUILD_ID_FIELD_SIZE)
            for (size = BUILD_ID_FIELD_SIZE; size && !bytes_load(id.data + size - 4, 4);)
                size -= 4;
        TRY(add_build_id(metadata, path, (struct bytes){id.data, size}));
    }
    return NULL;
}

static struct error *read_event_names(struct perf_metadata *metadata, struct cursor *cursor) {
    uint32_t count = cursor_u32(cursor);
    uint32_t attributes_size = cursor_u32(cursor);
    for (size_t i = 0; i < count && i < metadata->events.all.count && !cursor->problem; i++) {
        (void)cursor_bytes(cursor, attributes_size);
        uint64_t ids = cursor_u32(cursor);
        TRY(read_string(cursor, &metadata->events.all.items[i].name));
        (void)cursor_bytes(cursor, ids * 8);
    }
    return NULL;
}

/* The first two words are "perf record". perf's own options count as arguments too. */
static struct error *read_arguments(struct perf_metadata *metadata, struct cursor *cursor) {
    uint32_t count = cursor_u32(cursor);
    for (size_t i = 0; i < count && !cursor->problem; i++) {
        SCOPED(memory) char *word = NULL;
        TRY(read_string(cursor, &word));
        if (word && i >= 2)
            TRY(text_list_add(&metadata->arguments, word));
    }
    return NULL;
}

struct error *perf_metadata_take_feature(struct perf_metadata *metadata, uint64_t feature,
                                         struct bytes contents) {
    struct cursor cursor = cursor_over(contents);
    struct manifest *manifest = metadata->manifest;
    switch (feature) {
    case FEATURE_BUILD_ID:
        return read_build_ids(metadata, &cursor);
    case FEATURE_HOSTNAME:
        return read_string(&cursor, &manifest->host.name);
    case FEATURE_OS_RELEASE:
        return read_string(&cursor, &manifest->host.kernel);
    case FEATURE_ARCHITECTURE:
        return read_string(&cursor, &manifest->host.architecture);
    case FEATURE_CPU_MODEL:
        return read_string(&cursor, &manifest->host.cpu_model);
    case FEATURE_CPU_COUNT:
        (void)cursor_u32(&cursor);
        manifest->host.cpus = manifest->host.available_cpus = cursor_u32(&cursor);
        return NULL;
    case FEATURE_COMMAND_LINE:
        return read_arguments(metadata, &cursor);
    case FEATURE_EVENT_NAMES:
        return read_event_names(metadata, &cursor);
    case FEATURE_DIRECTORY:
        metadata->has_thread_files = cursor_u64(&cursor); /* version 0 is a single file */
        return NULL;
    case FEATURE_CLOCK:
        (void)cursor_u64(&cursor); /* a version and the clock's id */
        metadata->clock_wall = cursor_u64(&cursor);
        metadata->clock_reading = cursor_u64(&cursor);
        return NULL;
    default:
        return NULL;
    }
}

static struct error *take_update(struct perf_metadata *metadata, struct cursor *cursor) {
    uint64_t kind = cursor_u64(cursor);
    struct perf_event *event = perf_events_by_id(&metadata->events, cursor_u64(cursor));
    const char *name = kind == UPDATE_NAME ? cursor_string(cursor) : "";
    return event && *name ? text_copy(&event->name, name) : NULL;
}

struct error *perf_metadata_take_record(struct perf_metadata *metadata, struct bytes record) {
    struct cursor cursor = cursor_over(record);
    uint32_t type = cursor_u32(&cursor);
    (void)cursor_u32(&cursor);
    struct cursor ahead = cursor;
    uint64_t first = cursor_u64(&ahead);
    switch (type) {
    case USER_ATTRIBUTES: {
        /* The attributes hold their own size, after their type. */
        struct bytes attributes = cursor_bytes(&cursor, first >> 32);
        return perf_events_add(&metadata->events, attributes,
                               cursor_bytes(&cursor, cursor_left(&cursor)));
    }
    case USER_BUILD_ID:
        return perf_metadata_take_feature(metadata, FEATURE_BUILD_ID, record);
    case USER_EVENT_UPDATE:
        return take_update(metadata, &cursor);
    case USER_FEATURE:
        return perf_metadata_take_feature(metadata, first,
                                          cursor_bytes(&ahead, cursor_left(&ahead)));
    default:
        return NULL;
    }
}

const char *perf_metadata_build_id(const struct perf_metadata *metadata, const char *path) {
    uint32_t number = 0;
    return interner_find(&metadata->paths, bytes_of_text(path), &number)
               ? metadata->build_ids.items[number]
               : "";
}

void perf_metadata_cleanup(struct perf_metadata *metadata) {
    for (size_t i = 0; i < metadata->events.all.count; i++)
        free(metadata->events.all.items[i].name);
    array_cleanup(&metadata->events.all);
    map_cleanup(&metadata->events.by_id);
    interner_cleanup(&metadata->paths);
    text_list_cleanup(&metadata->build_ids);
    text_list_cleanup(&metadata->arguments);
}
