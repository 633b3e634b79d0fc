/* The JVM as the parts of the reader see it while they handle one sample. */
#pragma once

#include "collect/runtimes/hotspot/layout.h"
#include "format/support/cursor.h"

struct jvm {
    struct jvm_layout layout;
    uint64_t code_start; /* [code_start, code_end) is reserved for the code cache */
    uint64_t code_end;
    uint64_t call_stub_return; /* the return address of each Java method that C++ has called */
    const struct runtime_image *image;
    /* -XX:+DebugNonSafepoints: compiled code has a scope for each instruction. */
    bool has_all_scopes;

    struct target_memory *memory;
    struct runtime_names *names;
    uint64_t sample_time;
    uint64_t now; /* on the same clock */
};

static inline uint64_t jvm_offset(const struct jvm *jvm, enum jvm_field field) {
    return jvm->layout.fields[field];
}

/* An unsigned field of `size` bytes; 0 if it cannot be read. `object` is 0 for a static field. */
uint64_t jvm_number(const struct jvm *jvm, uint64_t object, enum jvm_field field, size_t size);
uint64_t jvm_pointer(const struct jvm *jvm, uint64_t object, enum jvm_field field);

static inline bool jvm_has_exited(const struct jvm *jvm) {
    return !jvm_number(jvm, 0, STATIC_VERSION, 4);
}

static inline bool jvm_is_generated_code(const struct jvm *jvm, uint64_t address) {
    return address - jvm->code_start < jvm->code_end - jvm->code_start;
}

/* Reads a number of 1 to 5 bytes in the encoding of HotSpot's line tables and scopes. */
uint32_t jvm_compressed_number(const struct jvm *jvm, struct cursor *cursor);
/* The location of a function that is no method, such as a stub. */
uint32_t jvm_add_label(const struct jvm *jvm, const char *name);
