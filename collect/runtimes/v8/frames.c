/* V8's frames come in runs that are linked by frame pointers. A run begins, on the outside, with an
 * entry frame, which native code has called. It ends at the sampled code or at a call of native
 * code. V8 notes each such call: the latest in the isolate, and each earlier one in the entry frame
 * of the next run. So no native code has to be unwound to find them. */
#include "collect/runtimes/v8/frames.h"

enum {
    /* DWARF numbers. */
    FUNCTION_REGISTER = 5, /* rdi, at a function's entry */
    FP_REGISTER = 6,
    OFFSET_REGISTER = 9,    /* in the interpreter */
    BYTECODE_REGISTER = 12, /* likewise */

    RECORD_SIZE = 2 * V8_WORD,
    /* From a frame's fp. */
    RETURN_ADDRESS = 8,
    EXIT_SP = -16,
    ENTRY_EXIT_FP = -64,
    ENTRY_C_CALL_FP = -72,
    ENTRY_C_CALL_PC = -80,

    MAX_CALL_SIZE = 32, /* from the noted pc of a C call to its return address */
    MAX_FRAME_SIZE = 1 << 20,
    MAX_NATIVE_RECORDS = 64,
};

struct frame {
    uint64_t pc;
    uint64_t sp;
    uint64_t fp; /* 0 for no frame */
};

struct walk {
    const struct v8_sample *sample;
    const struct v8_heap *heap;
    struct v8_exits exits; /* of the innermost run that is still to come */
    enum runtime_gap gap;
};

static const struct frame no_frame;

static uint64_t marker_of(const struct walk *walk, uint64_t fp) {
    return v8_field(walk->heap, fp, V8_FRAME_MARKER);
}

static bool has_type(const struct walk *walk, uint64_t fp, int32_t type) {
    return marker_of(walk, fp) == 2 * (uint64_t)type;
}

static bool is_builtin(const struct walk *walk, uint64_t pc) {
    return v8_is_builtin(walk->heap->layout, walk->sample->isolate, pc);
}

static struct frame fail(struct walk *walk) {
    walk->gap = walk->gap ? walk->gap : RUNTIME_GAP_INCONSISTENT;
    return no_frame;
}

static bool add(struct walk *walk, uint32_t location, enum runtime_frame_kind kind, uint64_t sp,
                uint64_t cfa) {
    if (!runtime_read_add(walk->sample->read, (struct runtime_frame){location, kind, sp, cfa}))
        walk->gap = RUNTIME_GAP_TOO_DEEP;
    return !walk->gap;
}

/* ---- From one frame to the next */

static struct frame caller_of(const struct walk *walk, uint64_t fp) {
    return (struct frame){v8_field(walk->heap, fp, RETURN_ADDRESS), fp + RECORD_SIZE,
                          v8_field(walk->heap, fp, 0)};
}

/* V8 notes no sp for a direct call, so the return address is sought. */
static struct frame find_c_call(const struct walk *walk, uint64_t sp) {
    uint64_t fp = walk->exits.c_call_fp;
    for (uint64_t slot = fp - V8_WORD; slot >= sp && fp - slot < MAX_FRAME_SIZE; slot -= V8_WORD) {
        uint64_t pc = v8_field(walk->heap, slot, 0);
        if (pc - walk->exits.c_call_pc < MAX_CALL_SIZE)
            return (struct frame){pc, slot + V8_WORD, fp};
    }
    return no_frame;
}

/* The innermost frame at or above `sp` that has called native code. */
static struct frame find_exit(const struct walk *walk, uint64_t sp) {
    uint64_t fp = walk->exits.exit_fp >= sp ? walk->exits.exit_fp : 0;
    uint64_t c_call_fp = walk->exits.c_call_fp;
    struct frame frame =
        c_call_fp >= sp && (!fp || c_call_fp < fp) ? find_c_call(walk, sp) : no_frame;
    if (frame.fp || !fp)
        return frame;
    uint64_t exit_sp = v8_field(walk->heap, fp, EXIT_SP);
    /* An exit frame is noted before it is complete, and the deoptimizer notes a function's. */
    if (marker_of(walk, fp) & 1 || exit_sp < sp || exit_sp >= fp)
        return caller_of(walk, fp);
    return (struct frame){0, exit_sp, fp};
}

/* The next of V8's frames after the one at `fp`. */
static struct frame step(struct walk *walk, uint64_t fp) {
    const struct v8_layout *layout = walk->heap->layout;
    struct frame caller = caller_of(walk, fp);
    if (v8_is_entry_marker(layout, marker_of(walk, fp))) {
        walk->exits = (struct v8_exits){v8_field(walk->heap, fp, ENTRY_EXIT_FP)};
        if (layout->version->entry_saves_c_call) {
            walk->exits.c_call_fp = v8_field(walk->heap, fp, ENTRY_C_CALL_FP);
            walk->exits.c_call_pc = v8_field(walk->heap, fp, ENTRY_C_CALL_PC);
        }
        return find_exit(walk, caller.sp);
    }
    /* V8's native code calls a regular expression without an entry frame. */
    if (has_type(walk, fp, layout->regexp_frame) && !is_builtin(walk, caller.pc))
        return find_exit(walk, caller.sp);
    return caller.fp > fp ? caller : fail(walk);
}

