#include "collect/runtimes/hotspot/layout.h"

#include "format/support/text.h"

#include <elf.h>
#include <stdio.h>

enum {
    MAX_TABLE_ENTRIES = 4096,
    MAX_NAME = 64,
    MAX_OFFSET = 4096,
};

#define CURE                                                                                       \
    "; Java 17 and later can name their code with -XX:+UnlockDiagnosticVMOptions "                 \
    "-XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer"

struct field_name {
    uint8_t field;
    uint8_t since; /* the versions that have the field under this name; 0 for no limit */
    uint8_t until;
    const char *name; /* of a class for its size, and otherwise CLASS::FIELD */
};

/* The rows of static fields come first, in the order of enum jvm_field. */
static const struct field_name field_names[] = {
    {STATIC_VERSION, 0, 0, "Abstract_VM_Version::_vm_major_version"},
    {STATIC_CODE_HEAPS, 0, 0, "CodeCache::_heaps"},
    {STATIC_CODE_START, 0, 0, "CodeCache::_low_bound"},
    {STATIC_CODE_END, 0, 0, "CodeCache::_high_bound"},
    {STATIC_INTERPRETER, 0, 0, "AbstractInterpreter::_code"},
    {STATIC_CALL_STUB_RETURN, 0, 0, "StubRoutines::_call_stub_return_address"},
    {STATIC_FLAGS, 0, 0, "JVMFlag::flags"},
    {STATIC_FLAG_COUNT, 0, 0, "JVMFlag::numFlags"},
    {STATIC_COUNTERS, 0, 0, "PerfMemory::_prologue"},
    {STATIC_JAVA_HEAP, 0, 0, "Universe::_collectedHeap"},
    {STATIC_CAN_REDEFINE, 0, 0, "JvmtiExport::_can_hotswap_or_post_breakpoint"},
    {SIZE_HEAP_BLOCK, 0, 0, "HeapBlock"},
    {SIZE_CONST_METHOD, 0, 0, "ConstMethod"},
    {SIZE_CONSTANT_POOL, 0, 0, "ConstantPool"},
    {SIZE_PC_DESC, 0, 0, "PcDesc"},
    {SIZE_FLAG, 0, 0, "JVMFlag"},
    {LIST_LENGTH, 0, 11, "GenericGrowableArray::_len"},
    {LIST_LENGTH, 17, 0, "GrowableArrayBase::_len"},
    {LIST_ITEMS, 0, 0, "GrowableArray<int>::_data"},
    {BYTE_ARRAY_ITEMS, 0, 0, "Array<u1>::_data"},
    {FLAG_NAME, 0, 0, "JVMFlag::_name"},
    {FLAG_ADDRESS, 0, 0, "JVMFlag::_addr"},
    {COUNTERS_FIRST, 0, 0, "PerfDataPrologue::entry_offset"},
    {COUNTERS_COUNT, 0, 0, "PerfDataPrologue::num_entries"},
    {COUNTER_SIZE, 0, 0, "PerfDataEntry::entry_length"},
    {COUNTER_NAME, 0, 0, "PerfDataEntry::name_offset"},
    {COUNTER_VALUE, 0, 0, "PerfDataEntry::data_offset"},
    {JAVA_HEAP_COLLECTIONS, 0, 0, "CollectedHeap::_total_collections"},
    {CODE_HEAP_MEMORY, 0, 0, "CodeHeap::_memory"},
    {CODE_HEAP_SEGMENT_MAP, 0, 0, "CodeHeap::_segmap"},
    {CODE_HEAP_SEGMENT_SHIFT, 0, 0, "CodeHeap::_log2_segment_size"},
    {SPACE_START, 0, 0, "VirtualSpace::_low_boundary"},
    {SPACE_END, 0, 0, "VirtualSpace::_high_boundary"},
    {HEAP_BLOCK_IS_USED, 0, 0, "HeapBlock::Header::_used"},
    {BLOB_NAME, 0, 0, "CodeBlob::_name"},
    {BLOB_SIZE, 0, 0, "CodeBlob::_size"},
    {BLOB_FRAME_SIZE, 0, 0, "CodeBlob::_frame_size"},
    {BLOB_FRAME_COMPLETE, 0, 0, "CodeBlob::_frame_complete_offset"},
    {BLOB_CODE_START, 0, 21, "CodeBlob::_code_begin"},
    {BLOB_CODE_START, 25, 0, "CodeBlob::_code_offset"},
    {BLOB_CODE_END, 0, 21, "CodeBlob::_code_end"},
    {BLOB_CODE_END, 25, 0, "CodeBlob::_data_offset"},
    {NMETHOD_COMPILE_ID, 0, 0, "nmethod::_compile_id"},
    {NMETHOD_METHOD, 0, 21, "CompiledMethod::_method"},
    {NMETHOD_METHOD, 25, 0, "nmethod::_method"},
    {NMETHOD_SWEEP_MARK, 0, 17, "nmethod::_stack_traversal_mark"},
    {NMETHOD_STUBS, 0, 0, "nmethod::_stub_offset"},
    {NMETHOD_DEOPT_HANDLER, 0, 21, "CompiledMethod::_deopt_handler_begin"},
    {NMETHOD_DEOPT_HANDLER, 25, 0, "nmethod::_deopt_handler_offset"},
    {NMETHOD_DEOPT_MH_HANDLER, 0, 21, "CompiledMethod::_deopt_mh_handler_begin"},
    {NMETHOD_DEOPT_MH_HANDLER, 25, 0, "nmethod::_deopt_mh_handler_offset"},
    {NMETHOD_ORIGINAL_PC, 0, 0, "nmethod::_orig_pc_offset"},
    {NMETHOD_PC_DESCS, 0, 0, "nmethod::_scopes_pcs_offset"},
    {NMETHOD_PC_DESCS_END, 0, 21, "nmethod::_dependencies_offset"},
    {NMETHOD_SCOPES, 0, 21, "CompiledMethod::_scopes_data_begin"},
    {NMETHOD_SCOPES, 25, 0, "nmethod::_scopes_data_offset"},
    {NMETHOD_METADATA, 0, 21, "nmethod::_metadata_offset"},
    {NMETHOD_METADATA, 25, 0, "CodeBlob::_relocation_size"}, /* it follows the relocations */
    {NMETHOD_IMMUTABLE_DATA, 25, 0, "nmethod::_immutable_data"},
    {NMETHOD_MUTABLE_DATA, 25, 0, "CodeBlob::_mutable_data"},
    {PC_DESC_OFFSET, 0, 0, "PcDesc::_pc_offset"},
    {PC_DESC_SCOPE, 0, 0, "PcDesc::_scope_decode_offset"},
    {METHOD_CONST_METHOD, 0, 0, "Method::_constMethod"},
    {CONST_METHOD_POOL, 0, 0, "ConstMethod::_constants"},
    {CONST_METHOD_SIZE, 0, 0, "ConstMethod::_constMethod_size"},
    {CONST_METHOD_FLAGS, 0, 17, "ConstMethod::_flags"},
    {CONST_METHOD_FLAGS, 21, 0, "ConstMethod::_flags._flags"},
    {CONST_METHOD_CODE_SIZE, 0, 0, "ConstMethod::_code_size"},
    {CONST_METHOD_NAME, 0, 0, "ConstMethod::_name_index"},
    {CONST_METHOD_SIGNATURE, 0, 0, "ConstMethod::_signature_index"},
    {POOL_TAGS, 0, 0, "ConstantPool::_tags"},
    {POOL_LENGTH, 0, 0, "ConstantPool::_length"},
    {POOL_CLASS, 0, 0, "ConstantPool::_pool_holder"},
    {SOURCE_FILE_INDEX, 0, 11, "InstanceKlass::_source_file_name_index"},
    {SOURCE_FILE_INDEX, 17, 0, "ConstantPool::_source_file_name_index"},
    {CLASS_NAME, 0, 0, "Klass::_name"},
    {CLASS_LOADER, 0, 0, "Klass::_class_loader_data"},
    {CLASS_SUPER, 0, 0, "Klass::_super"},
    {LOADER_NEXT, 0, 0, "ClassLoaderData::_next"},
    {SYMBOL_LENGTH, 0, 0, "Symbol::_length"},
    {SYMBOL_TEXT, 0, 0, "Symbol::_body"},
    {QUEUE_START, 0, 0, "StubQueue::_stub_buffer"},
    {QUEUE_USED, 0, 0, "StubQueue::_queue_end"},
    {CODELET_SIZE, 0, 0, "InterpreterCodelet::_size"},
    {CODELET_DESCRIPTION, 0, 0, "InterpreterCodelet::_description"},
    {CALL_WRAPPER_ANCHOR, 0, 0, "JavaCallWrapper::_anchor"},
    {ANCHOR_SP, 0, 0, "JavaFrameAnchor::_last_Java_sp"},
};

