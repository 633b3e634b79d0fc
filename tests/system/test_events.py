"""-e with software events, which every machine has. Counters are tested in test_guest.py."""
import subprocess

import pytest

from answers import printed_pairs
from harness import HAS_COUNTERS, PARANOID, TIMEOUT, calls, error_line, needs_root, share
from locked import LockedProf
from running import collecting

without_counters = pytest.mark.skipif(HAS_COUNTERS, reason="needs a machine without counters")


@pytest.fixture
def faults(subjects):
    return subjects.build("faults.c")


def counted(prof, event):
    report = prof.json("-R", "hw-events")
    assert sum(row[event] for row in report["rows"]) == pytest.approx(
        report["whole_run"][event], rel=1e-3)
    return {row["function"]: row[event] for row in report["rows"]}


def assert_faults(prof, event, output, tolerance=0.05):
    expected, found = dict(printed_pairs(output)), counted(prof, event)
    assert sum(found.values()) == pytest.approx(expected.pop("all"), rel=0.01)
    for function, count in expected.items():
        assert found[function] == pytest.approx(count, rel=tolerance)


@pytest.mark.parametrize("threads", [1, 3])
def test_page_faults_land_on_the_function_that_touches(either_prof, faults, threads):
    done = either_prof.profile("-e", "page-faults", "--", faults, 150 // threads, threads)
    assert_faults(either_prof, "page-faults", done.stdout)
    summary = either_prof.summary()
    cpu_seconds = summary["user_seconds"] + summary["system_seconds"]
    assert summary["samples"] < 4000 * cpu_seconds
    assert summary["cpu_seconds"] is None and summary["unsampled_seconds"] is None
    assert not {"unsampled-time", "few-samples", "multiplexed"} & set(either_prof.warnings())
    assert share(either_prof.stacks(),
                 lambda frames: calls(frames, "work", "touch_many")) == pytest.approx(75, abs=3)
    assert "self_count" in either_prof.rows()[0]


def test_several_events_keep_their_names_and_rates(prof, faults):
    fixed = "minor-faults/period=211/u"
    done = prof.profile("-e", f"faults:u,{fixed}", "-e", "cpu-clock", "-e", "alignment-faults",
                        "--", faults, 100)
    assert list(prof.rows("-R", "hw-events")[0]) == [
        "function", "module", "faults:u", fixed, "cpu-clock", "alignment-faults"]
    assert_faults(prof, "faults:u", done.stdout)
    assert_faults(prof, fixed, done.stdout, tolerance=0.03)
    summary = prof.json("-R", "summary", "--event", fixed)["summary"]
    assert summary["samples"] <= dict(printed_pairs(done.stdout))["all"] / 211
    assert counted(prof, "cpu-clock")["compute"] == pytest.approx(0.05, abs=0.03)
    assert set(counted(prof, "alignment-faults").values()) == {0}


def test_an_attached_process_is_counted(prof, faults):
    script = f"read -r _; exec {faults} 50 2"
    with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as target:
        with collecting(prof, "-e", "faults,cpu-clock", "-p", target.pid):
            output = target.communicate("\n", timeout=TIMEOUT)[0]
    assert_faults(prof, "faults", output)


def test_threading_keeps_its_own_events(prof, faults):
    done = prof.profile("--collect", "threading", "-e", "faults", "--", faults, 100)
    assert {"cpu-clock", "wait-time"} < {event["name"] for event in prof.manifest()["events"]}
    assert_faults(prof, "faults", done.stdout)


@needs_root
def test_switches_are_counted_where_the_thread_sleeps(prof):
    prof.profile("-e", "cs/period=1,name=switches/", "--", "sh", "-c", "sleep 0.01; " * 8)
    sleeping = sum(n for frames, n in prof.stacks() if any("nanosleep" in name for name in frames))
    assert 8 <= sleeping <= prof.json("-R", "hw-events")["whole_run"]["switches"]


def test_cpu_time_alone_is_a_column_too(prof, faults):
    prof.profile("--", faults, 1)
    assert list(prof.rows("-R", "hw-events")[0]) == ["function", "module", "cpu-clock"]


def test_a_rare_event_is_not_blamed_on_missing_time(prof, subjects):
    done = prof.profile("-e", "alignment-faults", "--", subjects.build("split.c"), 0.6)
    assert "no-samples" in done.stderr and "unsampled-time" not in done.stderr
    assert "were rare" in prof.warnings()["no-samples"]


def test_a_period_that_is_never_reached_is_named_as_the_cause(prof, subjects):
    prof.profile("-e", "page-faults/period=1000000000000/", "--", subjects.build("split.c"), 0.1)
    assert "has a period of 1000000000000" in prof.warnings()["no-samples"]


def assert_refused(prof, options, *words):
    line = error_line(prof.collect(*options, "--", "touch", "ran", status=125))
    assert all(word in line for word in words), line
    assert not prof.names()


@pytest.mark.parametrize("options, words", [
    (["-e", "page-fault"], ["nearest are: page-faults"]),
    (["-e", "software/config=99/"], ["cannot sample software/config=99/"]),
    (["-e", "faults/freq=2000000000/"], ["refuses the rate"]),
    (["-e", "faults", "--sampler", "ptrace"], ["need perf_event"]),
    (["--collect", "uarch-exploration", "--sampler", "ptrace"], ["need perf_event"]),
], ids=["typo", "unknown", "rate", "ptrace", "uarch-ptrace"])
def test_a_refusal_comes_before_the_target_starts(prof, options, words):
    assert_refused(prof, options, *words)


@needs_root
@pytest.mark.parametrize("event", ["cs:u", "cpu-migrations/period=1/u"])
def test_a_kernel_event_is_not_counted_in_user_mode(prof, event):
    assert_refused(prof, ["-e", event], event, "leave out the u")


@without_counters
@pytest.mark.parametrize("options", [
    "-e faults,cycles", "-e LLC-loads", "-e r3c", "--collect uarch-exploration",
    "--collect general-exploration", "--collect general-exploration-0"])
def test_a_machine_without_counters_says_what_works(prof, options):
    assert_refused(prof, options.split(), "needs hardware counters", "--collect hotspots",
                   "-e page-faults")


@pytest.mark.skipif(int(PARANOID.read_text()) < 2, reason="any user may sample the kernel here")
@pytest.mark.parametrize("event", ["context-switches", "cpu-migrations", "faults:k"])
def test_a_user_gets_no_event_that_would_stay_at_zero(user_prof, event):
    assert_refused(user_prof, ["-e", event], event, "in the kernel", "perf_event_paranoid")


def test_events_do_not_fall_back_to_ptrace(prof, subjects):
    assert_refused(LockedProf(prof, subjects), ["-e", "faults"], "seccomp", "without -e")