/* Adds a frame that is complete, and returns the next. */
static struct frame add_complete(struct walk *walk, struct frame frame, bool is_return) {
    const struct v8_layout *layout = walk->heap->layout;
    uint32_t location = 0;
    if (frame.fp < frame.sp || frame.fp % V8_WORD)
        return fail(walk);
    if (marker_of(walk, frame.fp) & 1) {
        if (!v8_locate_frame(walk->sample, frame.fp, frame.pc, is_return, &location))
            return fail(walk);
    } else if (has_type(walk, frame.fp, layout->regexp_frame)) {
        location = v8_locate_placeholder(walk->sample, V8_REGEXP);
    } else if (has_type(walk, frame.fp, layout->wasm_frame)) {
        location = v8_locate_placeholder(walk->sample, V8_WASM);
    }
    return add(walk, location, RUNTIME_FRAME_MACHINE, frame.sp, frame.fp + RECORD_SIZE)
               ? step(walk, frame.fp)
               : no_frame;
}

/* ---- The sampled code, whose frame may be incomplete or absent. Each function here adds what it
 * can tell, and returns the first frame that is complete. */

static uint64_t register_value(const struct walk *walk, unsigned number) {
    const struct runtime_thread *thread = walk->sample->read->thread;
    return thread->register_mask >> number & 1 ? thread->registers[number] : 0;
}

/* True if the frame at fp has got as far as this slot. */
static bool is_pushed(struct frame leaf, int64_t slot) {
    return leaf.fp + (uint64_t)slot >= leaf.sp;
}

static struct frame add_sampled(struct walk *walk, struct frame leaf, uint32_t location) {
    if (!add(walk, location, RUNTIME_FRAME_MACHINE, leaf.sp, leaf.fp + RECORD_SIZE))
        return no_frame;
    return is_pushed(leaf, V8_FRAME_MARKER) ? step(walk, leaf.fp) : caller_of(walk, leaf.fp);
}

/* The function of the frame at fp, if it has got that far. */
static struct v8_function function_at_fp(const struct walk *walk, struct frame leaf) {
    if (!is_pushed(leaf, V8_FRAME_FUNCTION) || !(marker_of(walk, leaf.fp) & 1))
        return (struct v8_function){0};
    return v8_function_of(walk->sample, v8_field(walk->heap, leaf.fp, V8_FRAME_FUNCTION));
}

/* The caller, if the sampled code has no frame, or has pushed only fp. */
static struct frame frameless_caller(const struct walk *walk, struct frame leaf) {
    uint64_t slot = leaf.sp + (v8_field(walk->heap, leaf.sp, 0) == leaf.fp ? V8_WORD : 0);
    return (struct frame){v8_field(walk->heap, slot, 0), slot + V8_WORD, leaf.fp};
}

/* True if the return address in `caller` fits its frame, whose function is given. */
static bool is_true_caller(const struct walk *walk, struct frame caller,
                           const struct v8_function *function) {
    /* What else lies on top of the stack is a value, and the search for its code would be long. */
    if (caller.sp >= caller.fp || v8_is_integer(caller.pc) ||
        (caller.pc % V8_WORD == 1 && !is_builtin(walk, caller.pc) &&
         v8_untyped(walk->heap, caller.pc)))
        return false;
    struct v8_code code = v8_code_at(walk->sample, caller.pc);
    if (code.kind != V8_CODE_STUB)
        return v8_code_runs(&code, function);
    return !function->bytecode ||
           (is_pushed(caller, V8_FRAME_BYTECODE) &&
            v8_field(walk->heap, caller.fp, V8_FRAME_BYTECODE) == function->bytecode + 1);
}

/* Charges the sample to the function at fp. The interpreter keeps its offset in a register, and
 * stores it only for a call. */
static bool locate_at_fp(const struct walk *walk, struct frame leaf, uint32_t *location) {
    const struct v8_heap *heap = walk->heap;
    bool is_built = is_pushed(leaf, V8_FRAME_BYTECODE_OFFSET);
    uint64_t bytecode = is_built ? v8_field(heap, leaf.fp, V8_FRAME_BYTECODE) : 0;
    uint64_t stored = is_built ? v8_field(heap, leaf.fp, V8_FRAME_BYTECODE_OFFSET) : 0;
    int64_t offset = v8_is_integer(stored) ? v8_integer(stored) : 0;
    uint64_t current = register_value(walk, OFFSET_REGISTER);
    if (offset && register_value(walk, BYTECODE_REGISTER) == bytecode && current < INT32_MAX)
        offset = (int64_t)current;
    return v8_locate_bytecode(walk->sample, v8_field(heap, leaf.fp, V8_FRAME_FUNCTION), bytecode,
                              offset, location);
}