/* What the tables hold for each row of field_names. */
struct found_fields {
    bool is_found[COUNT_OF(field_names)];
    uint64_t values[COUNT_OF(field_names)];
};

static void note_field(struct found_fields *found, const char *name, uint64_t value) {
    for (size_t i = 0; i < COUNT_OF(field_names); i++)
        if (*field_names[i].name == *name && !strcmp(field_names[i].name, name)) {
            found->is_found[i] = true;
            found->values[i] = value;
        }
}

/* The value of the exported variable gHotSpotVM`name`. */
static uint64_t exported(const struct runtime_image *image, struct target_memory *memory,
                         const char *name) {
    char symbol[MAX_NAME];
    (void)snprintf(symbol, sizeof symbol, "gHotSpotVM%s", name);
    return target_pointer(memory, runtime_image_address(image, symbol));
}

static void read_structs(const struct runtime_image *image, struct target_memory *memory,
                         struct found_fields *found, struct jvm_layout *layout) {
    uint64_t entry = exported(image, memory, "Structs");
    uint64_t stride = exported(image, memory, "StructEntryArrayStride");
    uint64_t class_at = exported(image, memory, "StructEntryTypeNameOffset");
    uint64_t field_at = exported(image, memory, "StructEntryFieldNameOffset");
    uint64_t is_static_at = exported(image, memory, "StructEntryIsStaticOffset");
    uint64_t offset_at = exported(image, memory, "StructEntryOffsetOffset");
    uint64_t address_at = exported(image, memory, "StructEntryAddressOffset");
    for (unsigned i = 0; i < MAX_TABLE_ENTRIES; i++, entry += stride) {
        uint64_t class_name = target_pointer(memory, entry + class_at);
        uint64_t field_name = target_pointer(memory, entry + field_at);
        char name[2 * MAX_NAME + 2];
        if (!class_name)
            return;
        if (!target_string(memory, class_name, name, MAX_NAME))
            continue;
        char *field = stpcpy(name + strlen(name), "::");
        if (!target_string(memory, field_name, field, MAX_NAME))
            continue;
        bool is_static = target_number(memory, entry + is_static_at, 4);
        uint64_t value = target_pointer(memory, entry + (is_static ? address_at : offset_at));
        note_field(found, name, value);
        if (text_starts_with(name, "StubRoutines::_") && layout->intrinsic_count < MAX_INTRINSICS)
            layout->intrinsics[layout->intrinsic_count++] =
                (struct intrinsic_field){field_name, value};
    }
}

