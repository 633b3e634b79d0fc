"""Every report of a real program with a known call graph, held against that graph and against sums
that are made here from the single samples."""
import collections
import csv
import io
import json
import os
import re
import shutil
import subprocess

import pytest

from answers import assert_same_rows
from harness import PROGRAMS, calls, error_line, line_with, need

UNIT = 0.1
TABLES = ["hotspots", "summary", "top-down", "callstacks", "gprof-cc", "source", "asm", "timeline",
          "modules", "samples"]
NARROWINGS = [[], ["--inline-mode=off"], ["--call-stack-mode=user-only"], ["--filter=stack=odd"],
              ["--time-filter=200ms:"], ["--filter=function!=leaf", "--filter=cpu~."]]
HOSTILE = b'=";\x1b</script>\xff'


@pytest.fixture(scope="module")
def prof(shared_prof, subjects):
    """`points` is how far a share may be off. Stolen time can all fall into one function."""
    done = shared_prof.profile("--", subjects.build("graph.c", "-fno-ipa-cp", "-fno-ipa-sra"), UNIT)
    shared_prof.points = 3 + 100 * done.stolen / (10 * UNIT)
    return shared_prof


def rows(prof, report, *arguments):
    return prof.json("-R", report, *arguments)["rows"]


def weighed_stacks(prof, *arguments):
    """(stack, seconds) of each sample. After a loss, the kernel may give one a longer period."""
    return [(tuple(row["stack"].split(";")), row["self_seconds"])
            for row in rows(prof, "samples", *arguments)]


def paths(tree):
    """Each row of a tree with the names on its way from the top."""
    path = []
    for row in tree:
        path[row["depth"]:] = [row["function"]]
        yield tuple(path), row


def measures(stacks, is_self, is_total):
    whole = sum(seconds for _, seconds in stacks)
    return (sum(is_self(stack) for stack, _ in stacks), pytest.approx(
        100 * sum(seconds for stack, seconds in stacks if is_total(stack)) / whole, abs=0.001))


def measured(row):
    return row["samples"], row["total_percent"]


def line_of(comment):
    return line_with(PROGRAMS / "graph.c", f"/* {comment} */")


def test_the_known_times_are_found(prof):
    tree = {path: row for path, row in paths(rows(prof, "top-down", "--call-stack-mode=user-only"))}
    deepest = ("main", "even", "odd", "even", "odd")
    known = {deepest[:1]: (0, 10), ("main", "prepare"): (1, 1), ("main", "leaf"): (2, 2),
             deepest[:2]: (1, 7), deepest[:3]: (1, 6), deepest[:4]: (1, 5), deepest: (1, 4),
             deepest + ("mix",): (2, 2), deepest + ("leaf",): (1, 1)}
    for path, (own, total) in known.items():
        assert (tree[path]["self_percent"], tree[path]["total_percent"]) == pytest.approx(
            (10 * own, 10 * total), abs=prof.points), path


@pytest.mark.parametrize("narrowing", NARROWINGS, ids=" ".join)
def test_every_view_is_the_sum_of_the_samples(prof, narrowing):
    stacks = weighed_stacks(prof, *narrowing)
    whole = len(stacks)
    assert whole > 300
    assert collections.Counter(stack for stack, _ in stacks) == {
        tuple(frames[1:]): n for frames, n in prof.stacks(*narrowing)}
    for report in "hotspots", "top-down", "modules", "timeline":
        columns = "--column=type,samples" if report == "timeline" else "--column=samples"
        assert whole == sum(row["samples"]
                            for row in prof.measured_rows(report, columns, *narrowing))
    assert prof.json("-R", "summary", *narrowing)["summary"]["selected_samples"] == whole

    ours = {"main", "prepare", "even", "odd", "mix", "leaf"}
    for row in rows(prof, "hotspots", *narrowing):
        if (name := row["function"]) in ours:
            assert measured(row) == measures(stacks, lambda s: s[-1] == name, lambda s: name in s)
    for path, row in paths(rows(prof, "top-down", *narrowing)):
        if path[-1] in ours:
            assert measured(row) == measures(stacks, path.__eq__, lambda s: s[:len(path)] == path)
    for path, row in paths(rows(prof, "callstacks", *narrowing)):
        chain = path[::-1]
        if path[0] in ours:
            assert measured(row) == measures(stacks, lambda s: s[-len(chain):] == chain,
                                             lambda s: calls(s, *chain))
    neighbours = rows(prof, "gprof-cc", "--function=odd", *narrowing)
    assert {("function", "odd"), ("caller", "even"), ("callee", "even")} <= {
        (row["relation"], row["function"]) for row in neighbours}
    for row in neighbours:
        chain = {"function": ("odd",), "caller": (row["function"], "odd"),
                 "callee": ("odd", row["function"])}[row["relation"]]
        assert measured(row) == measures(stacks, lambda s: s[-len(chain):] == chain,
                                         lambda s: calls(s, *chain))


