#include "collect/runtimes/v8/code.h"

enum {
    CODE_ALIGNMENT = 32,
    MAX_CODE_PAGES = 16, /* that one piece of code may span */
    SEARCH_STEP = 4096,
    STREAM_CODE = 8,
    CODE_START = 40,
    WRAPPED_OBJECT = 8, /* in InterpreterData and in SharedFunctionInfoWrapper */

    SHARED_INDEX = -1,  /* in deoptimization data, from the index of the inlining positions */
    INLINING_SIZE = 16, /* the position of a call, and then its function's index among literals */

    /* The first four bytecodes widen the operands of the next: to 2 bytes if even, else to 4. */
    PREFIX_COUNT = 4,
};

static const struct v8_position no_position = {V8_NO_OFFSET, V8_NOT_INLINED};

/* ---- Finding code */

static uint64_t unwrap_bytecode(const struct v8_heap *heap, uint64_t value) {
    const struct v8_layout *layout = heap->layout;
    uint64_t wrapper = v8_typed(heap, value, layout->interpreter_data_type);
    return v8_typed(heap, wrapper ? v8_field(heap, wrapper, WRAPPED_OBJECT) : value,
                    layout->bytecode_type);
}

uint64_t v8_bytecode_of(const struct v8_heap *heap, uint64_t shared) {
    uint64_t data = v8_field(heap, shared, V8_SHARED_DATA);
    uint64_t baseline = v8_typed(heap, data, heap->layout->code_type);
    return unwrap_bytecode(
        heap, baseline ? v8_field(heap, baseline, heap->layout->version->code_data) : data);
}

static struct v8_code describe_code(const struct v8_heap *heap, uint64_t object, uint64_t start) {
    const struct v8_layout *layout = heap->layout;
    const struct v8_version *version = layout->version;
    int32_t kind = (int32_t)(v8_field(heap, object, version->code_flags) & V8_CODE_KIND_MASK);
    struct v8_code code = {kind == version->regexp_kind ? V8_CODE_REGEXP : V8_CODE_STUB,
                           (uint32_t)v8_field(heap, object, version->code_size), start};
    if (kind < layout->baseline_kind)
        return code;
    uint64_t data = v8_field(heap, object, version->code_data);
    uint64_t table = v8_field(heap, object, version->code_positions);
    v8_announce(heap, data, table, 0);
    code.table = v8_untyped(heap, table);
    if (kind == layout->baseline_kind) {
        code.kind = V8_CODE_BASELINE;
        code.bytecode = unwrap_bytecode(heap, data);
        return code;
    }
    code.kind = V8_CODE_OPTIMIZED;
    code.data = v8_untyped(heap, data);
    uint64_t shared = v8_element(heap, code.data, layout->inlining_index + SHARED_INDEX);
    uint64_t wrapper = layout->wrapper_type ? v8_typed(heap, shared, layout->wrapper_type) : 0;
    code.shared = v8_typed(heap, wrapper ? v8_field(heap, wrapper, WRAPPED_OBJECT) : shared,
                           layout->shared_type);
    return code;
}

/* A call can be the last instruction, so `pc` may lie at the end. */
static struct v8_code describe_if_holding(const struct v8_heap *heap, uint64_t object,
                                          uint64_t pc) {
    unsigned failures = target_failures(heap->memory);
    uint64_t start = v8_field(heap, object, CODE_START);
    struct v8_code code = {V8_CODE_NONE};
    if (object && pc - start <= (uint32_t)v8_field(heap, object, heap->layout->version->code_size))
        code = describe_code(heap, object, start);
    return target_failures(heap->memory) == failures ? code : (struct v8_code){V8_CODE_NONE};
}

struct v8_code v8_baseline_code_of(const struct v8_heap *heap, uint64_t shared, uint64_t pc) {
    uint64_t data = v8_field(heap, shared, V8_SHARED_DATA);
    return describe_if_holding(heap, v8_typed(heap, data, heap->layout->code_type), pc);
}

/* The start of the isolate's page that may hold `pc`, or 0. */
static uint64_t find_page(const struct v8_heap *heap, const struct v8_isolate *isolate,
                          uint64_t pc) {
    uint64_t page = pc & ~(uint64_t)(V8_PAGE_SIZE - 1);
    for (unsigned i = 0; i < MAX_CODE_PAGES && page; i++, page -= V8_PAGE_SIZE)
        if (v8_page_owner(heap, page) == isolate->heap)
            return page;
    return 0;
}

static bool may_be_pointer(const uint8_t *word) {
    return word[0] % V8_WORD == 1 && !word[6] && !word[7];
}

/* Instructions follow the header of their InstructionStream. That points to a Code object, which
 * points back to the instructions. So the nearest such header below `pc` is the one. */
struct v8_code v8_code_find(const struct v8_heap *heap, const struct v8_isolate *isolate,
                            uint64_t pc) {
    const struct v8_layout *layout = heap->layout;
    uint64_t header_size = layout->version->stream_header;
    uint64_t page = find_page(heap, isolate, pc);
    uint8_t bytes[SEARCH_STEP] = {0};
    uint64_t loaded = UINT64_MAX;
    for (uint64_t start = pc - pc % CODE_ALIGNMENT; page && start > page + header_size;
         start -= CODE_ALIGNMENT) {
        uint64_t stream = start - header_size;
        if (stream < loaded) {
            loaded = stream - stream % SEARCH_STEP;
            if (!target_read(heap->memory, loaded, bytes, sizeof bytes))
                break;
        }
        const uint8_t *header = bytes + (stream - loaded);
        if (!may_be_pointer(header) || !may_be_pointer(header + STREAM_CODE))
            continue;
        uint64_t object =
            v8_typed(heap, bytes_load(header + STREAM_CODE, V8_WORD), layout->code_type);
        if (object && v8_field(heap, object, CODE_START) == start)
            return describe_if_holding(heap, object, pc);
    }
    return (struct v8_code){V8_CODE_NONE};
}

