"""Java's own methods, in live runs of JavaWork.java under each version of HotSpot."""
import collections
import pathlib
import re
import struct
import subprocess
import zipfile

import pytest

import bounds
from harness import ALONE, PROGRAMS, calls, line_with, need, needs_x86_64, slow
from runtimes import bytes_per_sample, each_version, each_way, prof_for, profile
from stored import inflated_chunks

pytestmark = [pytest.mark.live, needs_x86_64]
each_java = each_version("openjdk")
SOURCE = PROGRAMS / "JavaWork.java"
# Small machines default to the serial collector, under which most loops have no safepoint.
G1 = "-XX:+UseG1GC"
TIERS = {"interpreted": ["-Xint"], "c1": ["-XX:TieredStopAtLevel=1"],
         "c1-profiled": ["-XX:TieredStopAtLevel=3"], "c2": ["-XX:-TieredCompilation"],
         "c2-not-inlined": ["-XX:-TieredCompilation", "-XX:-Inline"],
         "c2-all-scopes": ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"],
         "frame-pointers": ["-XX:+PreserveFramePointer"],
         "adapters": ["-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,*Line::corners",
                      "-XX:CompileCommand=exclude,*::mixed", "-XX:CompileCommand=exclude,*::fail"]}
# Who calls each method of the workloads "split" and "mixed".
CALLERS = {"runFor": {"main"}, "runOnce": {"main", "runFor"}, "split": {"runOnce"},
           "seventy": {"split"}, "thirty": {"split"}, "mixed": {"runOnce"}, "dispatch": {"mixed"},
           "intrinsics": {"mixed"}, "allocate": {"mixed"}, "recover": {"mixed"},
           "fail": {"recover", "fail"}, "$Line.corners": {"dispatch"},
           "$Ring.corners": {"dispatch"}, "$Star.corners": {"dispatch"},
           "$$Lambda.applyAsInt": {"dispatch"}, "lambda$static$0": {"$$Lambda.applyAsInt"}}


@pytest.fixture
def prof(runtime, public_folder):
    return prof_for(runtime, "user", public_folder)


@pytest.fixture(scope="module")
def classes(subjects):
    source = pathlib.Path(subjects.source(SOURCE.name))
    subprocess.run([need("javac"), "-J-XX:TieredStopAtLevel=1", "--release", "11", "-d",
                    source.parent, source], check=True)
    return source.parent


@pytest.fixture
def run(runtime, classes):
    """Profiles a workload, and gives its stacks."""
    def run_workload(prof, workload, samples, *options, way="attached", collector=G1, **more):
        seconds = 1.5 if way == "system" else 0.1  # the samples are then of all processes
        pid = profile(prof, runtime, collector, *options, "-cp", classes, "app.JavaWork", workload,
                      way=way, seconds=seconds, samples=samples, **more)
        return java_stacks(prof, f"--filter=pid={pid}")
    return run_workload


def short_stacks(prof, *options):
    """The workloads' methods lose the name of their class."""
    return [([re.sub(r"^app\.JavaWork\.?", "", frame) for frame in frames], samples)
            for frames, samples in prof.stacks(*options)]


def java_stacks(prof, *options):
    """From the first Java frame on: how soon the JVM is recognized depends on the load."""
    first = prof.rows("-R", "samples", *options, "--filter=module=[java]")[0]["time_seconds"]
    return short_stacks(prof, *options, f"--time-filter={first}:")


def under(stacks, function):
    return [(frames, samples) for frames, samples in stacks if function in frames]


def count(stacks):
    return sum(samples for _, samples in stacks)


def version_of(runtime):
    text = subprocess.check_output([runtime.program(), "--full-version"], text=True)
    return int(re.search(r"\d+", text)[0])


def assert_nearly_all_complete(stacks):
    bounds.assert_mostly(stacks, lambda frames: "[incomplete]" not in frames, 0.99)


def assert_right_callers(stacks):
    for frames, _ in stacks:
        for caller, callee in zip(frames, frames[1:]):
            if callee in CALLERS and caller not in ("[incomplete]", "[unknown]"):
                assert caller in CALLERS[callee], frames