@pytest.mark.parametrize("inlining", ["on", "off"])
def test_precomputed_walked_and_scanned_answers_are_equal(prof, inlining):
    stored = prof.rows("--inline-mode", inlining)
    assert stored == prof.rows("--inline-mode", inlining, "--filter=pid!=0")
    assert stored == prof.rows("--inline-mode", inlining, "--time-filter=0:")


def test_source_and_assembly_add_up_to_the_function(prof):
    def own(report, *arguments):
        return sum(row["samples"] for row in rows(prof, report, "--column=samples", *arguments))

    assert own("source", "--function=odd") == own("hotspots", "--filter=function=odd")
    assert own("asm", "--function=mix") == own("hotspots", "--filter=stack=mix",
                                               "--filter=function~^(mix|thread_seconds)$")
    assert own("asm", "--function=odd") == own("hotspots", "--filter=function=odd",
                                               "--inline-mode=off")
    lines = {row["line"]: row for row in rows(prof, "source", "--function=odd", "--column",
                                              "line,text,self_percent,total_percent")}
    assert [lines[line_of(comment)]["total_percent"] for comment in
            ("in odd", "calls mix", "calls leaf")] == pytest.approx([20, 20, 10], abs=prof.points)
    assert lines[line_of("calls mix")]["self_percent"] < 1
    assert lines[line_of("calls leaf")]["text"] == "        leaf(1); /* calls leaf */"

    code = rows(prof, "asm", "--function=odd", "--column=instruction,line,total_percent")
    [call] = [row for row in code if re.fullmatch(r"(call|bl) .* <leaf>", row["instruction"])]
    assert (call["line"], call["total_percent"]) == (
        line_of("calls leaf"), lines[line_of("calls leaf")]["total_percent"])
    blocks = collections.Counter()
    for row in rows(prof, "asm", "--function=odd", "--column=basic_block,samples"):
        blocks[row["basic_block"]] += row["samples"]
    assert +blocks == {row["basic_block"]: row["samples"]
                       for row in prof.json("--group-by=basic-block")["rows"]
                       if row["function"] == "odd" and row["samples"]}


def test_the_columns_are_the_documented_ones(prof):
    measures = "self_seconds,self_percent,total_seconds,total_percent,samples"
    for report, ids in {"top-down": f"depth,function,module,{measures}",
                        "callstacks": f"depth,function,module,{measures}",
                        "gprof-cc": f"subject,relation,function,module,{measures}",
                        "source": "source_file,line,self_seconds,self_percent,text",
                        "asm": "address,basic_block,self_seconds,self_percent,instruction,line"
                        }.items():
        assert ",".join(prof.rows("-R", report)[0]) == ids


def test_a_slice_of_the_timeline_is_that_time_filter(prof):
    slices = rows(prof, "timeline", "--interval=100ms", "--group-by=function")
    for row in [row for row in slices if row["function"] == "mix"]:
        span = f"--time-filter={row['begin_seconds']:f}:{row['end_seconds']:f}"
        assert rows(prof, "hotspots", span, "--filter=function=mix")[0]["samples"] == row["samples"]
    order = list(dict.fromkeys(row["function"] for row in slices))
    assert order.index("prepare") < order.index("mix") < order.index("leaf")


@pytest.fixture(scope="module")
def german(public_folder):
    """The environment of a locale with a decimal comma."""
    folder = public_folder / "locales"
    folder.mkdir()
    subprocess.run([need("localedef"), "-i", "de_DE", "-f", "ISO-8859-1", folder / "de"],
                   check=True)
    env = {"LOCPATH": str(folder), "LC_ALL": "de"}
    assert subprocess.run(["/usr/bin/printf", "%.1f", "2"], env=env,
                          capture_output=True).stdout == b"2,0"
    return env


