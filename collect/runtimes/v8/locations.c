#include "collect/runtimes/v8/locations.h"

#include "collect/runtimes/v8/deoptimization.h"
#include "collect/runtimes/v8/scripts.h"

enum {
    SITE_SLOTS = 1 << 13,
    FUNCTION_SLOTS = 1 << 12,
    CODE_SLOTS = 1 << 12,
    CODE_SLOT_SPAN = 512, /* the bytes of code that share a slot */

    NAME_SIZE = 256,

    DEBUG_INFO_SCRIPT = 24,
    SCOPE_LOCAL_COUNT = 24,
    SCOPE_START = 32,
    SCOPE_WORDS_WITHOUT_START = 3,
    MAX_INLINED_LOCAL_NAMES = 75,
};

/* A site is an address in machine code, or an offset in bytecode. */
struct site {
    uint64_t epoch;
    uint64_t address;
    uint32_t offset;   /* in the bytecode at `address`; or SAMPLED_PC or RETURN_ADDRESS */
    uint32_t location; /* or INTERPRETED or BUILTIN */
};

#define SAMPLED_PC UINT32_MAX
#define RETURN_ADDRESS (UINT32_MAX - 1)

#define INTERPRETED UINT32_MAX /* the location follows from the frame's bytecode */
#define BUILTIN (UINT32_MAX - 1)

struct code_slot {
    uint64_t epoch;
    struct v8_code code;
};

/* In each table, an entry has one possible slot, and is valid only in its epoch. */
struct v8_caches {
    struct site sites[SITE_SLOTS];
    struct {
        uint64_t epoch;
        struct v8_function function;
    } functions[FUNCTION_SLOTS];
    struct code_slot code[CODE_SLOTS];
    struct v8_scripts scripts;
    uint32_t placeholders[V8_WASM + 1];
};

struct v8_caches *v8_caches_create(void) {
    return calloc(1, sizeof(struct v8_caches));
}

void v8_caches_destroy(struct v8_caches *caches) {
    if (caches)
        v8_scripts_cleanup(&caches->scripts);
    free(caches);
}

/* ---- Functions */

/* What a ScopeInfo says of its function. Names are values. */
struct scope_facts {
    uint64_t name;
    uint64_t inferred_name; /* such as `exports.parse`, for a function that has none */
    int32_t start;
};

/* After the names and the properties of its variables, a function's ScopeInfo has the function's
 * name, a slot number and the inferred name. Older versions have the start after these. The scope
 * of a whole script has no name, and starts at 0. */
static struct scope_facts read_scope(const struct v8_heap *heap, uint64_t scope) {
    int64_t header = heap->layout->scope_variables;
    int64_t locals = v8_integer(v8_field(heap, scope, SCOPE_LOCAL_COUNT));
    int64_t at = (1 + header + (locals < MAX_INLINED_LOCAL_NAMES ? locals : 1) + locals) * V8_WORD;
    uint64_t name = v8_field(heap, scope, at);
    uint64_t slot = v8_field(heap, scope, at + V8_WORD);
    uint64_t inferred_name = v8_field(heap, scope, at + 2L * V8_WORD);
    uint64_t start =
        v8_field(heap, scope, header > SCOPE_WORDS_WITHOUT_START ? SCOPE_START : at + 3L * V8_WORD);
    if (!v8_is_integer(slot) || v8_is_integer(inferred_name) || !v8_is_integer(start))
        return (struct scope_facts){0};
    return (struct scope_facts){name, inferred_name, v8_integer(start)};
}

