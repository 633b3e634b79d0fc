"""The frames of runtimes get their places among the native ones. The results are built."""
import pytest

from agreement import check_agreement
from runtime_stacks import EVAL, Machine, Runs, RuntimeResult, endings, folded, views
from writer import runtimes
from writer.runtimes import JAVA, JS, machine_frame

CALL = "PyObject_Call"


def python_stack(raw):
    """Python calls a builtin, which calls Python, which calls a library."""
    main, sort, key = (raw.location(name, "/app/tool.py") for name in ("main", "sort", "key"))
    return ["_start", Runs([main]), CALL, Runs([sort]), "list_sort", CALL, Runs([key]),
            raw.made_up_file("/lib/libz.so")["deflate"]]


@pytest.mark.parametrize("addresses", [True, False])
def test_heap_frames_replace_the_interpreter(prof, addresses):
    raw = RuntimeResult()
    raw.add(*python_stack(raw), kernel="asm_exc_page_fault", addresses=addresses)
    raw.finalized(prof)
    assert views(prof) == [stack + " deflate asm_exc_page_fault" for stack in (
        "_start main sort list_sort key",
        f"_start EVAL main {CALL} EVAL sort list_sort {CALL} EVAL key",
        f"_start EVAL {CALL} EVAL list_sort {CALL} EVAL")]
    assert list(prof.warnings()) == ["few-samples"]


def test_one_native_frame_runs_several_and_a_sample_without_any_hides_nothing(prof):
    raw = RuntimeResult()
    raw.add("_start", Runs([raw.location("outer"), raw.location("inner")]), count=3)
    raw.add("_start", EVAL, CALL, count=2)
    raw.add("_start", Runs([raw.location("outer")]), CALL, EVAL)
    raw.finalized(prof)
    assert folded(prof) == {"_start outer inner": 3, f"_start {EVAL} {CALL}": 2, "_start outer": 1}
    for view, expected in (("merged", {"inner": 3, CALL: 2, "outer": 1}),
                           ("all", {"inner": 3, CALL: 2, EVAL: 1}), ("off", {EVAL: 4, CALL: 2})):
        rows = prof.json("--runtime-frames", view)["rows"]
        assert {row["function"]: row["samples"] for row in rows if row["samples"]} == expected


@pytest.mark.parametrize("addresses", [True, False])
def test_heap_frames_are_shown_where_the_native_stack_is_cut(prof, addresses):
    raw = RuntimeResult()
    raw.add(*python_stack(raw), cut=4, addresses=addresses)
    raw.finalized(prof)
    assert views(prof) == ["[incomplete] " + stack + " deflate" for stack in (
        "main sort list_sort key", f"main sort list_sort {CALL} EVAL key",
        f"list_sort {CALL} EVAL")]
    assert endings(prof) == {"too-deep": 1}


def test_frames_without_addresses_allow_for_a_call_that_has_not_begun(prof):
    raw = RuntimeResult()
    raw.add(*python_stack(raw)[:6], EVAL, addresses=False)
    raw.finalized(prof)
    assert folded(prof) == {"_start main sort list_sort": 1}


@pytest.mark.parametrize("gap, ending", [
    (runtimes.DENIED, "runtime-denied"), (runtimes.LATE, "runtime-late"),
    (runtimes.INCONSISTENT, "runtime-inconsistent"), (runtimes.TOO_DEEP, "runtime-too-deep")])
def test_a_gap_is_an_ending_with_a_warning(prof, gap, ending):
    raw = RuntimeResult()
    raw.add("_start", EVAL, CALL, EVAL, gap=gap, count=3)
    raw.add("_start", EVAL, CALL, Runs([raw.location("inner")]), gap=gap, count=2)
    raw.finalized(prof)
    assert folded(prof) == {f"[incomplete] _start {EVAL} {CALL} {EVAL}": 3,
                            f"[incomplete] _start {EVAL} {CALL} inner": 2}
    assert endings(prof) == {ending: 5}
    assert f"100.0% of the stacks are incomplete ({ending}): they " in (
        prof.warnings()["incomplete-stacks"])
    assert folded(prof, "--runtime-frames", "off") == {f"_start {EVAL} {CALL} {EVAL}": 5}
    assert endings(prof, "--runtime-frames", "off") == {}


def java_stack(raw):
    inlined = raw.location("Hot.mix", inlined_into=raw.location("Hot.work"))
    return ["_start", "call_java", Machine(0), Machine(raw.location("Hot.main")), Machine(inlined)]


