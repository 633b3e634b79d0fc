#include "collect/runtimes/hotspot/step.h"

/* DWARF numbers. */
enum {
    RAX = 0,
    RBX = 3,
    RBP = 6,
    RSP = 7,
    R13 = 13,
};

/* Offsets from fp. They are the same in all versions, and the tables have only a few of them. */
enum {
    RETURN_ADDRESS = 8,
    FRAME_RECORD_SIZE = 16,
    INTERPRETED_CALLER_SP = -8,
    INTERPRETED_SP_AT_CALL = -16, /* 0 unless it is calling a method */
    INTERPRETED_METHOD = -24,
    INTERPRETED_BYTECODE = -64,
    INTERPRETED_FIXED_PART = -72,
    CALL_STUB_CALLEE = -16,
    CALL_STUB_WRAPPER = -48, /* points to a JavaCallWrapper in the C++ caller's frame */
};

enum {
    MAX_FRAME_SIZE = 8192, /* of a stub, and of what the interpreter puts below its fixed part */
    MAX_LOCALS_SIZE = 1 << 19,
    /* The interpreter pushes at most this much between noting its sp and calling the JVM. */
    MAX_CALL_PADDING = 64,
    MAX_ALIGNMENT = 16,
    MAX_STALE_DISTANCE = 160, /* less than the frames of the call stub and its caller */
    MIN_ENTER_FRAME_SIZE = 64,
    CALL_STUB_SIZE = 512, /* it lies within so many bytes around its return address */
};

uint64_t stack_word(struct stack_walk *walk, uint64_t address) {
    struct bytes stack = walk->thread->stack;
    uint64_t offset = address - walk->thread->sp;
    if (offset < stack.size && stack.size - offset >= 8)
        return bytes_load(stack.data + offset, 8);
    walk->is_past_copy |= address >= walk->thread->sp;
    return 0;
}

static uint64_t register_value(const struct stack_walk *walk, unsigned number) {
    const struct runtime_thread *thread = walk->thread;
    return number == RSP                         ? thread->sp
           : thread->register_mask >> number & 1 ? thread->registers[number]
                                                 : 0;
}

static bool is_just_above(uint64_t address, uint64_t base, uint64_t distance) {
    return address - base <= distance && address % 8 == 0;
}

bool position_of_return(struct stack_walk *walk, uint64_t pc, uint64_t sp,
                        struct position *position) {
    position->pc = pc;
    position->sp = position->own_sp = sp;
    position->is_sampled = false;
    return site_find(walk->cache, walk->jvm, pc, true, &position->site, &position->blob);
}

/* Ends the frame at `cfa`, if `pc` is where a caller goes on. */
static bool return_to(struct stack_walk *walk, uint64_t pc, uint64_t cfa, struct step *step) {
    step->frame.cfa = cfa;
    return cfa >= step->frame.sp && position_of_return(walk, pc, cfa, &step->caller);
}

static bool return_from(struct stack_walk *walk, uint64_t cfa, struct step *step) {
    return return_to(walk, stack_word(walk, cfa - 8), cfa, step);
}

/* A method's caller is not in the middle of a call to native code. */
static bool has_java_caller(const struct step *step) {
    return step->caller.site.callee == CALLEE_JAVA || !blob_is_method(&step->caller.blob.blob);
}

static uint32_t unless_replaced(struct stack_walk *walk, uint32_t location,
                                struct sightings sightings, bool is_blob) {
    return location && unloading_may_have_replaced(&walk->cache->unloading, walk->jvm, sightings,
                                                   is_blob)
               ? jvm_add_label(walk->jvm, "[unknown: code was unloaded]")
               : location;
}

/* ---- Compiled methods */

static bool step_from_method(struct stack_walk *walk, const struct position *position,
                             struct step *step) {
    struct site site = position->site;
    if (site.is_deopt_handler) {
        struct cached_blob blob;
        uint64_t pc = stack_word(walk, position->own_sp + (uint64_t)site.rule.offset);
        if (!blob_holds(&position->blob.blob, pc) ||
            !site_find(walk->cache, walk->jvm, pc, true, &site, &blob))
            return false;
    }
    step->frame.location = unless_replaced(walk, site.location, position->blob.sightings, true);
    return site.rule.base == BASE_SP && site.rule.offset >= 8 &&
           return_from(walk, position->own_sp + (uint64_t)site.rule.offset, step) &&
           has_java_caller(step);
}

/* ---- Interpreted methods */

