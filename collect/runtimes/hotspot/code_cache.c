#include "collect/runtimes/hotspot/code_cache.h"

#include "format/support/text.h"

enum {
    MAX_CODE_HEAPS = 8,
    /* Blocks that were merged can leave a short hop at each of their old starts. */
    MAX_SEGMENT_HOPS = 4096,
    FREE_SEGMENT = 0xff,
    MAX_FRAME_WORDS = 1 << 17,
    MAX_BLOB_SIZE = 1 << 24,
};

/* The beginnings of the blobs' names. The first that matches counts. */
static const struct {
    const char *prefix;
    enum blob_kind kind;
} blob_kinds[] = {
    {"nmethod", BLOB_COMPILED},
    {"native nmethod", BLOB_NATIVE_WRAPPER},
    {"Interpreter", BLOB_INTERPRETER},
    {"I2C/C2I", BLOB_ADAPTER},
    {"DeoptimizationBlob", BLOB_DEOPTIMIZER},
    {"UncommonTrapBlob", BLOB_UNCOMMON_TRAP},
    {"StubRoutines (cont", BLOB_CONTINUATIONS},
    {"StubRoutines", BLOB_INTRINSICS},
    {"UpcallStub", BLOB_CALLED_BY_NATIVE},
    {"upcall_stub", BLOB_CALLED_BY_NATIVE},
    {"jni_fast_Get", BLOB_CALLED_BY_NATIVE},
    {"C1 temporary", BLOB_SCRATCH},
    {"Compile::", BLOB_SCRATCH},
    {"vtable chunks", BLOB_DISPATCH},
    {"InlineCacheBuffer", BLOB_DISPATCH},
};

/* A code heap is divided into segments, and a map has a byte for each: 0 where a block begins, and
 * otherwise a number of segments to go back. Gives the block's address, or 0. */
static uint64_t find_block(const struct jvm *jvm, uint64_t heap, uint64_t address) {
    uint64_t space = heap + jvm_offset(jvm, CODE_HEAP_MEMORY);
    uint64_t start = jvm_pointer(jvm, space, SPACE_START);
    if (address < start || address >= jvm_pointer(jvm, space, SPACE_END))
        return 0;
    uint64_t map = jvm_pointer(jvm, heap + jvm_offset(jvm, CODE_HEAP_SEGMENT_MAP), SPACE_START);
    uint64_t shift = jvm_number(jvm, heap, CODE_HEAP_SEGMENT_SHIFT, 4) & 63;
    uint64_t segment = (address - start) >> shift;
    for (unsigned hops = 0; hops < MAX_SEGMENT_HOPS; hops++) {
        uint8_t back = 0;
        if (!target_read(jvm->memory, map + segment, &back, 1) || back == FREE_SEGMENT ||
            back > segment)
            return 0;
        if (!back)
            return start + (segment << shift);
        segment -= back;
    }
    return 0;
}

uint64_t blob_address_field(const struct jvm *jvm, const struct blob *blob, enum jvm_field field) {
    return jvm->layout.version >= 25 ? blob->address + jvm_number(jvm, blob->address, field, 4)
                                     : jvm_pointer(jvm, blob->address, field);
}

void blob_name(const struct jvm *jvm, const struct blob *blob, char name[MAX_BLOB_NAME]) {
    if (!target_string(jvm->memory, jvm_pointer(jvm, blob->address, BLOB_NAME), name,
                       MAX_BLOB_NAME))
        name[0] = 0;
}

/* A freed blob keeps its contents, so the block's flag has to be read too. */
uint64_t blob_identity(const struct jvm *jvm, const struct blob *blob) {
    uint64_t at = blob->address;
    if (!jvm_number(jvm, at - jvm_offset(jvm, SIZE_HEAP_BLOCK), HEAP_BLOCK_IS_USED, 1))
        return 0;
    uint64_t hash = map_hash(jvm_pointer(jvm, at, BLOB_NAME), jvm_number(jvm, at, BLOB_SIZE, 4));
    if (blob_is_method(blob))
        hash = map_hash(hash + jvm_number(jvm, at, NMETHOD_COMPILE_ID, 4),
                        jvm_pointer(jvm, at, NMETHOD_METHOD));
    return hash | 1;
}

static bool read_blob(const struct jvm *jvm, uint64_t block, struct blob *blob) {
    *blob = (struct blob){block + jvm_offset(jvm, SIZE_HEAP_BLOCK), .kind = BLOB_OTHER_STUB};
    char name[MAX_BLOB_NAME];
    blob_name(jvm, blob, name);
    for (size_t i = COUNT_OF(blob_kinds); i--;)
        if (text_starts_with(name, blob_kinds[i].prefix))
            blob->kind = blob_kinds[i].kind;
    uint64_t frame_words = jvm_number(jvm, blob->address, BLOB_FRAME_SIZE, 4);
    blob->frame_size = frame_words < MAX_FRAME_WORDS ? 8 * (uint32_t)frame_words : 0;
    blob->code_start = blob_address_field(jvm, blob, BLOB_CODE_START);
    blob->body_start = blob->code_start + jvm_number(jvm, blob->address, BLOB_FRAME_COMPLETE, 2);
    blob->code_end = blob_address_field(jvm, blob, BLOB_CODE_END);
    blob->identity = blob_identity(jvm, blob);
    return blob->identity && name[0] && blob->kind != BLOB_SCRATCH &&
           blob->code_start > blob->address && blob->code_end - blob->address < MAX_BLOB_SIZE;
}

bool blob_find(const struct jvm *jvm, uint64_t address, struct blob *blob) {
    uint64_t list = jvm_pointer(jvm, 0, STATIC_CODE_HEAPS);
    uint64_t heaps = jvm_pointer(jvm, list, LIST_ITEMS);
    uint64_t count = jvm_number(jvm, list, LIST_LENGTH, 4);
    for (uint64_t i = 0; i < count && i < MAX_CODE_HEAPS; i++) {
        uint64_t block = find_block(jvm, target_pointer(jvm->memory, heaps + 8 * i), address);
        if (block)
            return read_blob(jvm, block, blob) && blob_holds(blob, address);
    }
    return false;
}