static bool name_function(const struct v8_sample *sample, struct v8_function *function) {
    const struct v8_heap *heap = &sample->heap;
    uint64_t name_or_scope = v8_field(heap, function->shared, heap->layout->shared_name);
    uint64_t scope = v8_typed(heap, name_or_scope, heap->layout->scope_type);
    struct scope_facts facts =
        scope ? read_scope(heap, scope) : (struct scope_facts){name_or_scope, 0, V8_NO_OFFSET};
    char name[NAME_SIZE];
    char path[V8_PATH_SIZE];
    struct v8_place place;
    if (!v8_string_text(heap, facts.name, name, sizeof name) ||
        (!*name && !v8_string_text(heap, facts.inferred_name, name, sizeof name)) ||
        !v8_script_path(heap, function->script, path) ||
        !v8_script_place(heap, &sample->caches->scripts, sample->isolate, function->script,
                         facts.start, &place))
        return false;
    const char *shown = *name ? name : "(anonymous)";
    char full_name[NAME_SIZE + V8_PATH_SIZE + 32];
    (void)snprintf(full_name, sizeof full_name, "%s %s:%u:%u", shown, path, place.line,
                   place.column);
    function->id = runtime_names_add_function(
        sample->read->names, (struct trace_runtime_function){.runtime = RUNTIME_JS,
                                                             .name = shown,
                                                             .full_name = full_name,
                                                             .source_file = path,
                                                             .line = place.line});
    return function->id;
}

static uint64_t script_of(const struct v8_heap *heap, uint64_t shared) {
    const struct v8_layout *layout = heap->layout;
    uint64_t value = v8_field(heap, shared, layout->shared_script);
    uint64_t debug_info = v8_typed(heap, value, layout->debug_info_type);
    return v8_typed(heap, debug_info ? v8_field(heap, debug_info, DEBUG_INFO_SCRIPT) : value,
                    layout->script_type);
}

/* `value` is a SharedFunctionInfo. One of another isolate, which an add-on may run on the same
 * thread, is refused: that isolate's epochs and script ids are its own. */
static struct v8_function function_of_shared(const struct v8_sample *sample, uint64_t value) {
    const struct v8_heap *heap = &sample->heap;
    __auto_type slot = &sample->caches->functions[map_hash(value, 0) % FUNCTION_SLOTS];
    if (slot->epoch == sample->isolate->epoch && slot->function.shared + 1 == value)
        return slot->function;
    unsigned failures = target_failures(heap->memory);
    struct v8_function function = {v8_typed(heap, value, heap->layout->shared_type)};
    v8_announce(heap, v8_field(heap, function.shared, V8_SHARED_DATA),
                v8_field(heap, function.shared, heap->layout->shared_name),
                v8_field(heap, function.shared, heap->layout->shared_script));
    function.script = script_of(heap, function.shared);
    function.bytecode = function.script ? v8_bytecode_of(heap, function.shared) : 0;
    if (!function.shared ||
        (function.script && (v8_page_owner(heap, function.shared) != sample->isolate->heap ||
                             !name_function(sample, &function))) ||
        target_failures(heap->memory) != failures)
        return (struct v8_function){0};
    slot->epoch = sample->isolate->epoch;
    return slot->function = function;
}

/* A JSFunction that has been moved keeps its fields in the old copy. */
struct v8_function v8_function_of(const struct v8_sample *sample, uint64_t value) {
    const struct v8_heap *heap = &sample->heap;
    return function_of_shared(
        sample, v8_field(heap, value & 1 ? value - 1 : 0, heap->layout->function_shared));
}

/* ---- Code */

static struct code_slot *code_slot(const struct v8_sample *sample, uint64_t span) {
    return &sample->caches->code[map_hash(span, 0) % CODE_SLOTS];
}

/* Fills the slots of all the code's spans, since its next site may lie in any of them. */
static void keep_code(const struct v8_sample *sample, const struct v8_code *code) {
    uint64_t first = code->start / CODE_SLOT_SPAN;
    uint64_t last = (code->start + code->size) / CODE_SLOT_SPAN;
    for (uint64_t span = first; span <= last && span - first < CODE_SLOTS; span++)
        *code_slot(sample, span) = (struct code_slot){sample->isolate->epoch, *code};
}

/* `fp` is 0, or that of a function's frame which runs the code. */
static struct v8_code find_code(const struct v8_sample *sample, uint64_t fp, uint64_t pc) {
    const struct v8_heap *heap = &sample->heap;
    if (v8_is_builtin(heap->layout, sample->isolate, pc))
        return (struct v8_code){V8_CODE_STUB};
    const struct code_slot *slot = code_slot(sample, pc / CODE_SLOT_SPAN);
    if (slot->epoch == sample->isolate->epoch && pc - slot->code.start < slot->code.size)
        return slot->code;
    uint64_t shared = fp ? v8_function_of(sample, v8_field(heap, fp, V8_FRAME_FUNCTION)).shared : 0;
    struct v8_code code = v8_baseline_code_of(heap, shared, pc);
    if (code.kind == V8_CODE_NONE)
        code = v8_code_find(heap, sample->isolate, pc);
    if (code.kind != V8_CODE_NONE)
        keep_code(sample, &code);
    return code;
}