/* `bytecode` is the address of the one that is running, or 0 if none is known. */
static uint32_t interpreted_location(struct stack_walk *walk, const struct method *method,
                                     uint64_t bytecode) {
    uint64_t index = bytecode - method->bytecodes;
    uint32_t location = method_add_location(method, walk->jvm, bytecode ? (int32_t)index : 0, 0);
    return unless_replaced(walk, location, method->sightings, false);
}

static const struct method *method_at(struct stack_walk *walk, uint64_t address) {
    return address && address % 8 == 0
               ? method_find(&walk->cache->methods, walk->jvm, &walk->cache->unloading, address,
                             walk->jvm->sample_time)
               : NULL;
}

static bool has_bytecode(const struct method *method, uint64_t address) {
    return address - method->bytecodes <= method->bytecode_size;
}

/* The callee's locals lie between. A method handle may have taken an argument off the stack. */
static bool is_caller_sp(uint64_t sp, uint64_t callee_cfa) {
    return is_just_above(sp, callee_cfa - 8, MAX_LOCALS_SIZE);
}

/* NULL unless a whole interpreted frame is at `fp`. A native method has no bytecode. */
static const struct method *interpreted_frame_at(struct stack_walk *walk, uint64_t fp) {
    if (!jvm_is_generated_code(walk->jvm, stack_word(walk, fp + RETURN_ADDRESS)) ||
        !is_caller_sp(stack_word(walk, fp + (uint64_t)INTERPRETED_CALLER_SP),
                      fp + FRAME_RECORD_SIZE))
        return NULL;
    const struct method *method =
        method_at(walk, stack_word(walk, fp + (uint64_t)INTERPRETED_METHOD));
    uint64_t bytecode = stack_word(walk, fp + (uint64_t)INTERPRETED_BYTECODE);
    return method && (has_bytecode(method, bytecode) || !method->bytecode_size) ? method : NULL;
}

static bool return_to_sp(struct stack_walk *walk, uint64_t pc, uint64_t cfa, uint64_t caller_sp,
                         struct step *step) {
    if (!return_to(walk, pc, cfa, step) || !has_java_caller(step) || !is_caller_sp(caller_sp, cfa))
        return false;
    step->caller.own_sp = caller_sp;
    return true;
}

static bool return_by_record(struct stack_walk *walk, uint64_t fp, uint64_t caller_sp,
                             struct step *step) {
    return return_to_sp(walk, stack_word(walk, fp + RETURN_ADDRESS), fp + FRAME_RECORD_SIZE,
                        caller_sp, step);
}

/* False if the return address at `position` is a stale one, or that of a removed frame. A frame
 * notes its sp only while it calls a method. An adapter may copy the arguments below that. */
static bool has_made_call(struct stack_walk *walk, uint64_t fp, const struct position *position) {
    uint64_t sp = stack_word(walk, fp + (uint64_t)INTERPRETED_SP_AT_CALL);
    if (position->site.callee != CALLEE_JAVA || !sp)
        return position->site.callee != CALLEE_JAVA && !sp;
    if ((int64_t)sp < 0) /* in Java 25, a number of words from fp */
        sp = fp + 8 * sp;
    uint64_t arguments = fp + (uint64_t)INTERPRETED_FIXED_PART - sp;
    return sp + MAX_ALIGNMENT - position->own_sp <= arguments + UINT64_C(3) * MAX_ALIGNMENT;
}

/* The fp of the first interpreted frame that lies at most `size` above `sp`, or 0. */
static uint64_t find_interpreted_frame(struct stack_walk *walk, uint64_t sp, uint64_t size) {
    uint64_t first = sp - (uint64_t)INTERPRETED_FIXED_PART;
    for (uint64_t fp = first; fp <= first + size && !walk->is_past_copy; fp += 8)
        if (interpreted_frame_at(walk, fp))
            return fp;
    return 0;
}

static bool step_from_frame_at(struct stack_walk *walk, uint64_t fp,
                               const struct position *position, struct step *step) {
    const struct method *method = fp ? interpreted_frame_at(walk, fp) : NULL;
    if (!method || !has_made_call(walk, fp, position))
        return false;
    step->frame.location =
        interpreted_location(walk, method, stack_word(walk, fp + (uint64_t)INTERPRETED_BYTECODE));
    return return_by_record(walk, fp, stack_word(walk, fp + (uint64_t)INTERPRETED_CALLER_SP), step);
}

/* Compiled callees use fp as any other register, and a polled thread has none. So the frame is
 * sought: it is the first above sp. */
