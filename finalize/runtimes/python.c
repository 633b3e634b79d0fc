/* The rules for CPython. */
#include "finalize/runtimes/runtimes.h"

static const char *const call_functions[] = {"_PyEval_Eval*",        "_PyEval_Vector",
                                             "PyEval_Eval*",         "_PyFunction_Vectorcall",
                                             "PyObject_Call*",       "_PyObject_Call*",
                                             "PyObject_Vectorcall*", "_PyObject_Vectorcall*",
                                             "_PyObject_MakeTpCall", "_PyObject_FastCall*",
                                             "PyVectorcall_Call",    "_PyVectorcall_Call",
                                             "method_vectorcall*",   "cfunction_vectorcall*",
                                             "cfunction_call",       NULL};

/* In a stripped interpreter, most functions that lead from one Python frame to the next have no
 * name. */
static bool is_replaced(const struct native_function *function) {
    return function->is_in_interpreter_file &&
           (*function->name ? name_matches_any(function->name, call_functions)
                            : function->relation == RELATION_BETWEEN);
}

const struct runtime_rules python_rules = {"[python]", "_PyEval_EvalFrameDefault", is_replaced};
