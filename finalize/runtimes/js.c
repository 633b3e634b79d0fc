/* The rules for V8. */
#include "finalize/runtimes/runtimes.h"

static const char *const call_functions[] = {"Builtins_InterpreterEntryTrampoline",
                                             "Builtins_JSEntry*", NULL};

static bool is_replaced(const struct native_function *function) {
    return name_matches_any(function->name, call_functions);
}

const struct runtime_rules js_rules = {"[js]", NULL, is_replaced};
