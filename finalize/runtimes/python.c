/* The rules for CPython. What the interpreter does to run a line, such as adding, allocating or
 * calling, counts as that line's own time. The C code of built-in functions, of modules and of the
 * garbage collector stays, as far as it has names. */
#include "finalize/runtimes/runtimes.h"

// clang-format off
static const char *const internal_functions[] = {
    /* Exported */
    "Py*", "_Py*", "_TAIL_CALL_*",
    /* Calls and frames */
    "call_*", "do_call_core", "func_*", "function_*", "meth_*", "method*", "cfunction_*",
    "vectorcall_*", "frame_*", "gen_*", "cell_*", "code_*", "run_mod", "run_eval_*",
    "initialize_locals", "specialize_*", "vgetargs*", "convertitem", "convertsimple", "do_mk*",
    "BaseException_*",
    /* Attributes and operators */
    "object_*", "type_*", "subtype_*", "slot_*", "wrap_*", "wrapper*", "lookup_*", "super_*",
    "do_super_*", "property_*", "member_*", "getset_*", "module_*", "binary_*", "ternary_*",
    "do_richcompare", "compare_*", "unpack_*",
    /* Numbers */
    "long_*", "x_add", "x_sub", "x_mul", "x_divrem", "k_mul", "l_*", "float_*", "_float_*",
    "bool_*",
    /* Containers, strings and iterators */
    "list*", "_list_*", "tuple*", "dict*", "lookdict*", "insertdict", "build_indices_*", "siphash*",
    "set_*", "setiter_*", "unicode*", "intern_*", "resize_compact", "bytes_*", "striter_*",
    "slice_*", "range*", "enum_*", "zip_*", "map_*", "filter_*", "iter_*",
    /* Allocation, and small helpers */
    "gc_alloc", "pymalloc_*", "allocate_from_new_pool", "mi_*", "_mi_*", "new_*", "make_*",
    "free_*", "clear_*", "insert_*", "find_*", "get_*", "maybe_*",
    NULL};
// clang-format on

/* Among those, the ones that tell a Python programmer something. */
static const char *const informative_functions[] = {
    "list_sort*", "Py_BytesMain", "Py_Initialize*", "Py_Finalize*", "_PyGC_Collect*", NULL};

/* A program that embeds the interpreter can have functions of its own in the same file. */
static bool is_interpreter_alone(const char *module) {
    return text_starts_with(module, "python") || text_starts_with(module, "libpython");
}

static bool is_replaced(const struct native_function *function) {
    static const char *const exported[] = {"Py*", "_Py*", "_TAIL_CALL_*", NULL};
    static const char *const roots[] = {"_start", "main", NULL};
    const char *name = function->name;
    /* The code of CPython's JIT compiler has no names. */
    if (!function->is_in_interpreter_file)
        return !*name && !strcmp(function->module, "[jit]");
    if (!is_interpreter_alone(function->module))
        return *name ? name_matches_any(name, exported) : function->relation == RELATION_BETWEEN;
    if (function->relation == RELATION_BETWEEN || !*name)
        return true;
    if (name_matches_any(name, informative_functions) || name_matches_any(name, roots))
        return false;
    return function->relation == RELATION_OUTSIDE || name_matches_any(name, internal_functions);
}

const struct runtime_rules python_rules = {"[python]", "_PyEval_EvalFrameDefault", is_replaced};