def assert_split(stacks):
    heavy, light = count(under(stacks, "seventy")), count(under(stacks, "thirty"))
    assert heavy == bounds.binomial(heavy + light, 0.7)
    bounds.assert_mostly(under(stacks, "runFor"),
                         lambda frames: "seventy" in frames or "thirty" in frames, 0.97)
    assert_right_callers(stacks)
    assert_nearly_all_complete(stacks)


def hottest_lines(prof):
    """(function, source file) -> line"""
    rows = prof.rows("--filter=module=[java]", "--group-by", "function,source-line")
    rows.sort(key=lambda row: float(row["total_seconds"]))
    return {(row["function"], row["source_file"]): int(row["line"] or 0) for row in rows}


@each_java
@each_way(("launched", "user"))
def test_a_known_split_with_its_lines(public_folder, runtime, run, way, who):
    prof = prof_for(runtime, who, public_folder)
    assert_split(run(prof, "split", 400, way=way))
    lines = hottest_lines(prof)
    assert lines["app.JavaWork.seventy", "app/JavaWork.java"] == line_with(SOURCE, "seventy's loop")
    assert lines["app.JavaWork.split", "app/JavaWork.java"] == line_with(SOURCE, "calls seventy")
    assert "app.JavaWork.seventy(long, int[])" in [
        row["function_full"] for row in prof.rows("--column=function_full")]


@pytest.mark.slow
@each_java
@pytest.mark.parametrize("tier", ["interpreted", "c1", "c2", "c2-not-inlined", "c2-all-scopes"])
def test_the_split_in_each_tier(prof, run, tier):
    warm = [] if tier == "interpreted" else ["-Xbatch", "-Dwarm=20000"]
    inline = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=inline,app.JavaWork::*ty"]
    assert_split(run(prof, "split", 1000, *TIERS[tier], *warm, *inline))
    assert hottest_lines(prof)["app.JavaWork.thirty", "app/JavaWork.java"] == line_with(
        SOURCE, "thirty's loop")
    assert bytes_per_sample(prof) <= 100
    if tier == "c2":
        assert not under(short_stacks(prof, "--inline-mode=off"), "seventy")


@each_java
@pytest.mark.parametrize("who", ["user", slow("root")])
def test_zlib_stands_under_its_caller_alone(public_folder, runtime, run, who):
    prof = prof_for(runtime, who, public_folder)
    stacks = run(prof, "alternate", 400)
    in_zlib = under(stacks, "deflate")
    bounds.assert_mostly(in_zlib, lambda frames: calls(
        frames, "alternate", "compress", "java.util.zip.Deflater.deflate",
        "java.util.zip.Deflater.deflateBytesBytes"), 0.98)
    assert under(stacks, "compute") and not under(in_zlib, "compute")


@pytest.mark.slow
@each_java
@pytest.mark.parametrize("tier", TIERS)
def test_prologues_adapters_and_stubs_have_their_callers(prof, run, tier):
    stacks = run(prof, "mixed", 3000, *TIERS[tier], options=["-F", 8000])
    assert_nearly_all_complete(stacks)
    assert_right_callers(stacks)
    assert under(stacks, "$Star.corners")
    assert any(frames[-1].startswith("[stub: ") for frames, _ in under(stacks, "mixed"))


@pytest.mark.slow
@each_java
@pytest.mark.parametrize("collector", ["Serial", "Parallel", "G1", "Z", "Shenandoah"])
def test_each_garbage_collector(prof, runtime, run, collector):
    options = ["-XX:+UnlockExperimentalVMOptions", f"-XX:+Use{collector}GC"]
    if subprocess.run([runtime.program(), *options, "-version"], capture_output=True).returncode:
        pytest.skip("needs a JVM with that collector")
    stacks = run(prof, "mixed", 3000, options[1], "-Xmx160m", collector=options[0],
                 options=["-F", 4000])
    assert_nearly_all_complete(stacks)
    assert_right_callers(stacks)
    own_threads = [stack for stack in under(stacks, "thread_native_entry")
                   if "thread_entry" not in stack[0]]
    assert_nearly_all_complete(own_threads)


