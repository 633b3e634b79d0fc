"""Unwinding through each shape of stack and kind of binary, and honest endings where it cannot."""
import os
import shutil
import subprocess

import pytest

from harness import PYTHON, calls, need, needs_x86_64, share

SECONDS = 0.3
NO_POINTERS = ("-fomit-frame-pointer", "-fno-stack-clash-protection")
POINTERS = ("-fno-omit-frame-pointer", "-fno-stack-clash-protection")
PLAIN = ("main", "plain", "spin")
DEEP = ("main", "deep", *["descend"] * 100, "spin")

# The shape, the compiler's flags, and frames that nearly every sample must have in a row.
WHOLE = {
    "plain": ("plain", NO_POINTERS, PLAIN),
    "debug-frame": ("plain", (*NO_POINTERS, "-fno-asynchronous-unwind-tables"), PLAIN),
    "static": ("plain", (*NO_POINTERS, "-static"), PLAIN),
    "static-pie": ("plain", (*NO_POINTERS, "-static-pie"), PLAIN),
    "no-pie": ("plain", (*NO_POINTERS, "-fno-pie", "-no-pie"), PLAIN),
    "prologues": ("prologues", NO_POINTERS, ("main", "in_prologues")),
    "prologues-with-pointers": ("prologues", POINTERS, ("main", "in_prologues")),
    "alloca": ("alloca", NO_POINTERS, ("main", "with_alloca", "realigned", "spin")),
    "probes": ("probes", ("-fomit-frame-pointer", "-fstack-clash-protection"),
               ("main", "in_probes")),
    "fiber": ("fiber", NO_POINTERS, ("plain", "spin")),
    "deep-with-pointers": ("deep", POINTERS, DEEP),
    "untouched-with-pointers": ("untouched", POINTERS, ("main", "under_untouched_buffer", "spin")),
}


def profile(prof, subjects, shape, flags=NO_POINTERS, options=()):
    prof.profile(*options, "--", subjects.build("stacks.c", *flags), shape, SECONDS)
    return prof.stacks()


def assert_whole(stacks, *names):
    """The rest is the program's start and end."""
    assert share(stacks, lambda frames: "[incomplete]" not in frames and calls(frames, *names)) > 95
    assert not [frames for frames, _ in stacks if "[incomplete]" in frames and names[-1] in frames]


def ending_share(prof, ending, result="r"):
    summary = prof.summary(result)
    return 100 * summary["incomplete_stacks"].get(ending, 0) / summary["samples"]


@pytest.mark.parametrize("case", WHOLE)
def test_stacks_are_whole(either_prof, subjects, case):
    shape, flags, names = WHOLE[case]
    assert_whole(profile(either_prof, subjects, shape, flags), *names)


def test_a_handler_leads_back_to_what_it_interrupted(either_prof, subjects):
    stacks = profile(either_prof, subjects, "signal")
    assert_whole(stacks, "handler", "spin")
    assert_whole(stacks, "interrupted", "raise")


def test_the_vdso_is_unwound(either_prof, subjects):
    assert_whole(profile(either_prof, subjects, "vdso"), "main", "in_vdso")
    modules = {row["module"]: row for row in either_prof.json("--group-by", "module")["rows"]}
    assert modules["[vdso]"]["samples"] > 0


@needs_x86_64  # test_guest.py has aarch64's
@pytest.mark.parametrize("flags", [(), ("-Wl,-z,now",), ("-Wl,--no-ld-generated-unwind-info",)])
def test_stubs_are_unwound(prof, subjects, flags):
    assert_whole(profile(prof, subjects, "stubs", (*NO_POINTERS, *flags)),
                 "main", "in_stubs", "strlen@plt")


@pytest.mark.parametrize("shape, ending, kept", [
    ("deep", "too-deep", (*["descend"] * 50, "spin")),
    ("untouched", "absent-page", ("under_untouched_buffer", "spin")),
    ("sigaltstack", "other-stack", ("handler", "spin")),
])
def test_a_cut_stack_says_why(either_prof, subjects, shape, ending, kept):
    stacks = profile(either_prof, subjects, shape)
    assert share(stacks, lambda frames: frames[1] == "[incomplete]" and calls(frames, *kept)) > 95
    assert ending_share(either_prof, ending) > 95
    assert ending in either_prof.warnings()["incomplete-stacks"]


