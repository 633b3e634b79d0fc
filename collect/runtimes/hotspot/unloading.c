#include "collect/runtimes/hotspot/unloading.h"

#include <sys/param.h>

enum {
    MAX_COUNTERS = 2048,
    PAGE_BYTES = 4096,
};

enum {
    CLASSES,
    FULL_COLLECTIONS,
    PAUSES, /* of concurrent collections */
    YOUNG_COLLECTIONS,
    SAFEPOINTS,
};

static const char counter_names[UNLOADING_COUNTERS][32] = {
    "java.cls.unloadedClasses", "sun.gc.collector.1.invocations", "sun.gc.collector.2.invocations",
    "sun.gc.collector.0.invocations", "sun.rt.safepoints"};

static void find_counters(struct unloading *unloading, const struct jvm *jvm) {
    uint64_t table = jvm_pointer(jvm, 0, STATIC_COUNTERS);
    uint64_t count = table ? jvm_number(jvm, table, COUNTERS_COUNT, 4) : 0;
    if (count <= unloading->listed || count > MAX_COUNTERS)
        return;
    unloading->listed = count;
    for (uint64_t entry = table + jvm_number(jvm, table, COUNTERS_FIRST, 4); count--;
         entry += jvm_number(jvm, entry, COUNTER_SIZE, 4)) {
        char name[sizeof counter_names[0]];
        if (!target_string(jvm->memory, entry + jvm_number(jvm, entry, COUNTER_NAME, 4), name,
                           sizeof name))
            continue;
        for (size_t i = 0; i < UNLOADING_COUNTERS; i++)
            if (!strcmp(name, counter_names[i]))
                unloading->counters[i] = entry + jvm_number(jvm, entry, COUNTER_VALUE, 4);
    }
}

/* A small read could come from a block that was fetched before the code in question was. */
static uint64_t current_number(const struct jvm *jvm, uint64_t address, size_t size) {
    uint8_t page[PAGE_BYTES];
    size_t offset = address % sizeof page & ~(size - 1);
    (void)target_read(jvm->memory, address - address % sizeof page, page, sizeof page);
    return bytes_load(page + offset, size);
}

/* The JVM does not describe this field, which follows a mark of 8 bytes. */
static int32_t read_hotness(const struct jvm *jvm, const struct blob *blob) {
    return (int32_t)jvm_number(jvm, blob->address + 8, NMETHOD_SWEEP_MARK, 4);
}

void unloading_watch(struct unloading *unloading, const struct jvm *jvm, const struct blob *blob) {
    if (jvm->layout.version > 17 || blob->kind != BLOB_COMPILED)
        return;
    struct watched_method *entry = &unloading->watched[unloading->next_watched++ % WATCHED_METHODS];
    if (!entry->has_cooled)
        *entry = (struct watched_method){*blob, read_hotness(jvm, blob)};
}

/* How many sweeps there were since the last call, as far as the watched methods show it. */
static int64_t count_sweeps(struct unloading *unloading, const struct jvm *jvm) {
    int64_t sweeps = 0;
    for (size_t i = 0; i < WATCHED_METHODS; i++) {
        struct watched_method *entry = &unloading->watched[i];
        if (!entry->blob.identity)
            continue;
        int32_t hotness = read_hotness(jvm, &entry->blob);
        int64_t fall = (int64_t)entry->hotness - hotness;
        entry->hotness = hotness;
        entry->has_cooled = fall ? fall > 0 : entry->has_cooled;
        if (blob_identity(jvm, &entry->blob) != entry->blob.identity) {
            *entry = (struct watched_method){0};
            /* Its hotness is lost, so assume the worst. */
            fall = jvm_has_exited(jvm) ? 0 : 2;
        }
        sweeps = MAX(sweeps, fall);
    }
    return sweeps;
}

void unloading_poll(struct unloading *unloading, const struct jvm *jvm, uint64_t time) {
    if (unloading->polled_at && unloading->polled_at >= time)
        return;
    unloading->polled_at = jvm->now;
    int64_t sweeps = count_sweeps(unloading, jvm);
    if (sweeps) {
        unloading->swept_before_at = sweeps > 1 ? jvm->now : unloading->swept_at;
        unloading->swept_at = jvm->now;
    }
    find_counters(unloading, jvm);
    unsigned failures = target_failures(jvm->memory);
    uint64_t counts[UNLOADING_COUNTERS] = {0};
    for (size_t i = 0; i < UNLOADING_COUNTERS; i++)
        if (unloading->counters[i])
            counts[i] = current_number(jvm, unloading->counters[i], 8);
    /* With -XX:-UsePerfData, any collection may have unloaded classes. */
    if (!unloading->counters[CLASSES])
        counts[CLASSES] = counts[FULL_COLLECTIONS] = current_number(
            jvm, jvm_pointer(jvm, 0, STATIC_JAVA_HEAP) + jvm_offset(jvm, JAVA_HEAP_COLLECTIONS), 4);
    if (target_failures(jvm->memory) != failures)
        return;
    /* A concurrent collection has at least two pauses. */
    uint64_t collections = counts[FULL_COLLECTIONS] - unloading->counts[FULL_COLLECTIONS] +
                           (counts[PAUSES] - unloading->counts[PAUSES] + 1) / 2;
    if (counts[CLASSES] != unloading->counts[CLASSES]) {
        /* A collection is counted as it begins, and so perhaps at an earlier poll. */
        collections += jvm->now < unloading->collecting_at + ONE_SECOND;
        unloading->rounds += collections ? collections : 1;
        unloading->classes_freed_at = unloading->code_freed_at = jvm->now;
        unloading->collecting_at = 0;
    } else if (collections) {
        unloading->collecting_at = jvm->now;
        if (jvm->layout.version >= 21)
            unloading->code_freed_at = jvm->now;
    }
    if (counts[SAFEPOINTS] - unloading->counts[SAFEPOINTS] >
            counts[YOUNG_COLLECTIONS] - unloading->counts[YOUNG_COLLECTIONS] &&
        jvm_number(jvm, 0, STATIC_CAN_REDEFINE, 1))
        unloading->classes_freed_at = unloading->code_freed_at = jvm->now;
    memcpy(unloading->counts, counts, sizeof counts);
}

bool unloading_may_have_replaced(struct unloading *unloading, const struct jvm *jvm,
                                 struct sightings sightings, bool is_blob) {
    if (sightings.first <= jvm->sample_time)
        return false;
    unloading_poll(unloading, jvm, sightings.first + 1); /* also if that is now */
    return (is_blob ? MAX(unloading->code_freed_at, unloading->swept_before_at)
                    : unloading->classes_freed_at) > jvm->sample_time;
}
