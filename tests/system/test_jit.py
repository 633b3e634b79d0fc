"""Code that is generated at run time, named by perf map files."""
import subprocess

import pytest

from harness import calls, need, needs_x86_64, share
from running import collect_and_drop_map


def profile_and_drop_map(prof, *command):
    """Finalizes only once the map has gone, as it would on another machine."""
    collect_and_drop_map(prof, *command)
    prof.finalize("r")


@pytest.mark.threaded
def test_node(either_prof, subjects):
    script = subjects.source("jit_hot.js")
    profile_and_drop_map(either_prof, need("node"), "--perf-basic-prof", "--no-turbo-inlining",
                         "--interpreted-frames-native-stack", script, 1.5)
    top = either_prof.rows()[0]
    assert (top["function"], top["module"], top["source_file"]) == ("hotLoop", "[jit]", str(script))
    hot = [(frames, n) for frames, n in either_prof.stacks() if frames[-1] == "hotLoop"]
    assert share(hot, lambda frames: calls(frames, "outer", "middle", "hotLoop")) > 90
    assert share(hot, lambda frames: "[incomplete]" not in frames) > 95


def test_java(prof, subjects):
    subprocess.run([need("javac"), "-d", prof.folder, subjects.source("JitHot.java")], check=True)
    profile_and_drop_map(prof, need("java"), "-XX:+UnlockDiagnosticVMOptions",
                         "-XX:+DumpPerfMapAtExit", "-XX:+PreserveFramePointer", "-XX:-Inline",
                         "-XX:-UseOnStackReplacement", "-cp", ".", "JitHot", 2)
    top = prof.rows("--column=function,module,function_full")[0]
    assert list(top.values()) == ["JitHot.hotLoop", "[jit]", "JitHot.hotLoop(int)"]
    hot = [(frames, n) for frames, n in prof.stacks() if frames[-1] == "JitHot.hotLoop"]
    assert share(hot, lambda frames: calls(frames, "JitHot.middle", "JitHot.hotLoop")) > 80
    assert share(hot, lambda frames: "[incomplete]" not in frames) > 95


def test_without_a_map_the_warning_names_the_option(prof, subjects):
    profile_and_drop_map(prof, need("node"), subjects.source("jit_hot.js"), 0.5)
    assert "--perf-basic-prof" in prof.warnings()["no-jit-symbols"]


@needs_x86_64
def test_reused_memory_is_never_given_the_wrong_name(prof, subjects):
    profile_and_drop_map(prof, subjects.build("jit_reuse.c"))
    pairs = {tuple(frames[-2:]) for frames, _ in prof.stacks() if frames[-1] in ("first", "second")}
    assert {("call_first", "first"), ("call_second", "second")} <= pairs
    assert not {("call_first", "second"), ("call_second", "first")} & pairs
