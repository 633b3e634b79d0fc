"""Which of V8's native frames stay beside JavaScript's own, in built results."""
import pytest

from runtime_stacks import Machine, RuntimeResult, folded
from writer.runtimes import DENIED, INCONSISTENT, JS, LATE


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


@pytest.mark.parametrize("file, kept", [("node", ""), ("libnode.so.115", ""),
                                        ("node_sqlite3.node", " [unknown]")])
def test_only_nodes_own_unnamed_code_counts_as_its_callers_time(prof, file, kept):
    raw = RuntimeResult(JS)
    unnamed = raw.made_up_file(f"/usr/lib/{file}", bundle=False).at(0x1234)
    raw.add("_start", Machine(raw.location("outer")), unnamed)
    raw.finalized(prof)
    assert [stack.partition("_start ")[2] for stack in folded(prof)] == [f"outer{kept}"]


@pytest.mark.parametrize("gap", [LATE, INCONSISTENT, DENIED])
def test_a_perf_map_is_advised_only_if_the_frames_cannot_be_read(prof, gap):
    raw = RuntimeResult(JS)
    raw.add("_start", raw.code.at(0x7000000), gap=gap, count=10)
    raw.add("_start", Machine(raw.location("outer")), count=10)
    raw.finalized(prof)
    assert "incomplete-stacks" in prof.warnings()
    assert ("no-jit-symbols" in prof.warnings()) == (gap == DENIED)
