/* The rules for V8. */
#include "finalize/runtimes/runtimes.h"

/* Builtins that do work of their own, such as Builtins_ArrayPrototypeSort or Builtins_LoadIC, stay.
 */
static const char *const call_functions[] = {
    "Builtins_AdaptorWithBuiltinExitFrame*",
    "Builtins_AsyncFunctionAwait*",
    "Builtins_Baseline*",
    "Builtins_CEntry*",
    "Builtins_Call*",
    "Builtins_Construct*",
    "Builtins_FunctionPrototypeApply",
    "Builtins_FunctionPrototypeCall",
    "Builtins_Interpreter*",
    "Builtins_JSBuiltinsConstructStub",
    "Builtins_JSConstruct*",
    "Builtins_JSEntry*",
    "Builtins_JSRunMicrotasksEntry",
    "Builtins_JSToWasm*",
    "Builtins_PromiseFulfillReactionJob",
    "Builtins_ReflectApply",
    "Builtins_ResumeGeneratorTrampoline",
    "Builtins_WasmToJs*",
    "v8::Function::Call*",
    "v8::Object::CallAsFunction",
    "v8::internal::(anonymous namespace)::HandleApiCall*",
    "v8::internal::(anonymous namespace)::Invoke*",
    "v8::internal::Builtin_HandleApi*",
    "v8::internal::Execution::*",
    "v8::internal::FunctionCallbackArguments::Call*",
    "v8impl::(anonymous namespace)::FunctionCallbackWrapper::*",
    NULL};

static bool is_bytecode_handler(const char *name) {
    return text_starts_with(name, "Builtins_") && text_ends_with(name, "Handler");
}

/* An add-on's name may begin alike, as node_sqlite3.node does. */
static bool is_file_of_node(const char *name) {
    return (text_starts_with(name, "node") && !text_ends_with(name, ".node")) ||
           text_starts_with(name, "libnode.so");
}

/* In a stripped file, the builtins are the code that has no unwind table either. None lies
 * outside JavaScript's frames. */
static bool is_replaced(const struct native_function *function) {
    if (*function->name)
        return is_bytecode_handler(function->name) ||
               name_matches_any(function->name, call_functions);
    return is_file_of_node(function->module) &&
           (function->relation == RELATION_BETWEEN ||
            (function->relation == RELATION_INSIDE && !function->has_start));
}

const struct runtime_rules js_rules = {"[js]", NULL, is_replaced};
