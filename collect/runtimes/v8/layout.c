#include "collect/runtimes/v8/layout.h"

#include "format/support/text.h"

#include <elf.h>
#include <sys/param.h>

#define DEBUG_PREFIX "v8dbg_"
#define VERSION_PREFIX "_ZN2v88internal7Version6m"
#define BYTECODE_SIZES "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"
#define MARK_COMPACT "_ZN2v88internal4Heap11MarkCompactEv"
#define BUILTINS "v8_Default_embedded_blob_code_"
#define BUILTINS_GETTER "_ZN2v88internal23DefaultEmbeddedBlobCodeEv"
#define CURE "Start node with --perf-basic-prof --interpreted-frames-native-stack to name its code."

const char *const v8_symbol_prefixes[] = {
    DEBUG_PREFIX, VERSION_PREFIX, BYTECODE_SIZES, MARK_COMPACT, BUILTINS, BUILTINS_GETTER, NULL};

/* Node 20, 22, 24, 25 and 26. The offsets in the isolate are the operands of the builtins JSEntry
 * and RecordWrite, plus the 128 by which r13 points into it. */
// clang-format off
static const struct v8_version versions[] = {
    /*      page       heap isolate                            Code                   tables */
    {11, 3, 16, false, 80,  0x180, 0x188, 0x0e8, 0x0f0, false, 16, 16, 24, 48, 56, 3, 32, 1, false},
    {12, 4, 24, false, 24,  0x110, 0x198, 0x0f0, 0x0f8, false, 32,  8, 16, 48, 52, 3, 24, 1, false},
    {13, 6, 64, true,  24,  0x140, 0x1c8, 0x128, 0x120, true,  32,  8, 16, 52, 56, 3, 24, 1, true},
    {14, 1, 64, true,  24,  0x148, 0x1d0, 0x130, 0x128, true,  32,  8, 16, 52, 56, 3, 24, 2, true},
    {14, 6, 64, true,   8,  0x148, 0x1d0, 0x130, 0x128, true,  32,  8, 16, 52, 56, 4, 24, 2, true},
};
// clang-format on

/* A name is the start of a symbol's, without the common prefix. The rest is a C++ type. */
struct constant {
    const char *name;
    int32_t value;
};

static const struct constant expected[] = {
    {"TaggedSize", V8_WORD},
    {"SmiShiftSize", 31},
    {"off_fp_context_or_frame_type", V8_FRAME_MARKER},
    {"off_fp_function", V8_FRAME_FUNCTION},
    {"off_fp_bytecode_array", V8_FRAME_BYTECODE},
    {"off_fp_bytecode_offset", V8_FRAME_BYTECODE_OFFSET},
    {"class_Map__instance_type__", V8_MAP_TYPE},
    {"class_FixedArrayBase__length__", V8_ARRAY_LENGTH},
    {"class_FixedArray__data__", V8_ARRAY_DATA},
    {"class_String__length__", V8_STRING_LENGTH},
    {"class_SeqOneByteString__chars__", V8_STRING_FIRST},
    {"class_ConsString__second__", V8_STRING_SECOND},
    {"FirstNonstringType", V8_FIRST_NONSTRING_TYPE},
    {"ConsStringTag", V8_STRING_CONS},
    {"ExternalStringTag", V8_STRING_EXTERNAL},
    {"SlicedStringTag", V8_STRING_SLICED},
    {"ThinStringTag", V8_STRING_THIN},
    {"OneByteStringTag", V8_STRING_ONE_BYTE},
    {"class_Script__source__", V8_SCRIPT_SOURCE},
    {"class_Script__name__", V8_SCRIPT_NAME},
    {"class_Script__line_ends__", V8_SCRIPT_LINE_ENDS},
    {"CodeKindFieldMask", V8_CODE_KIND_MASK},
};

#define AT(field) offsetof(struct v8_layout, field)

/* Each value is the offset of the field that the symbol fills. */
static const struct constant fields[] = {
    {"type_BytecodeArray__", AT(bytecode_type)},
    {"type_ByteArray__", AT(positions_type)},
    {"type_Code__", AT(code_type)},
    {"type_DebugInfo__", AT(debug_info_type)},
    {"type_InterpreterData__", AT(interpreter_data_type)},
    {"type_ScopeInfo__", AT(scope_type)},
    {"type_Script__", AT(script_type)},
    {"type_SharedFunctionInfo__", AT(shared_type)},
    {"frametype_EntryFrame", AT(entry_frame)},
    {"frametype_ConstructEntryFrame", AT(construct_entry_frame)},
    {"frametype_IrregexpFrame", AT(regexp_frame)},
    {"frametype_WasmFrame", AT(wasm_frame)},
    {"CodeKindBaseline", AT(baseline_kind)},
    {"class_JSFunction__shared__", AT(function_shared)},
    {"class_SharedFunctionInfo__name_or_scope_info__", AT(shared_name)},
    {"class_SharedFunctionInfo__script", AT(shared_script)},
    {"scopeinfo_idx_first_vars", AT(scope_variables)},
    {"class_BytecodeArray__data__", AT(bytecode_data)},
    {"DeoptimizationDataLiteralArrayIndex", AT(literals_index)},
    {"DeoptimizationDataInliningPositionsIndex", AT(inlining_index)},
};

/* Reads the first symbol in sorted order that fits, which is the shortest. */
static bool read_constant(const struct runtime_image *image, struct target_memory *memory,
                          const char *name, int32_t *value) {
    for (size_t i = 0; i < image->symbol_count; i++) {
        const struct runtime_symbol *symbol = &image->symbols[i];
        if (text_starts_with(symbol->name, DEBUG_PREFIX) &&
            text_starts_with(symbol->name + strlen(DEBUG_PREFIX), name))
            return target_read(memory, symbol->address + image->bias, value, sizeof *value);
    }
    return false;
}

