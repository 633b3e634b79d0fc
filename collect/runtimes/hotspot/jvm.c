#include "collect/runtimes/hotspot/jvm.h"

uint64_t jvm_number(const struct jvm *jvm, uint64_t object, enum jvm_field field, size_t size) {
    return target_number(jvm->memory, object + jvm_offset(jvm, field), size);
}

uint64_t jvm_pointer(const struct jvm *jvm, uint64_t object, enum jvm_field field) {
    return jvm_number(jvm, object, field, sizeof(uint64_t));
}

/* This is the UNSIGNED5 of Pack200: each byte counts 64 times as much as the one before, and one
 * below 192 is the last. Java 21 adds 1 to each, so that none is zero. */
uint32_t jvm_compressed_number(const struct jvm *jvm, struct cursor *cursor) {
    uint32_t excluded = jvm->layout.version >= 21;
    uint32_t sum = 0;
    for (unsigned i = 0; i < 5; i++) {
        uint32_t byte = cursor_u8(cursor);
        sum += (byte - excluded) << (6 * i);
        if (byte < 192)
            break;
    }
    return sum;
}

uint32_t jvm_add_label(const struct jvm *jvm, const char *name) {
    uint32_t function = runtime_names_add_function(
        jvm->names, (struct trace_runtime_function){.runtime = RUNTIME_JAVA, .name = name});
    return runtime_names_add_location(jvm->names,
                                      (struct trace_runtime_location){.function = function});
}
