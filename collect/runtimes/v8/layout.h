/* Where one build of V8 keeps what the reader needs. An offset counts bytes from the start of an
 * object, whose address is its tagged pointer less 1. */
#pragma once

#include "collect/runtimes/reader/runtime.h"

/* What all known versions share. v8_layout_read() checks each against the build's v8dbg_* symbols,
 * where there is one for it. */
enum {
    V8_WORD = 8,

    /* From a frame's fp. */
    V8_FRAME_MARKER = -8, /* twice the frame's type; or, in a function's frame, an odd pointer */
    V8_FRAME_FUNCTION = -16,
    V8_FRAME_BYTECODE = -32,
    V8_FRAME_BYTECODE_OFFSET = -40,

    V8_MAP_TYPE = 12,
    V8_ARRAY_LENGTH = 8,
    V8_ARRAY_DATA = 16,

    V8_STRING_LENGTH = 12,
    V8_STRING_FIRST = 16,  /* its characters, or the first string that it is made of */
    V8_STRING_SECOND = 24, /* a second string, a slice's offset, or external characters */
    V8_FIRST_NONSTRING_TYPE = 128,
    /* The bits of a string's type. */
    V8_STRING_FORM = 7,
    V8_STRING_SEQUENTIAL = 0,
    V8_STRING_CONS = 1,
    V8_STRING_EXTERNAL = 2,
    V8_STRING_SLICED = 3,
    V8_STRING_THIN = 5,
    V8_STRING_ONE_BYTE = 8,
    V8_STRING_UNCACHED = 16, /* an external string that does not point to its characters */

    V8_SHARED_DATA = 8, /* in a SharedFunctionInfo: its bytecode or baseline code */

    V8_SCRIPT_SOURCE = 8,
    V8_SCRIPT_NAME = 16,
    V8_SCRIPT_LINE_OFFSET = 24,
    V8_SCRIPT_LINE_ENDS = 56,
    V8_SCRIPT_ID = 64,

    V8_CODE_KIND_MASK = 15,
};

/* What no symbol tells. */
struct v8_version {
    uint8_t major, minor;

    uint8_t page_heap; /* in a page's header or, with `has_page_metadata`, in what that names */
    bool has_page_metadata;
    uint8_t heap_isolate;
    /* In the isolate. */
    uint16_t exit_fp, handler, c_call_fp, c_call_pc;
    bool entry_saves_c_call; /* an entry frame saves c_call_fp and c_call_pc, as well as exit_fp */

    uint8_t stream_header; /* from an instruction stream to its first instruction */
    /* In a Code object. */
    uint8_t code_data, code_positions, code_flags, code_size;
    uint8_t regexp_kind;

    uint8_t bytecode_positions;
    uint8_t position_flag_bits; /* below the code offset, in each entry of a table of positions */
    /* Maglev makes no such table before V8 14. deoptimization.c has the opcodes of this version. */
    bool has_known_translations;
};

struct v8_layout {
    const struct v8_version *version;

    /* The types of objects. That of SharedFunctionInfoWrapper is 0 in versions that lack it. */
    int32_t bytecode_type, code_type, debug_info_type, interpreter_data_type, scope_type,
        script_type, shared_type, wrapper_type;
    int32_t positions_type; /* of the array of bytes that holds a table of source positions */
    /* The types of frames. */
    int32_t entry_frame, construct_entry_frame, regexp_frame, wasm_frame;
    /* The kinds of code. Those above `baseline_kind` are optimized. */
    int32_t baseline_kind;

    int32_t function_shared;
    int32_t shared_name, shared_script;
    int32_t scope_variables; /* in words, after the map */
    int32_t bytecode_data;
    /* Indexes in the deoptimization data of optimized code. */
    int32_t literals_index, inlining_index;

    /* The size of each bytecode with operands of 1, 2 and 4 bytes, as three rows. There are no
     * columns if the file lacks the table's symbol. */
    uint8_t bytecode_sizes[3 * 256];
    size_t bytecode_count;

    /* In the heap: the count of full garbage collections, and the kind that is running. Both are 0
     * if the file lacks the symbol that leads to them. */
    uint32_t heap_collections, heap_state;
    /* Where the file has the builtins, or 0. An isolate may run a copy of them as well. */
    uint64_t builtins;
};

extern const char *const v8_symbol_prefixes[];

/* On failure, `problem` gets the cause and the cure. */
bool v8_layout_read(const struct runtime_image *image, struct target_memory *memory,
                    struct v8_layout *layout, char problem[RUNTIME_PROBLEM_SIZE]);
