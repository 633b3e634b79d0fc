"""Programs with runtimes of their own come to their usual results under each sampler."""
import subprocess

import pytest

from harness import PROGRAMS, calls, need, share

pytestmark = pytest.mark.parametrize("sampler", ["perf", "ptrace"])
LIMIT = 2000000


@pytest.fixture(scope="module")
def go_program(public_folder):
    output = public_folder / "go_sum"
    subprocess.run([need("go"), "build", "-o", output, PROGRAMS / "go_sum.go"], check=True,
                   env={"GOCACHE": str(public_folder / "go-cache"), "HOME": str(public_folder)})
    return output


def check_sum(prof, sampler, program):
    alone = subprocess.run([program, str(LIMIT)], capture_output=True, text=True, check=True)
    done = prof.profile("--sampler", sampler, "--", program, LIMIT)
    assert int(done.stdout) == int(alone.stdout) > LIMIT
    assert prof.manifest()["sampling"]["sampler"] == sampler
    hottest = prof.json()["rows"][0]
    assert hottest["function"].endswith("count_steps") and hottest["self_percent"] >= 70


def test_tbb(prof, subjects, sampler):
    check_sum(prof, sampler, subjects.build("tbb_sum.cpp", "-ltbb"))
    assert prof.summary()["complete_stack_percent"] >= 90


def test_go(prof, go_program, sampler):
    check_sum(prof, sampler, go_program)
    called = share(prof.stacks(), lambda frames: calls(frames, "main.main.func1",
                                                       "main.count_steps"))
    assert called >= 70


def test_static(prof, subjects, sampler):
    done = prof.profile("--sampler", sampler, "--", subjects.build("split.c", "-static"), 0.6)
    assert done.stdout.split()[::2] == ["heavy", "medium", "light", "slight"]
    assert share(prof.stacks(), lambda frames: calls(frames, *["descend"] * 30, "work")) >= 90