@pytest.mark.slow
@each_java
@pytest.mark.parametrize("tier", ["interpreted", "c2"])
def test_jni_in_both_directions(prof, run, subjects, tier):
    library = subjects.build("java_native.c", "-shared", "-fPIC", name="libnative.so")
    run(prof, "jni", 600, *TIERS[tier], f"-Dlibrary={library}")
    (prof.folder / "nothing").mkdir()
    prof.finalize("r", *ALONE)
    stacks = java_stacks(prof)
    assert_nearly_all_complete(stacks)
    entry = "jni", "enterNative", "Java_app_JavaWork_enterNative"
    bounds.assert_mostly(under(stacks, "compute"), lambda frames: calls(
        frames, *entry, "jni_CallStaticVoidMethod", "calledBack", "compute"), 0.98)
    assert any(calls(frames, "runOnce", *entry, "native_work") for frames, _ in stacks)


@pytest.mark.slow
@each_java
@pytest.mark.parametrize("options", [["-Dscale=50"], ["-Dscale=500"], ["-Xint", "-Dscale=20"],
                                     ["-Dscale=50", "-XX:-UsePerfData"]], ids=" ".join)
def test_an_unloaded_class_never_gets_the_name_of_the_next(prof, run, options):
    """Each class lives for less time than passes between a sample and its read."""
    stacks = run(prof, "unload", 1500, *options, way="launched", collector="-XX:+UseSerialGC")
    assert not under(under(stacks, "runX"), "$GenY.run")
    assert not under(under(stacks, "runY"), "$GenX.run")
    assert under(under(stacks, "runX"), "[unknown: code was unloaded]")


@pytest.mark.slow
@each_java
@pytest.mark.parametrize("options", [["-Xint", "-Dscale=20"], [
    "-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:StartAggressiveSweepingAt=100", "-Dscale=100"]],
    ids=["interpreted", "swept"])
def test_a_redefined_method_never_gets_the_name_of_the_next(prof, run, options):
    with zipfile.ZipFile(prof.folder / "agent.jar", "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF",
                     "Premain-Class: app.JavaWork\nCan-Redefine-Classes: true\n")
    stacks = run(prof, "redefine", 1500, "-javaagent:agent.jar", *options, way="launched")
    assert not under(under(stacks, "runLeft"), "$Peer.run")
    assert not under(under(stacks, "runPeer"), "$Left.run")
    assert under(under(stacks, "redefine"), "[unknown: code was unloaded]")


@pytest.mark.slow
@each_java
@pytest.mark.parametrize("tier", ["interpreted", "c1", "c2"])
def test_a_virtual_thread_stands_on_its_carrier(prof, runtime, run, tier):
    if version_of(runtime) < 21:
        pytest.skip("needs Java 21")
    stacks = run(prof, "virtual", 1000, *TIERS[tier])
    assert_nearly_all_complete(stacks)
    bounds.assert_mostly(under(stacks, "nested"), lambda frames: (
        "java.lang.VirtualThread.runContinuation" in frames and
        frames[frames.index("nested") - 1] in ("[frames on the heap]", "lambda$virtual$1")), 0.98)


@pytest.mark.slow
@each_java
@pytest.mark.parametrize("who", ["user", "root"])
@pytest.mark.parametrize("tier", [["-Xint", "-Dscale=100"], ["-Xcomp", "-XX:TieredStopAtLevel=1"]],
                         ids=["interpreted", "compiled"])
def test_a_wait_has_its_java_caller(public_folder, runtime, run, who, tier):
    prof = prof_for(runtime, who, public_folder)
    run(prof, "block", 200, *tier, options=["--collect", "threading"])
    waits = short_stacks(prof, "--event", "wait-time")
    for chain in (("block", "nap", "java.lang.Thread.sleep"),
                  ("block", "park", "java.util.concurrent.locks.LockSupport.parkNanos")):
        assert any(calls(frames, "main", "runFor", "runOnce", *chain) and
                   "[incomplete]" not in frames for frames, _ in waits), waits


