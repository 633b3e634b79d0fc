"""JavaScript's own functions, in live runs of node_workload.js under each version of Node."""
import collections
import itertools
import json
import re
import shutil
import subprocess

import pytest

import bounds
from harness import ALONE, PROGRAMS, TOP, calls, line_with, need, needs_x86_64, slow
from reader import Result, Trace
from running import profile_samples
from runtimes import (FIRST_NODE, Runtime, bytes_per_sample, debian, each_version, each_way,
                      node_version, prof_for, profile)
from stored import inflated_chunks
from test_v8_steps import need_maglev

pytestmark = [pytest.mark.live, needs_x86_64]
each_node = each_version("nodejs")
SOURCE = PROGRAMS / "node_workload.js"
Sample = collections.namedtuple("Sample", "frames weight")


@pytest.fixture
def prof(runtime, public_folder):
    return prof_for(runtime, "user", public_folder)


@pytest.fixture
def run(runtime, subjects):
    """Profiles a workload, and gives its samples."""
    def run_workload(prof, *workload, samples=300, way="attached", flags=(), options=(),
                     bundle="none", **more):
        pid = profile(prof, runtime, *flags, subjects.source(SOURCE.name), *workload, way=way,
                      seconds=samples / 1000, read=samples // 2,
                      options=[f"--bundle={bundle}", *options], **more)
        return samples_of(prof, f"--filter=pid={pid}")
    return run_workload


def samples_of(prof, *filters):
    """From the first one that has JavaScript's frames. Those before it were taken while the
    collector was still reading the symbols of Node."""
    samples = [Sample(row["stack"].split(";"), float(row["self_seconds"]))
               for row in sorted(prof.rows("-R", "samples", *filters),
                                 key=lambda row: float(row["time_seconds"] or 0)) if row["stack"]]
    return list(itertools.dropwhile(lambda sample: "(anonymous)" not in sample.frames, samples))


def assert_mostly(samples, condition, probability):
    bounds.assert_mostly([(frames, 1) for frames, _ in samples], condition, probability)


def chains(samples, first, last):
    """The distinct runs of frames from `first` to `last`, in the whole stacks that have `last`."""
    return {";".join(frames[frames.index(first) if first in frames else 0:frames.index(last) + 1])
            for frames, _ in samples if last in frames and "[incomplete]" not in frames}


def hottest_lines(prof):
    """For each function of the workload, the line with the most time."""
    rows = [row for row in prof.rows("--group-by", "function,source-line", "-s", "total_seconds")
            if row["source_file"].endswith(f"/{SOURCE.name}")]
    return {row["function"]: int(row["line"] or 0) for row in rows}


def assert_split(samples):
    weights = [weight for frames, weight in samples if "spin" in frames]
    heavy = sum(weight for frames, weight in samples if calls(frames, "seventy", "spin"))
    assert heavy / sum(weights) == bounds.weighted_share(weights, 0.7)
    assert chains(samples, "repeat", "spin") in (
        {f"repeat;{caller}split;{name};spin" for name in ("seventy", "thirty")}
        for caller in ("", "inWorker;"))


@each_node
@each_way(("launched", "user"))
def test_a_known_split_with_its_lines(public_folder, runtime, run, way, who):
    prof = prof_for(runtime, who, public_folder)
    assert_split(run(prof, "70/30", samples=500, way=way,
                     bundle="tables" if way == "namespaces" else "none"))
    assert hottest_lines(prof)["spin"] == line_with(SOURCE, "// in spin")
    assert {row["module"] for row in prof.rows() if SOURCE.name in row["source_file"]} == {"[js]"}


@pytest.mark.slow
@each_node
@pytest.mark.parametrize("who", ["root", "user"])
def test_stacks_are_complete_and_small_without_the_runtime(public_folder, runtime, run, who):
    prof = prof_for(runtime, who, public_folder)
    run(prof, "70/30", samples=1500, bundle="tables")
    (prof.folder / "nothing").mkdir()
    prof.finalize("r", "--afresh", *ALONE)
    main = [sample for sample in samples_of(prof) if "start_thread" not in sample.frames]
    assert_mostly(main, lambda frames: "[incomplete]" not in frames and "repeat" in frames, 0.99)
    assert_split(main)
    assert bytes_per_sample(prof) <= 100


