"""Real programs: how complete their stacks are, and how small their results."""
import collections
import os

import pytest

import bounds
from harness import PYTHON, calls
from running import profile_samples

SAMPLES = 5000
COMPILE = 'while g++ -O2 -g -c "$0" -o out.o; do :; done'

Workload = collections.namedtuple("Workload", "min_complete max_bytes command")
WORKLOADS = {
    "regex": Workload(0.995, 30, lambda subjects: [subjects.build("regex_workload.cpp"), 600]),
    "python": Workload(0.995, 50, lambda subjects: [
        os.path.realpath(PYTHON), subjects.source("python_workload.py"), 600]),
    "g++": Workload(0.99, 110, lambda subjects: [
        "sh", "-c", COMPILE, subjects.source("regex_workload.cpp")]),
}


@pytest.mark.slow
@pytest.mark.live
@pytest.mark.parametrize("name", WORKLOADS)
def test_stacks_are_complete_and_results_are_small(either_prof, subjects, name):
    prof, workload = either_prof, WORKLOADS[name]
    profile_samples(prof, SAMPLES, "--bundle=none", "--", *workload.command(subjects))
    summary = prof.summary()
    size = sum(len(data) for data in prof.contents("r/raw").values() if data)
    print(f"\n{summary['target'][:40]}: {size / summary['samples']:.1f} bytes a sample, "
          f"{summary['complete_stack_percent']}% complete")
    # A recursion that is too deep can last for several samples.
    least = bounds.binomial(summary["samples"], workload.min_complete, cluster=5).low
    assert summary["complete_stack_percent"] >= 100 * least / summary["samples"], summary
    assert size / summary["samples"] <= workload.max_bytes


@pytest.mark.live
def test_the_main_job_in_three_lines(prof, subjects):
    prof.collect("-r", "r.tar.gz", "--", "python3", subjects.source("python_workload.py"), 0.4)
    prof.finalize("r.tar.gz")
    stacks = prof.stacks(result="r.tar.gz")
    bounds.assert_mostly(stacks, lambda frames: "Py_BytesMain" in frames, 0.97)
    assert any(calls(frames, "Py_BytesMain", "<module>", "parse") for frames, _ in stacks)
    assert prof.names() == ["r.tar.gz"]
