"""Importing what the real perf has recorded, held against what perf itself reads from it."""
import collections
import csv
import functools
import itertools
import os
import re
import shlex
import shutil
import subprocess

import pytest

from harness import PYTHON, TOP, Prof, need
from recordings import counts_by_perf, counts_of, perf, record_with_perf
from running import on_one_cpu
from stored import Stored

PUBLIC = TOP.parent / "shared" / "perf-data"
PUBLIC_FILES = sorted(path.name for path in PUBLIC.glob("perf.data.*")) or [
    pytest.param(None, marks=pytest.mark.skip(reason="needs the public perf.data files"))]


@pytest.fixture(scope="module", params=PUBLIC_FILES)
def public(request, public_folder):
    """The name of a public file, and the programs in a folder where it is imported as r."""
    prof = Prof(public_folder)
    prof.finalize(PUBLIC / request.param, "-o", "r")
    return request.param, prof


def test_public_files_give_the_expected_counts(public):
    name, prof = public
    with open(PUBLIC / "expected.tsv") as file:
        expected = {row["event"]: [int(row["samples"]), int(row["period_sum"])]
                    for row in csv.DictReader(file, delimiter="\t") if row["file"] == name}
    assert counts_of(prof.folder / "r") == expected
    assert "damaged-import" not in prof.warnings()
    report = prof.json("-R", "hw-events")
    for event, (_, weight) in expected.items():
        shown = sum(row[event] for row in report["rows"])
        assert shown * (1e9 if event == "cpu-clock" else 1) == pytest.approx(weight)
    if "instructions:pp" in expected:
        assert report["whole_run"]["cpi"] == pytest.approx(
            expected["cycles:pp"][1] / expected["instructions:pp"][1], abs=1e-4)


def module_as_ours(name):
    if name.startswith("[kernel.kallsyms]"):
        return "[kernel]"
    return "[jit]" if re.fullmatch(r"\[JIT\].*|perf-\d+\.map|anon|\[vectors\]", name) else name


@pytest.mark.parametrize("sort, key", [("comm", "thread"), ("dso", "module")])
def test_public_files_give_the_shares_of_perf_report(public, sort, key):
    """perf's "comm" is a thread's name at the time, which is our key "thread"."""
    name, prof = public
    text = perf(prof, "report", "-f", "-i", PUBLIC / name, "--stdio", "--no-children", "--no-group",
                "-g", "none", "-t", "|", "-w", "20,80", "-F", f"period,{sort}").decode()
    theirs = collections.defaultdict(collections.Counter)
    for line in text.splitlines():
        if heading := re.match(r"# Samples: .* of events? '(.*)'", line):
            event = heading[1]
        elif line.strip() and not line.startswith("#"):
            period, value = (cell.strip() for cell in line.split("|"))
            theirs[event][module_as_ours(value)] += int(period)
    assert theirs
    for event, periods in theirs.items():
        ours = {row[key]: float(row["self_percent"])
                for row in prof.rows("--event", event, "--group-by", key) if int(row["samples"])}
        total = sum(periods.values())
        assert ours == pytest.approx({k: 100 * v / total for k, v in periods.items()}, abs=0.001)


@pytest.fixture
def demo(subjects):
    return subjects.build("demo.c", "-fno-omit-frame-pointer", "-DROUNDS=2")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.live
@pytest.mark.parametrize("options", [
    "--call-graph dwarf -z", slow("--call-graph dwarf"), slow("--call-graph dwarf -o -"),
    slow("--call-graph dwarf -z -o -"), slow("--call-graph dwarf --threads"),
    slow("--call-graph dwarf --threads=package -z"), slow("-g"), slow("-g -o -"),
    slow("--call-graph dwarf -d --phys-data -W --intr-regs --running-time -R --switch-events "
         "--namespaces"),
    slow("-g -e page-faults/period=1/"), slow("-g -e page-faults/period=1/ -o -"),
    slow("-g --buildid-mmap"), slow("-g --buildid-mmap -o -"), slow("-k mono"),
    slow("-e {page-faults,task-clock}:S")])
def test_a_new_recording_has_the_counts_of_perf_script(prof, demo, options):
    """checksum() runs for dozens of periods of the timer, so it cannot go without a sample."""
    output = record_with_perf(prof, "-e", "cpu-clock", *options.split(), "--",
                              "sh", "-c", f"exec {demo} > /dev/null", preexec_fn=on_one_cpu)
    if options.endswith("-o -"):
        (prof.folder / "perf.data").write_bytes(output)
    prof.finalize("perf.data", "-o", "r", "--annotate=none")
    # perf renames the event if it may not sample the kernel.
    assert counts_of(prof.folder / "r") == {
        event.removesuffix(":u"): counts
        for event, counts in counts_by_perf(prof, "perf.data").items()}
    hot = [frames for frames, _ in prof.stacks() if frames[-1] == "checksum"]
    assert hot and ("dwarf" not in options or all(frames[-2] == "serve" for frames in hot))


