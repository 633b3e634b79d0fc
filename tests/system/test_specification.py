"""A reader that follows docs/format.md agrees with prof-report on new results of every kind."""
import subprocess

import pytest

from agreement import check_agreement
from harness import need
from reader import Profile, Result, Trace
from reader.cursor import Damage


@pytest.mark.parametrize("call_graph", ["dwarf", "fp"])
def test_threads_with_deep_stacks(either_prof, subjects, call_graph):
    program = subjects.build("split.c", "-fno-omit-frame-pointer")
    either_prof.profile("--call-graph", call_graph, "--", program, 0.3, result="r.tar.gz")
    trace, _ = check_agreement(either_prof, "r.tar.gz")
    assert len({sample.thread for sample in trace.samples}) >= 3
    assert max(len(sample.user_chain) for sample in trace.samples) > 30


def test_32_bit_code(prof, subjects):
    prof.profile("--", subjects.build("graph.c", "-static", compiler="i686-linux-gnu-gcc"), 0.01)
    trace, _ = check_agreement(prof, "r")
    assert any(address % 8 for sample in trace.samples if sample.stack
               for address in sample.stack.words)


def test_threading(either_prof, subjects):
    either_prof.profile("--collect", "threading", "--", subjects.build("waiter.c"), "contend", 0.5)
    trace, profile = check_agreement(either_prof, "r")
    assert trace.thread_times and trace.concurrency
    assert any(wait.kind == 1 and wait.object == "ledger_lock" for wait in profile.waits)


def test_counted_events(prof, subjects):
    prof.profile("-e", "cpu-clock,page-faults", "--", subjects.build("faults.c"), 10)
    trace, profile = check_agreement(prof, "r")
    assert profile.events[1].count == sum(row.count for row in trace.counts if row.event == 1) > 0


def test_names_of_generated_code(prof, subjects):
    prof.profile("--", subjects.build("jit_reuse.c"))
    trace, profile = check_agreement(prof, "r")
    generated = {symbol.name for symbol in trace.symbols if trace.modules[symbol.module].kind == 3}
    assert generated & {function.name for function in profile.functions}


def test_an_import(prof, subjects):
    if subprocess.run([need("perf"), "record", "-N", "-g", "-e", "cpu-clock", "-o", "perf.data",
                       subjects.build("graph.c"), "0.01"], **prof.options()).returncode:
        pytest.skip("perf cannot record for this user")
    prof.finalize("perf.data", "-o", "r", "--bundle=binaries")
    check_agreement(prof, "r")


def test_the_reader_minds_the_checksums(prof):
    prof.profile("true")
    for member in (prof.folder / "r").rglob("*"):
        if member.is_file():
            data = member.read_bytes()
            member.write_bytes(data.replace(b"true", b"null") if member.suffix == ".json"
                               else data[:41] + bytes([data[41] ^ 1]) + data[42:])
            with pytest.raises(Damage):
                result = Result(prof.folder / "r")
                Trace(result), Profile(result.members["final/profile"])
            member.write_bytes(data)
