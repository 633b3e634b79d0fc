"""Which names of a JIT map are stored, and which process's samples get them."""
import collections
import pathlib
import textwrap

import pytest

from answers import raw_trace
from harness import PYTHON, TIMEOUT, calls, needs_x86_64, prof_as
from running import (PIPES, attach, catch_up, control, on_one_cpu, release, service, started,
                     unshare, wait_for)
from stored import inflated_chunks
from writer import MS, RawResult

pytestmark = needs_x86_64

LIGHT = ["--bundle", "none"]
# Finalizing then finds no files, and so is quick.
NO_FILES = ["--sysroot", "."]


@pytest.fixture
def toy(subjects, public_folder):
    """Makes the command that runs a script in toy_jit.py. Its maps are removed afterwards."""
    yield lambda script: [PYTHON, "-S", subjects.source("toy_jit.py"), textwrap.dedent(script)]
    for listing in public_folder.glob("*/maps"):
        for path in listing.read_text().split():
            pathlib.Path(path).unlink(missing_ok=True)
        listing.unlink()


def profile_toy(prof, *command):
    """Each time that the script calls ready(), it waits until the collector has caught up."""
    with started(prof, *prof.command("collect", "-q", "-r", "r", *LIGHT, *command), **PIPES,
                 preexec_fn=on_one_cpu) as collector:
        for _ in collector.stdout:
            catch_up(prof)
            print(file=collector.stdin, flush=True)
        release(collector)
    prof.finalize("r", *NO_FILES)


def stored_names(prof, result="r"):
    trace = raw_trace(prof, result)
    return {symbol.name for symbol in trace.symbols
            if trace.modules[symbol.module_id].path == "[jit]"} - {"[unknown]"}


def names_by_truth(prof, result="r"):
    """For each name that the toy gave its thread, the JIT functions that the report shows."""
    found = collections.defaultdict(set)
    for row in prof.rows("--group-by=thread,module,function", result=result):
        if row["module"] == "[jit]" and float(row["self_seconds"]):
            found[row["thread"]].add(row["function"])
    return found


def test_only_sampled_names_and_their_callers_are_stored(either_prof, toy):
    """The caller ends with its call, and a register points at the start of `hot`."""
    profile_toy(either_prof, *toy("""
        name(5, "replaced_before")
        for slot, text in enumerate("caller after_call idle idle before hot next".split()):
            name(slot, text)
        run(5, "hot", caller=0)
        run(9, "late")
        name(9, "late")"""))
    # A sample can meet the two instructions after the call.
    sampled = {frames[-1] for frames, _ in either_prof.stacks()} & {"after_call"}
    assert stored_names(either_prof) == {"caller", "hot", "late"} | sampled
    assert any(calls(frames, "caller", "hot") for frames, _ in either_prof.stacks())
    assert names_by_truth(either_prof)["late"] == {"late"}


def test_code_in_a_file_without_a_name_is_generated_code(either_prof, toy):
    """An ordinary user can open such a file only while the process has it open."""
    profile_toy(either_prof, *toy("""
        def deleted(name):
            descriptor = os.open(name, os.O_RDWR | os.O_CREAT)
            os.unlink(name)
            return descriptor

        for text, create, flags in [("shared", os.memfd_create, mmap.MAP_SHARED),
                                    ("private", os.memfd_create, mmap.MAP_PRIVATE),
                                    ("deleted", deleted, mmap.MAP_SHARED)]:
            descriptor = create(text)
            map_file(descriptor, flags)
            if flags == mmap.MAP_SHARED:
                os.close(descriptor)
            ready()
            name(1, text)
            run(1, text)"""))
    texts = "shared", "private", "deleted"
    assert names_by_truth(either_prof) == {text: {text} for text in texts}


