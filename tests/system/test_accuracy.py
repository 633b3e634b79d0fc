"""Reported times against what the target's threads measured on their own clocks."""
import pytest

from answers import assert_kept_up, assert_split, check_family, printed_pairs
from harness import calls, share


def test_a_known_split_is_reported(either_prof, subjects):
    done = either_prof.profile("--", subjects.build("split.c", "-fomit-frame-pointer"), 3)
    known = dict(printed_pairs(done.stdout))
    assert_split(either_prof, known, points=2)
    total, summary = sum(known.values()), either_prof.summary()
    assert total >= 3
    assert summary["cpu_seconds"] == pytest.approx(total, abs=0.05 * total + done.stolen)
    assert_kept_up(either_prof, done.stolen)

    whole = ("run_worker", *["descend"] * 30, "work")
    assert share(either_prof.stacks(), lambda frames: calls(frames, *whole)) >= 99
    threads = either_prof.json("--group-by", "tid")["rows"][:3]
    assert [row["self_percent"] for row in threads] == pytest.approx([100 / 3] * 3, abs=2)


def test_threads_children_libraries_and_exec_are_followed(either_prof, subjects):
    check_family(either_prof, subjects, seconds=0.2, points=5)
    assert either_prof.summary()["complete_stack_percent"] >= 98


@pytest.mark.parametrize("frequency", [199, 3001])
def test_the_rate_changes_the_samples_and_not_the_time(prof, subjects, frequency):
    prof.profile("-F", frequency, "--", subjects.build("stacks.c"), "plain", 0.5)
    summary = prof.summary()
    assert summary["frequency"] == pytest.approx(frequency, abs=1)
    assert summary["samples"] == pytest.approx(frequency * 0.5, rel=0.2)
    assert summary["cpu_seconds"] == pytest.approx(0.5, rel=0.2)