@pytest.mark.parametrize("report", TABLES)
def test_csv_and_json_agree_in_any_locale(prof, german, report):
    texts = {form: prof.report("r", "-R", report, "--format", form).stdout
             for form in ("csv", "json")}
    for form, text in texts.items():
        assert prof.report("r", "-R", report, "--format", form, env=german).stdout == text
    assert_same_rows(list(csv.DictReader(io.StringIO(texts["csv"]))),
                     json.loads(texts["json"])["rows"])


@pytest.mark.parametrize("report", TABLES)
def test_text_fits_and_a_failed_write_is_an_error(prof, report):
    for columns in 72, 120:
        lines = prof.report("r", "-R", report, env={"COLUMNS": str(columns)}).stdout.splitlines()
        assert len(lines) > 1 and max(map(len, lines)) <= columns
    with open("/dev/full", "w") as full:
        assert "No space" in error_line(
            prof.report("r", "-q", "-R", report, "--format=csv", stdout=full, status=1))


def test_an_empty_result_has_no_rows_in_any_report(prof):
    prof.profile("-F", 1, "--", "true", result="empty")
    for report in TABLES:
        printed = prof.json("-R", report, result="empty")
        assert printed["rows"] == [] and printed["warnings"]
        assert report == "summary" or prof.report("empty", "-R", report).stdout == ""


def test_hostile_names_stay_text_in_every_report(prof):
    """As the name of a function, a source file, a program, its thread, a label and a mark."""
    name = os.fsdecode(HOSTILE.replace(b"/", b""))
    shutil.copy(PROGRAMS / "burn.h", prof.folder)
    (prof.folder / f"{name}.c").write_bytes(
        (PROGRAMS / "graph.c").read_bytes().replace(b"in leaf", HOSTILE))
    for command in (["gcc", "-O1", "-g", f"./{name}.c", "-o", f"./{name}"],
                    ["gcc", "-O0", f"./{name}.c", "-o", "bare"],
                    [need("objcopy"), "--redefine-sym", b"prepare=" + HOSTILE, "bare"]):
        subprocess.run(command, cwd=prof.folder, check=True)
    script = '"$0" --command mark -r hostile "$1" && "./$2" 0.02 && ./bare 0.02'
    prof.profile("--label", b"k=" + HOSTILE, "--", "sh", "-c", script, prof.bin / "prof-collect",
                 HOSTILE, os.fsencode(name), result="hostile")
    as_text = HOSTILE.decode(errors="backslashreplace")
    for arguments in (["-R", "top-down"], ["-R", "callstacks"], ["-R", "gprof-cc"],
                      ["-R", "source", "--function=leaf"], ["-R", "timeline"],
                      ["-R", "samples", "--group-by=label:k"], ["--baseline=r"]):
        cells = [cell for row in prof.rows(*arguments, result="hostile") for cell in row.values()]
        assert any(as_text in cell for cell in cells), arguments
        assert not any(cell.startswith("=") for cell in cells)
        assert any(as_text in str(value) for row in prof.json(*arguments, result="hostile")["rows"]
                   for value in row.values())
        done = prof.report("hostile", *arguments)
        assert "\\x1b" in done.stdout and "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize("arguments, words", [
    (["-R", "source", "--function=prepar"], "the nearest are: prepare"),
    (["-R", "asm", "--group-by=tid"], "--group-by does not apply to -R asm"),
    (["-R", "timeline", "--baseline=r"], "--baseline does not apply to -R timeline"),
    (["-R", "samples", "--column=when"], "time_seconds"),
    (["-R", "source", "--format=folded"], "does not apply to --format=folded"),
    (["--filter=function"], "KEY=VALUE"),
    (["--filter=source-line=graph.c"], "FILE:LINE"),
    (["--time-filter=3"], "BEGIN:END"),
    (["--call-stack-mode=user"], "user-only, user-plus-one"),
    (["--fail-above=5"], "give --baseline"),
])
def test_misuse_gets_one_line_with_the_cure(prof, arguments, words):
    done = prof.report("r", *arguments, status=2)
    assert words in error_line(done) and done.stdout == ""
