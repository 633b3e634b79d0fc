"""CPU time that no sample stands for becomes rows, so that a report adds up."""
import collections
import os
import signal

import pytest

from answers import raw_trace
from harness import needs_root
from known_results import finalized
from reader import Profile, Result
from running import NO_STACKS, on_one_cpu, start
from writer import MS, RawResult

KERNEL, THINNED, LOST, SHORT, THROTTLED, PRIVILEGED, PTRACE, OTHER = (
    f"[unsampled: {cause}]" for cause in (
        "kernel", "thinned stacks", "lost samples", "short-lived threads", "throttled",
        "privileged program", "ptrace sampler", "other"))
AS_USER = {"sampling.kernel": False}


def milliseconds(rows, *keys):
    """The self time for each value of the keys."""
    sums = collections.Counter()
    for row in rows:
        values = tuple(row[key] for key in keys)
        sums[values if len(keys) > 1 else values[0]] += row["self_seconds"] * 1000
    return {key: round(time) for key, time in sums.items() if round(time)}


def by_function(prof, *arguments, result="r"):
    return milliseconds(prof.json(*arguments, result=result)["rows"], "function")


def service(kernel=300, manifest=None, has_intervals=True):
    """`app` parses for 200 ms and then spends `kernel` ms in the kernel. After a pause, `pool`
    works for 100 ms and spends as long in the kernel, and unknown processes take 150 ms there."""
    raw = RawResult({**AS_USER, **(manifest or {})})
    app, pool = raw.thread(), raw.thread(process=raw.process("pool"))
    interval = raw.interval if has_intervals else lambda *_, **__: None
    raw.sample("_start;parse", 200, thread=app)
    interval(0, 200 * MS, 200 * MS, processes=[(app, 200 * MS, 0)])
    interval(200 * MS, 1000 * MS, kernel * MS, kernel * MS,
             processes=[(app, kernel * MS, kernel * MS)])
    raw.clock = 1000 * MS
    raw.pause(500 * MS)
    raw.sample("_start;work", 100, thread=pool)
    interval(1500 * MS, 2000 * MS, 350 * MS, 250 * MS, processes=[(pool, 200 * MS, 100 * MS, 0, 4)])
    raw.usage(end=2000 * MS, paused=500 * MS, user=300 * MS, system=(kernel + 250) * MS)
    return raw


@pytest.fixture(scope="module")
def known(shared_prof):
    finalized(shared_prof, service())
    return shared_prof


def test_the_rows_have_no_samples_and_add_up(known):
    assert [(row["function"], row["module"], row["self_seconds"], row["samples"],
             round(row["self_percent"])) for row in known.json()["rows"]] == [
        (KERNEL, "[unsampled]", 0.55, 0, 65), ("parse", "app", 0.2, 200, 24),
        ("work", "app", 0.1, 100, 12), ("_start", "app", 0, 0, 0)]
    assert known.summary().items() >= {
        "cpu_seconds": 0.3, "unsampled_seconds": 0.55, "samples": 300, "selected_samples": 300,
        "selected_percent": 100, "complete_stack_percent": 100, "resolved_percent": 100}.items()
    known.finalize("--check", "r")


@pytest.mark.parametrize("arguments", [
    "--call-stack-mode=user-only", "--time-filter=0:", "--group-by=cpu,function", "-R top-down",
    "-R samples", "-R timeline --group-by=function"])
def test_every_report_has_them(known, arguments):
    rows = [row for row in known.json(*arguments.split())["rows"]
            if row.get("type", "samples") == "samples"]
    assert milliseconds(rows, "function") == {KERNEL: 550, "parse": 200, "work": 100}
    assert not any(row.get("samples") or row.get("depth") for row in rows
                   if row["function"] == KERNEL)


def test_reports_of_code_and_of_calls(known):
    assert by_function(known, "-R", "callstacks")[KERNEL] == 550
    assert by_function(known, "-R", "source", "--column=function,self_seconds") == {"parse": 200}
    assert "has no code" in known.report("r", "-R", "asm", "--function", KERNEL, status=2).stderr
    assert known.report("r", "--format=folded").stdout.splitlines() == [
        f"[unsampled];{KERNEL} 150", f"app;{KERNEL} 300", "app;_start;parse 200",
        f"pool;{KERNEL} 100", "pool;_start;work 100"]


