"""--format=pprof, as the real `go tool pprof` reads it."""
import collections
import datetime
import gzip
import os
import re
import shutil

import pytest

from golang import EVERYTHING, SAMPLES, pprof
from harness import PROGRAMS, PYTHON, error_line, line_with
from naming import build_id
from recordings import record_with_perf

THREAD = b'=a;"b\n\x1b\xff' + "漢".encode()
THREAD_AS_TEXT = '=a;"b\\x0a\\x1b\\xff漢'


@pytest.fixture(scope="module")
def subject(subjects):
    return subjects.build("reported.cpp", "-std=c++17")


@pytest.fixture(scope="module")
def prof(shared_prof, subject, subjects):
    """A folder with the result r of the subject, and w0 to w2 of another program."""
    shared_prof.profile("--label", "rack=7", "--label", "host=alias", "--label", "pprof::base=true",
                        "--", subject, THREAD)
    for run, rate in enumerate((997, 499, 1999)):
        shared_prof.profile("-F", rate, "--label", f"run={run}", "--", subjects.build("wander.c"),
                            0.1 * (run + 1), result=f"w{run}")
    return shared_prof


def export(prof, *arguments, to="p.gz"):
    prof.report(*arguments, "--format=pprof", "-o", to)
    return to


def top(prof, *arguments):
    """(flat, cum) by name, in nanoseconds or as counts."""
    text = pprof(prof, "-top", "-unit=ns", *EVERYTHING, *arguments)
    rows = re.findall(r"^ *(-?\d+)(?:ns)? +\S+% +\S+% +(-?\d+)(?:ns)? +\S+% +(.*?)"
                      r"(?: \((?:partial-)?inline\))?$", text, re.M)
    return {name: (int(flat), int(cum)) for flat, cum, name in rows}


def flat_sum(prof, *arguments):
    return sum(flat for flat, _ in top(prof, *arguments).values())


def nanoseconds(seconds):
    """CSV rounds each row to microseconds."""
    return pytest.approx(float(seconds) * 1e9, abs=5000)


def traces(prof, file):
    """The samples of each stack, which runs from the process name to the leaf."""
    found = collections.Counter()
    for trace in re.split(r"^-+\+-+\n", pprof(prof, "-traces", SAMPLES, file), flags=re.M)[1:-1]:
        process = re.search(r"^ *process:  (.*)", trace, re.M)[1]
        count, frames = re.search(r"^ *(\d+)   (.*)", trace, re.M | re.S).groups()
        names = [line.strip().removesuffix(" (inline)") for line in frames.splitlines()]
        found[(process, *reversed(names))] += int(count)
    return found


def folded(prof, *arguments, result="r"):
    found = collections.Counter()
    for frames, count in prof.stacks(*arguments, result=result):
        found[tuple(frames)] += count
    return found


def assert_same_functions(theirs, rows):
    """pprof adds up namesakes, so only their self times can be compared."""
    by_name = collections.defaultdict(list)
    for row in rows:
        by_name[row["function"]].append(row)
    assert set(theirs) - {"[incomplete]"} == set(by_name)
    for name, same in by_name.items():
        assert theirs[name][0] == nanoseconds(sum(float(row["self_seconds"]) for row in same))
        assert len(same) > 1 or theirs[name][1] == nanoseconds(same[0]["total_seconds"])


@pytest.mark.parametrize("ours, theirs, same", [
    ((), (), ()),
    ((), ("-noinlines",), ("--inline-mode=off",)),
    (("--inline-mode=off",), (), ("--inline-mode=off",)),
    (("--call-stack-mode=user-only",), (), ("--call-stack-mode=user-only",)),
    (("--filter", "stack=descend"), (), ("--filter", "stack=descend")),
    (("w0", "w1"), (), ("w0", "w1"))])