@pytest.mark.slow
@each_java
def test_a_frame_that_waits_to_be_deoptimized_keeps_its_line(prof, run):
    stacks = run(prof, "deoptimize", 300, "-Xbatch", "-XX:-TieredCompilation",
                 "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,*::invalidate")
    bounds.assert_mostly(under(stacks, "compute"), lambda frames: calls(
        frames, "main", "runOnce", "deoptimize", "optimistic", "invalidate"), 0.99)
    assert hottest_lines(prof)["app.JavaWork.optimistic", "app/JavaWork.java"] == line_with(
        SOURCE, "is deoptimized here")


@pytest.mark.slow
@each_java
def test_a_stack_deeper_than_the_kernels_copy(public_folder, runtime, run):
    prof = prof_for(runtime, "root", public_folder)
    stacks = under(run(prof, "deep", 300, "-Xint"), "compute")
    whole = [(frames, samples) for frames, samples in stacks if "[incomplete]" not in frames]
    assert whole and {frames.count("descend") for frames, _ in whole} == {1501}


@pytest.mark.slow
@each_java
def test_a_jvm_that_halts_keeps_its_last_samples(prof, runtime, classes):
    prof.profile("--", runtime.program(), G1, "-cp", classes, "app.JavaWork", "split", 1)
    samples = [row["stack"] for row in prof.rows("-R", "samples", "--filter=thread=java")]
    last = [([stack], 1) for stack in samples if "JavaMain" in stack or "[incomplete]" in stack]
    bounds.assert_mostly(last[-100:], lambda stack: "[incomplete]" not in stack[0], 0.95)


@pytest.mark.slow
@each_java
def test_no_value_argument_or_source_text_is_stored(prof, run):
    assert under(run(prof, "secret", 200, "-Xint", way="launched"), "keep")
    pieces = [piece for data in prof.contents("r").values() if data
              for piece in (data, *inflated_chunks(data))]
    assert any(b"app.JavaWork.keep" in piece for piece in pieces)
    for secret in (b"swordfish", struct.pack("<Q", 0x5ec2e75ec2e7abcd)):
        assert not any(secret in piece for piece in pieces)


def invoked_names(runtime, classes):
    """For each CLASS.METHOD, the names of the methods that its bytecode calls."""
    listing = subprocess.run([runtime.program("javap"), "-p", "-c", *classes], text=True,
                             capture_output=True).stdout
    names = collections.defaultdict(set)
    for line in listing.splitlines():
        if found := re.match(r"(?:\w+ )*(?:class|interface) ([\w.$]+)", line):
            owner = found[1]
        elif found := re.match(r"  (?=\S).*?([\w.$]+)\(", line):
            method = "<init>" if "." in found[1] else found[1]
        elif line == "  static {};":
            method = "<clinit>"
        elif found := re.search(r'// (?:Interface)?Method (?:\S+\.)?"?([\w$<>]+)"?:', line):
            names[f"{owner}.{method}"].add(found[1])
    return names


@pytest.mark.slow
@each_java
def test_javac_calls_only_what_its_bytecode_calls(prof, runtime, subjects):
    sources = [subjects.source(path.name) for path in PROGRAMS.glob("*.java")]
    prof.profile("--", runtime.program("javac"), "-d", "classes", *sources)
    stacks = java_stacks(prof)
    assert_nearly_all_complete(stacks)
    pairs = {pair for frames, _ in stacks for pair in zip(frames, frames[1:])
             if all(re.match(r"com\.sun\.tools\.javac\.(?!.*\$\$Lambda)", each) for each in pair)}
    names = invoked_names(runtime, {caller.rpartition(".")[0] for caller, _ in pairs})
    assert len(pairs) > 300
    assert not [(caller, callee) for caller, callee in pairs
                if callee.rpartition(".")[2] not in names[caller]]