def test_they_stand_under_the_process_and_thread_that_are_known(known):
    rows = known.json("--group-by=process,pid,thread,tid", f"--filter=function={KERNEL}")["rows"]
    assert milliseconds(rows, "process", "pid", "thread", "tid") == {
        ("app", 100, "app", 100): 300, ("pool", 200, "[unsampled]", None): 100,
        ("[unsampled]", None, "[unsampled]", None): 150}


def test_they_lie_where_the_time_was_missed(known):
    assert by_function(known, "--time-filter=0:0.2") == {"parse": 200}
    assert by_function(known, "--time-filter=0.6:1.5") == {KERNEL: 150}
    times = [row["time_seconds"] for row in known.json("-R", "samples")["rows"]]
    assert times == sorted(times)


@pytest.mark.parametrize("condition, shown, undecided", [
    ("stack=parse", {"parse": 200}, 0.55),
    ("function!=parse", {KERNEL: 550, "work": 100}, 0.55),
    ("module!=[unsampled]", {"parse": 200, "work": 100}, 0),
    ("process=pool", {KERNEL: 100, "work": 100}, 0.15),
    ("process!=pool", {KERNEL: 450, "parse": 200}, 0.15),
    ("process!=[unsampled]", {KERNEL: 400, "parse": 200, "work": 100}, 0),
    ("thread=app", {KERNEL: 300, "parse": 200}, 0.15),
    ("thread=pool", {"work": 100}, 0.25),
    ("cpu=0", {"parse": 200, "work": 100}, 0.55)])
def test_filters(known, condition, shown, undecided):
    report = known.json("--filter", condition)
    assert milliseconds(report["rows"], "function") == shown
    assert sum(row["self_percent"] for row in report["rows"]) == pytest.approx(100, abs=0.1)
    assert report["undecided"].items() >= {"samples": 0, "unsampled_seconds": undecided}.items()
    assert ("undecided-time" in str(report["warnings"])) == bool(undecided)
    assert ("of unsampled time may" in known.report("r", "--filter", condition).stdout) == bool(
        undecided)


def test_the_stored_totals_are_of_samples_alone(known):
    """An older reader skips the two tables of unsampled time, and must find all else consistent."""
    profile = Profile(Result(known.folder / "r").members["final/profile"])
    assert profile.events[0].weight == sum(row.weight for row in profile.stack_totals) == 300 * MS
    assert len(profile.samples) == 300
    assert sum(row.weight for row in profile.unsampled) == 550 * MS
    assert sum(row.weight for row in profile.unsampled_spans) == 550 * MS


def test_finalizing_again_changes_nothing(prof):
    finalized(prof, service())
    before = prof.contents("r")
    prof.finalize("r")
    assert prof.contents("r") == before


def test_comparing_and_merging(known):
    finalized(known, service(600, {"start_seconds": 1}), "slow")
    finalized(known, service(300, {"start_seconds": 2}, has_intervals=False), "old")
    assert by_function(known, result="old") == {"parse": 200, "work": 100}
    assert by_function(known, "slow", "old")[KERNEL] == 1400

    report = known.json("--vs", "slow")
    assert [(row["function"], row["delta_seconds"]) for row in report["rows"]
            if row["significant"]] == [(KERNEL, 0.3)]
    assert report["comparison"]["delta_seconds"] == 0.3
    assert KERNEL not in by_function(known, "--vs", "r", result="old")
    known.report("--fail-above=5", "old", "--vs", "r")
    known.report("--fail-above=5", "--filter=process=app", "old", "--vs", "r")
    known.report("--fail-above=30", "r", "--vs", "slow", status=3)
    known.report("--fail-above=40", "r", "--vs", "slow")


def one_interval(counted, system=0, exits=0, manifest=None, carried=0, **usage):
    """1,000 ms are sampled. Times are in milliseconds."""
    raw = RawResult(manifest)
    raw.sample("_start;work", 10, weight=100 * MS)
    raw.interval(0, 2000 * MS, counted * MS, system * MS, exits, carried=carried * MS)
    raw.usage(end=2000 * MS, user=(counted - system) * MS, system=system * MS, **usage)
    return raw


