#include "collect/runtimes/hotspot/scopes.h"

enum {
    MAX_PC_DESCS = 1 << 17,
    /* Five numbers: the outer scope, the method, the bytecode, and the offsets of the lists of
     * locals and of operands. */
    SCOPE_HEAD_SIZE = 25,
};

/* From Java 25 on, the tables of an nmethod are not in its blob. */
static uint64_t table_address(const struct jvm *jvm, const struct blob *blob, enum jvm_field area,
                              enum jvm_field offset) {
    uint64_t base =
        jvm->layout.version >= 25 ? jvm_pointer(jvm, blob->address, area) : blob->address;
    return base + jvm_number(jvm, blob->address, offset, 4);
}

static uint64_t scopes_address(const struct jvm *jvm, const struct blob *blob) {
    return jvm->layout.version >= 25
               ? table_address(jvm, blob, NMETHOD_IMMUTABLE_DATA, NMETHOD_SCOPES)
               : jvm_pointer(jvm, blob->address, NMETHOD_SCOPES);
}

struct pc_desc_table pc_descs_of(const struct jvm *jvm, const struct blob *blob) {
    uint64_t start = table_address(jvm, blob, NMETHOD_IMMUTABLE_DATA, NMETHOD_PC_DESCS);
    uint64_t end = table_address(jvm, blob, NMETHOD_IMMUTABLE_DATA,
                                 jvm->layout.version >= 25 ? NMETHOD_SCOPES : NMETHOD_PC_DESCS_END);
    uint64_t size = jvm_offset(jvm, SIZE_PC_DESC);
    uint64_t count = size && blob->kind == BLOB_COMPILED ? (end - start) / size : 0;
    return (struct pc_desc_table){start, count <= MAX_PC_DESCS ? count : 0, blob->code_start};
}

struct pc_desc pc_desc_read(const struct jvm *jvm, const struct pc_desc_table *table,
                            size_t index) {
    uint64_t entry = table->address + index * jvm_offset(jvm, SIZE_PC_DESC);
    return (struct pc_desc){table->code_start +
                                sign_extend(jvm_number(jvm, entry, PC_DESC_OFFSET, 4), 32),
                            (uint32_t)jvm_number(jvm, entry, PC_DESC_SCOPE, 4)};
}

struct pc_desc pc_desc_from(const struct jvm *jvm, const struct blob *blob, uint64_t pc) {
    struct pc_desc_table table = pc_descs_of(jvm, blob);
    size_t low = 0;
    for (size_t high = table.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (pc_desc_read(jvm, &table, middle).pc < pc)
            low = middle + 1;
        else
            high = middle;
    }
    return low < table.count ? pc_desc_read(jvm, &table, low) : (struct pc_desc){0};
}

uint32_t scope_at(const struct jvm *jvm, const struct blob *blob, uint64_t pc) {
    struct pc_desc desc = pc_desc_from(jvm, blob, pc);
    return desc.pc == pc ? desc.scope : 0;
}

bool scope_has_values(const struct jvm *jvm, const struct blob *blob, uint32_t scope) {
    uint8_t head[SCOPE_HEAD_SIZE];
    if (!scope || !target_read(jvm->memory, scopes_address(jvm, blob) + scope, head, sizeof head))
        return false;
    struct cursor cursor = cursor_over((struct bytes){head, sizeof head});
    for (unsigned skipped = 0; skipped < 3; skipped++)
        (void)jvm_compressed_number(jvm, &cursor);
    uint32_t locals = jvm_compressed_number(jvm, &cursor);
    return locals || jvm_compressed_number(jvm, &cursor);
}

void scope_chain_read(const struct jvm *jvm, const struct blob *blob, uint32_t scope,
                      struct scope_chain *chain) {
    uint64_t scopes = scopes_address(jvm, blob);
    uint64_t metadata = table_address(jvm, blob, NMETHOD_MUTABLE_DATA, NMETHOD_METADATA);
    size_t first = MAX_INLINED;
    chain->count = 0;
    while (scope) {
        uint8_t head[SCOPE_HEAD_SIZE];
        if (!first || !target_read(jvm->memory, scopes + scope, head, sizeof head))
            return;
        struct cursor cursor = cursor_over((struct bytes){head, sizeof head});
        scope = jvm_compressed_number(jvm, &cursor);
        /* Both are stored plus one. */
        uint64_t method = jvm_compressed_number(jvm, &cursor) - 1;
        chain->scopes[--first].method = target_pointer(jvm->memory, metadata + 8 * method);
        chain->scopes[first].bytecode = (int32_t)(jvm_compressed_number(jvm, &cursor) - 1);
    }
    if (first == MAX_INLINED ||
        chain->scopes[first].method != jvm_pointer(jvm, blob->address, NMETHOD_METHOD))
        return;
    chain->count = MAX_INLINED - first;
    memmove(chain->scopes, chain->scopes + first, chain->count * sizeof *chain->scopes);
}

size_t scope_chain_shared(const struct scope_chain *chain, const struct scope_chain *other) {
    size_t shared = 1; /* both begin with the compiled method */
    while (shared < chain->count && shared < other->count &&
           chain->scopes[shared - 1].bytecode == other->scopes[shared - 1].bytecode &&
           chain->scopes[shared].method == other->scopes[shared].method)
        shared++;
    return shared < chain->count ? shared : chain->count;
}

bool scope_chain_precedes(const struct scope_chain *chain, const struct scope_chain *other) {
    size_t shared = other->count ? scope_chain_shared(chain, other) : 0;
    return shared && chain->scopes[shared - 1].bytecode < other->scopes[shared - 1].bytecode;
}
