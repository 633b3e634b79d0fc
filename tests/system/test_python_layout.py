"""What the collector knows of CPython's insides, held against each version itself."""
import os
import re
import subprocess

import pytest

from harness import BUILD, PROGRAMS, TOP, needs_x86_64, slow, unavailable
from runtimes import each_version

READER = TOP / "collect/runtimes/python"

# Each field's C expression, from the first version that has it. None ends a field. From 3.13 on, a
# name with a dot is a member of _Py_DebugOffsets.
FIELDS = {
    "RUNTIME_INTERPRETERS": {9: "_PyRuntimeState interpreters.head",
                             13: "runtime_state.interpreters_head"},
    "INTERPRETER_NEXT": {9: "PyInterpreterState next", 13: "interpreter_state.next"},
    "INTERPRETER_THREADS": {9: "PyInterpreterState tstate_head",
                            11: "PyInterpreterState threads.head",
                            13: "interpreter_state.threads_head"},
    "THREAD_NEXT": {9: "PyThreadState next", 13: "thread_state.next"},
    "THREAD_INTERPRETER": {9: "PyThreadState interp", 13: "thread_state.interp"},
    "THREAD_PTHREAD": {9: "PyThreadState thread_id", 13: "thread_state.thread_id"},
    "THREAD_NATIVE_ID": {11: "PyThreadState native_thread_id", 13: "thread_state.native_thread_id"},
    "THREAD_FRAME": {9: "PyThreadState frame", 11: None, 13: "thread_state.current_frame"},
    "THREAD_CFRAME": {10: "PyThreadState cframe", 13: None},
    "THREAD_ROOT_CFRAME": {10: "PyThreadState root_cframe", 13: None},
    "THREAD_FRAME_CHUNK": {11: "PyThreadState datastack_chunk", 13: "thread_state.datastack_chunk"},
    "CFRAME_PREVIOUS": {10: "CFrame previous", 11: "_PyCFrame previous", 13: None},
    "CFRAME_FRAME": {11: "_PyCFrame current_frame", 13: None},
    "FRAME_PREVIOUS": {9: "PyFrameObject f_back", 11: "_PyInterpreterFrame previous",
                       13: "interpreter_frame.previous"},
    "FRAME_CODE": {9: "PyFrameObject f_code", 11: "_PyInterpreterFrame f_code",
                   13: "interpreter_frame.executable"},
    "FRAME_INSTRUCTION": {9: "PyFrameObject f_lasti", 11: "_PyInterpreterFrame prev_instr",
                          13: "interpreter_frame.instr_ptr"},
    "FRAME_IS_ENTRY": {11: "_PyInterpreterFrame is_entry", 12: None},
    "FRAME_OWNER": {11: "_PyInterpreterFrame owner", 13: "interpreter_frame.owner"},
    "FRAME_STATE_BEFORE": {11: "offsetof(PyGenObject, gi_iframe) - "
                               "offsetof(PyGenObject, gi_frame_state)", 12: None},
    "FRAME_COPY_INDEX": {14: "interpreter_frame.tlbc_index"},
    "FRAME_LOCALS": {9: "PyFrameObject f_localsplus", 11: None},
    "CODE_FIRST_LINE": {9: "PyCodeObject co_firstlineno", 13: "code_object.firstlineno"},
    "CODE_FILE": {9: "PyCodeObject co_filename", 13: "code_object.filename"},
    "CODE_NAME": {9: "PyCodeObject co_name", 11: "PyCodeObject co_qualname",
                  13: "code_object.qualname"},
    "CODE_LINE_TABLE": {9: "PyCodeObject co_lnotab", 10: "PyCodeObject co_linetable",
                        13: "code_object.linetable"},
    "CODE_BYTECODE": {11: "PyCodeObject co_code_adaptive", 13: "code_object.co_code_adaptive"},
    "CODE_COPIES": {14: "code_object.co_tlbc"},
    "CODE_LOCAL_COUNT": {9: "PyCodeObject co_nlocals", 11: None},
    "CODE_CELL_ARGUMENTS": {9: "PyCodeObject co_cell2arg", 11: None},
    "OBJECT_TYPE": {9: "PyObject ob_type", 13: "pyobject.ob_type"},
    "OBJECT_SIZE": {9: "PyVarObject ob_size", 13: "bytes_object.ob_size"},
    "BYTES_DATA": {9: "PyBytesObject ob_sval", 13: "bytes_object.ob_sval"},
    "STRING_LENGTH": {9: "PyASCIIObject length", 13: "unicode_object.length"},
    "STRING_STATE": {9: "PyASCIIObject state", 13: "unicode_object.state"},
    "STRING_ASCII_DATA": {9: "sizeof(PyASCIIObject)", 13: "unicode_object.asciiobject_size"},
    "TYPE_NAME": {9: "PyTypeObject tp_name", 13: "type_object.tp_name"},
    "TYPE_FLAGS": {9: "PyTypeObject tp_flags", 11: None},
    "TYPE_DICT": {9: "PyTypeObject tp_dict", 11: None},
    "TYPE_MRO": {9: "PyTypeObject tp_mro", 11: None},
    "TUPLE_ITEMS": {9: "PyTupleObject ob_item", 11: None},
    "DICT_KEYS": {9: "PyDictObject ma_keys", 11: None},
    "CELL_CONTENT": {9: "PyCellObject ob_ref", 11: None},
    "FUNCTION_CODE": {9: "PyFunctionObject func_code", 11: None},
    "FUNCTION_NAME": {9: "PyFunctionObject func_qualname", 11: None},
    "CODE_BASIC_SIZE": {9: "sizeof(PyCodeObject)", 11: "PyCodeObject co_code_adaptive", 13: None},
}
HEADERS = """#define Py_BUILD_CORE
#define NDEBUG
#include <Python.h>
#include <frameobject.h>
#include <pycore_interp.h>
#include <pycore_runtime.h>
#if PY_MINOR_VERSION >= 11
#include <pycore_frame.h>
#endif
#include <stddef.h>
#if PY_MINOR_VERSION >= 11
#define FOLLOWS(a, b) (offsetof(PyThreadState, a) == offsetof(PyThreadState, b) + 8)
_Static_assert(FOLLOWS(datastack_top, datastack_chunk) && FOLLOWS(datastack_limit, datastack_top));
#endif
"""


