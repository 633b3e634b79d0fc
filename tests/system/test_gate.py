"""--baseline and --fail-above, on five runs a side of real builds."""
import os

import pytest

from harness import error_line

RUNS = range(5)
BASELINE = [f"--baseline=old{run}" for run in RUNS]


@pytest.fixture(scope="module")
def prof(shared_prof, subjects):
    """The builds differ in name and in code, and the runs of each by a few percent."""
    builds = {"old": subjects.build("graph.c", name="before"),
              "same": subjects.build("graph.c", "-O1", name="rebuilt"),
              "slow": subjects.build("graph.c", "-DSLOWER", name="after")}
    for run in RUNS:
        for side, program in builds.items():
            shared_prof.collect("-r", f"{side}{run}", "--", program, 0.03 * (0.98 + run / 100))
    shared_prof.finalize(*shared_prof.names())
    return shared_prof


def runs(side):
    return [f"{side}{run}" for run in RUNS]


def test_an_unchanged_program_passes(prof):
    done = prof.report(*runs("same"), *BASELINE, "--fail-above=5")
    assert "within --fail-above 5" in done.stderr and "single-run" not in done.stderr
    assert "error:" not in done.stderr


def test_a_slowdown_fails_and_its_function_comes_first(prof):
    verdict = error_line(prof.report(*runs("slow"), *BASELINE, "--fail-above=5%", "-q", status=3))
    assert verdict.startswith("prof-report: error: ") and "more than --fail-above 5" in verdict
    report = prof.json(*runs("slow")[1:], *BASELINE, result="slow0")
    first = report["rows"][0]
    assert list(first) == ["function", "module", "baseline_seconds", "self_seconds",
                           "delta_seconds", "delta_percent", "significant"]
    assert (first["function"], first["module"], first["significant"]) == ("leaf", "after", True)
    assert first["delta_percent"] == pytest.approx(50, abs=15)
    assert report["comparison"]["delta_percent"] == pytest.approx(15, abs=5)


def test_the_gate_follows_the_threshold_the_direction_and_the_filters(prof):
    prof.report(*runs("slow"), *BASELINE, "--fail-above=25")
    prof.report(*runs("old"), *(f"--baseline={run}" for run in runs("slow")), "--fail-above=0")
    prof.report(*runs("slow"), *BASELINE, "--fail-above=25", "--filter=stack=leaf", status=3)
    prof.report(*runs("slow"), *BASELINE, "--fail-above=5", "--filter=stack!=leaf")
    assert "no sample passes" in error_line(prof.report(
        *runs("slow"), *BASELINE, "--fail-above=5", "--filter=stack=typo", "-q", status=1))


def test_the_verdict_outlives_a_closed_pipe(prof):
    reading, writing = os.pipe()
    os.close(reading)
    prof.report(*runs("slow"), *BASELINE, "--fail-above=5", stdout=writing, status=3)
    os.close(writing)


def test_one_run_a_side_is_warned_of(prof):
    assert "[single-run]" in prof.report("slow0", "--baseline", "old0").stderr
