"""--collect threading, held against programs that time their own waits.

Other load on the machine makes a thread wait for a CPU, but cannot shorten what it works or sleeps.
So a test sets a lower bound on each kind of time, and their known sum bounds each from above."""
import collections
import os
import re
import shutil
import signal
import subprocess
import time

import pytest

import bounds
from answers import raw_trace
from harness import (NARROW, PROGRAMS, TIMEOUT, error_line, need, needs_root, needs_two_cpus,
                     needs_x86_64, slow)
from locked import LockedProf
from running import collecting, control, inside, launch, on_one_cpu, start, started, wait_for
from waiting import (EVERY_WAY, KINDS, THREADING, WAITER_THREADS, all_blocked, await_blocked,
                     check_kinds, collect_blocked, longest_wait, marker_seconds, profile_blocked,
                     waits)

# The collector and the program read their clocks a few microseconds apart at each switch.
NEARLY = 0.9
LATE_WAKER_SLEEPS = 20


@pytest.fixture
def waiter(subjects):
    return subjects.build("waiter.c")


def figures(output):
    """The figures of each line that waiter.c printed, under the line's first word."""
    printed = collections.defaultdict(list)
    for name, *values in map(str.split, output.splitlines()):
        printed[name] += map(float, values)
    return printed


def run_scenario(prof, waiter, name, seconds, *options, **more):
    return figures(prof.profile(*THREADING, *options, "--", waiter, name, seconds, **more).stdout)


def profile_kinds(prof, waiter, *options):
    return profile_blocked(prof, WAITER_THREADS, *options, "--", waiter, *EVERY_WAY)


def threads(prof):
    return prof.json("-R", "threads")["rows"]


def check_totals(prof):
    """No time off the CPU is lost or counted twice, whatever was seen of it."""
    by_thread, waiting = threads(prof), prof.json("-R", "waits", "--group-by=tid")["rows"]
    assert {row["tid"] for row in waiting} >= {row["tid"] for row in by_thread if row["wait_count"]}
    assert waiting
    for row in waiting:
        [own] = [thread for thread in by_thread if thread["tid"] == row["tid"]]
        assert row["wait_seconds"] == pytest.approx(own["blocked_seconds"], abs=2e-6)
        assert row["wait_count"] == own["wait_count"]
    summary = prof.summary()
    for event in "wait", "ready", "running":
        rows = prof.json("--event", f"{event}-time", "--group-by=result")["rows"]
        assert sum(row["self_seconds"] for row in rows) == pytest.approx(
            summary["blocked_seconds" if event == "wait" else f"{event}_seconds"], abs=2e-6)


def check_slices(prof):
    """No thread has more time in a slice than that is long, give or take a millisecond."""
    for interval in "5ms", "200ms":
        rows = prof.measured_rows("timeline", "--event=wall-time", "--group-by=tid",
                                  f"--interval={interval}")
        assert max(row["self_seconds"] - (row["end_seconds"] - row["begin_seconds"])
                   for row in rows) < 0.001


def test_each_kind_of_wait_is_named_and_timed(either_prof, waiter):
    """The test ends the waits once a snapshot shows that the collector has their stacks."""
    prof = either_prof

    def has_every_stack():
        shutil.rmtree(prof.folder / "snapshot", ignore_errors=True)
        control(prof, "snapshot", "-o", "snapshot")
        trace = raw_trace(prof, "snapshot")
        return WAITER_THREADS == len({trace.threads[sample.thread].tid for sample in trace.samples
                                      if sample.event == 1 and sample.pc})

    with start(prof, "-r", "r", *THREADING, "--", waiter, *EVERY_WAY) as run:
        pid = await_blocked(run, WAITER_THREADS)
        began = time.monotonic()
        wait_for(has_every_stack)
        held = time.monotonic() - began
        os.kill(pid, signal.SIGUSR1)
        printed = figures(run.finish()[0])
    prof.finalize("r")
    for thread, (kind, _) in {**KINDS, "on_heap": ("mutex", None)}.items():
        row = longest_wait(prof, thread, f"--filter=kind={kind}")
        assert row["wait_seconds"] >= held, thread
        # For a user, the row may also stand for an earlier wait that the collector did not see.
        if prof.is_root or not row["estimated"]:
            assert row["wait_seconds"] <= printed[thread][0] + 2e-6, thread
            assert (row["wait_count"], row["estimated"]) == (1, False), thread
    assert row["object"] in printed
    check_totals(prof)