static bool step_from_interpreted_caller(struct stack_walk *walk, const struct position *position,
                                         struct step *step) {
    uint64_t fp = find_interpreted_frame(walk, position->sp, MAX_FRAME_SIZE);
    bool is_found = step_from_frame_at(walk, fp, position, step);
    if (!fp || position->site.callee != CALLEE_NATIVE)
        return is_found;
    /* The room for a native method's arguments is not cleared, and can hold a stale frame, whose
     * caller is gone. */
    if (is_found) {
        struct step next = {.frame.sp = step->caller.sp};
        if (step->caller.site.callee != CALLEE_JAVA ||
            step_from(walk, &step->caller, &next) != STEP_FAILED || walk->is_past_copy)
            return true;
    }
    fp = find_interpreted_frame(walk, fp + FRAME_RECORD_SIZE, MAX_STALE_DISTANCE);
    return step_from_frame_at(walk, fp, position, step);
}

/* A method that ends by an exception removes its frame, pushes the exception and its return
 * address, aligns sp, and asks the JVM for the caller's handler. */
static bool step_from_removed_frame(struct stack_walk *walk, const struct position *position,
                                    struct step *step) {
    step->frame.location = 0;
    step->frame.sp = position->sp;
    for (uint64_t slot = position->sp; slot <= position->sp + 8; slot += 8)
        if (return_to(walk, stack_word(walk, slot), slot + 16, step) &&
            step->caller.site.callee == CALLEE_JAVA)
            return true;
    return false;
}

/* While arguments are moved or locals are pushed, the return address is in rax. */
static bool return_from_entry(struct stack_walk *walk, struct step *step) {
    uint64_t sp = walk->thread->sp;
    uint64_t caller_sp = register_value(walk, R13);
    uint64_t in_rax = register_value(walk, RAX);
    return return_to_sp(walk, stack_word(walk, sp), sp + 8, caller_sp, step) ||
           return_to_sp(walk, in_rax, caller_sp > sp ? sp + 8 : sp, caller_sp, step);
}

static bool step_from_sampled_interpreter(struct stack_walk *walk, const struct site *site,
                                          struct step *step) {
    uint64_t sp = walk->thread->sp;
    uint64_t fp = register_value(walk, RBP);
    if (site->state == INTERPRETER_LEAVING) {
        uint64_t caller_sp = register_value(walk, site->exit.sp_register);
        uint64_t pc = site->exit.pc_register == NO_REGISTER
                          ? stack_word(walk, sp)
                          : register_value(walk, site->exit.pc_register);
        return return_to_sp(walk, pc, caller_sp > sp ? sp + 8 : sp, caller_sp, step);
    }
    bool is_entering = site->state == INTERPRETER_ENTERING;
    if (!is_entering && !is_just_above(fp, sp, MAX_FRAME_SIZE))
        return false;
    bool is_whole = !is_entering && sp <= fp + (uint64_t)INTERPRETED_FIXED_PART;
    const struct method *method =
        is_whole ? interpreted_frame_at(walk, fp) : method_at(walk, register_value(walk, RBX));
    uint64_t bytecode = 0;
    if (is_whole && method) {
        /* The frame's copy is brought up to date only for calls, which reuse the register. */
        bytecode = register_value(walk, R13);
        if (!has_bytecode(method, bytecode))
            bytecode = stack_word(walk, fp + (uint64_t)INTERPRETED_BYTECODE);
    }
    step->frame.location = method ? interpreted_location(walk, method, bytecode) : 0;
    if (is_entering)
        return return_from_entry(walk, step);
    return method &&
           return_by_record(walk, fp,
                            sp == fp ? register_value(walk, R13)
                                     : stack_word(walk, fp + (uint64_t)INTERPRETED_CALLER_SP),
                            step);
}

/* An adapter takes the return address off the stack, moves sp, and puts it back. */
static bool step_from_adapter(struct stack_walk *walk, const struct site *site, struct step *step) {
    uint64_t sp = walk->thread->sp;
    if (site->state == INTERPRETER_ENTERING)
        return return_from_entry(walk, step);
    return return_to_sp(walk, stack_word(walk, sp), sp + 8, sp + 8, step) ||
           return_to_sp(walk, register_value(walk, RAX), sp, sp, step);
}

/* ---- Stubs */

static bool is_in_libjvm(const struct stack_walk *walk, uint64_t pc) {
    return pc >= walk->jvm->image->code_start && pc < walk->jvm->image->code_end;
}

