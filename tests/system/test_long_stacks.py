"""Stacks that the kernel's copy does not hold are read at the sample: whole, and of one moment."""
import errno
import os
import pathlib

import pytest

import bounds
from answers import counted_seconds, raw_trace
from golang import Go
from harness import PROGRAMS, TIMEOUT, calls, need, prof_as, slow
from locked import LockedProf
from running import (Running, await_samples, catch_up, children_of, control, cpu_seconds,
                     has_read_stacks, launch, process_fields, profile_samples, start, threads_of,
                     wait_for)

FLAGS = ("-fomit-frame-pointer", "-fno-stack-clash-protection")
FOREVER = 600
SAMPLES = 60
DESCENT = ("descend",) * 101

# The frames that must stand directly above each other, on either side of any signal frames.
SHAPES = {
    "deep": [("main", "deep", *DESCENT, "leaf")],
    "thread": [("start_thread", "deep", *DESCENT, "leaf")],
    "untouched": [("main", "untouched", "leaf")],
    "signal": [("main", "interrupted"), ("handler", "descend", "leaf")],
    "local-signal": [("main", "on_local_signal_stack", "interrupted"),
                     ("handler", "descend", "leaf")],
    "deep-signal": [("main", "on_guarded_signal_stack", "interrupted"),
                    ("handler", *DESCENT, "leaf")],
}


@pytest.fixture
def program(subjects):
    return subjects.build("long_stacks.c", *FLAGS)


def whole_stacks(prof, *arguments):
    return [frames for frames, _ in prof.stacks(*arguments)
            if "leaf" in frames and "[incomplete]" not in frames]


def assert_whole(prof, shape, *arguments):
    stacks = whole_stacks(prof, *arguments)
    assert stacks
    for frames in stacks:
        assert all(calls(frames, *names) for names in SHAPES[shape]), frames


def assert_mostly_complete(prof):
    """Only a reader with real-time priority is on time whatever else the machine does."""
    if not prof.is_root:
        return
    summary = prof.summary()
    cut = sum(summary["incomplete_stacks"].values())
    assert summary["samples"] - cut >= bounds.binomial(summary["samples"], 0.9).low, summary


@pytest.mark.live
@pytest.mark.parametrize("who, shape", [
    ("user", "deep"), ("root", "thread"), ("user", "untouched"), ("root", "signal"),
    ("user", "local-signal"), ("root", "deep-signal"),
    slow("root", "deep"), slow("user", "thread"), slow("root", "untouched"), slow("user", "signal"),
    slow("root", "local-signal"), slow("user", "deep-signal")])
def test_a_stack_beyond_the_kernels_copy_is_whole(public_folder, program, who, shape):
    prof = prof_as(who, public_folder)
    profile_samples(prof, SAMPLES, "--", program, shape, FOREVER, until=has_read_stacks)
    assert_whole(prof, shape)
    assert_mostly_complete(prof)


@pytest.mark.live
def test_an_attached_process_is_read(public_folder, program):
    prof = prof_as("user", public_folder)
    scope = pathlib.Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()):
        pytest.skip("kernel.yama.ptrace_scope denies reading a process that is no child")
    with Running(prof, [program, "thread", str(FOREVER)]) as target:
        wait_for(lambda: len(threads_of(target.pid)) == 2)
        profile_samples(prof, SAMPLES, "-p", target.pid, until=has_read_stacks)
    assert_whole(prof, "thread")


@pytest.mark.slow
@pytest.mark.live
def test_a_thread_of_musl_is_read(prof, subjects):
    need("musl-gcc")
    program = subjects.build("long_stacks.c", *FLAGS, compiler="musl-gcc")
    profile_samples(prof, SAMPLES, "--", program, "thread", FOREVER, until=has_read_stacks)
    stacks = [sample.stack for sample in raw_trace(prof).samples if sample.stack]
    assert 100 << 10 < max(stack.copied_size for stack in stacks) < 132 << 10
    assert any(calls(frames, "deep", *DESCENT, "leaf") for frames, _ in prof.stacks())


@pytest.mark.slow
@pytest.mark.live
def test_a_deep_goroutine_is_read(prof, public_folder):
    program = Go(need("go"), public_folder / "go-deep").build(PROGRAMS / "go_deep.go")
    profile_samples(prof, 3 * SAMPLES, "--", program, until=has_read_stacks)
    stacks = [frames for frames, _ in prof.stacks()
              if "main.leaf" in frames and "[incomplete]" not in frames]
    assert stacks
    for frames in stacks:
        assert calls(frames, "runtime.main", "main.main", *("main.descend",) * 301, "main.leaf")
    assert_mostly_complete(prof)


def test_the_ptrace_sampler_reads_on_below_a_signal_stack(prof, program):
    profile_samples(prof, 5, "--sampler", "ptrace", "--", program, "deep-signal", FOREVER)
    assert_whole(prof, "deep-signal")


def test_a_long_wait_has_its_whole_stack(either_prof, program):
    with start(either_prof, "-r", "r", "--collect", "threading", "--", program, "deep", FOREVER,
               env={"SLEEPS": "1"}) as run:
        assert run.line() == "sleeping"
        wait_for(lambda: all(process_fields(pid)[0] == "S" for pid in children_of(run.pid)))
        control(either_prof, "detach")
        assert run.process.wait(TIMEOUT) == 0
    either_prof.finalize("r")
    assert_whole(either_prof, "deep", "--event", "wait-time")


# ---- One moment