static struct frame add_sampled_builtin(struct walk *walk, struct frame leaf) {
    struct v8_function function = function_at_fp(walk, leaf);
    struct frame caller = frameless_caller(walk, leaf);
    if (!function.bytecode) {
        /* The frame at fp is this builtin's or its caller's. A return address on top of the stack
         * may be one that an earlier call has left. The frame then gets no sp, so that the
         * finalizer's reading of the code decides. */
        if (!is_pushed(leaf, V8_FRAME_MARKER) || !is_builtin(walk, caller.pc))
            return add_sampled(walk, leaf, 0);
        return add(walk, 0, RUNTIME_FRAME_MACHINE, 0, leaf.fp + RECORD_SIZE) ? step(walk, leaf.fp)
                                                                             : no_frame;
    }
    bool is_frameless = is_true_caller(walk, caller, &function);
    if (is_frameless && !add(walk, 0, RUNTIME_FRAME_NO_RECORD, leaf.sp, caller.sp))
        return no_frame;
    if (is_frameless && v8_code_at(walk->sample, caller.pc).kind != V8_CODE_STUB)
        return caller;
    /* This is the interpreter, or a builtin that has moved its return address. */
    uint32_t location = 0;
    if (!locate_at_fp(walk, leaf, &location))
        return fail(walk);
    return add_sampled(walk, is_frameless ? caller : leaf, location);
}

/* For baseline or optimized code. In a prologue or an epilogue, the frame at fp is the caller's. If
 * that runs the same function, it passes for the sampled code's own. */
static struct frame add_sampled_function(struct walk *walk, struct frame leaf,
                                         const struct v8_code *code) {
    const struct v8_sample *sample = walk->sample;
    struct v8_function function = function_at_fp(walk, leaf);
    if (v8_code_runs(code, &function))
        return add_complete(walk, leaf, false);
    uint32_t location = 0;
    uint64_t entered = register_value(walk, FUNCTION_REGISTER);
    if (code->kind == V8_CODE_OPTIMIZED) {
        if (!v8_locate_optimized(sample, leaf.pc, false, &location))
            return fail(walk);
    } else {
        struct v8_function called = v8_function_of(sample, entered);
        if (v8_code_runs(code, &called) && !v8_locate_bytecode(sample, entered, 0, 0, &location))
            return fail(walk);
    }
    if (!is_pushed(leaf, V8_FRAME_FUNCTION))
        return add_sampled(walk, leaf, location);
    struct frame caller = frameless_caller(walk, leaf);
    if (is_true_caller(walk, caller, &function))
        return add(walk, location, RUNTIME_FRAME_NO_RECORD, leaf.sp, caller.sp) ? caller : no_frame;
    /* An epilogue has taken its return address off the stack, to drop the arguments. */
    location = 0;
    if (function.bytecode && !locate_at_fp(walk, leaf, &location))
        return fail(walk);
    return add_sampled(walk, leaf, location);
}

/* For the few calls of native code that V8 does not note, and for the wrappers of WebAssembly. */
static struct frame find_by_records(struct walk *walk, struct frame leaf) {
    int32_t wasm = walk->heap->layout->wasm_frame;
    uint64_t fp = leaf.fp;
    for (unsigned i = 0; i < MAX_NATIVE_RECORDS; i++) {
        struct frame caller = caller_of(walk, fp);
        if (caller.fp <= fp)
            break;
        if (has_type(walk, caller.fp, wasm) ||
            v8_code_at(walk->sample, caller.pc).kind != V8_CODE_NONE)
            return caller;
        fp = caller.fp;
    }
    return fail(walk);
}

static struct frame add_sampled_code(struct walk *walk, struct frame leaf) {
    const struct v8_layout *layout = walk->heap->layout;
    bool has_fp = leaf.fp >= leaf.sp && leaf.fp - leaf.sp < MAX_FRAME_SIZE;
    struct frame exit = find_exit(walk, leaf.sp);
    bool is_regexp = has_fp && has_type(walk, leaf.fp, layout->regexp_frame);
    if (exit.fp && !is_regexp)
        return exit;
    if (!has_fp)
        return fail(walk);
    if (has_type(walk, leaf.fp, layout->wasm_frame))
        return add_complete(walk, leaf, false);
    struct v8_code code = v8_code_at(walk->sample, leaf.pc);
    switch (code.kind) {
    case V8_CODE_BASELINE:
    case V8_CODE_OPTIMIZED:
        return add_sampled_function(walk, leaf, &code);
    case V8_CODE_STUB:
        return add_sampled_builtin(walk, leaf);
    case V8_CODE_REGEXP:
        return is_regexp ? add_complete(walk, leaf, false) : find_by_records(walk, leaf);
    default:
        return exit.fp ? exit : find_by_records(walk, leaf);
    }
}

enum runtime_gap v8_frames_read(const struct v8_sample *sample) {
    const struct runtime_thread *thread = sample->read->thread;
    struct walk walk = {sample, &sample->heap, v8_isolate_exits(&sample->heap, sample->isolate)};
    struct frame frame = add_sampled_code(
        &walk, (struct frame){thread->pc, thread->sp, register_value(&walk, FP_REGISTER)});
    while (frame.fp)
        frame = add_complete(&walk, frame, true);
    return walk.gap;
}
