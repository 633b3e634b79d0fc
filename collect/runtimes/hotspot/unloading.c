#include "collect/runtimes/hotspot/unloading.h"

enum {
    MAX_COUNTERS = 2048
};

enum {
    CLASSES,
    FULL_COLLECTIONS,
    PAUSES, /* of concurrent collections */
};

static const char counter_names[UNLOADING_COUNTERS][32] = {
    "java.cls.unloadedClasses", "sun.gc.collector.1.invocations", "sun.gc.collector.2.invocations"};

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

void unloading_poll(struct unloading *unloading, const struct jvm *jvm, uint64_t time) {
    if (unloading->polled_at && unloading->polled_at >= time)
        return;
    unloading->polled_at = jvm->now;
    find_counters(unloading, jvm);
    unsigned failures = target_failures(jvm->memory);
    uint64_t counts[UNLOADING_COUNTERS] = {0};
    for (size_t i = 0; i < UNLOADING_COUNTERS; i++)
        if (unloading->counters[i])
            counts[i] = target_pointer(jvm->memory, unloading->counters[i]);
    /* With -XX:-UsePerfData, any collection may have unloaded classes. */
    if (!unloading->counters[CLASSES])
        counts[CLASSES] = counts[FULL_COLLECTIONS] =
            jvm_number(jvm, jvm_pointer(jvm, 0, STATIC_JAVA_HEAP), JAVA_HEAP_COLLECTIONS, 4);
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
    memcpy(unloading->counts, counts, sizeof counts);
}

bool unloading_may_have_replaced(struct unloading *unloading, const struct jvm *jvm,
                                 struct sightings sightings, bool any_code) {
    if (sightings.first <= jvm->sample_time)
        return false;
    unloading_poll(unloading, jvm, sightings.first);
    return (any_code ? unloading->code_freed_at : unloading->classes_freed_at) > jvm->sample_time;
}
