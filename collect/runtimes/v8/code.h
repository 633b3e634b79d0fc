/* Compiled code on V8's heap, and the tables that lead from it to a position in a script. */
#pragma once

#include "collect/runtimes/v8/isolate.h"

enum v8_code_kind {
    V8_CODE_NONE, /* not on the heap, as native code and WebAssembly are */
    V8_CODE_STUB, /* a wrapper, or a copy of a builtin */
    V8_CODE_REGEXP,
    V8_CODE_BASELINE,  /* Sparkplug's */
    V8_CODE_OPTIMIZED, /* Maglev's or TurboFan's */
};

struct v8_code {
    enum v8_code_kind kind;
    uint32_t size;
    uint64_t start;
    /* Objects. The function of baseline code is known only by its bytecode. */
    uint64_t table;    /* of source positions if optimized, and otherwise of bytecode offsets */
    uint64_t bytecode; /* if baseline */
    uint64_t data;     /* if optimized: the deoptimization data */
    uint64_t shared;   /* if optimized: the SharedFunctionInfo of the outermost function */
};

enum {
    V8_NO_OFFSET = -1,
    V8_NOT_INLINED = -1
};

struct v8_position {
    int32_t offset;   /* in the script, in UTF-16 code units; or V8_NO_OFFSET */
    int32_t inlining; /* the number of the inlined call that it is in, or V8_NOT_INLINED */
};

/* Searches the heap for the code that holds `pc`. */
struct v8_code v8_code_find(const struct v8_heap *heap, const struct v8_isolate *isolate,
                            uint64_t pc);
/* The baseline code of a SharedFunctionInfo, if that holds `pc`. It takes fewer reads. */
struct v8_code v8_baseline_code_of(const struct v8_heap *heap, uint64_t shared, uint64_t pc);
/* The BytecodeArray of a SharedFunctionInfo; 0 for a builtin or a native function. */
uint64_t v8_bytecode_of(const struct v8_heap *heap, uint64_t shared);

/* V8 makes the table for bytecode only once it needs it, so the position may be unknown. The
 * offset -1 stands for the function's entry. */
struct v8_position v8_bytecode_position(const struct v8_heap *heap, uint64_t bytecode,
                                        int64_t offset);
/* For baseline or optimized code. */
struct v8_position v8_code_position(const struct v8_heap *heap, const struct v8_code *code,
                                    uint64_t pc, bool is_return);
/* The SharedFunctionInfo that an inlined call runs, and where the call is. 0 on failure. */
uint64_t v8_inlined_call(const struct v8_heap *heap, const struct v8_code *code, int32_t inlining,
                         struct v8_position *call);
