"""Real programs: how complete their stacks are, and how small their results."""
import collections
import os

import pytest

from harness import PYTHON, need, prof_as

SECONDS = 5
CPU_SECONDS = SECONDS + 0.1
COMPILE_FOR = 'while [ "$SECONDS" -le "$1" ]; do g++ -O2 -g -c "$2" -o out.o || exit; done'

Workload = collections.namedtuple("Workload", "least_complete most_bytes command")
WORKLOADS = {
    "regex": Workload(99.5, 30, lambda subjects: [
        subjects.build("regex_workload.cpp"), CPU_SECONDS]),
    "python": Workload(99.5, 50, lambda subjects: [
        os.path.realpath(PYTHON), subjects.source("python_workload.py"), CPU_SECONDS]),
    "g++": Workload(99, 110, lambda subjects: [
        need("bash"), "-c", COMPILE_FOR, "loop", SECONDS, subjects.source("regex_workload.cpp")]),
}


@pytest.fixture(scope="module", params=[(name, who) for name in WORKLOADS
                                        for who in ("root", "user")], ids="-".join)
def run(request, public_folder, subjects):
    """A workload and the folder with its raw result r, of which "done" is the finalized copy."""
    name, who = request.param
    prof = prof_as(who, public_folder)
    prof.collect("-r", "r", "--bundle=none", "--", *WORKLOADS[name].command(subjects))
    prof.finalize("r", "-o", "done")
    return WORKLOADS[name], prof


def test_stacks_are_complete(run):
    workload, prof = run
    summary = prof.summary("done")
    assert summary["complete_stack_percent"] >= workload.least_complete, summary


def test_results_are_small(run):
    workload, prof = run
    summary = prof.summary("done")
    size = sum(len(data) for data in prof.contents("r").values() if data)
    print(f"\n{summary['target'][:40]}: {size / summary['samples']:.1f} bytes a sample, "
          f"{summary['complete_stack_percent']}% complete")
    assert summary["elapsed_seconds"] >= SECONDS
    assert size / summary["samples"] <= workload.most_bytes


def test_the_main_job_in_three_lines(either_prof, subjects):
    either_prof.collect("-r", "r.tar.gz", "--", "python3", subjects.source("python_workload.py"), 1)
    either_prof.finalize("r.tar.gz")
    rows = {row["function"]: row for row in either_prof.rows(result="r.tar.gz")}
    assert float(rows["Py_BytesMain"]["total_percent"]) > 95
    assert float(rows["_PyEval_EvalFrameDefault"]["self_percent"]) > 2
    assert either_prof.names() == ["r.tar.gz"]
