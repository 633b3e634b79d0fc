"""A runtime's frames under the collector's options and samplers, and where it may not read them."""
import errno

import pytest

import bounds
from harness import calls, slow
from locked import LockedProf
from reader import Result, Trace
from running import Running, catch_up, collecting, control, process_fields, threads_of, wait_for
from runtimes import await_ready, debian, prof_for, profile

pytestmark = pytest.mark.live
PYTHON = debian("python")
INTERPRETER = "_PyEval_EvalFrameDefault"


@pytest.fixture
def prof(public_folder):
    return prof_for(PYTHON, "user", public_folder)


@pytest.fixture
def run(subjects):
    def run_split(prof, *options, samples=60, **more):
        profile(prof, PYTHON, "-S", subjects.source("python_subjects.py"), "split", way="attached",
                seconds=samples / 1000, samples=samples, options=options, **more)
        return prof.stacks()
    return run_split


def assert_native_only(prof, stacks):
    assert "[python]" not in [row["module"] for row in prof.rows("--group-by", "module")]
    bounds.assert_mostly(stacks, lambda frames: INTERPRETER in frames, 0.99)


def runtime_gaps(prof):
    counts = prof.summary()["incomplete_stacks"]
    return {cause: count for cause, count in counts.items() if count and "runtime" in cause}


@pytest.mark.slow
def test_runtimes_none_gives_whole_native_stacks(prof, run):
    assert_native_only(prof, run(prof, "--runtimes", "none"))
    assert not runtime_gaps(prof)


@pytest.mark.slow
def test_frames_are_read_without_deep_stacks(public_folder, run):
    prof = prof_for(PYTHON, "root", public_folder)
    stacks = run(prof, "--deep-stacks", "none", samples=300)
    bounds.assert_mostly(stacks, lambda frames: calls(frames, "<module>", "split"), 0.9)


def test_the_ptrace_sampler_reads_frames_at_every_sample(prof, run):
    stacks = run(prof, "--sampler", "ptrace")
    bounds.assert_mostly(stacks, lambda frames: calls(frames, "<module>", "split"), 0.98)
    assert "runtime-late" not in runtime_gaps(prof)


@pytest.mark.slow
def test_frames_of_a_program_do_not_outlast_its_exec(prof):
    """The ptrace sampler goes on reading until the collector has drained the record of the exec."""
    script = ("import os; sum(range(10**7)); "
              "os.execlp('awk', 'awk', 'BEGIN { while (i < 5e6) i++ }')")
    prof.profile("--sampler", "ptrace", "--", PYTHON.program(), "-Sc", script)
    names = [row["process"] for row in prof.rows("-R", "samples")
             if "[unsampled" not in row["function"]]
    of_awk = Trace(Result(prof.folder / "r")).samples[names.index("awk"):]
    assert not [sample for sample in of_awk if sample.runtime]


def test_a_denied_read_is_counted_for_every_sample(prof, subjects, run):
    locked = LockedProf(prof, subjects, perf_event_open=0, process_vm_readv=errno.EPERM)
    assert_native_only(prof, run(locked, samples=150))
    gaps = runtime_gaps(prof)
    assert gaps.keys() <= {"runtime-denied", "runtime-late"} and gaps["runtime-denied"]
    assert sum(gaps.values()) == prof.summary()["samples"]
    assert "runtime-unknown" not in prof.warnings()


@pytest.mark.parametrize("who, whole_system", [("user", False), slow("root", False),
                                               slow("root", True)])
def test_a_program_that_hangs_shows_where(public_folder, subjects, who, whole_system):
    """Its threads are polled once only, and with -a before the runtime is recognized."""
    prof = prof_for(PYTHON, who, public_folder)
    with Running(prof, [PYTHON.program(), "-S", subjects.source("python_stuck.py")]) as target:
        await_ready(target)
        wait_for(lambda: all(process_fields(tid)[0] == "S" for tid in threads_of(target.pid)))
        with collecting(prof, "--collect", "threading", "--bundle=none",
                        *(["-a"] if whole_system else ["-p", target.pid])):
            catch_up(prof)
            control(prof, "detach")
    waits = prof.stacks("--event", "wait-time", f"--filter=pid={target.pid}")
    assert any(calls(frames, "<module>", "wait_for_lock") for frames, _ in waits), waits
    assert any(calls(frames, "Thread.run", "nap") for frames, _ in waits), waits
