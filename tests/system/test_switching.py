"""Runs the commands of docs/switching.md from the top down, as a reader would."""
import os
import re
import shlex
import subprocess

import pytest

from harness import HAS_COUNTERS, TIMEOUT, TOP, need

PAGE = TOP / "docs/switching.md"
ROWS = re.findall(r"^\| `(.*)` \| `(.*)` \|$", PAGE.read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def shell(shared_prof, subjects):
    """Runs a line where ./app and the pid are real."""
    split = shlex.quote(str(subjects.build("split.c")))
    app = shared_prof.folder / "app"
    app.write_text(f"#!/bin/sh\nexec {split} 0.2\n")
    app.chmod(0o755)
    (shared_prof.folder / "build").mkdir()
    environment = {"PATH": f"{shared_prof.bin}:/usr/bin:/bin"}

    def run(line):
        with subprocess.Popen(["sleep", str(TIMEOUT)]) as service:
            line = line.replace("4242", str(service.pid))
            try:
                return subprocess.run(line, shell=True, capture_output=True, text=True,
                                      stdin=subprocess.DEVNULL, timeout=TIMEOUT,
                                      **shared_prof.options(env=environment))
            finally:
                service.kill()
    return run


def test_every_row_of_the_page_is_read():
    assert len(ROWS) == PAGE.read_text().count("\n| `") > 0


def test_the_commands_work(shell):
    need("perf")
    perf_works = not shell("perf record -N -g -o probe.data true").returncode
    for theirs, ours in ROWS:
        if (" -a " in ours and os.geteuid()) or ("perf.data" in ours and not perf_works):
            continue
        needs_counters = "cycles" in ours or "uarch" in ours
        if theirs.startswith("perf ") and perf_works and (HAS_COUNTERS or not needs_counters):
            # Into a pipe, perf record would write its data.
            done = shell(f"{theirs} >perf.out")
            assert done.returncode == 0, (theirs, done.stderr)
        done = shell(ours)
        if needs_counters and not HAS_COUNTERS:
            assert done.returncode == 125 and "needs hardware counters" in done.stderr
            continue
        assert done.returncode == 0, (ours, done.stderr)
        if "prof-report" in ours and "html" not in ours:
            assert len(done.stdout.splitlines()) >= 2, ours
