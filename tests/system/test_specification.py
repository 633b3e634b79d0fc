"""A reader that follows docs/format.md agrees with prof-report on new results of every kind."""
import pytest

from agreement import check_agreement
from harness import NARROW
from reader import Damage, Result, Trace
from recordings import record_with_perf
from running import collect_and_drop_map


@pytest.mark.parametrize("call_graph", ["dwarf", "fp"])
def test_threads_with_deep_stacks(either_prof, subjects, call_graph):
    program = subjects.build("split.c", "-fno-omit-frame-pointer")
    either_prof.profile("--call-graph", call_graph, "--", program, 0.3, result="r.tar.gz")
    trace, _ = check_agreement(either_prof, "r.tar.gz")
    assert len({sample.thread for sample in trace.samples}) >= 3
    assert max(len(sample.user_chain) for sample in trace.samples) > 30


def test_32_bit_code(prof, subjects):
    prof.profile("--", subjects.build("graph.c", "-static", compiler=NARROW), 0.01)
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
    assert profile.events[1].total == sum(row.count for row in trace.counts if row.event == 1) > 0


def test_names_of_generated_code(prof, subjects):
    collect_and_drop_map(prof, subjects.build("jit_reuse.c"))
    prof.finalize("r")
    trace, profile = check_agreement(prof, "r")
    generated = {symbol.name for symbol in trace.symbols
                 if trace.modules[symbol.module_id].kind == 3}
    assert generated & {function.name for function in profile.functions}


def test_an_import(prof, subjects):
    record_with_perf(prof, "-g", "-e", "cpu-clock", subjects.build("graph.c"), 0.01)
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
                Trace(Result(prof.folder / "r"))
            member.write_bytes(data)