def test_a_snapshot_and_a_killed_flight_recorder_have_their_names(prof, toy):
    command = prof.command("collect", "-q", "-r", "r", "--ring-buffer", "1m", *LIGHT, *toy("""
        write("1000 10 idle\\n" * 300000)
        name(0, "hot")
        run(0, "hot")
        ready()"""))
    with service(prof, *command) as collector:
        control(prof, "snapshot", "-o", "s")
        collector.kill()
        collector.communicate(timeout=TIMEOUT)
    for result in "r", "s":
        prof.finalize(result, *NO_FILES)
        assert names_by_truth(prof, result) == {"hot": {"hot"}}
    assert stored_names(prof, "s") == {"hot"}


def test_a_map_is_read_and_its_names_are_written_unasked(prof, toy):
    """No snapshot and no end makes the collector read the map."""
    symbols = prof.folder / "r/raw/symbols"
    with service(prof, *prof.command("collect", "-q", "-r", "r", *LIGHT, *toy("""
            name(0, "unasked")
            run(0, "unasked")
            ready()""")), preexec_fn=on_one_cpu) as collector:
        wait_for(lambda: symbols.exists()
                 and b"unasked" in b"".join(inflated_chunks(symbols.read_bytes())))
        collector.kill()
        collector.communicate(timeout=TIMEOUT)


def test_a_map_that_is_written_again_from_its_start(prof, toy):
    """As by jcmd, and then at the JVM's exit."""
    profile_toy(prof, *toy("""
        name(0, "early")
        run(0, "early")
        run(1, "late")
        ready()
        os.truncate(f"/tmp/perf-{os.getpid()}.map", 0)
        name(1, "late")
        name(0, "early")"""))
    assert names_by_truth(prof) == {"early": {"early"}, "late": {"late"}}


def test_reused_memory_gets_its_new_name(user_prof, toy):
    profile_toy(user_prof, *toy("""
        name(0, "first")
        run(0, "first")
        ready()
        name(0, "second")
        ready()
        run(0, "second")"""))
    assert stored_names(user_prof) == {"first", "second"}
    names = names_by_truth(user_prof)
    assert names["first"] <= {"first", "[unknown]"} and names["second"] == {"second"}


def test_code_has_no_name_for_as_long_as_it_may_have_been_replaced(prof):
    """The collector sees a line of the map up to 1.2 s after it was written."""
    raw = RawResult()
    jit = raw.jit()
    code = jit.symbol("first", 0x1000, 16, time=500 * MS)
    jit.symbol("second", 0x1000, 16, time=3000 * MS)
    expected = {0: "first", 1799: "first", 1801: "[unknown]", 2999: "[unknown]", 3001: "second"}
    for milliseconds in expected:
        raw.sample([code], time=milliseconds * MS, thread=raw.thread(str(milliseconds)))
    prof.finalize(raw.write(prof.folder / "r"))
    assert names_by_truth(prof) == {str(time): {name} for time, name in expected.items()}


def test_forks_have_the_names_that_they_were_forked_with(either_prof, toy):
    """The collector has seen the fork before the parent reuses slot 0. A line counts as written
    before a fork only by a margin of 20 ms, since a file's time advances in ticks."""
    profile_toy(either_prof, *toy("""
        name(0, "inherited")
        name(1, "overridden")
        reused, tell_reused = os.pipe()
        if os.fork():
            ready()
            name(0, "reused")
            run(0, "reused")
            os.write(tell_reused, b".")
            os.wait()
        else:
            os.read(reused, 1)
            reprotect()
            name(1, "own")
            time.sleep(0.05)
            ready()
            if os.fork():
                run(0, "child")
                os.wait()
            else:
                run(0, "grandchild")
                run(1, "own")"""))
    names = names_by_truth(either_prof)
    assert names.pop("reused") - {"[unknown]"} == {"reused"}
    assert names == {"child": {"inherited"}, "grandchild": {"inherited"}, "own": {"own"}}


