"""Stacks go through the trampolines that python -X perf and -X perf_jit put between frames."""
import pathlib
import subprocess

import pytest

import bounds
from runtimes import each_version, prof_for

pytestmark = pytest.mark.live
SCRIPT = """
import os, time
def leaf(x): return x * 3 + 1
def middle():
    for i in range(1000): leaf(i)
def outer():
    while time.process_time() < 0.6: middle()
print(os.getpid())
outer()"""


@each_version("python")
@pytest.mark.parametrize("option, minor", [("perf", 12), ("perf_jit", 13)])
@pytest.mark.parametrize("runtimes, module", [("none", "[jit]"), ("auto", "[python]")])
def test_each_function_has_one_frame(public_folder, runtime, option, minor, runtimes, module):
    prof = prof_for(runtime, "user", public_folder)
    if int(subprocess.check_output([runtime.program(), "-V"]).split(b".")[1]) < minor:
        pytest.skip(f"needs Python 3.{minor}")
    pid = int(prof.collect("-r", "r", "--runtimes", runtimes, "--", runtime.program(), "-X", option,
                           "-Sc", SCRIPT).stdout)
    for name in f"perf-{pid}.map", f"jit-{pid}.dump":
        pathlib.Path("/tmp", name).unlink(missing_ok=True)
    prof.finalize("r")
    stacks = [each for each in prof.stacks() if "leaf" in each[0]]
    bounds.assert_mostly(stacks, lambda frames: "[incomplete]" not in frames, 0.99)
    for frames, _ in stacks:
        functions = [each for each in frames if each in ("outer", "middle", "leaf")]
        assert "[incomplete]" in frames or functions == ["outer", "middle", "leaf"]
    outers = [row for row in prof.rows("--limit=0") if row["function"] == "outer"]
    assert max(outers, key=lambda row: float(row["total_seconds"]))["module"] == module
