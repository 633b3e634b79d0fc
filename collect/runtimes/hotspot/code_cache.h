/* Finds the blob that holds an address of the JVM's code cache. A blob is a compiled method, which
 * HotSpot calls an nmethod, or the interpreter, or one or more stubs. Nothing is cached here. */
#pragma once

#include "collect/runtimes/hotspot/jvm.h"

enum blob_kind {
    BLOB_COMPILED,
    BLOB_NATIVE_WRAPPER, /* what compiled code calls in place of a native method */
    BLOB_INTERPRETER,
    BLOB_ADAPTER, /* moves the arguments between an interpreted and a compiled method */
    BLOB_DEOPTIMIZER,
    BLOB_UNCOMMON_TRAP, /* the deoptimizer that C2's code calls where a check has failed */
    BLOB_CONTINUATIONS, /* the stubs of virtual threads */
    BLOB_INTRINSICS,
    BLOB_DISPATCH, /* the stubs of virtual and interface calls */
    BLOB_CALLED_BY_NATIVE,
    BLOB_SCRATCH, /* a compiler's work area, whose code never runs */
    BLOB_OTHER_STUB,
};

enum {
    MAX_BLOB_NAME = 64
};

struct blob {
    uint64_t address;
    uint64_t identity; /* see blob_identity() */
    enum blob_kind kind;
    uint32_t frame_size; /* in bytes, with the return address; 0 if it has none or varies */
    uint64_t code_start;
    uint64_t body_start; /* in a method, where its prologue has made the frame */
    uint64_t code_end;
};

/* False if the address is not in the code of a blob that can run. */
bool blob_find(const struct jvm *jvm, uint64_t address, struct blob *blob);
/* A number that changes when the blob is freed or replaced. It is 0 for a freed or unreadable one.
 */
uint64_t blob_identity(const struct jvm *jvm, const struct blob *blob);
/* Leaves `name` empty if it cannot be read. */
void blob_name(const struct jvm *jvm, const struct blob *blob, char name[MAX_BLOB_NAME]);
/* For a field that is a pointer up to Java 21, and later an offset from the blob. */
uint64_t blob_address_field(const struct jvm *jvm, const struct blob *blob, enum jvm_field field);

static inline bool blob_is_method(const struct blob *blob) {
    return blob->kind <= BLOB_NATIVE_WRAPPER;
}

static inline bool blob_holds(const struct blob *blob, uint64_t address) {
    return address >= blob->code_start && address < blob->code_end;
}