static void read_types(const struct runtime_image *image, struct target_memory *memory,
                       struct found_fields *found) {
    uint64_t entry = exported(image, memory, "Types");
    uint64_t stride = exported(image, memory, "TypeEntryArrayStride");
    uint64_t name_at = exported(image, memory, "TypeEntryTypeNameOffset");
    uint64_t size_at = exported(image, memory, "TypeEntrySizeOffset");
    for (unsigned i = 0; i < MAX_TABLE_ENTRIES; i++, entry += stride) {
        uint64_t address = target_pointer(memory, entry + name_at);
        char name[MAX_NAME];
        if (!address)
            return;
        if (target_string(memory, address, name, sizeof name))
            note_field(found, name, target_pointer(memory, entry + size_at));
    }
}

/* Gives the name of a field that the layout's version must have and lacks, or NULL. */
static const char *take_fields(const struct found_fields *found, struct jvm_layout *layout) {
    for (size_t i = 0; i < COUNT_OF(field_names); i++) {
        const struct field_name *row = &field_names[i];
        if (layout->version < row->since || (row->until && layout->version > row->until))
            continue;
        if (!found->is_found[i] || (row->field >= SIZE_HEAP_BLOCK && found->values[i] > MAX_OFFSET))
            return row->name;
        layout->fields[row->field] = found->values[i];
    }
    return NULL;
}

enum attach_outcome jvm_layout_read(const struct runtime_image *image, struct target_memory *memory,
                                    struct jvm_layout *layout, char problem[RUNTIME_PROBLEM_SIZE]) {
    if (image->architecture->elf_machine != EM_X86_64) {
        (void)snprintf(problem, RUNTIME_PROBLEM_SIZE, "Java is read only on x86-64" CURE);
        return ATTACH_REFUSED;
    }
    struct found_fields found = {0};
    read_structs(image, memory, &found, layout);
    read_types(image, memory, &found);
    /* The library's constructors fill the tables, and the JVM sets its version as it starts. */
    layout->version = (unsigned)target_number(memory, found.values[STATIC_VERSION], 4);
    if (!layout->version)
        return ATTACH_LATER;
    /* Java 8 has no segments in its code cache, and gives the version of HotSpot itself: 25. */
    if (layout->version == 25 && !found.is_found[STATIC_CODE_HEAPS])
        layout->version = 8;
    if (layout->version != 11 && layout->version != 17 && layout->version != 21 &&
        layout->version != 25) {
        (void)snprintf(problem, RUNTIME_PROBLEM_SIZE,
                       "this is Java %u, and only 11, 17, 21 and 25 are read" CURE,
                       layout->version);
        return ATTACH_REFUSED;
    }
    const char *missing = take_fields(&found, layout);
    if (!missing)
        return ATTACH_DONE;
    (void)snprintf(problem, RUNTIME_PROBLEM_SIZE,
                   "this JVM does not describe %s as OpenJDK %u does" CURE, missing,
                   layout->version);
    return ATTACH_REFUSED;
}

bool jvm_layout_flag(const struct jvm_layout *layout, struct target_memory *memory,
                     const char *name) {
    const uint64_t *fields = layout->fields;
    uint64_t flag = target_pointer(memory, fields[STATIC_FLAGS]);
    uint64_t count = target_pointer(memory, fields[STATIC_FLAG_COUNT]);
    for (unsigned i = 0; i < count && i < MAX_TABLE_ENTRIES; i++, flag += fields[SIZE_FLAG]) {
        char found[MAX_NAME];
        if (target_string(memory, target_pointer(memory, flag + fields[FLAG_NAME]), found,
                          sizeof found) &&
            !strcmp(found, name))
            return target_number(memory, target_pointer(memory, flag + fields[FLAG_ADDRESS]), 1);
    }
    return false;
}
