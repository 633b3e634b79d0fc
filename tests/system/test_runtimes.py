"""Programs with runtimes of their own come to their usual results under each sampler, and
while their threads are followed."""
import os
import subprocess

import pytest

from golang import Go
from harness import PROGRAMS, calls, need, needs_two_cpus, share

WAYS = {"perf": ["--sampler", "perf"], "ptrace": ["--sampler", "ptrace"],
        "threading": ["--collect", "threading"]}
pytestmark = pytest.mark.parametrize("way", WAYS)
LIMIT = 2000000


@pytest.fixture(scope="module")
def go_program(public_folder):
    return Go(need("go"), public_folder / "go-sum").build(PROGRAMS / "go_sum.go")


def check_sum(prof, way, program, least=70):
    alone = subprocess.run([program, str(LIMIT)], capture_output=True, text=True, check=True)
    done = prof.profile(*WAYS[way], "--", program, LIMIT)
    assert int(done.stdout) == int(alone.stdout) > LIMIT
    assert prof.manifest()["sampling"]["sampler"] == ("ptrace" if way == "ptrace" else "perf")
    if way == "threading":
        summary = prof.summary()
        assert len(prof.rows("-R", "threads")) > (len(os.sched_getaffinity(0)) > 1)
        assert prof.rows("-R", "waits")
        assert summary["running_seconds"] == pytest.approx(summary["cpu_seconds"], 0.25)
    assert prof.json("--group-by=result", "--filter=function~count_steps$")["rows"][0][
        "samples"] >= least / 100 * prof.summary()["samples"]


def test_tbb(prof, subjects, way):
    check_sum(prof, way, subjects.build("tbb_sum.cpp", "-ltbb"))
    assert prof.summary()["complete_stack_percent"] >= 90


@needs_two_cpus
def test_openmp(prof, subjects, way):
    check_sum(prof, way, subjects.build("openmp_sum.c", "-fopenmp"), least=10)
    in_library = sum(row["self_seconds"] for row in prof.json("--filter=module~gomp")["rows"])
    assert prof.summary()["spin_seconds"] >= 0.9 * in_library > 0


def test_go(prof, go_program, way):
    check_sum(prof, way, go_program)
    called = share(prof.stacks(), lambda frames: calls(frames, "main.main.func1",
                                                       "main.count_steps"))
    assert called >= 70


def test_static(prof, subjects, way):
    done = prof.profile(*WAYS[way], "--", subjects.build("split.c", "-static"), 0.6)
    assert done.stdout.split()[::2] == ["heavy", "medium", "light", "slight"]
    assert share(prof.stacks(), lambda frames: calls(frames, *["descend"] * 30, "work")) >= 90
