/* From what a frame holds to the id of a location: a function, a line and the inlined calls. What
 * has been worked out is cached for the isolate's epoch, so only the addresses of live objects may
 * be passed in. */
#pragma once

#include "collect/runtimes/v8/code.h"

struct v8_caches;

/* NULL if memory has run out. */
struct v8_caches *v8_caches_create(void);
void v8_caches_destroy(struct v8_caches *caches);

/* Everything that one sample is read with. */
struct v8_sample {
    struct v8_heap heap;
    const struct v8_isolate *isolate;
    struct v8_caches *caches;
    const struct runtime_read *read;
};

struct v8_function {
    uint64_t shared; /* its SharedFunctionInfo; 0 if it could not be read */
    uint64_t script; /* 0 for a builtin, and then the rest is 0 too */
    uint64_t bytecode;
    uint32_t id;
};

/* `value` is a JSFunction, as a frame or a register holds it. */
struct v8_function v8_function_of(const struct v8_sample *sample, uint64_t value);
struct v8_code v8_code_at(const struct v8_sample *sample, uint64_t pc);
/* True if this is baseline or optimized code of the function. */
bool v8_code_runs(const struct v8_code *code, const struct v8_function *function);

/* These return false if the heap failed a check. A location is 0 for the frame of a builtin. */

/* For the complete frame of a function at `fp`, whose own code is at `pc`. */
bool v8_locate_frame(const struct v8_sample *sample, uint64_t fp, uint64_t pc, bool is_return,
                     uint32_t *location);
/* For optimized code, which needs no frame. */
bool v8_locate_optimized(const struct v8_sample *sample, uint64_t pc, bool is_return,
                         uint32_t *location);
/* For a function that the interpreter may be running. `bytecode` is a value, and `offset` counts
 * from it, as the interpreter's registers have them. If they do not fit, the line is unknown. */
bool v8_locate_bytecode(const struct v8_sample *sample, uint64_t function, uint64_t bytecode,
                        int64_t offset, uint32_t *location);

enum v8_placeholder {
    V8_REGEXP,
    V8_WASM,
};

/* The location that stands for all code of that kind. */
uint32_t v8_locate_placeholder(const struct v8_sample *sample, enum v8_placeholder kind);