@pytest.mark.slow
@each_node
@pytest.mark.parametrize("flags", [
    ["--jitless"], ["--no-opt", "--no-maglev", "--always-sparkplug"],
    ["--no-turbo-inlining"], ["--always-osr"], ["--no-opt", "--interpreted-frames-native-stack"]
], ids=lambda flags: flags[-1])
def test_each_tier_has_its_lines(prof, run, flags):
    assert_split(run(prof, "70/30", samples=500,
                     flags=["--no-enable-lazy-source-positions", *flags]))
    lines = hottest_lines(prof)
    assert [lines[name] for name in ("spin", "seventy", "thirty", "split")] == [
        line_with(SOURCE, f"// {text}")
        for text in ("in spin", "in seventy", "in thirty", "calls seventy")]


@each_node
@pytest.mark.parametrize("who", ["user", slow("root")])
def test_zlib_stands_under_its_caller_alone(public_folder, runtime, run, who):
    """On a busy machine, an ordinary user's reads can be late for any share of the samples."""
    stacks = run(prof_for(runtime, who, public_folder), "turns", samples=400)
    in_zlib = [stack for stack in stacks
               if any(re.match(r"(crc32_|crc_fold|.*::CRC32)", name) for name in stack[0])]
    read = [stack for stack in in_zlib if who == "root" or "[incomplete]" not in stack.frames]
    assert_mostly(read, lambda frames: calls(frames, "alternate", "withZlib"), 0.98)
    assert not [frames for frames, _ in in_zlib if "withoutZlib" in frames]
    assert chains(stacks, "alternate", "spin") == {"alternate;withoutZlib;spin"}


@pytest.mark.slow
@each_node
def test_names_are_those_of_the_profiler_of_v8(prof, run):
    stacks = run(prof, "names")
    found = {chain.replace(";Builtins_ArrayMap", "") for chain in chains(stacks, "parse", "spin")}
    assert found == {"parse;holder.inferred;𝒻üñ;(anonymous);spin"}
    rows = prof.rows("--column=function_full")
    for text in ("the first callback", "the second callback"):
        place = rf"\(anonymous\) /.*/{SOURCE.name}:{line_with(SOURCE, text)}:\d+"
        assert any(re.fullmatch(place, row["function_full"]) for row in rows), rows


@pytest.mark.slow
@each_node
def test_lines_end_as_they_do_for_node(prof, runtime):
    """The script is of two-byte characters, and long enough to be read in several pieces."""
    ends = "\r\n" * 9000 + " " + "\r\n" * 9000 + "\r\r\n\n\u2028\u2029"
    ends += "".join(" " * width + end for end in "\n\u2028\u2029\r" for width in range(20))
    (prof.folder / "a.js").write_bytes(
        f"{ends}console.log('ready');\n(function far() {{ for (;;); }})()".encode())
    profile(prof, runtime, "a.js", way="attached", read=20, options=["--bundle=none"])
    assert prof.rows("--column=function_full", "--filter=module=[js]")[0]["function_full"] == (
        f"far {prof.folder}/a.js:18087:14")


@pytest.mark.slow
@each_node
def test_an_addon_without_frame_pointers_calls_back(prof, run, subjects):
    addon = subjects.build("node_addon.c", "-shared", "-fPIC", "-fomit-frame-pointer",
                           name="addon.node")
    stacks = run(prof, "addon", addon)
    for last, rest in (("addon_work", ""), ("spin", "napi_call_function;calledBack;")):
        assert chains(stacks, "repeat", last) == {f"repeat;callsAddon;addon_run;{rest}{last}"}


@pytest.mark.slow
@each_node
def test_regular_expressions_and_webassembly(runtime, public_folder, run):
    stacks = run(prof_for(runtime, "user", public_folder), "regexp")
    found = chains(stacks, "repeat", "(regexp)")
    assert found and all(chain.startswith("repeat;matches;") for chain in found), found
    stacks = run(prof_for(runtime, "user", public_folder), "wasm")
    assert chains(stacks, "repeat", "spin") == {"repeat;callsWasm;(wasm);calledBack;spin"}
    assert any(frames[-2:] == ["callsWasm", "(wasm)"] for frames, _ in stacks)


@pytest.mark.slow
@each_node
def test_a_worker_thread(prof, run):
    stacks = run(prof, "worker", samples=500)
    assert_split(stacks)
    assert all("node::worker::Worker::Run" in frames and "inWorker" in frames
               for frames, _ in stacks if "spin" in frames)