ENDED = {"warnings": [{"code": "sampling-ended", "message": "su", "serious": False}]}
CAUSES = {
    "noise": (one_interval(1015, 15, 1, AS_USER), {}),
    "more samples than time": (one_interval(900), {}),
    "ticks of a system": (one_interval(1100, manifest={"target.kind": "system"}), {}),
    "error of the split": (one_interval(1500, 450, 0, AS_USER), {KERNEL: 500}),
    "no tick in the kernel": (one_interval(1030, 0, 0, AS_USER), {KERNEL: 30}),
    "kernel that is sampled": (one_interval(1500, 500), {OTHER: 500}),
    "several": (one_interval(2000, 100, 500, AS_USER, lost_samples=300),
                {KERNEL: 100, LOST: 300, SHORT: 600}),
    "deep stacks": (one_interval(1500, 100, 1, AS_USER, carried=300, lost_samples=100),
                    {KERNEL: 100, THINNED: 300, LOST: 100}),
    "deep stacks in a system": (one_interval(1100, manifest={"target.kind": "system"}, carried=100),
                                {THINNED: 100}),
    "too few exits": (one_interval(1500, exits=25), {SHORT: 100, OTHER: 400}),
    "throttled": (one_interval(1500, throttles=3), {THROTTLED: 500}),
    "privileged": (one_interval(1500, manifest=ENDED), {PRIVILEGED: 500}),
    "ptrace": (one_interval(1500, 400, 900, {**AS_USER, "sampling.sampler": "ptrace"}),
               {PTRACE: 500}),
}


@pytest.mark.parametrize("case", CAUSES)
def test_a_cause_gets_what_there_is_evidence_for(prof, case):
    raw, rows = CAUSES[case]
    finalized(prof, raw)
    assert by_function(prof) == {"work": 1000, **rows}


def test_the_warning_names_thinned_stacks_too(prof):
    thinned = {"warnings": [{"code": "thinned-stacks", "message": "fewer", "serious": False}]}
    finalized(prof, one_interval(1500, manifest=thinned, carried=500))
    assert "deep stacks were dropped" in prof.warnings()["unsampled-time"]


def test_threads_that_outlive_the_last_reading_have_unfinished_periods(prof):
    raw = RawResult()
    raw.sample("_start;work", 100)
    raw.interval(0, 200 * MS, 150 * MS, processes=[(raw.threads[0], 150 * MS, 0, 0, 50)])
    finalized(prof, raw)
    assert by_function(prof) == {"work": 100, SHORT: 50}


def test_a_result_without_samples_has_its_time(prof):
    raw = RawResult(AS_USER)
    raw.interval(0, 100 * MS, 80 * MS, 80 * MS)
    raw.usage(end=100 * MS, system=80 * MS)
    finalized(prof, raw)
    assert [(row["function"], row["self_percent"]) for row in prof.json()["rows"]] == [
        (KERNEL, 100)]
    assert prof.report("r", "--format=folded").stdout == f"[unsampled];{KERNEL} 80\n"


def test_a_warning_gives_its_share_of_all_time(prof):
    raw = RawResult(AS_USER)
    raw.sample([raw.unmapped.at(0x1000)], 100)
    raw.interval(0, 400 * MS, 400 * MS, 300 * MS)
    finalized(prof, raw)
    assert "(25.0% of the time)" in prof.warnings()["unknown-code"]


def steady(seconds, manifest=None):
    """Each second has 10 samples of 50 ms, and 250 ms in the kernel."""
    raw = RawResult({**AS_USER, **(manifest or {})})
    for second in range(seconds):
        begin = second * 1000 * MS
        raw.sample("_start;work", 9, time=begin, weight=50 * MS)
        raw.interval(begin, begin + 1000 * MS, 750 * MS, 250 * MS, first_sample=10 * second)
        raw.sample("_start;work", time=begin + 950 * MS, weight=50 * MS)
    return raw