@pytest.mark.parametrize("symbols", ["with libc's symbols", "without"])
def test_waits_that_outlast_the_collection_are_named(either_prof, waiter, symbols):
    last_waits = collect_blocked(either_prof, WAITER_THREADS, waiter, *EVERY_WAY)
    (either_prof.folder / "empty").mkdir()
    either_prof.finalize("r", *(["--sysroot", "empty"] if symbols == "without" else []))
    check_kinds(either_prof, last_waits)


@pytest.mark.parametrize("flag", ["-static", slow("-no-pie"), slow("-fuse-ld=lld")])
def test_locks_are_named_in_other_layouts(user_prof, subjects, flag):
    check_kinds(user_prof, profile_kinds(user_prof, subjects.build("waiter.c", flag)))


@pytest.mark.parametrize("flags", [[], slow(["-static"])], ids=["dynamic", "static"])
def test_the_waits_of_musl_are_named(either_prof, subjects, flags):
    last_waits = profile_kinds(either_prof, subjects.build("waiter.c", *flags, compiler="musl-gcc"))
    check_kinds(either_prof, last_waits, only=KINDS.keys() - {"on_condition"})
    row = longest_wait(either_prof, "on_condition", last_waits)
    assert (row["kind"], row["object"]) == ("condition variable", None)


def test_waits_are_named_without_call_graphs(either_prof, waiter):
    """For a mutex, the C library's own symbols name the function in which it waits."""
    check_kinds(either_prof, profile_kinds(either_prof, waiter, "--call-graph=none"),
                only=["on_sleep", "on_pipe", "on_socket", "on_poll", "on_file", "on_member"])


@needs_root
@needs_x86_64
def test_a_32_bit_socket_call_is_not_taken_for_a_descriptor(prof, subjects):
    last_waits = profile_kinds(prof, subjects.build("waiter.c", "-static", compiler=NARROW))
    check_kinds(prof, last_waits, only=["on_sleep", "on_pipe", "on_poll", "on_file"])
    row = longest_wait(prof, "on_socket", last_waits)
    assert row["kind"] == "socket" and re.fullmatch(r"None|socket:.*", str(row["object"]))


@pytest.mark.parametrize("mangling", [[], slow(["-Csymbol-mangling-version=v0"])],
                         ids=["default", "v0"])
def test_rust_locks_are_named(user_prof, mangling):
    program = user_prof.folder / "locks"
    subprocess.run([need("rustc"), "-g", *mangling, PROGRAMS / "locks.rs", "-o", program],
                   check=True)
    last_waits = profile_blocked(user_prof, 4, program)
    rows = [longest_wait(user_prof, thread, last_waits)
            for thread in ("on_mutex", "reader", "writer")]
    assert [row["kind"] for row in rows] == ["mutex", "read-write lock", "read-write lock"]
    assert rows[0]["object"].startswith("locks::LEDGER")
    assert rows[1]["object"] == rows[2]["object"]
    assert rows[1]["object"].startswith("locks::TABLE")


def test_a_wait_for_vfork_is_a_join_and_one_in_a_library_is_charged_to_it(either_prof, subjects):
    last_waits = profile_blocked(either_prof, 2, subjects.build("borrowed_waits.cpp"))
    assert len(waits(either_prof, last_waits, "--filter=kind=join")) == 1
    [row] = waits(either_prof, "--filter=object=guard", "--column=function,module")
    assert (row["function"], row["module"][:9]) == ("__cxa_guard_acquire", "libstdc++")


def test_a_target_that_only_waits_is_no_mistake(prof):
    done = prof.collect("-r", "r", *THREADING, "-F", 1, "--", "sleep", 0.3)
    assert "-R waits shows" in done.stderr and "under load" not in done.stderr
    assert "no CPU samples" in done.stderr


def test_finalizing_again_keeps_the_names_of_locks(user_prof, waiter):
    stripped = shutil.copy(waiter, user_prof.folder / "stripped")
    subprocess.run([need("strip"), stripped], check=True)
    last_waits = profile_kinds(user_prof, stripped)
    assert longest_wait(user_prof, "on_member", last_waits)["object"].startswith("0x")
    user_prof.finalize("r", "--search-dir", waiter.parent)
    user_prof.finalize("r")
    check_kinds(user_prof, last_waits)


@pytest.mark.parametrize("target", ["pid", pytest.param("cgroup", marks=needs_root),
                                    pytest.param("system", marks=[needs_root, pytest.mark.slow])])