@pytest.mark.slow
@each_node
@pytest.mark.parametrize("who", ["root", "user"])
def test_a_wait_has_its_javascript_caller(public_folder, runtime, run, who):
    prof = prof_for(runtime, who, public_folder)
    run(prof, "waits", samples=200, options=["--collect", "threading"])
    waits = samples_of(prof, "--event=wait-time")
    wait = "v8::internal::Builtin_AtomicsWait"
    assert chains(waits, "waits", wait) == {f"waits;blocked;{wait}"}


@pytest.mark.slow
@each_node
def test_objects_that_move_and_addresses_that_are_reused(prof, run):
    stacks = run(prof, "churn", samples=1500, flags=["--expose-gc", "--compact-on-every-full-gc"])
    pairs = [re.findall(r";(calle[re])(\d+)", ";".join(frames)) for frames, _ in stacks]
    pairs = [pair for pair in pairs if len(pair) > 1]
    assert len({pair[0] for pair in pairs}) > 10
    assert all(pair == [("caller", pair[0][1]), ("callee", pair[0][1])] for pair in pairs), pairs
    # The numbers rise, so the name of a function that has died would go back in time.
    numbers = [int(found[1]) for frames, _ in stacks
               if (found := re.search(r";caller(\d+)", ";".join(frames)))]
    assert numbers == sorted(numbers)
    # On a busy machine any share of the reads can be late. Those that failed a check count.
    collecting = [stack for stack in stacks if "v8::internal::Heap::CollectGarbage" in stack[0]
                  and "[incomplete]" not in stack[0]]
    failed = prof.summary()["incomplete_stacks"].get("runtime-inconsistent", 0)
    assert_mostly(collecting + [Sample([], 0)] * failed, lambda frames: "churn" in frames, 0.9)


@pytest.mark.slow
@each_node
@pytest.mark.parametrize("tier", ["OptimizeFunctionOnNextCall", "OptimizeMaglevOnNextCall"])
def test_discarded_code_keeps_its_inlined_calls(prof, runtime, run, tier):
    if "Maglev" in tier:
        need_maglev(runtime)
    stacks = run(prof, "deoptimize", tier, samples=100,
                 flags=["--allow-natives-syntax", "--no-enable-lazy-source-positions"])
    assert chains(stacks, "deoptimize", "repeat") == {
        "deoptimize;discarded;inlinedCaller;endless;repeat"}
    assert hottest_lines(prof)["inlinedCaller"] == line_with(SOURCE, "// in inlinedCaller")


@pytest.mark.slow
@each_node
def test_a_deep_recursion_is_whole(prof, run):
    """Its frames are far more than the kernel copies."""
    assert chains(run(prof, "recursion", 3000, samples=40), "repeat", "spin") == {
        ";".join(["repeat", "(anonymous)", *["deep"] * 3001, "spin"])}


@pytest.mark.slow
@each_node
def test_no_value_or_source_text_is_stored(prof, run):
    secret = "text_of_a_value"
    run(prof, "secrets", env={"SECRET": secret}, bundle="tables")
    files = {row["function"]: row["source_file"] for row in prof.rows("--filter=module=[js]")
             if row["function"].startswith("from")}
    assert files == {"fromEval": "[eval]", "fromData": "data:", "fromFile": "/srv/my app/a.mjs",
                     "fromWeb": "https://example.org/a.js"}
    pieces = [piece for data in prof.contents("r").values() if data
              for piece in (data, *inflated_chunks(data))]
    assert any(b"fromWeb" in piece for piece in pieces)
    assert not [piece for piece in pieces if secret.encode() in piece or b"work(n" in piece]


@pytest.mark.slow
def test_a_stripped_node_has_whole_stacks_without_its_builtins(user_prof, subjects):
    """Sorting spends its time in builtins, some of which keep no frame."""
    prof = user_prof
    (prof.folder / "bin").mkdir()
    subprocess.check_call(["strip", "-o", prof.folder / "bin/node", debian("nodejs").program()])
    profile(prof, Runtime("nodejs", "stripped", prof.folder), subjects.source(SOURCE.name),
            "sorting", way="attached", read=1000)
    main = [sample for sample in samples_of(prof) if "start_thread" not in sample.frames]
    assert any(calls(frames, "repeat", "sorts", "compare") for frames, _ in main)
    assert "no-rule" not in {ending for ending, count in prof.summary()["incomplete_stacks"].items()
                             if count > 0.01 * len(main)}
    assert not [frames for frames, _ in main if calls(frames, "sorts", "[unknown]")]