def assert_no_wrong_caller(prof):
    """Gives the stacks that have a leaf and a caller of `shared`."""
    found = [frames for frames, _ in prof.stacks()
             if {"left_leaf", "right_leaf"} & set(frames)
             and not calls(frames, "[incomplete]", "shared")]
    for frames in found:
        assert (calls(frames, "left", "shared", "left_leaf")
                or calls(frames, "right", "shared", "right_leaf")), ";".join(frames)
    return found


@pytest.mark.live
@pytest.mark.parametrize("who, samples", [("user", 200), slow("user", 5000), slow("root", 5000)])
def test_outer_frames_that_change_all_the_time_are_never_wrong(public_folder, program, who,
                                                               samples):
    prof = prof_as(who, public_folder)
    profile_samples(prof, samples, "--", program, "alternate", FOREVER, until=has_read_stacks)
    assert len(assert_no_wrong_caller(prof)) >= 2


@pytest.mark.live
def test_a_reader_that_cannot_preempt_leaves_stacks_cut(prof, program):
    """Under SCHED_BATCH a wakeup takes no CPU away, so the target has moved on at every read. Half
    of those would give a wrong caller."""
    def batch():
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    profile_samples(prof, 200, "--", "chrt", "--other", 0, program, "alternate", FOREVER,
                    preexec_fn=batch)
    assert_no_wrong_caller(prof)
    assert prof.summary()["incomplete_stacks"]["read-late"] > 0
    assert "read-late" in prof.warnings()["incomplete-stacks"]


# ---- Cost

@pytest.mark.live
def test_samples_that_are_not_read_give_their_weight_to_those_that_are(prof, program):
    """At this rate, reading every sample would take most of the CPU."""
    frequency = 3989
    prof.profile("-F", frequency, "--", program, "deep", 0.3)
    summary = prof.summary()
    assert "thinned-stacks" in prof.warnings()
    lost = summary["lost_samples"] / frequency
    assert summary["samples"] < bounds.poisson((counted_seconds(prof) - lost) * frequency).low
    assert sum(count for _, count in prof.stacks()) > 1.5 * summary["samples"]
    # The samples at the very end have none after them, and a busy machine makes that a longer time.
    assert summary["cpu_seconds"] + lost == bounds.Between(
        0.3 / 2, bounds.cpu_time(counted_seconds(prof), frequency).high)


@pytest.mark.slow
@pytest.mark.live
def test_thinning_keeps_the_phases_of_many_threads_apart(either_prof, subjects):
    """Each thread has only a few samples that are kept, and spends its first quarter in early()."""
    prof = either_prof
    prof.profile("--", subjects.build("oversubscribed.c"), 100, 4, 100000)
    spent = {row["function"]: float(row["self_seconds"]) for row in prof.rows()}
    weights = [sample.weight for sample in raw_trace(prof).samples]
    assert spent["early"] / (spent["early"] + spent["late"]) == bounds.weighted_share(weights, 0.25)


def test_a_count_is_spread_over_the_samples_that_were_kept(prof, program):
    """The page faults of a growing stack have cut copies, and come too fast to be read."""
    prof.profile("-e", "page-faults/period=1/", "--", program, "deep", 0)
    trace = raw_trace(prof)
    assert sum(sample.weight for sample in trace.samples) == sum(
        count.sampled_weight for count in trace.counts) > 0


def reader_threads(pid):
    names = (pathlib.Path(f"/proc/{pid}/task/{tid}/comm") for tid in threads_of(pid))
    return sum(name.read_text() == "prof-reader\n" for name in names)


def test_a_target_with_short_stacks_is_left_alone(prof, subjects):
    with launch(prof, subjects) as run:
        await_samples(prof, 100)
        catch_up(prof)
        assert reader_threads(run.pid) == 0
        run.finish()


@pytest.mark.slow
def test_a_stack_that_stays_deep_and_is_never_cut_is_left_alone(prof, subjects):
    """Its stack fills half of the copy, which keeps the readers for 1,000 samples."""
    with Running(prof, [subjects.build("deep_work.c"), str(FOREVER)]) as target:
        wait_for(lambda: cpu_seconds(target.pid) > 0.02)
        with start(prof, "-r", "r", "-p", target.pid) as run:
            wait_for(lambda: not control(prof, "status", status=None).returncode)
            await_samples(prof, 1500)
            catch_up(prof)
            assert reader_threads(run.pid) == 0


# ---- Without reading

def assert_cut(prof, ending):
    assert not whole_stacks(prof)
    summary = prof.summary()
    assert max(summary["incomplete_stacks"], key=summary["incomplete_stacks"].get) == ending
    assert ending in prof.warnings()["incomplete-stacks"]


def test_without_the_right_to_read_stacks_are_cut_and_say_why(prof, subjects, program):
    locked = LockedProf(prof, subjects, perf_event_open=0, process_vm_readv=errno.EPERM)
    profile_samples(locked, SAMPLES, "--", program, "deep", FOREVER)
    assert_cut(prof, "read-denied")


def test_reading_can_be_turned_off(prof, program):
    profile_samples(prof, SAMPLES, "--deep-stacks", "none", "--", program, "deep", FOREVER)
    assert_cut(prof, "too-deep")


@pytest.mark.threaded
def test_threads_may_exit_exec_and_lose_their_stacks_while_they_are_read(either_prof, program):
    either_prof.profile("--", program, "vanish", 5)
    for frames in whole_stacks(either_prof):
        assert calls(frames, "deep", *DESCENT, "leaf"), frames
    assert either_prof.summary()["samples"] > 0