def test_waits_that_span_the_collection_count(prof, waiter, target, request):
    cgroup = request.getfixturevalue("cgroup") if target == "cgroup" else None
    with started(prof, *(inside(cgroup) if cgroup else []), waiter, *EVERY_WAY,
                 stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: all_blocked(process.pid, WAITER_THREADS))
        options = {"pid": ["-p", process.pid], "cgroup": ["--cgroup", cgroup], "system": ["-a"]}
        with collecting(prof, *THREADING, "-F", 10, *options[target], interrupt=True):
            control(prof, "mark")
    if "waits-hidden" in prof.warnings() and not prof.is_root:
        pytest.skip("Yama hides the waits of a process that is no child")
    only_it = f"--filter=pid={process.pid}"
    check_kinds(prof, only_it)
    row = longest_wait(prof, "on_member", only_it)
    assert row["wait_count"] == 1
    assert row["wait_seconds"] == bounds.Between(marker_seconds(prof),
                                                 prof.summary()["elapsed_seconds"] + 1e-6)


@pytest.mark.live
@pytest.mark.threaded
def test_a_contended_mutex_comes_before_idle_threads(either_prof, waiter):
    prof = either_prof
    known = sum(run_scenario(prof, waiter, "contend", 0.3)["post_entry"])
    rows = waits(prof)
    [lock], [idle] = ([row for row in rows if (row["object"], row["kind"], row["function"]) == key]
                      for key in [("ledger_lock", "mutex", "post_entry"),
                                  ("work_ready", "condition variable", "await_work")])
    assert rows.index(lock) < rows.index(idle) and lock["wait_seconds"] < idle["wait_seconds"]
    # The program's figure includes its waits for a CPU. A user's figure is an estimate.
    assert lock["wait_seconds"] < known if prof.is_root else lock["estimated"]
    check_totals(prof)
    check_slices(prof)


@pytest.mark.live
def test_waits_that_were_seen_stand_for_those_that_were_not(either_prof, waiter):
    """Whichever of the 1,000 waits the collector sees, three in four of them are sleeps."""
    run_scenario(either_prof, waiter, "mixed", 0.5)
    rows = either_prof.json("-R", "waits", "--group-by=kind")["rows"]
    counts = {row["kind"]: row["wait_count"] for row in rows}
    weights = [sample.wait.count for sample in raw_trace(either_prof).samples
               if sample.event == 1 and sample.pc]
    seen = counts["sleep"] + counts["poll"]
    assert counts["sleep"] / seen == bounds.weighted_share(weights, 0.75)
    # Only the waits after the last one of their length that was seen get no stack.
    assert seen > sum(counts.values()) / 2


@pytest.mark.live
def test_the_three_times_make_a_lifetime(either_prof, waiter):
    printed = run_scenario(either_prof, waiter, "lives", 0.2)
    by_tid = {str(row["tid"]): row for row in threads(either_prof)}
    assert len(printed) == 4
    for tid, (least, most, cpu, switches) in printed.items():
        row = by_tid[tid]
        assert row["lifetime_seconds"] == bounds.Between(least, most)
        assert row["running_seconds"] + row["ready_seconds"] + row["blocked_seconds"] == (
            pytest.approx(row["lifetime_seconds"], abs=3e-6))
        assert row["running_seconds"] > NEARLY * cpu and row["blocked_seconds"] > NEARLY * 0.05
        # A few switches can follow the thread's own count, on its way out.
        assert row["wait_count"] + row["preemptions"] == bounds.Between(switches, switches + 8)
    # While one of the four runs its first 5 ms, the others cannot.
    assert sum(by_tid[tid]["ready_seconds"] for tid in printed) > 0.01
    check_totals(either_prof)
    for row in either_prof.json("--event=wall-time", "--group-by=tid")["rows"]:
        lifetime = by_tid[str(row["tid"])]["lifetime_seconds"]
        assert row["self_seconds"] == pytest.approx(lifetime, abs=5e-6)
    check_slices(either_prof)


@pytest.mark.live
def test_the_wait_for_a_cpu_after_a_sleep_is_ready_time(prof, subjects):
    """Only a collector that reads /proc between two wakeups can tell, and it may miss some."""
    done = prof.profile(*THREADING, "--", subjects.build("late_waker.c"))
    asleep, run_delay = map(float, done.stdout.split())
    [row] = [row for row in threads(prof) if row["tid"] == row["pid"]]
    assert row["blocked_seconds"] > NEARLY * asleep
    told = bounds.binomial(LATE_WAKER_SLEEPS, 0.95).low / LATE_WAKER_SLEEPS
    assert row["ready_seconds"] > told * run_delay
    check_totals(prof)


@pytest.mark.live
@needs_two_cpus
def test_phases_give_their_histogram(user_prof, waiter):
    """Each level has the 0.1 s that the program proved, and level 2 no more than was possible."""
    [two_at_most] = run_scenario(user_prof, waiter, "phases", 0.3)["two_threads"]
    summary = user_prof.summary()
    assert [level["threads"] for level in summary["concurrency"]] == [0, 1, 2]
    none, one, two = (level["seconds"] for level in summary["concurrency"])
    assert min(none, one) > NEARLY * 0.1 and two == bounds.Between(NEARLY * 0.1, two_at_most)
    assert none + one + two <= summary["elapsed_seconds"] + 3e-6
    assert one + 2 * two == pytest.approx(summary["running_seconds"], abs=5e-6)
    assert summary["available_cpus"] == len(os.sched_getaffinity(0))