struct v8_code v8_code_at(const struct v8_sample *sample, uint64_t pc) {
    return find_code(sample, 0, pc);
}

bool v8_code_runs(const struct v8_code *code, const struct v8_function *function) {
    return (code->shared && code->shared == function->shared) ||
           (code->bytecode && code->bytecode == function->bytecode);
}

/* ---- Locations */

static struct site *site_slot(const struct v8_sample *sample, uint64_t address, uint32_t offset) {
    return &sample->caches->sites[map_hash(address, offset) % SITE_SLOTS];
}

static bool find_site(const struct v8_sample *sample, uint64_t address, uint32_t offset,
                      uint32_t *location) {
    const struct site *site = site_slot(sample, address, offset);
    *location = site->location;
    return site->epoch == sample->isolate->epoch && site->address == address &&
           site->offset == offset;
}

/* Refuses a location that is 0, or that was worked out while the count of failed reads rose. */
static bool keep_site(const struct v8_sample *sample, uint64_t address, uint32_t offset,
                      uint32_t location, unsigned failures) {
    if (!location || target_failures(sample->heap.memory) != failures)
        return false;
    *site_slot(sample, address, offset) =
        (struct site){sample->isolate->epoch, address, offset, location};
    return true;
}

/* 0 on failure. */
static uint32_t add_location(const struct v8_sample *sample, const struct v8_function *function,
                             int32_t offset, uint32_t inlined_into) {
    struct v8_place place;
    if (!function->script || !v8_script_place(&sample->heap, &sample->caches->scripts,
                                              sample->isolate, function->script, offset, &place))
        return 0;
    return runtime_names_add_location(
        sample->read->names, (struct trace_runtime_location){.function = function->id,
                                                             .line = place.line,
                                                             .inlined_into = inlined_into});
}

/* Adds the locations of the calls that `position` is inlined by, and then its own. 0 on failure. */
static uint32_t add_inlined_location(const struct v8_sample *sample, const struct v8_code *code,
                                     struct v8_position position, unsigned depth) {
    uint64_t shared = code->shared;
    uint32_t caller = 0;
    if (position.inlining != V8_NOT_INLINED) {
        struct v8_position call;
        shared = v8_inlined_call(&sample->heap, code, position.inlining, &call);
        if (!shared || !depth || !(caller = add_inlined_location(sample, code, call, depth - 1)))
            return 0;
    }
    struct v8_function function = function_of_shared(sample, shared + 1);
    return add_location(sample, &function, position.offset, caller);
}

/* 0 on failure. */
static uint32_t add_optimized_location(const struct v8_sample *sample, const struct v8_code *code,
                                       uint64_t pc, bool is_return) {
    const struct v8_heap *heap = &sample->heap;
    struct v8_position position = {V8_NO_OFFSET, V8_NOT_INLINED};
    struct v8_inlined_frame frames[V8_MAX_INLINING_DEPTH];
    size_t count = 0;
    pc = is_return ? v8_undo_deoptimization(heap, code, pc) : pc;
    if (pc && v8_length(heap, code->table))
        position = v8_code_position(heap, code, pc, is_return);
    else if (pc)
        count = v8_translate(heap, code, pc, is_return, frames);
    if (!count)
        return add_inlined_location(sample, code, position, V8_MAX_INLINING_DEPTH);
    uint32_t location = 0;
    for (size_t i = 0; i < count && (location || !i); i++) {
        struct v8_function function = function_of_shared(sample, frames[i].shared);
        position = v8_bytecode_position(heap, function.bytecode, frames[i].bytecode_offset);
        location = add_location(sample, &function, position.offset, location);
    }
    return location;
}