def with_number(program, copy, symbol, number):
    """Copies a program, with another number in a variable."""
    listing = subprocess.check_output(["readelf", "-lW", "--dyn-syms", program], text=True)
    found = re.search(rf": (\w+) .* \d+ {symbol}$", listing, re.MULTILINE)
    if not found:
        pytest.skip("needs a node that has V8 linked in")
    shutil.copy(program, copy)
    with open(copy, "r+b") as file:
        for row in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", listing):
            offset, start, size = (int(each, 16) for each in row)
            if 0 <= int(found[1], 16) - start < size:
                file.seek(offset + int(found[1], 16) - start)
                file.write(number.to_bytes(4, "little"))
    return copy


@pytest.mark.slow
def test_a_refused_build_has_native_frames_and_a_warning(user_prof):
    prof = user_prof
    program = with_number(debian("nodejs").program(), prof.folder / "node", "v8dbg_TaggedSize", 4)
    profile_samples(prof, 500, "--bundle=none", "--", program, "-e", "for (;;);")
    assert re.search(r"unknown layout \(v8dbg_TaggedSize\).* --perf-basic-prof",
                     prof.warnings()["runtime-unknown"])
    assert "[js]" not in {row["module"] for row in prof.rows()}


def test_an_old_node_has_native_frames_and_a_warning(user_prof):
    if node_version(need("node")) >= FIRST_NODE:
        pytest.skip(f"needs a Node before {FIRST_NODE}")
    profile_samples(user_prof, 500, "--bundle=none", "--", need("node"), "-e", "for (;;);")
    assert re.search(r"is not that of Node .* --perf-basic-prof",
                     user_prof.warnings()["runtime-unknown"])
    assert "[js]" not in {row["module"] for row in user_prof.rows()}


@pytest.mark.slow
@each_node
def test_tsc_has_the_functions_and_calls_that_node_finds_itself(prof, runtime):
    """Both profilers sample the same run. Node's own counts lines and columns from 0."""
    shutil.copytree(TOP / "report/page", prof.folder / "page")
    prof.profile("--", runtime.program(), "--cpu-prof", "--cpu-prof-interval=250",
                 "--cpu-prof-name=own.json", need("tsc"), "--project", "page")
    own = json.loads((prof.folder / "own.json").read_text())
    nodes = {node["id"]: node for node in own["nodes"]}
    names = {(frame["lineNumber"] + 1, frame["columnNumber"] + 1): frame["functionName"]
             for frame in (node["callFrame"] for node in nodes.values())
             if frame["url"].endswith("/tsc.js")}
    found = {(int(place[2]), int(place[3])): place[1] for row in prof.rows("--column=function_full")
             if (place := re.fullmatch(r"(.*) /.*/tsc\.js:(\d+):(\d+)", row["function_full"]))}
    shared = found.keys() & names.keys()
    assert len(shared) > 0.7 * len(found) > 100
    assert {place: found[place] for place in shared} == {
        place: names[place] or "(anonymous)" for place in shared}

    def name_of(node):
        return node["callFrame"]["functionName"] or "(anonymous)"
    known = {(name_of(node), name_of(nodes[child]))
             for node in nodes.values() for child in node.get("children", [])}
    functions = set(found.values())
    pairs = [([caller, callee], samples) for frames, samples in prof.stacks()
             for caller, callee in zip(frames, frames[1:]) if {caller, callee} <= functions]
    assert sum(n for pair, n in pairs if tuple(pair) in known) > 0.95 * sum(n for _, n in pairs)


@pytest.mark.slow
def test_a_sample_of_tsc_is_small(user_prof):
    """Names are stored once, and take more than the samples of a run of a few seconds do."""
    prof = user_prof
    shutil.copytree(TOP / "report/page", prof.folder / "page")
    profile_samples(prof, 6000, "--bundle=none", "--", "sh", "-c",
                    'while "$0" "$1" --project page; do :; done', debian("nodejs").program(),
                    need("tsc"))
    assert "[js]" in {row["module"] for row in prof.rows()}
    trace = Trace(Result(prof.folder / "r"))
    if len(trace.samples) < 200 * len(trace.chunks):
        pytest.skip("needs an idle machine, since each second's chunk is compressed alone")
    assert bytes_per_sample(prof) <= 100