/* The fp of the first frame of the call stub in [from, to), or 0. */
static uint64_t find_call_stub_frame(struct stack_walk *walk, uint64_t from, uint64_t to) {
    for (uint64_t fp = from; fp < to && !walk->is_past_copy; fp += 8) {
        if (is_in_libjvm(walk, stack_word(walk, fp + RETURN_ADDRESS)) &&
            jvm_is_generated_code(walk->jvm, stack_word(walk, fp + (uint64_t)CALL_STUB_CALLEE)) &&
            is_just_above(stack_word(walk, fp + (uint64_t)CALL_STUB_WRAPPER),
                          fp + FRAME_RECORD_SIZE, MAX_FRAME_SIZE))
            return fp;
    }
    return 0;
}

uint64_t follow_frame_pointers(struct stack_walk *walk) {
    uint64_t below = walk->thread->sp;
    for (uint64_t fp = register_value(walk, RBP); is_just_above(fp, below, MAX_LOCALS_SIZE);
         below = fp + FRAME_RECORD_SIZE, fp = stack_word(walk, fp)) {
        if (jvm_is_generated_code(walk->jvm, stack_word(walk, fp + RETURN_ADDRESS)))
            return fp + RETURN_ADDRESS;
        /* Compiled methods have left this in fp, so the chain has skipped them. */
        if (find_call_stub_frame(walk, fp, fp + 8))
            break;
    }
    return 0;
}

/* Its wrapper has the sp at which the thread had left Java code before, if it ever did. */
static enum step_result end_run(struct stack_walk *walk, uint64_t fp, struct step *step) {
    const struct jvm *jvm = walk->jvm;
    uint64_t anchor =
        stack_word(walk, fp + (uint64_t)CALL_STUB_WRAPPER) + jvm_offset(jvm, CALL_WRAPPER_ANCHOR);
    uint64_t earlier_sp = stack_word(walk, anchor + jvm_offset(jvm, ANCHOR_SP));
    step->frame =
        (struct runtime_frame){0, RUNTIME_FRAME_MACHINE, step->frame.sp, fp + FRAME_RECORD_SIZE};
    step->earlier_run = earlier_sp > anchor ? earlier_sp - MAX_CALL_PADDING : 0;
    return STEP_TO_NATIVE;
}

/* Takes the first return address of a Java call between these distances from sp. */
static bool return_from_java_call(struct stack_walk *walk, uint64_t min_size, uint64_t max_size,
                                  struct step *step) {
    for (uint64_t size = min_size; size <= max_size && !walk->is_past_copy; size += 8)
        if (return_from(walk, step->frame.sp + size, step) &&
            step->caller.site.callee == CALLEE_JAVA &&
            step->caller.blob.blob.kind != BLOB_CONTINUATIONS)
            return true;
    return false;
}

static uint64_t stub_cfa(struct stack_walk *walk, const struct position *position) {
    struct frame_rule rule = position->site.rule;
    uint64_t sp = position->own_sp;
    if (rule.base != BASE_FP)
        return rule.base == BASE_SP ? sp + (uint64_t)rule.offset : 0;
    /* A callee that has changed fp has saved it first. */
    uint64_t fp = position->is_sampled ? 0 : stack_word(walk, position->sp - FRAME_RECORD_SIZE);
    if (!is_just_above(fp, sp, MAX_FRAME_SIZE))
        fp = register_value(walk, RBP);
    return is_just_above(fp, sp, MAX_FRAME_SIZE) ? fp + (uint64_t)rule.offset : 0;
}

/* A stub's frame has the size that its blob states only around its calls, and only in some. */
static bool return_from_stub(struct stack_walk *walk, const struct position *position, uint64_t cfa,
                             struct step *step) {
    const struct blob *blob = &position->blob.blob;
    uint64_t sp = position->own_sp;
    if (position->is_sampled && position->site.rule.base == BASE_SP)
        return cfa > sp && return_from(walk, cfa, step);
    if ((!position->is_sampled && blob->frame_size &&
         return_from(walk, sp + blob->frame_size, step)) ||
        (cfa > sp && return_from(walk, cfa, step)) ||
        (blob->frame_size && return_from(walk, sp + blob->frame_size, step)))
        return true;
    /* One that passes an exception on was reached by a jump, and has at most aligned sp. */
    return position->site.rule.base != BASE_FP && return_from_java_call(walk, 8, 24, step);
}

/* The last resort, for a stub that uses fp for data and has aligned sp. */
static bool return_from_call_into(struct stack_walk *walk, const struct blob *blob,
                                  struct step *step) {
    for (uint64_t size = 8; size <= MAX_FRAME_SIZE && !walk->is_past_copy; size += 8)
        if (return_from(walk, step->frame.sp + size, step) &&
            blob_holds(blob, step->caller.site.call_target))
            return true;
    walk->is_past_copy = false;
    return false;
}

