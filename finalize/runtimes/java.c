/* The rules for HotSpot. Its interpreter is generated code, which the Java frames stand for. What
 * is left to replace is the C++ code through which it calls a method. */
#include "finalize/runtimes/runtimes.h"

static const char *const call_functions[] = {"JavaCalls::call*", "os::os_exception_wrapper",
                                             "jni_invoke_static*", "jni_invoke_nonstatic*", NULL};

static bool is_replaced(const struct native_function *function) {
    return function->relation != RELATION_INSIDE &&
           name_matches_any(function->name, call_functions);
}

const struct runtime_rules java_rules = {"[java]", NULL, is_replaced, .omits_frame_pointers = true};