def ask(runtime, script, *arguments):
    done = subprocess.run([runtime.program(), "-B", "-c", script, *arguments], text=True,
                          capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def expression_of(versions, minor):
    text = versions.get(max((first for first in versions if first <= minor), default=None))
    if not text or "(" in text:
        return text or "0"
    if " " in text:
        return f"offsetof({text.replace(' ', ', ')})"
    return f"offsetof(_Py_DebugOffsets, {text}) / 8"


@each_version("python")
def test_the_table_of_offsets_agrees_with_the_headers(runtime, tmp_path):
    minor, headers = ask(runtime, "import sys, sysconfig\n"
                         "print(sys.version_info.minor, sysconfig.get_path('include'))")
    if not os.path.exists(f"{headers}/Python.h"):
        unavailable("needs python3-dev")
    values = ", ".join(expression_of(versions, int(minor)) for versions in FIELDS.values())
    (tmp_path / "a.c").write_text(HEADERS + f"""int main(void) {{
        size_t values[] = {{{values}}};
        for (int i = 0; i < {len(FIELDS)}; i++) printf("%zu ", values[i]); }}""")
    subprocess.run(["gcc", "-w", f"-I{headers}", f"-I{headers}/internal", "a.c"], cwd=tmp_path,
                   check=True)
    real = map(int, subprocess.check_output(tmp_path / "a.out").split())
    rows = re.findall(r"\[(\w+)\] *= \{(.*)\}", (READER / "offsets.c").read_text())
    assert {name: int(row.split(",")[int(minor) - 9]) for name, row in rows} == dict(zip(FIELDS,
                                                                                         real))


COMPARE_LINES = """
import ctypes, dis, importlib.util, sys, types
class Bytes(ctypes.Structure):
    _fields_ = ("data", ctypes.c_char_p), ("size", ctypes.c_size_t)
line_at = ctypes.CDLL(sys.argv[1]).python_line_at
line_at.argtypes = ctypes.c_uint, Bytes, ctypes.c_uint32, ctypes.c_uint64
real_line_at = ctypes.pythonapi.PyCode_Addr2Line
real_line_at.argtypes = ctypes.py_object, ctypes.c_int
minor = sys.version_info.minor

def compare(code):
    table = code.co_lnotab if minor == 9 else code.co_linetable
    in_prologue = True
    for offset in range(0, len(code.co_code), 2):
        real = real_line_at(code, offset)
        in_prologue &= real < 0
        found = line_at(minor, Bytes(table, len(table)), code.co_firstlineno, offset)
        assert found == (code.co_firstlineno if in_prologue else max(real, 0)), (code, offset)
    inner = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    return len(code.co_code) // 2 + sum(map(compare, inner))

far = "def f(a):\\n while a:" + "\\n" * 5000 + "  a = [" + "a, " * 300 + "]\\n"
real = open(importlib.util.find_spec("asyncio.tasks").origin).read()
print(sum(compare(compile(source, "", "exec")) for source in (far, real)))
"""


@pytest.mark.slow
@each_version("python")
def test_each_instruction_has_the_line_that_python_gives_it(runtime, subjects):
    library = subjects.build(READER / "line_table.c", f"-I{TOP}", "-shared", "-fPIC",
                             *(TOP / f"format/support/{name}.c" for name in ("cursor", "error")),
                             "-O0")
    assert int(*ask(runtime, COMPARE_LINES, library)) > 2000


# The callees of each function of python_calls.py.
CALLEES = {
    "<module>": {"main"}, "main": {"each_way"},
    "each_way": {"directly", "from_c", "with_objects", "with_generators"},
    "directly": {"leaf", "other_leaf", "failing"},
    "from_c": {"leaf", "other_leaf", "inner_generator"},
    "with_objects": {"Box.__init__", "Box.__getitem__", "Box.content", "Box.__del__"},
    "Box.__init__": {"leaf"}, "Box.__getitem__": {"other_leaf"},
    "with_generators": {"outer_generator", "inner_generator", "outer_coroutine"},
    "outer_generator": {"inner_generator"}, "inner_generator": {"leaf", "other_leaf"},
    "outer_coroutine": {"inner_coroutine"}, "inner_coroutine": {"leaf"},
}


def symbol_arguments(program):
    rows = [line.split() for line in subprocess.check_output(
        ["nm", "-D", "--defined-only", program], text=True).splitlines()]
    wanted = re.findall(r'"(_?Py\w+)"', (READER / "python.c").read_text())
    return [f"{row[-1]}={row[0]}" for row in sorted(rows, key=lambda row: row[-1])
            if row[-1] in wanted]


@needs_x86_64
@each_version("python")
@pytest.mark.parametrize("warm_rounds", [slow(0), slow(100)])
def test_no_instruction_gives_a_wrong_caller(runtime, subjects, warm_rounds):
    """Also while a frame is half pushed or popped, in cold and in specialized code."""
    stepper = subjects.build("python_stepper.c", f"-I{TOP}", *READER.glob("*.c"),
                             *(READER.parent / "reader").glob("*.c"), BUILD / "lib/libformat.a",
                             "-ldeflate")
    lines = subprocess.check_output(
        [stepper, *symbol_arguments(runtime.program()), "--", runtime.program(), "-S",
         PROGRAMS / "python_calls.py"], env={"WARM_ROUNDS": str(warm_rounds)}, text=True)
    runs = [(int(steps), stack.split(";")) for steps, _, stack in
            (line.partition(" ") for line in lines.splitlines())]
    gaps = [steps for steps, stack in runs if stack == ["[gap]"]]
    stacks = [stack[1:] for _, stack in runs if stack != ["[gap]"]]
    assert all(stack[:2] == ["<module>", "main"] for stack in stacks)
    assert {pair for stack in stacks for pair in zip(stack, stack[1:])} == {
        (caller, callee) for caller in CALLEES for callee in CALLEES[caller]}
    assert sum(gaps) < 0.005 * sum(steps for steps, _ in runs)