@pytest.mark.live
def test_a_storm_of_switches_keeps_its_totals_at_a_bounded_cost(either_prof, waiter):
    """With the collector on its CPU, the storm cannot overflow the ring of switches."""
    prof = either_prof
    [switches] = run_scenario(prof, waiter, "storm", 0.2, preexec_fn=on_one_cpu)["switches"]
    report = prof.json("-R", "summary", "--event=wait-time")
    summary, codes = report["summary"], {warning["code"] for warning in report["warnings"]}
    assert ("thinned-waits" if prof.is_root else "estimated-waits") in codes
    assert "lost-switches" not in codes
    # 4,000 switches a second are sampled, after a burst of 1,000. Each is stored as its own wait
    # and as the missed waits that get its stack. Each of the two threads adds a sample where a span
    # of its missed waits ends, and a span may absorb 150 microseconds of irregularity.
    elapsed = summary["elapsed_seconds"]
    assert summary["samples"] < 2 * (4000 * elapsed + 1000) + 2 * elapsed / 150e-6
    check_totals(prof)
    check_slices(prof)
    # The program's count includes the few switches before its exec, and lacks those at its end.
    assert sum(row["wait_count"] + row["preemptions"] for row in threads(prof)) == pytest.approx(
        switches, abs=50)
    if prof.is_root:
        assert prof.json("-R", "waits", "--group-by=kind", "-S", "wait_count")["rows"][0][
            "kind"] == "pipe"


def test_switches_that_overflow_their_ring_are_announced(user_prof, waiter):
    """The loss is announced with the next switch on that CPU, once the ring has room again."""
    script = f"kill -STOP $PPID; {waiter} storm 0.2; kill -CONT $PPID; {waiter} storm 0.05"
    user_prof.collect("-r", "r", *THREADING, "--call-graph=none", "sh", "-c", script,
                      preexec_fn=on_one_cpu)
    assert "lost-switches" in {warning["code"] for warning in user_prof.manifest()["warnings"]}


def test_a_flight_recorder_piles_no_time_into_its_first_slice(user_prof, waiter):
    with start(user_prof, "-r", "r", *THREADING, "--ring-buffer=100ms", waiter, "mixed",
               600) as run:
        wait_for(lambda: any(user_prof.folder.glob("r/raw/trace-*[1-9]"))
                 and not (user_prof.folder / "r/raw/trace-0000000000").exists())
        control(user_prof, "stop")
        assert run.process.wait(TIMEOUT) == 0
    user_prof.finalize("r")
    check_slices(user_prof)


def test_a_pause_is_no_part_of_a_lifetime(prof, subjects):
    with launch(prof, subjects, *THREADING) as run:
        born = time.monotonic()
        run.let_burn(0.02)
        first = time.monotonic() - born
        control(prof, "pause")
        run.let_burn(0.1)
        control(prof, "resume")
        resumed = time.monotonic()
        run.let_burn(0.02)
        second = time.monotonic() - resumed
        run.finish()
    prof.finalize("r")
    summary = prof.summary()
    assert threads(prof)[0]["lifetime_seconds"] == bounds.Between(
        first + second, summary["elapsed_seconds"] - summary["paused_seconds"] + 2e-6)


def test_a_thread_keeps_its_times_across_an_exec(prof):
    """The shell waits for one sleep, and then becomes another."""
    prof.profile(*THREADING, "--", "sh", "-c", "sleep 0.1; exec sleep 0.05")
    child, shell = sorted(threads(prof), key=lambda row: row["lifetime_seconds"])
    assert child["blocked_seconds"] > NEARLY * 0.1 and shell["blocked_seconds"] > NEARLY * 0.1
    assert shell["lifetime_seconds"] == bounds.Between(0.15, prof.summary()["elapsed_seconds"])
    check_totals(prof)


def test_what_cannot_work_says_so(prof, subjects):
    assert "needs perf_event" in error_line(
        prof.collect(*THREADING, "--sampler", "ptrace", "--", "touch", "ran", status=125))
    assert "only --collect hotspots" in error_line(
        LockedProf(prof, subjects).collect("--collect", "locksandwaits", "--", "touch", "ran",
                                           status=125))
    assert prof.names() == []
    prof.collect("--collect", "concurrency", "--", "true")
    assert prof.names() == ["r000tr"]