def test_flat_and_cum_are_the_self_and_total_times_of_the_csv(prof, ours, theirs, same):
    functions = top(prof, *theirs, export(prof, "r", *ours))
    assert_same_functions(functions, prof.rows(*same))
    assert functions["descend"][1] == pytest.approx(0.6e9, rel=0.25)
    assert ("burn" in functions) == ("--inline-mode=off" not in same)


def test_traces_are_the_folded_stacks(prof):
    stacks = traces(prof, export(prof, "r"))
    assert stacks == folded(prof)
    assert max(stacks, key=stacks.get)[-7:] == ("descend",) * 6 + ("burn",)


def test_a_stack_without_its_root_is_marked(prof, subjects):
    prof.profile("--call-graph=none", "--", subjects.build("wander.c"), 0.05, result="flat")
    stacks = traces(prof, export(prof, "flat"))
    assert stacks == folded(prof, result="flat") and ("wander", "[incomplete]", "right") in stacks


def test_lines_have_the_samples_of_the_csv(prof):
    theirs = collections.Counter()
    for name, (flat, _) in top(prof, "-lines", SAMPLES, export(prof, "r")).items():
        if flat and "reported.cpp:" in name:
            theirs[name.rsplit(":", 1)[1]] += flat
    rows = prof.rows("--group-by=source-line")
    assert theirs and theirs == {row["line"]: int(row["samples"]) for row in rows
                                 if row["source_file"].endswith("reported.cpp")
                                 and int(row["samples"]) and row["line"]}


def test_the_tables_describe_the_run_and_its_code(prof, subject):
    raw = pprof(prof, "-raw", export(prof, "r"))
    manifest = prof.manifest()
    start = datetime.datetime.fromtimestamp(manifest["start_seconds"], datetime.timezone.utc)
    assert f"PeriodType: cpu nanoseconds\nPeriod: {manifest['events'][0]['period']}\n" in raw
    assert "\nsamples/count cpu/nanoseconds\n" in raw
    stamp = re.search(r"^Time: (\S+ \S+ \S+)", raw, re.M)[1]
    assert datetime.datetime.strptime(stamp, "%Y-%m-%d %H:%M:%S %z") == start
    duration, unit = re.search(r"Duration: ([\d.]+)(m?s)", pprof(prof, "-top", "p.gz")).groups()
    assert float(duration) / (1000 if unit == "ms" else 1) == pytest.approx(
        prof.summary()["elapsed_seconds"], abs=0.01)
    assert f"Mappings\n1: 0x0/{2**64 - 1:#x}/0x0 {subject} {build_id(subject)} [FN][FL][LN]" in raw

    burn, descend, call = (line_with(PROGRAMS / "reported.cpp", text)
                           for text in ("void burn(", "void descend(", "burn(0.6)"))
    addresses = re.findall(rf": (0x\w+) M=1 burn \S+reported.cpp:\S+ s={burn}\b.*\n"
                           rf" +descend \S+:{call}(?::0)? s={descend}\(descend\(int\)\)", raw)
    assert addresses
    assert set(addresses) <= {row["address"] for row in prof.rows("--group-by=address")}


def test_the_profile_is_named_after_the_program_that_worked(prof, subjects):
    prof.profile("--", "sh", "-c", 'ls -lR /usr/include/linux; "$0" 0.2; true',
                 subjects.build("split.c"), result="script")
    assert pprof(prof, "-top", export(prof, "script")).startswith("File: split\n")


def test_the_binary_is_not_needed(prof, subjects):
    copy = shutil.copy(subjects.build("wander.c"), prof.folder / "gone")
    prof.profile("--", copy, 0.05, result="gone.prof")
    os.unlink(copy)
    assert_same_functions(top(prof, export(prof, "gone.prof")), prof.rows(result="gone.prof"))


