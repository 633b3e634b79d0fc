/* The rules for HotSpot. */
#include "finalize/runtimes/runtimes.h"

static const char *const call_functions[] = {"JavaCalls::call*", NULL};

static bool is_replaced(const struct native_function *function) {
    return name_matches_any(function->name, call_functions);
}

const struct runtime_rules java_rules = {"[java]", NULL, is_replaced, .omits_frame_pointers = true};
