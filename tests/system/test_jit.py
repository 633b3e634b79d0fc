"""Node.js and Java, whose generated code is named by perf map files."""
import os
import pathlib
import signal
import subprocess

import pytest

import bounds
from harness import SAMPLED, TIMEOUT, calls, need
from running import PIPES, await_samples, control, started
from writer import RawResult

JAVA_MAP = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:+PreserveFramePointer",
            "-XX:-Inline"]


def profile_and_drop_map(prof, *command):
    """Finalizes only once the map has gone, as it would on another machine."""
    prof.collect("-r", "r", "--runtimes=none", "--", "sh", "-c", 'echo $$ > pid; exec "$@"', "sh",
                 *command)
    pid = (prof.folder / "pid").read_text().strip()
    pathlib.Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    prof.finalize("r")


def assert_called_by(prof, *chain):
    """A sample in a prologue or an epilogue misses the frame pointer of its caller."""
    hot = [(frames, samples) for frames, samples in prof.stacks() if frames[-1] == chain[-1]]
    bounds.assert_mostly(hot, lambda frames: calls(frames, *chain) and "[incomplete]" not in frames,
                         0.97)


@pytest.mark.live
@pytest.mark.threaded
def test_node(user_prof, subjects):
    script = subjects.source("jit_hot.js")
    profile_and_drop_map(user_prof, need("node"), "--perf-basic-prof", "--no-turbo-inlining",
                         "--interpreted-frames-native-stack", script, 0.3)
    top = user_prof.rows(SAMPLED)[0]
    assert (top["function"], top["module"], top["source_file"]) == ("hotLoop", "[jit]", str(script))
    assert_called_by(user_prof, "outer", "middle", "hotLoop")


@pytest.mark.slow
@pytest.mark.live
def test_node_with_a_jitdump_file(user_prof, subjects):
    user_prof.collect("-r", "r", "--runtimes=none", "--", need("node"), "--perf-prof",
                      "--no-turbo-inlining", "--interpreted-frames-native-stack",
                      subjects.source("jit_hot.js"), 0.3)
    user_prof.finalize("r")
    top = user_prof.rows(SAMPLED)[0]
    assert (top["function"], top["module"]) == ("hotLoop", "[jit]")
    assert_called_by(user_prof, "outer", "middle", "hotLoop")


@pytest.mark.slow
@pytest.mark.live
def test_java(prof, subjects):
    subprocess.run([need("javac"), "-d", prof.folder, subjects.source("JitHot.java")], check=True)
    profile_and_drop_map(prof, need("java"), *JAVA_MAP, "-XX:-UseOnStackReplacement", "-Xbatch",
                         "-cp", ".", "JitHot", 2)
    top = prof.rows("--column=function,module,function_full", SAMPLED)[0]
    assert list(top.values()) == ["JitHot.hotLoop", "[jit]", "JitHot.hotLoop(int)"]
    assert_called_by(prof, "JitHot.middle", "JitHot.hotLoop")


def test_without_a_map_the_warning_names_the_option(prof):
    raw = RawResult()
    raw.thread(process=raw.process("node"))
    raw.sample([raw.jit().at(0x7f0000001000)], 500)
    prof.finalize(raw.write(prof.folder / "r"))
    assert "--perf-basic-prof" in prof.warnings()["no-jit-symbols"]


@pytest.fixture(scope="module")
def jvm(subjects):
    source = pathlib.Path(subjects.source("JitUntilEnded.java"))
    subprocess.run([need("javac"), "-J-XX:TieredStopAtLevel=1", source], check=True)
    return [need("java"), *JAVA_MAP, "-Xbatch", "-cp", source.parent, "JitUntilEnded"]


@pytest.mark.slow
@pytest.mark.parametrize("end", ["stop", "signal", "data-limit"])
def test_a_jvm_that_the_collection_ends(prof, jvm, end):
    """The shell ends at once, and passes nothing on. The signal goes to the whole group."""
    options = (["--data-limit", 0.002, "--start-paused"] if end == "data-limit"
               else ["sh", "-c", '"$@"; true', "sh"])
    exit_milliseconds = {"stop": 600, "signal": 1200, "data-limit": 0}[end]
    command = prof.command("collect", "-r", "r", "--bundle=none", "--runtimes=none", *options, *jvm,
                           exit_milliseconds)
    with started(prof, *command, **PIPES, stderr=subprocess.PIPE, process_group=0) as collector:
        pid = int(collector.stdout.readline())
        if end == "data-limit":
            control(prof, "resume")
            assert any("until the JVM exits" in line for line in collector.stderr)
            assert "data limit" in control(prof, "resume", status=125).stderr
            os.kill(pid, signal.SIGTERM)
        elif end == "signal":
            await_samples(prof, 100)
            os.killpg(collector.pid, signal.SIGTERM)
        else:
            await_samples(prof, 100)
            control(prof, "stop")
        collector.wait(TIMEOUT)
    os.unlink(f"/tmp/perf-{pid}.map")
    prof.finalize("r", "--sysroot", ".")
    assert prof.manifest()["end"]["reason"] == end
    assert "JitUntilEnded.hotLoop" in {row["function"] for row in prof.rows("--limit=0")}