/* Returns the name of the first constant that is missing or unexpected, or NULL. */
static const char *read_constants(const struct runtime_image *image, struct target_memory *memory,
                                  struct v8_layout *layout) {
    int32_t value = 0;
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        if (!read_constant(image, memory, expected[i].name, &value) || value != expected[i].value)
            return expected[i].name;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (!read_constant(image, memory, fields[i].name, &value) || value <= 0 ||
            value > UINT16_MAX)
            return fields[i].name;
        memcpy((char *)layout + fields[i].value, &value, sizeof value);
    }
    (void)read_constant(image, memory, "type_SharedFunctionInfoWrapper__", &layout->wrapper_type);
    (void)read_constant(image, memory, "type_TrustedByteArray__", &layout->positions_type);
    return NULL;
}

static void read_bytecode_sizes(const struct runtime_image *image, struct target_memory *memory,
                                struct v8_layout *layout) {
    const struct runtime_symbol *table = runtime_image_symbol(image, BYTECODE_SIZES);
    if (table && table->size <= sizeof layout->bytecode_sizes &&
        target_read(memory, table->address + image->bias, layout->bytecode_sizes, table->size))
        layout->bytecode_count = table->size / 3;
}

/* If `code` begins with this opcode and the operand [register + disp32], returns the length of
 * these. Otherwise returns 0. */
static size_t match_field_operand(const uint8_t *code, uint8_t opcode, uint32_t *displacement) {
    if (code[0] != opcode || (code[1] & 0xf8) != 0x80)
        return 0;
    size_t at = code[1] == 0x84 ? 3 : 2; /* r12 takes one more byte */
    *displacement = (uint32_t)bytes_load(code + at, sizeof *displacement);
    return at + sizeof *displacement;
}

/* The offsets in the heap differ between builds of one version. Heap::MarkCompact() shows them: it
 * increments the count of collections, and no other field of 32 bits. */
static void find_collection_count(const struct runtime_image *image, struct target_memory *memory,
                                  struct v8_layout *layout) {
    enum {
        STATE_BEFORE_COUNT = 24,
        MAX_HEAP_SIZE = 0x2000
    };
    const struct runtime_symbol *function = runtime_image_symbol(image, MARK_COMPACT);
    uint8_t code[2048] = {0};
    size_t size = function ? MIN(function->size, sizeof code - 16) : 0;
    if (!size || !target_read(memory, function->address + image->bias, code, size))
        return;
    uint32_t found = 0;
    for (size_t at = 1; at < size; at++) {
        uint32_t field = 0;
        size_t add = match_field_operand(code + at, 0x83, &field);
        bool is_increment =
            (add && code[at + add] == 1) || match_field_operand(code + at, 0xff, &field);
        bool is_wide = (code[at - 1] & 0xf8) == 0x48;
        if (!is_increment || is_wide || field <= STATE_BEFORE_COUNT || field > MAX_HEAP_SIZE)
            continue;
        if (found && found != field)
            return;
        found = field;
    }
    layout->heap_collections = found;
    layout->heap_state = found ? found - STATE_BEFORE_COUNT : 0;
}

/* A stripped file still exports a function that is `lea rax, [rip + d]` or `mov eax, address`. */
static uint64_t find_builtins(const struct runtime_image *image, struct target_memory *memory) {
    uint64_t address = runtime_image_address(image, BUILTINS);
    uint64_t getter = runtime_image_address(image, BUILTINS_GETTER);
    if (address || !getter)
        return address;
    if (target_number(memory, getter, 4) == 0xfa1e0ff3) /* endbr64 */
        getter += 4;
    if (target_number(memory, getter, 3) == 0x058d48)
        return getter + 7 + (uint64_t)(int32_t)target_number(memory, getter + 3, 4);
    return target_number(memory, getter, 1) == 0xb8 ? target_number(memory, getter + 1, 4) : 0;
}

static unsigned read_version(const struct runtime_image *image, struct target_memory *memory,
                             const char *symbol) {
    return (unsigned)target_number(memory, runtime_image_address(image, symbol), sizeof(int32_t));
}

bool v8_layout_read(const struct runtime_image *image, struct target_memory *memory,
                    struct v8_layout *layout, char problem[RUNTIME_PROBLEM_SIZE]) {
    if (image->architecture->elf_machine != EM_X86_64) {
        (void)snprintf(problem, RUNTIME_PROBLEM_SIZE, "V8 is read only on x86-64. " CURE);
        return false;
    }
    unsigned major = read_version(image, memory, VERSION_PREFIX "ajor_E");
    unsigned minor = read_version(image, memory, VERSION_PREFIX "inor_E");
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        if (versions[i].major == major && versions[i].minor == minor)
            layout->version = &versions[i];
    if (!layout->version) {
        (void)snprintf(problem, RUNTIME_PROBLEM_SIZE,
                       "V8 %u.%u is not that of Node 20, 22, 24, 25 or 26. " CURE, major, minor);
        return false;
    }
    const char *wrong = read_constants(image, memory, layout);
    if (wrong) {
        (void)snprintf(problem, RUNTIME_PROBLEM_SIZE,
                       "this build of V8 %u.%u has an unknown layout (" DEBUG_PREFIX "%s). " CURE,
                       major, minor, wrong);
        return false;
    }
    read_bytecode_sizes(image, memory, layout);
    find_collection_count(image, memory, layout);
    layout->builtins = find_builtins(image, memory);
    return true;
}