def test_a_function_has_one_row_wherever_each_process_has_its_code(prof, toy):
    profile_toy(prof, *toy("""
        slot = int(os.fork() > 0)
        name(slot, "shared")
        run(slot, "shared")
        if slot:
            os.wait()
        ready()"""))
    assert [row["function"] for row in prof.rows()].count("shared") == 1
    assert [row["function"] for row in prof.rows("--group-by=pid,function")].count("shared") == 2


def test_a_daemon_has_the_names_of_a_parent_that_has_gone(user_prof, toy):
    script = toy("""
        name(0, "inherited")
        if os.fork() or os.fork():
            os._exit(0)
        run(0, "daemon")""")
    profile_toy(user_prof, "sh", "-c", '"$@" | cat', "sh", *script)
    assert names_by_truth(user_prof) == {"daemon": {"inherited"}}


def test_a_child_that_was_forked_before_the_attach(either_prof, toy):
    with service(either_prof, *toy("""
            name(0, "inherited")
            if os.fork():
                os.wait()
            else:
                print(os.getpid(), end=" ")
                ready()
                run(0, "worker")""")) as target:
        attach(either_prof, target, target.greeting.split()[0], LIGHT)
    assert names_by_truth(either_prof) == {"worker": {"inherited"}}


REUSED_AND_MOVED = """
    load(0, "first", line=7)
    load(1, "idle")
    run(0, "first")
    move(0, 2)
    load(0, "second")
    run(0, "second")
    run(2, "moved")"""


def check_reused_and_moved(prof):
    assert names_by_truth(prof) == {"first": {"first"}, "second": {"second"}, "moved": {"first"}}
    assert stored_names(prof) == {"first", "second"}
    rows = prof.rows("--group-by=thread,function,source-line")
    assert {(row["thread"], row["source_file"], row["line"]) for row in rows
            if row["function"] == "first" and row["line"] != "6"} == {
                ("first", "toy.c", "7"), ("moved", "toy.c", "7")}


def test_a_jitdump_file_names_reused_and_moved_code_at_once(either_prof, toy):
    """The file is deleted, as by node --perf-prof-delete-file."""
    profile_toy(either_prof, *toy("""
    os.unlink(open_dump())""" + REUSED_AND_MOVED))
    check_reused_and_moved(either_prof)


def test_a_jitdump_file_names_the_precompiled_code_of_dotnet(prof, toy):
    profile_toy(prof, *toy("""
        open_dump()
        map_file(os.open("System.dll", os.O_RDWR | os.O_CREAT), mmap.MAP_PRIVATE)
        ready()
        load(0, "precompiled")
        run(0, "precompiled")"""))
    assert names_by_truth(prof) == {"precompiled": {"precompiled"}}


@pytest.mark.slow
def test_a_jitdump_file_in_namespaces_with_another_clock(public_folder, toy):
    prof = prof_as("root", public_folder)
    command = unshare("-mpfT", "--monotonic=-5", "sh", "-ec", 'mount -t tmpfs none /mnt; "$@"', "-")
    profile_toy(prof, *command, *toy("""
    open_dump("/mnt")
    ready()""" + REUSED_AND_MOVED))
    check_reused_and_moved(prof)


def test_an_attached_process_and_its_child_have_the_names_of_its_jitdump_file(user_prof, toy):
    with service(user_prof, *toy("""
            open_dump()
            load(0, "replaced")
            load(0, "inherited")
            ready()
            reused, tell_reused = os.pipe()
            if os.fork():
                load(0, "reused")
                run(0, "reused")
                os.write(tell_reused, b".")
                os.wait()
            else:
                os.read(reused, 1)
                open_dump()
                load(1, "own")
                run(0, "child")
                run(1, "own")""")) as target:
        attach(user_prof, target, target.pid, LIGHT)
    assert names_by_truth(user_prof) == {"reused": {"reused"}, "child": {"inherited"},
                                         "own": {"own"}}
