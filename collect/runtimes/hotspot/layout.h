/* Where one JVM keeps what the reader needs. libjvm.so describes its own C++ classes in the tables
 * gHotSpotVMStructs and gHotSpotVMTypes, which are meant for debuggers. */
#pragma once

#include "collect/runtimes/reader/runtime.h"

/* layout.c gives HotSpot's name for each. */
enum jvm_field {
    /* The addresses of static fields. */
    STATIC_VERSION,
    STATIC_CODE_HEAPS,
    STATIC_CODE_START,
    STATIC_CODE_END,
    STATIC_INTERPRETER,
    STATIC_CALL_STUB_RETURN,
    STATIC_FLAGS,
    STATIC_FLAG_COUNT,
    STATIC_COUNTERS,
    STATIC_JAVA_HEAP,
    STATIC_CAN_REDEFINE,
    /* The sizes of classes. */
    SIZE_HEAP_BLOCK,
    SIZE_CONST_METHOD,
    SIZE_CONSTANT_POOL,
    SIZE_PC_DESC,
    SIZE_FLAG,
    /* The offsets of fields. */
    LIST_LENGTH,
    LIST_ITEMS,
    BYTE_ARRAY_ITEMS,
    FLAG_NAME,
    FLAG_ADDRESS,
    COUNTERS_FIRST,
    COUNTERS_COUNT,
    COUNTER_SIZE,
    COUNTER_NAME,
    COUNTER_VALUE,
    JAVA_HEAP_COLLECTIONS,
    CODE_HEAP_MEMORY,
    CODE_HEAP_SEGMENT_MAP,
    CODE_HEAP_SEGMENT_SHIFT,
    SPACE_START,
    SPACE_END,
    HEAP_BLOCK_IS_USED,
    BLOB_NAME,
    BLOB_SIZE,
    BLOB_FRAME_SIZE,
    BLOB_FRAME_COMPLETE,
    BLOB_CODE_START,
    BLOB_CODE_END,
    NMETHOD_COMPILE_ID,
    NMETHOD_METHOD,
    NMETHOD_SWEEP_MARK,
    NMETHOD_STUBS,
    NMETHOD_DEOPT_HANDLER,
    NMETHOD_DEOPT_MH_HANDLER,
    NMETHOD_ORIGINAL_PC,
    NMETHOD_PC_DESCS,
    NMETHOD_PC_DESCS_END,
    NMETHOD_SCOPES,
    NMETHOD_METADATA,
    NMETHOD_IMMUTABLE_DATA,
    NMETHOD_MUTABLE_DATA,
    PC_DESC_OFFSET,
    PC_DESC_SCOPE,
    METHOD_CONST_METHOD,
    CONST_METHOD_POOL,
    CONST_METHOD_SIZE,
    CONST_METHOD_FLAGS,
    CONST_METHOD_CODE_SIZE,
    CONST_METHOD_NAME,
    CONST_METHOD_SIGNATURE,
    POOL_TAGS,
    POOL_LENGTH,
    POOL_CLASS,
    SOURCE_FILE_INDEX, /* in the class up to Java 11, and later in its constant pool */
    CLASS_NAME,
    CLASS_LOADER,
    CLASS_SUPER,
    LOADER_NEXT,
    SYMBOL_LENGTH,
    SYMBOL_TEXT,
    QUEUE_START,
    QUEUE_USED,
    CODELET_SIZE,
    CODELET_DESCRIPTION,
    CALL_WRAPPER_ANCHOR,
    ANCHOR_SP,
    JVM_FIELD_COUNT
};

enum {
    MAX_INTRINSICS = 128
};

/* A static field of StubRoutines, which holds the address of a stub once that is generated. */
struct intrinsic_field {
    uint64_t name; /* the address of the field's name */
    uint64_t address;
};

struct jvm_layout {
    unsigned version; /* 11, 17, 21 or 25 */
    uint64_t fields[JVM_FIELD_COUNT];
    struct intrinsic_field intrinsics[MAX_INTRINSICS]; /* Java 25 lists none */
    size_t intrinsic_count;
};

enum attach_outcome jvm_layout_read(const struct runtime_image *image, struct target_memory *memory,
                                    struct jvm_layout *layout, char problem[RUNTIME_PROBLEM_SIZE]);
/* The value of a boolean -XX option; false if the JVM has no such option. */
bool jvm_layout_flag(const struct jvm_layout *layout, struct target_memory *memory,
                     const char *name);