/* ---- Tables */

static void start_array(struct v8_bytes *bytes, const struct v8_heap *heap, uint64_t array,
                        int32_t data_offset) {
    v8_bytes_start(bytes, heap, array + (uint64_t)data_offset, v8_length(heap, array));
}

/* Bit 0 marks a position in a builtin's source. Then come 30 bits of offset and 16 of inlining. */
static struct v8_position decode_position(uint64_t bits) {
    return (struct v8_position){bits & 1 ? V8_NO_OFFSET : (int32_t)(bits >> 1 & 0x3fffffff) - 1,
                                (int32_t)(bits >> 31 & 0xffff) - 1};
}

/* Each entry has the differences of a code offset and of a position from the entry before. Code
 * offsets begin at -1, which stands for a function's entry. */
static struct v8_position find_position(const struct v8_heap *heap, uint64_t table,
                                        uint64_t offset) {
    struct v8_bytes reader;
    start_array(&reader, heap, table, V8_ARRAY_DATA);
    uint64_t position = 0;
    uint64_t step = 0;
    uint64_t change = 0;
    for (uint64_t at = 0; v8_bytes_varint(&reader, &step) && v8_bytes_varint(&reader, &change);) {
        at += step >> heap->layout->version->position_flag_bits;
        if (at > offset + 1)
            break;
        position += (change >> 1) ^ (0 - (change & 1));
    }
    return decode_position(position);
}

struct v8_position v8_bytecode_position(const struct v8_heap *heap, uint64_t bytecode,
                                        int64_t offset) {
    const struct v8_layout *layout = heap->layout;
    uint64_t table = v8_field(heap, bytecode, layout->version->bytecode_positions);
    v8_announce(heap, table, 0, 0);
    if (offset < -1 || offset >= v8_length(heap, bytecode))
        return no_position;
    return find_position(heap, v8_typed(heap, table, layout->positions_type), (uint64_t)offset);
}

/* Passes one bytecode with its prefix, and returns their size; 0 on failure. */
static uint32_t skip_bytecode(const struct v8_layout *layout, struct v8_bytes *reader) {
    uint8_t opcode = 0;
    if (!v8_bytes_next(reader, &opcode))
        return 0;
    size_t row = opcode < PREFIX_COUNT ? 1U + opcode % 2 : 0;
    if ((row && !v8_bytes_next(reader, &opcode)) || opcode >= layout->bytecode_count)
        return 0;
    uint32_t size = layout->bytecode_sizes[row * layout->bytecode_count + opcode];
    for (uint32_t i = 1; i < size; i++)
        (void)v8_bytes_next(reader, &opcode);
    return size + (row != 0);
}

/* The table has the size of the prologue's machine code, and then that of each bytecode's. */
static struct v8_position find_baseline_position(const struct v8_heap *heap,
                                                 const struct v8_code *code, uint64_t offset) {
    struct v8_bytes sizes;
    struct v8_bytes bytecodes;
    v8_announce(heap, code->table + 1, code->bytecode + 1, 0);
    start_array(&sizes, heap, code->table, V8_ARRAY_DATA);
    start_array(&bytecodes, heap, code->bytecode, heap->layout->bytecode_data);
    uint64_t end = 0;
    uint64_t size = 0;
    uint32_t bytecode_offset = 0;
    if (!v8_bytes_varint(&sizes, &end))
        return no_position;
    while (v8_bytes_varint(&sizes, &size) && (end += size) <= offset) {
        uint32_t skipped = skip_bytecode(heap->layout, &bytecodes);
        if (!skipped)
            return no_position;
        bytecode_offset += skipped;
    }
    return v8_bytecode_position(heap, code->bytecode, bytecode_offset);
}

struct v8_position v8_code_position(const struct v8_heap *heap, const struct v8_code *code,
                                    uint64_t pc, bool is_return) {
    uint64_t offset = pc - code->start - is_return;
    return code->kind == V8_CODE_BASELINE ? find_baseline_position(heap, code, offset)
                                          : find_position(heap, code->table, offset);
}

uint64_t v8_inlined_call(const struct v8_heap *heap, const struct v8_code *code, int32_t inlining,
                         struct v8_position *call) {
    const struct v8_layout *layout = heap->layout;
    uint64_t calls_value = v8_element(heap, code->data, layout->inlining_index);
    uint64_t literals_value = v8_element(heap, code->data, layout->literals_index);
    v8_announce(heap, calls_value, literals_value, 0);
    uint64_t calls = v8_untyped(heap, calls_value);
    uint64_t literals = v8_untyped(heap, literals_value);
    if ((uint32_t)inlining >= v8_length(heap, calls) / INLINING_SIZE)
        return 0;
    int64_t entry = V8_ARRAY_DATA + (int64_t)inlining * INLINING_SIZE;
    *call = decode_position(v8_field(heap, calls, entry));
    int32_t index = (int32_t)v8_field(heap, calls, entry + V8_WORD);
    if (index == V8_NOT_INLINED) /* a function that is inlined into itself */
        return code->shared;
    if ((uint32_t)index >= v8_length(heap, literals))
        return 0;
    return v8_typed(heap, v8_element(heap, literals, index), layout->shared_type);
}
