"""Reported times against what the target's threads measured on their own clocks."""
import pytest

from harness import calls, share


def test_a_known_split_is_reported(either_prof, subjects):
    done = either_prof.profile("--", subjects.build("split.c", "-fomit-frame-pointer"), 3)
    known = {name: float(seconds) for name, seconds in map(str.split, done.stdout.splitlines())}
    total = sum(known.values())
    assert len(known) == 4 and total >= 3

    rows = {row["function"]: row for row in either_prof.json()["rows"]}
    summary = either_prof.summary()
    worst = max(abs(rows[name]["total_percent"] - 100 * known[name] / total) for name in known)
    assert worst <= 2
    assert summary["cpu_seconds"] == pytest.approx(total, rel=0.05)
    assert summary["lost_samples"] == 0

    whole = ("run_worker", *["descend"] * 30, "work")
    assert share(either_prof.stacks(), lambda frames: calls(frames, *whole)) >= 99
    threads = either_prof.json("--group-by", "tid")["rows"][:3]
    assert [row["self_percent"] for row in threads] == pytest.approx([100 / 3] * 3, abs=2)


def test_threads_children_libraries_and_exec_are_followed(either_prof, subjects):
    # One source under two names: the second is mapped where the first was, with other code.
    libraries = [subjects.build("family_library.c", "-shared", "-fPIC", level, name=name)
                 for level, name in (("-O2", "first.so"), ("-O0", "second.so"))]
    either_prof.profile("--", subjects.build("family.c", "-ldl"), 0.2, *libraries)
    rows = either_prof.json("--group-by", "function,pid,tid")["rows"]
    found = {(row["function"], row["module"]): row for row in rows}
    parts = [found[key] for key in (("in_thread", "family"), ("in_child", "family"),
                                    ("after_exec", "family"), ("in_library", "first.so"),
                                    ("in_library", "second.so"))]
    assert [row["total_percent"] for row in parts] == pytest.approx([20] * 5, abs=5)
    thread, child, after_exec = parts[:3]
    assert thread["tid"] != thread["pid"] == after_exec["pid"] != child["pid"]
    assert either_prof.summary()["complete_stack_percent"] >= 98


@pytest.mark.parametrize("frequency", [199, 3001])
def test_the_rate_changes_the_samples_and_not_the_time(prof, subjects, frequency):
    prof.profile("-F", frequency, "--", subjects.build("stacks.c"), "plain", 0.5)
    summary = prof.summary()
    assert summary["frequency"] == pytest.approx(frequency, abs=1)
    assert summary["samples"] == pytest.approx(frequency * 0.5, rel=0.2)
    assert summary["cpu_seconds"] == pytest.approx(0.5, rel=0.2)
