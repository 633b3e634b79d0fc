"""Results of released format versions give the reports that they gave then. A later release may add
columns, keys and warnings, and word its messages anew."""
import hashlib
import json
import shutil

import pytest

from agreement import check_agreement
from harness import PROGRAMS, share

KEPT = PROGRAMS.parent / "kept"
NAMES = "x86-64", "aarch64", "threading", "events", "interrupted", "runtimes"


@pytest.fixture(params=NAMES)
def kept(request, prof):
    """The tarball's name, and what is expected of it."""
    shutil.copy(KEPT / f"{request.param}.tar.xz", prof.folder)
    return f"{request.param}.tar.xz", json.loads((KEPT / f"{request.param}.json").read_text())


def test_nothing_has_been_made_again():
    sums = dict(line.split()[::-1] for line in (KEPT / "SHA256SUMS").read_text().splitlines())
    assert len(sums) == 2 * len(NAMES)
    assert sums == {name: hashlib.sha256((KEPT / name).read_bytes()).hexdigest() for name in sums}


def test_the_reports_are_those_of_then(prof, kept):
    name, expected = kept
    prof.finalize("--check", name)
    assert prof.report(name, "--format=folded").stdout.splitlines() == expected["folded"]
    for arguments, then in expected["reports"].items():
        now = prof.json(*arguments.split(), result=name)
        assert (now["schema"], now["report"]) == (then["schema"], then["report"])
        assert [[row[column] for column in then["columns"]] for row in now["rows"]] == then["rows"]
        assert now.get("summary", {}).items() >= then.get("summary", {}).items()
        assert {warning["code"] for warning in now["warnings"]} >= set(then["warnings"])
        header = prof.report(name, "--format=csv", *arguments.split()).stdout.splitlines()[0]
        assert f"{header},".startswith(then["csv_header"] + ","), arguments


def test_the_raw_part_alone_gives_the_stacks_of_then(prof, kept):
    name, expected = kept
    (prof.folder / "nothing").mkdir()
    prof.finalize(name, "--sysroot", "nothing", "--afresh", "-o", "alone")
    assert prof.report("alone", "--format=folded").stdout.splitlines() == expected["folded_alone"]
    assert prof.summary("alone").items() >= expected["reports"]["-R summary"]["summary"].items()
    prof.finalize(name, "--sysroot", "nothing")
    assert prof.report(name, "--format=folded").stdout.splitlines() == expected["folded"]


def test_the_second_reader_agrees(prof, kept):
    check_agreement(prof, kept[0])


def test_they_give_the_known_answers(prof):
    for name in "x86-64", "aarch64":
        stacks = prof.stacks(result=KEPT / f"{name}.tar.xz")
        for function, percent in ("leaf", 30), ("mix", 20), ("prepare", 10), ("even", 70):
            assert share(stacks, lambda frames: function in frames) == pytest.approx(percent, abs=2)
    wait = prof.json("-R", "waits", result=KEPT / "threading.tar.xz")["rows"][0]
    assert wait["object"] == "ledger_lock" and wait["wait_seconds"] == pytest.approx(0.23, abs=0.02)
    faults = prof.json("--event", "page-faults", result=KEPT / "events.tar.xz")["rows"]
    assert sum(row["self_count"] for row in faults) == pytest.approx(40_000, abs=150)
    assert prof.summary(KEPT / "interrupted.tar.xz")["state"] == "interrupted"
    runtimes = [" ".join(frames) for frames, _ in prof.stacks(result=KEPT / "runtimes.tar.xz")]
    for part in "<module> main pack", "Work.main Work.spin", "(anonymous) spin":
        assert any(part in stack for stack in runtimes)