bool v8_locate_optimized(const struct v8_sample *sample, uint64_t pc, bool is_return,
                         uint32_t *location) {
    uint32_t kind = is_return ? RETURN_ADDRESS : SAMPLED_PC;
    if (find_site(sample, pc, kind, location))
        return true;
    struct v8_code code = v8_code_at(sample, pc);
    unsigned failures = target_failures(sample->heap.memory);
    *location = add_optimized_location(sample, &code, pc, is_return);
    return keep_site(sample, pc, kind, *location, failures);
}

bool v8_locate_bytecode(const struct v8_sample *sample, uint64_t function, uint64_t bytecode,
                        int64_t offset, uint32_t *location) {
    const struct v8_heap *heap = &sample->heap;
    struct v8_function found = v8_function_of(sample, function);
    if (bytecode != found.bytecode + 1 || offset <= 0 || offset > INT32_MAX) {
        *location = add_location(sample, &found, V8_NO_OFFSET, 0);
        return *location;
    }
    if (find_site(sample, bytecode, (uint32_t)offset, location))
        return true;
    int64_t index = offset + 1 - heap->layout->bytecode_data;
    unsigned failures = target_failures(heap->memory);
    struct v8_position position = v8_bytecode_position(heap, found.bytecode, index);
    *location = add_location(sample, &found, position.offset, 0);
    return keep_site(sample, bytecode, (uint32_t)offset, *location, failures);
}

static bool locate_interpreted(const struct v8_sample *sample, uint64_t fp, uint32_t *location) {
    const struct v8_heap *heap = &sample->heap;
    uint64_t bytecode = v8_field(heap, fp, V8_FRAME_BYTECODE);
    uint64_t slot = v8_field(heap, fp, V8_FRAME_BYTECODE_OFFSET);
    int32_t offset = v8_is_integer(slot) ? v8_integer(slot) : 0;
    return (offset > 0 && find_site(sample, bytecode, (uint32_t)offset, location)) ||
           v8_locate_bytecode(sample, v8_field(heap, fp, V8_FRAME_FUNCTION), bytecode, offset,
                              location);
}

/* For a frame whose site is not cached. The location may be BUILTIN or INTERPRETED. */
static bool locate_site(const struct v8_sample *sample, uint64_t fp, uint64_t pc, bool is_return,
                        uint32_t *location) {
    const struct v8_heap *heap = &sample->heap;
    struct v8_code code = find_code(sample, fp, pc);
    if (code.kind == V8_CODE_OPTIMIZED)
        return v8_locate_optimized(sample, pc, is_return, location);
    struct v8_function function = v8_function_of(sample, v8_field(heap, fp, V8_FRAME_FUNCTION));
    unsigned failures = target_failures(heap->memory);
    *location = 0;
    if (code.kind == V8_CODE_BASELINE)
        *location =
            add_location(sample, &function, v8_code_position(heap, &code, pc, is_return).offset, 0);
    else if (function.shared && !function.bytecode)
        *location = BUILTIN;
    else if (function.shared && code.kind == V8_CODE_STUB)
        *location = INTERPRETED;
    return keep_site(sample, pc, is_return ? RETURN_ADDRESS : SAMPLED_PC, *location, failures);
}

bool v8_locate_frame(const struct v8_sample *sample, uint64_t fp, uint64_t pc, bool is_return,
                     uint32_t *location) {
    if (!find_site(sample, pc, is_return ? RETURN_ADDRESS : SAMPLED_PC, location) &&
        !locate_site(sample, fp, pc, is_return, location))
        return false;
    if (*location == BUILTIN)
        *location = 0;
    return *location != INTERPRETED || locate_interpreted(sample, fp, location);
}

uint32_t v8_locate_placeholder(const struct v8_sample *sample, enum v8_placeholder kind) {
    static const char *const names[] = {[V8_REGEXP] = "(regexp)", [V8_WASM] = "(wasm)"};
    uint32_t *location = &sample->caches->placeholders[kind];
    if (!*location) {
        uint32_t function = runtime_names_add_function(
            sample->read->names,
            (struct trace_runtime_function){.runtime = RUNTIME_JS, .name = names[kind]});
        *location = runtime_names_add_location(
            sample->read->names, (struct trace_runtime_location){.function = function});
    }
    return *location;
}