@pytest.mark.slow
@pytest.mark.parametrize("options", ["-k mono", "-k mono -z"])
def test_perf_tells_enough_to_notice_a_program_that_was_overwritten(prof, subjects, demo, options):
    shutil.copy(demo, prof.folder / "app")
    shutil.copy(subjects.build("demo.c", "-DROUNDS=3"), prof.folder / "new")
    record_with_perf(prof, "-e", "cpu-clock", *options.split(), "--", "sh", "-c",
                     "./app; cp -p new app")
    prof.finalize("perf.data", "-o", "r")
    assert {row["function"] for row in prof.rows() if row["module"] == "app"} == {"[unknown]"}
    assert "replaced while perf was recording" in prof.warnings()["module-unidentified"]


@pytest.mark.slow
def test_the_files_of_perf_inject_name_jit_code(prof):
    script = "(function grind() { for (let i = 0, x = 1; i < 3e7; i++) x = x * 7 % 1001; })()"
    record_with_perf(prof, "-e", "cpu-clock:u", "-k", "mono", "--", need("node"), "--perf-prof",
                     "-e", script)
    # A cache would hold links to the system's libraries, which other tests could take for changes.
    perf(prof, "--buildid-dir", "/dev/null", "inject", "--jit", "-i", "perf.data", "-o", "injected")
    prof.finalize("injected", "-o", "r", "--annotate", "none")
    assert [row for row in prof.rows()
            if "grind" in row["function"] and row["module"].startswith("jitted-")]
    assert "module-unidentified" not in prof.warnings()


def our_stacks(result):
    """For each sample in order, its frames outside the kernel as (module, address)."""
    stored = Stored(result)
    for sample in stored.samples:
        frames, at = [], sample.stack
        while at:
            place, at = stored.locations[stored.stacks[at].location], stored.stacks[at].caller
            module = stored.modules[stored.functions[place.function].module]
            if module.kind < 4:
                frames.append((module.path, place.address))
        yield frames


@functools.cache
def segments_of(path):
    """There are none for a name such as [vdso]."""
    text = subprocess.run([need("readelf"), "-lW", path], capture_output=True, text=True).stdout
    return [[int(number, 16) for number in found]
            for found in re.findall(r"LOAD +(\S+) (\S+) \S+ (\S+)", text)]


def to_offset(path, address):
    return next((address - start + offset for offset, start, size in segments_of(path)
                 if start <= address < start + size), address)


def compiler_proper(source):
    """What g++ would start. Started by g++, it would not be unwound reliably by perf 6.1, which
    keeps a parent's mappings after exec and seeks a library's CFI at the lowest of them. Whenever
    the parent's libc lies lower, perf guesses by the frame pointer there, and skips callers."""
    plan = subprocess.run([need("g++"), "-###", "-O1", "-S", source], check=True, text=True,
                          capture_output=True).stderr
    (command,) = (line for line in plan.splitlines() if line.startswith(" "))
    return shlex.split(command)


def side_by_side(ours, theirs):
    """Two stacks of (path, offset) from the leaf to just past where they part."""
    pairs = list(itertools.zip_longest(ours, theirs))
    parting = next(depth for depth, (our, their) in enumerate(pairs) if our != their)
    cells = ([f"{os.path.basename(frame[0])}+{frame[1]:#x}" if frame else "" for frame in pair]
             for pair in pairs[:parting + 6])
    return "\n".join(f"  {our:40}{'=' if our == their else '!'} {their}" for our, their in cells)


@pytest.mark.slow
@pytest.mark.live
@pytest.mark.parametrize("workload", ["python", "g++"])
def test_dwarf_stacks_are_those_of_perf_script(prof, subjects, workload):
    """Without --buildid-mmap, libc would be known only by its inode and ctime. Any perf on the
    machine can move that ctime, by linking libc into its cache and dropping the link again. The
    import would then rightly refuse the file, and every stack would end at libc."""
    command = ([PYTHON, subjects.source("python_workload.py"), 2] if workload == "python" else
               compiler_proper(subjects.source("regex_workload.cpp")))
    record_with_perf(prof, "-e", "cpu-clock", "--call-graph", "dwarf,32768", "-m", 2048,
                     "--buildid-mmap", "--", *command)
    prof.finalize("perf.data", "-o", "r")
    text = perf(prof, "script", "--no-inline", "--max-stack", 4096, "-F", "tid,ip,sym,dso").decode()
    theirs = [re.findall(r"^\s+([0-9a-f]+) (.*) \((.*)\)$", block, re.MULTILINE)
              for block in text.strip().split("\n\n")]
    ours = list(our_stacks(prof.folder / "r"))
    assert len(ours) == len(theirs)
    rooted, differences = 0, []
    for number, (our_frames, their_frames) in enumerate(zip(ours, theirs)):
        if len(their_frames) < 2 or not their_frames[-2][1].startswith("__libc_start_main"):
            continue
        rooted += 1
        our = [(path, to_offset(path, address)) for path, address in our_frames]
        their = [(path, int(address, 16)) for address, _, path in their_frames
                 if int(address, 16) < 1 << 63]
        if our != their:
            differences.append(f"sample {number}, ours and perf's:\n{side_by_side(our, their)}")
    same = rooted - len(differences)
    print(f"\n{workload}: {same} of {rooted} rooted stacks are the same, of {len(ours)} samples")
    assert rooted > 0.95 * len(ours)
    assert same >= 0.999 * rooted, "\n".join(differences[:10])
