"""The native frames around Python's own, in built results."""
import pytest

from harness import needs_x86_64
from runtime_stacks import EVAL, FP, Runs, RuntimeResult, folded
from writer import StackCopy


@pytest.mark.parametrize("file, shown", [
    ("/usr/bin/python3.11", "_start Py_BytesMain outer key builtin_sum"),
    ("/usr/lib/libpython3.11.so.1.0", "_start Py_BytesMain outer key builtin_sum"),
    # The program's own functions cannot be told from CPython's static ones.
    ("/usr/bin/game", "_start run_mod outer builtin_sorted key builtin_sum long_add")])
def test_calls_and_basic_operations_count_as_the_python_functions_time(prof, file, shown):
    raw = RuntimeResult()
    raw.app = raw.made_up_file(file)
    raw.add("_start", "Py_BytesMain", "run_mod", Runs([raw.location("outer")]),
            "PyObject_Vectorcall", "builtin_sorted", Runs([raw.location("key")]), "builtin_sum",
            "PyNumber_Add", "long_add")
    raw.finalized(prof)
    assert folded(prof) == {shown: 1}


class CompiledResult(RuntimeResult):
    """Its native frames have rows. Each is at its call."""
    CALLEES = {"_start": EVAL, EVAL: "dispatch", "dispatch": "dispatch"}

    def address(self, frame, depth):
        name = getattr(frame, "function", frame)
        return self.app.call(name, self.CALLEES[name])


@needs_x86_64
@pytest.mark.parametrize("shim_size, pushes_fp, callees, is_unwound", [
    (48, False, [], True), (48, True, [], True), (64, False, [], True),
    # Another compiler's code: without such a shim, or called by a function that runs no frames.
    (56, True, [], False), (48, True, ["dispatch"], False)])
def test_compiled_code_is_unwound_past_its_shim(prof, subjects, shim_size, pushes_fp, callees,
                                                is_unwound):
    raw = CompiledResult()
    raw.app = raw.file(subjects.build("jit_callers.S", "-nostdlib", "-static"), bundle=True)
    sample = raw.lay_out(["_start", Runs([raw.location("outer")]), *callees])
    caller = sample["stack_copy"]
    slot = caller.sp - 8 - shim_size
    words = {**caller.words, caller.sp - 8: sample["stack"][0] + 1, slot: raw.code.at(0x7001000)}
    if pushes_fp:
        words[slot - 8] = caller.registers[FP]
    copy = StackCopy(slot - 40, caller.size + caller.sp - slot + 40, words,
                     {} if pushes_fp else caller.registers)
    raw.sample([raw.code.at(0x7002000)], stack_copy=copy, runtime=sample["runtime"])
    raw.finalized(prof)
    assert folded(prof, "--runtime-frames", "off") == {
        f"_start {EVAL} [unknown]" if is_unwound else "[incomplete] [unknown]": 1}
