"""Which of the interpreter's native frames stay beside Python's own, in built results."""
import pytest

from runtime_stacks import Runs, RuntimeResult, folded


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