def test_labels_have_the_samples_of_each_group(prof):
    text = pprof(prof, "-tags", SAMPLES, export(prof, "r", "w0", "w1"))
    tags = {key: {value: round(float(count))
                  for count, value in re.findall(r"^ *([\d.]+) *\(.*?%\): (.*)", body, re.M)}
            for key, body in re.findall(r"^ *(\S+): Total.*\n((?:.+\n)+)", text, re.M)}
    keys = {key: key for key in ("process", "pid", "thread", "tid", "host", "container",
                                 "label:host", "label:pprof::base")}
    for tag, key in {**keys, "rack": "label:rack", "run": "label:run"}.items():
        rows = prof.json("w0", "w1", "--group-by", key)["rows"]
        assert tags.pop(tag, {}) == {
            str(row[key]).replace("\n\x1b", "\\x0a\\x1b"): row["samples"]
            for row in rows if row[key] is not None}
    assert not tags and THREAD_AS_TEXT in text


def test_labels_select_what_filters_select(prof):
    file = export(prof, "r", "w0", "w1")
    tid = prof.rows("--group-by=tid")[0]["tid"]
    for focus, condition in [(f"tid={tid}", f"tid={tid}"), ("run=^0$", "label:run=0"),
                             ("process=wander", "process=wander")]:
        assert_same_functions(top(prof, f"-tagfocus={focus}", file),
                              prof.rows("w0", "w1", "--filter", condition))


def test_a_counted_event_keeps_its_name(prof):
    record_with_perf(prof, "-e", "page-faults", "--", PYTHON, "-c", "b'x' * 50_000_000")
    prof.finalize("perf.data", "-o", "faults")
    file = export(prof, "faults")
    name = prof.manifest("faults")["events"][0]["name"]
    assert name in ("page-faults", "page-faults:u")
    assert f"\nsamples/count {name}/count\n" in pprof(prof, "-raw", file)
    counts = [int(row["self_count"]) for row in prof.rows(result="faults")]
    assert flat_sum(prof, file) == sum(counts) > 0


def test_a_comparison_is_what_diff_base_makes(prof):
    old, new = export(prof, "w0", to="old.gz"), export(prof, "w2", to="new.gz")
    both = export(prof, "w2", "--baseline", "w0")
    assert top(prof, both) == top(prof, f"-diff_base={old}", new) != {}
    totals = {re.search(r"of (\S+) total", pprof(prof, "-top", "-unit=ns", *files))[1]
              for files in ([both], [old], [f"-diff_base={old}", new])}
    assert len(totals) == 1
    assert re.search(r"^warning: .* \[single-run\]$", pprof(prof, "-comments", both), re.M)


def test_a_comparison_holds_means_per_run(prof):
    sides = ("w1", "w2", "--baseline", "w0", "--baseline", "w1")
    file = export(prof, "w0", *sides)
    theirs = top(prof, file)
    rows = {row["function"]: row for row in prof.rows(*sides, result="w0")}
    for name in ("left", "right"):
        assert theirs[name][0] == pytest.approx(float(rows[name]["delta_seconds"]) * 1e9, abs=3000)
    counts = [prof.summary(f"w{run}")["samples"] for run in range(3)]
    assert flat_sum(prof, SAMPLES, "-tagfocus=pprof::base=true", file) == -(sum(counts[:2]) // 2)
    assert flat_sum(prof, SAMPLES, "-tagignore=pprof::base=true", file) == sum(counts) // 3


def test_a_profile_without_samples_is_valid_and_says_why(prof):
    prof.profile("--start-paused", "--", "true", result="empty")
    for arguments in (["empty"], ["r", "--filter", b"process=\xff"]):
        file = export(prof, *arguments)
        assert top(prof, file) == {}
        assert pprof(prof, "-comments", file).startswith("warning: ")


def test_standard_output_gets_the_same_bytes(prof):
    data = prof.report("r", "--format=pprof", text=False).stdout
    assert data == (prof.folder / export(prof, "r")).read_bytes()
    assert THREAD_AS_TEXT.encode() in gzip.decompress(data)


def test_a_failed_write_is_an_error(prof):
    done = prof.report("r", "-q", "--format=pprof", "-o", "/dev/full", status=1)
    assert "No space left" in error_line(done)
