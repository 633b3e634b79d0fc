"""Which of V8's native frames stay beside JavaScript's own, in built results."""
from runtime_stacks import Machine, RuntimeResult, folded
from writer.runtimes import JS


def test_calls_and_bytecode_handlers_count_as_the_javascript_functions_time(prof):
    raw = RuntimeResult(JS)
    raw.app = raw.made_up_file("/usr/bin/node")
    raw.add("_start", "uv_run", "v8::Function::Call", Machine(0, "Builtins_JSEntry"),
            Machine(raw.location("outer"), "Builtins_InterpreterEntryTrampoline"),
            Machine(0, "Builtins_CallPropertyHandler"), Machine(0, "Builtins_ArrayPrototypeSort"),
            Machine(raw.location("compare")), Machine(0, "Builtins_CEntry_Return1_ArgvOnStack"),
            "v8::internal::Runtime_StringCompare")
    raw.finalized(prof)
    assert folded(prof) == {"_start uv_run outer Builtins_ArrayPrototypeSort compare "
                            "v8::internal::Runtime_StringCompare": 1}
