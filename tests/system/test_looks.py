"""The stacks of blocked threads that an ordinary user gets through /proc, which gives only sp and
pc. Root's samples at the switches have every register, and are the oracle."""
import re
import shutil

import pytest

from harness import NARROW, calls, needs_root

POINTERS = "-fno-omit-frame-pointer"
PROBES = "-fstack-clash-protection"
KERNEL_ENTRY = re.compile(r"entry_(SYS|INT)|asm_int80")
BUILDS = [("gcc", "-O0"), ("gcc", POINTERS, PROBES), ("clang", "-O0"), ("clang", POINTERS, PROBES),
          (NARROW, POINTERS, "-static")]
each_build = pytest.mark.parametrize("build", BUILDS, ids=" ".join)


def compiled(subjects, source, build):
    return subjects.build(source, *build[1:], compiler=build[0])


def long_waits(prof, *command):
    """The user-mode frames of the waits that last a good part of the run."""
    prof.profile("--collect", "threading", "--", *command)
    found = set()
    for frames, microseconds in prof.stacks("--event=wait-time"):
        entry = next((at for at, name in enumerate(frames) if KERNEL_ENTRY.match(name)), None)
        if microseconds > 60_000:
            found.add(tuple(frames[1:entry]))
    return found


@each_build
def test_stale_records_are_never_taken(user_prof, subjects, build):
    stacks = long_waits(user_prof, compiled(subjects, "stale.c", build))
    assert not any("litter" in frames for frames in stacks), stacks
    for shape in "small", "probed", "pushing", "switching", "growing", "aligned":
        [frames] = [frames for frames in stacks if f"{shape}_frame" in frames]
        if "[incomplete]" in frames:
            assert shape in ("growing", "aligned") and frames[1] == f"{shape}_frame"
        else:
            assert calls(frames, "start_thread", "run_shape", f"{shape}_frame", "syscall")


@needs_root
@each_build
def test_every_kind_of_wait_has_the_stack_that_root_gets(prof, user_prof, subjects, build):
    command = compiled(subjects, "waiter.c", build), "kinds", 0.15
    known = long_waits(prof, *command)
    assert len(known) >= 12 and long_waits(user_prof, *command) == known


@needs_root
def test_the_standard_locks_of_cpp_have_the_stacks_that_root_gets(prof, user_prof, subjects):
    program = subjects.build("standard_locks.cpp", "-O0")
    known = long_waits(prof, program)
    assert len(known) == 3 and long_waits(user_prof, program) == known


@pytest.mark.parametrize("bundle", ["tables", "binaries"])
def test_a_result_alone_needs_the_code_in_it(user_prof, subjects, bundle):
    program = shutil.copy(subjects.build("standard_locks.cpp", "-O0"), user_prof.folder / "gone")
    user_prof.collect("-r", "r", "--collect", "threading", "--bundle", bundle, "--", program)
    program.unlink()
    user_prof.finalize("r")
    [frames] = [frames for frames, microseconds in user_prof.stacks("--event=wait-time")
                if "pthread_mutex_lock" in frames and microseconds > 60_000]
    assert ("[incomplete]" in frames) == (bundle == "tables")
    assert ("[incomplete-stacks]" in user_prof.report("r", "-R", "waits").stderr) == (
        bundle == "tables")