def test_overlapping_snapshots_count_once(prof):
    for name, seconds in ("early", 2), ("late", 3):
        steady(seconds).write(prof.folder / name, chunks=seconds, chunks_per_file=1)
    (prof.folder / "late/raw/trace-0000000000").unlink()
    prof.finalize("early", "late")
    assert by_function(prof, result="late") == {"work": 1000, KERNEL: 500}
    assert by_function(prof, "late", result="early") == {"work": 1500, KERNEL: 750}


def test_samples_in_a_missing_chunk_are_not_taken_for_unsampled(prof):
    steady(2).write(prof.folder / "r", chunks=4, chunks_per_file=1)
    (prof.folder / "r/raw/trace-0000000000").unlink()
    prof.finalize("r")
    assert by_function(prof) == {"work": 750, KERNEL: 250}


# ---- The collector, against the target's own account of its time


def test_a_shell_loop_adds_up(either_prof):
    """Each process is shorter than a period. `times` prints the shell's and its children's."""
    script = "for ((i = 0; i < 200; i++)); do /bin/true; done; times"
    done = either_prof.profile(*NO_STACKS, "--bundle=none", "--", "bash", "-c", script)
    own = sum(float(word[2:-1]) for word in done.stdout.split())
    rows = either_prof.json("--group-by=module")["rows"]
    # Samples include the time that a hypervisor takes away, so they can exceed the kernel's count.
    expected = max(own, either_prof.summary()["cpu_seconds"])
    assert sum(row["self_seconds"] for row in rows) == pytest.approx(expected, rel=0.03, abs=0.015)


@pytest.mark.slow
def test_the_collector_counts_the_weight_that_no_deep_stack_took_over(prof, subjects):
    """At this rate most samples are dropped, and later ones take over nearly all their weight."""
    prof.profile("--bundle=none", "-F", "5000", "--", subjects.build("long_stacks.c"), "deep", 1.5)
    intervals = raw_trace(prof).intervals
    assert any(interval.carried for interval in intervals)
    assert intervals[-1].carried < sum(interval.cpu_time for interval in intervals) / 4


@pytest.mark.slow
@needs_root
def test_a_flood_of_short_processes_wakes_the_collector_at_intervals(prof):
    """Each wakeup moves CPU time from the kernel's count for the target to the collector's."""
    script = ("for ((i = 0; i < 1000; i++)); do /bin/true; done; "
              "grep ^voluntary_ctxt_switches /proc/$PPID/status")
    done = prof.profile(*NO_STACKS, "--bundle=none", "--", "bash", "-c", script,
                        preexec_fn=on_one_cpu)
    milliseconds = 1000 * prof.summary()["elapsed_seconds"]
    assert int(done.stdout.split()[1]) < 300 + 1.2 * milliseconds


def test_kernel_time_stands_under_its_process_and_not_in_a_pause(user_prof):
    prof = user_prof
    script = "dd if=/dev/zero of=/dev/null bs=1M & echo $!; wait"
    with start(prof, "-r", "r", "--bundle=none", "--start-paused", *NO_STACKS, "sh", "-c",
               script) as run:
        run.meet_target().let_burn(0.05)
        prof.collect("--command", "resume", "-r", "r")
        run.let_burn(0.2)
        prof.collect("--command", "pause", "-r", "r")
        os.kill(run.target, signal.SIGKILL)
        run.finish()
    prof.finalize("r", "--sysroot", ".")
    if prof.manifest()["sampling"]["kernel"]:
        pytest.skip("kernel.perf_event_paranoid lets an ordinary user sample the kernel")
    summary, rows = prof.summary(), prof.json("--group-by=pid,function")["rows"]
    assert (rows[0]["pid"], rows[0]["function"]) == (run.target, KERNEL)
    assert sum(row["self_seconds"] for row in rows) == pytest.approx(
        summary["user_seconds"] + summary["system_seconds"], rel=0.03, abs=0.01)
    pause = next(row for row in prof.json("-R", "timeline")["rows"] if row["type"] == "pause")
    assert not by_function(prof, f"--time-filter=:{pause['end_seconds'] - 0.001}")
