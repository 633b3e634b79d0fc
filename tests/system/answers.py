"""Reads the answers of a result, and holds them against what its subject is known to do."""
import pytest

from reader import Result, Trace
from stored import inflated_chunks

# How long an ordinary user's ring lasts, at the least.
RING_SECONDS = 0.05


def seconds_by(prof, keys, **only):
    """Self time for each value of a key, or for each tuple of values of several, in the rows that
    have the values in `only`."""
    found = {}
    for row in prof.rows("--group-by", ",".join([keys, *only])):
        values = tuple(row[key] for key in keys.split(","))
        key = values if len(values) > 1 else values[0]
        if only.items() <= row.items() and float(row["self_seconds"]):
            found[key] = found.get(key, 0) + float(row["self_seconds"])
    return found


def stored_symbols(prof):
    """The bytes of raw/symbols, inflated."""
    return b"".join(inflated_chunks(prof.contents("r").get("raw/symbols", b"")))


def namespace_pids(prof):
    """For each pid in the trace, the one that it has in its own namespace."""
    processes = Trace(Result(prof.folder / "r")).processes.values()
    return {process.pid: process.namespace_pid for process in processes}


def about(seconds):
    """Time that the hypervisor takes is sampled, but is not in a thread's own clock."""
    return pytest.approx(seconds, rel=0.3)


def assert_kept_up(prof, stolen):
    """No sample was lost, unless a hypervisor may have held the collector until a ring was full."""
    summary = prof.summary()
    assert summary["lost_samples"] <= summary["frequency"] * max(stolen - RING_SECONDS, 0)


def assert_same_rows(lines, objects):
    """Those of a report as CSV and as JSON."""
    assert len(lines) == len(objects) > 0
    for line, values in zip(lines, objects):
        assert list(line) == list(values)
        for key, value in values.items():
            assert line[key] == "" if value is None else type(value)(line[key]) == value


def printed_pairs(output):
    """The (name, figure) on each line that split.c or faults.c printed."""
    return [(name, float(figure)) for name, figure in map(str.split, output.splitlines())]


def assert_split(prof, known, points):
    """Each function of split.c has the share that it measured."""
    shares = {row["function"]: row["total_percent"] for row in prof.json()["rows"]}
    assert len(known) == 4
    for name, seconds in known.items():
        assert shares[name] == pytest.approx(100 * seconds / sum(known.values()), abs=points), name


def check_family(prof, subjects, *options, seconds, points):
    """Profiles family.c, each of whose five parts must get a fifth of the time."""
    # One source under two names: the second is mapped where the first was, with other code.
    libraries = [subjects.build("family_library.c", "-shared", "-fPIC", level, name=name)
                 for level, name in (("-O2", "first.so"), ("-O0", "second.so"))]
    prof.profile(*options, "--", subjects.build("family.c", "-ldl"), seconds, *libraries)
    rows = prof.json("--group-by", "function,pid,tid")["rows"]
    found = {(row["function"], row["module"]): row for row in rows}
    thread, child, after_exec = (found[name, "family"]
                                 for name in ("in_thread", "in_child", "after_exec"))
    parts = [thread, child, after_exec, *(found["in_library", each.name] for each in libraries)]
    assert [row["total_percent"] for row in parts] == pytest.approx([20] * 5, abs=points)
    assert thread["tid"] != thread["pid"] == after_exec["pid"] != child["pid"]