def test_a_binary_without_section_headers_is_unwound(prof, subjects):
    bare = prof.folder / "bare"
    subprocess.run([need("llvm-objcopy"), "--strip-sections",
                    subjects.build("stacks.c", *NO_POINTERS), bare], check=True)
    prof.profile("--", bare, "alloca", SECONDS)
    assert prof.summary()["complete_stack_percent"] > 98
    hottest = max(prof.stacks(), key=lambda stack: stack[1])[0]
    assert [frame.startswith("func@0x") for frame in hottest[-5:]] == [False, *[True] * 4]


def test_call_graph_fp_follows_frame_pointers(either_prof, subjects):
    stacks = profile(either_prof, subjects, "deep", POINTERS, ("--call-graph", "fp"))
    assert share(stacks, lambda frames: calls(frames, *DEEP)) > 95


def test_call_graph_fp_owns_up_to_missing_frame_pointers(prof, subjects):
    profile(prof, subjects, "deep", NO_POINTERS, ("--call-graph", "fp"))
    assert ending_share(prof, "frame-pointer") > 95
    assert "--call-graph dwarf" in prof.warnings()["incomplete-stacks"]


def test_call_graph_none_keeps_only_the_sampled_function(either_prof, subjects):
    stacks = profile(either_prof, subjects, "plain", options=("--call-graph", "none"))
    assert share(stacks, lambda frames: frames[-1] == "spin" and "plain" not in frames) > 90
    assert ending_share(either_prof, "not-collected") == 100


def finalize_here_and_elsewhere(prof, program, *arguments, bundle="tables"):
    """Makes the results "here", beside a copy of the program, and "elsewhere", with no files."""
    copy = shutil.copy(program, prof.folder)
    prof.collect("-r", "r", "--bundle", bundle, "--", copy, *arguments)
    prof.finalize("r", "-o", "here")
    os.unlink(copy)
    (prof.folder / "empty").mkdir()
    prof.finalize("r", "-o", "elsewhere", "--sysroot", "empty")


@pytest.mark.parametrize("subject", ["python", "plain", "debug-frame", "static"])
def test_a_result_is_enough_to_unwind(either_prof, subjects, subject):
    if subject == "python":
        command = [os.path.realpath(PYTHON), subjects.source("python_workload.py"), 1]
    else:
        command = [subjects.build("stacks.c", *WHOLE[subject][1]), "plain", SECONDS]
    finalize_here_and_elsewhere(either_prof, *command)
    here, elsewhere = (either_prof.summary(name)["complete_stack_percent"]
                       for name in ("here", "elsewhere"))
    assert elsewhere == here > 98
    if subject != "python":
        assert_whole(either_prof.stacks(result="elsewhere"), *PLAIN)


@pytest.mark.parametrize("bundle, has_lines", [("tables", False), ("binaries", True)])
def test_only_bundled_binaries_bring_their_lines(prof, subjects, bundle, has_lines):
    finalize_here_and_elsewhere(prof, subjects.build("stacks.c", *NO_POINTERS), "plain", SECONDS,
                                bundle=bundle)
    hottest = prof.rows(result="elsewhere")[0]
    assert hottest["function"] == "spin"
    assert hottest["source_file"].endswith("stacks.c") == has_lines


def test_with_nothing_bundled_the_missing_tables_are_named(prof, subjects):
    finalize_here_and_elsewhere(prof, subjects.build("stacks.c", *NO_POINTERS), "plain", SECONDS,
                                bundle="none")
    assert_whole(prof.stacks(result="here"), *PLAIN)
    assert ending_share(prof, "no-tables", "elsewhere") > 95
    assert any("stacks" in message and "--search-dir" in message
               for message in prof.warnings("elsewhere").values())