def drop_words_of_run(listed, words):
    """As the recorder does. The saved fp of compiled code is data too."""
    for address in [each for each in words if listed[-1].sp <= each < listed[0].cfa - 16]:
        del words[address]


def test_machine_frames_need_no_words_and_stay_jit_code_when_off(prof):
    raw = RuntimeResult(JAVA)
    raw.add(*java_stack(raw), edit=drop_words_of_run)
    raw.finalized(prof)
    assert views(prof) == ["_start call_java " + stack for stack in (
        "Hot.main Hot.work Hot.mix", "Hot.main [unknown] Hot.work Hot.mix", "[unknown]")]
    assert folded(prof, "--inline-mode", "off") == {"_start call_java Hot.main Hot.work": 1}
    [row] = [row for row in prof.json("--runtime-frames", "off")["rows"] if row["samples"]]
    assert row["module"] == "[jit]"
    assert list(prof.warnings()) == ["few-samples"]


def test_a_stale_machine_frame_does_not_appear(prof):
    raw = RuntimeResult(JAVA)

    def add_stale_frame(listed, _):
        listed.append(machine_frame(raw.location("Hot.stale"), listed[-1].sp - 0x30, listed[-1].sp))

    raw.add(*java_stack(raw), "Java_read", "read", edit=add_stale_frame)
    raw.finalized(prof)
    assert folded(prof) == {"_start call_java Hot.main Hot.work Hot.mix Java_read read": 1}


def test_generated_code_that_a_reader_missed_is_not_left_by_fp(prof):
    raw = RuntimeResult(JAVA)
    raw.add(*java_stack(raw), edit=lambda listed, _: listed.pop())
    raw.finalized(prof)
    assert folded(prof) == {"[incomplete] [unknown]": 1}
    assert endings(prof) == {"runtime-inconsistent": 1}


def test_machine_frames_are_found_by_fp(prof):
    raw = RuntimeResult(JS)
    raw.add("_start", Machine(raw.location("main"), "Builtins_InterpreterEntryTrampoline"),
            Machine(0, "Builtins_ArraySort"), Machine(raw.location("compare")), addresses=False)
    raw.finalized(prof)
    assert folded(prof) == {"_start main Builtins_ArraySort compare": 1}


def test_the_second_reader_agrees(prof):
    raw = RuntimeResult()
    raw.add(*python_stack(raw), count=3)
    raw.add(*python_stack(raw), cut=4, gap=runtimes.TOO_DEEP)
    raw.finalized(prof)
    trace, profile = check_agreement(prof, "r")
    assert [trace.runtime_functions[trace.runtime_locations[frame.location].function].name
            for frame in trace.samples[0].runtime_frames] == ["main", "sort", "key"]
    assert EVAL in {profile.functions[profile.locations[row.location].function].name
                    for row in profile.full_stacks}


def test_a_later_runtime_is_left_out(prof):
    raw = RuntimeResult(runtime=99)
    raw.add("_start", Runs([raw.location("main")]))
    raw.finalized(prof)
    assert folded(prof) == {f"_start {EVAL}": 1}


def test_a_missing_name_is_unknown_and_is_told(prof):
    raw = RuntimeResult()
    main = raw.location("main")
    foreign = raw.runtime(JAVA).location("Hot.main")
    circular = raw.location("circle", inlined_into=3)
    raw.add("_start", Runs([main, 77, foreign, circular, raw.location("inner", inlined_into=2)]))
    raw.add("_start", Runs([main, 78]))
    raw.finalized(prof)
    assert folded(prof) == {"_start main" + " [unknown]" * 4 + " inner": 1,
                            "_start main [unknown]": 1}
    assert "[python] (50.0% of the time): raw/symbols lacks" in prof.warnings()["damaged-trace"]
    assert "raw/symbols is damaged" in prof.finalize("--check", "r", status=1).stderr


def test_finalizing_again_keeps_what_has_been_lost_since(prof):
    raw = RuntimeResult()
    raw.add(*python_stack(raw))
    raw.finalized(prof)
    profile, before = (prof.folder / "r/final/profile").read_bytes(), views(prof)
    prof.finalize("--check", "r")
    prof.finalize("r")
    assert (prof.folder / "r/final/profile").read_bytes() == profile
    (prof.folder / "r/raw/symbols").unlink()
    assert "kept-profile" in prof.finalize("r").stderr
    assert views(prof) == before
    prof.finalize("r", "--afresh")
    assert folded(prof) == {"_start [unknown] [unknown] list_sort [unknown] deflate": 1}