static enum step_result step_from_stub(struct stack_walk *walk, const struct position *position,
                                       struct step *step) {
    const struct blob *blob = &position->blob.blob;
    uint64_t sp = position->own_sp;
    uint64_t fp = register_value(walk, RBP);
    if (position->is_sampled &&
        position->pc - walk->jvm->call_stub_return + CALL_STUB_SIZE / 2 < CALL_STUB_SIZE &&
        is_just_above(fp, sp, MAX_FRAME_SIZE) && find_call_stub_frame(walk, fp, fp + 8))
        return end_run(walk, fp, step);
    uint64_t cfa = stub_cfa(walk, position);
    if (return_from_stub(walk, position, cfa, step))
        return STEP_TO_CALLER;
    /* Native code calls some stubs too, as for a callback of the foreign function API. */
    uint64_t pc = cfa > sp ? stack_word(walk, cfa - 8) : 0;
    if (pc && !jvm_is_generated_code(walk->jvm, pc) &&
        (blob->kind == BLOB_CALLED_BY_NATIVE || is_in_libjvm(walk, pc))) {
        step->frame.kind = cfa == sp + 8 ? RUNTIME_FRAME_NO_RECORD : RUNTIME_FRAME_MACHINE;
        step->earlier_run = step->frame.cfa = cfa;
        return STEP_TO_NATIVE;
    }
    return position->site.rule.base != BASE_SP && return_from_call_into(walk, blob, step)
               ? STEP_TO_CALLER
               : STEP_FAILED;
}

static enum step_result step_from_other_code(struct stack_walk *walk,
                                             const struct position *position, struct step *step) {
    const struct blob *blob = &position->blob.blob;
    if (!position->is_sampled && position->pc == walk->jvm->call_stub_return) {
        uint64_t first = position->sp - (uint64_t)CALL_STUB_WRAPPER;
        uint64_t fp = find_call_stub_frame(walk, first, first + MAX_FRAME_SIZE);
        return fp ? end_run(walk, fp, step) : STEP_FAILED;
    }
    if (position->site.callee == CALLEE_JAVA) {
        /* A virtual thread gets its frames back from the heap a few at a time, and the outermost
         * returns to a stub that fetches more. Above that, and its arguments, is the frame of
         * Continuation.enterSpecial, which holds no return address but its own. */
        step->frame.location = jvm_add_label(walk->jvm, "[frames on the heap]");
        return return_from_java_call(walk, MIN_ENTER_FRAME_SIZE, MAX_FRAME_SIZE, step)
                   ? STEP_TO_CALLER
                   : STEP_FAILED;
    }
    if (blob->kind == BLOB_ADAPTER && position->is_sampled &&
        step_from_adapter(walk, &position->site, step))
        return STEP_TO_CALLER;
    enum step_result result = step_from_stub(walk, position, step);
    /* A deoptimizer's interpreted frames are not filled in yet. */
    if (result == STEP_TO_CALLER &&
        (blob->kind == BLOB_DEOPTIMIZER || blob->kind == BLOB_UNCOMMON_TRAP) &&
        step->caller.blob.blob.kind != BLOB_COMPILED)
        return STEP_FAILED;
    return result;
}

static enum step_result find_caller(struct stack_walk *walk, const struct position *position,
                                    struct step *step) {
    const struct blob *blob = &position->blob.blob;
    bool is_found = false;
    if (blob_is_method(blob))
        is_found = step_from_method(walk, position, step);
    else if (blob->kind != BLOB_INTERPRETER)
        return step_from_other_code(walk, position, step);
    else if (position->is_sampled)
        is_found = step_from_sampled_interpreter(walk, &position->site, step);
    else if (position->site.state == INTERPRETER_ENTERING && position->site.callee != CALLEE_JAVA)
        /* The entry of an intrinsic, such as Math.sin, makes no frame. */
        is_found = return_from_java_call(walk, 8, MAX_CALL_PADDING, step);
    else
        is_found = step_from_interpreted_caller(walk, position, step) ||
                   (position->site.callee == CALLEE_NATIVE &&
                    step_from_removed_frame(walk, position, step));
    return is_found ? STEP_TO_CALLER : STEP_FAILED;
}

enum step_result step_from(struct stack_walk *walk, const struct position *position,
                           struct step *step) {
    enum step_result result = find_caller(walk, position, step);
    /* A stub is named only where the time is its own. */
    if (result != STEP_FAILED && position->is_sampled && !step->frame.location)
        step->frame.location =
            site_stub_location(walk->cache, walk->jvm, &position->blob.blob,
                               result == STEP_TO_CALLER ? step->caller.site.call_target : 0);
    return result;
}
