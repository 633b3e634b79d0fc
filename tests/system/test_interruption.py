"""Finalizing in place leaves the old result or the new one, whatever befalls it."""
import collections
import fcntl
import pathlib
import re
import resource
import shutil
import subprocess

import pytest

from harness import TIMEOUT, error_line, limit, need
from known_results import graph_result, small_result
from packing import files_of, read_archive, within, write_folder, write_tar, write_zip
from running import wait_for
from sample_sites import SOURCE, build_app

WRITING_CALLS = "write,fsync,rename,renameat,renameat2,mkdir,mkdirat,unlink,unlinkat,ftruncate"
LOCKS = pathlib.Path("/proc/locks")
UNKNOWN = {"notes.txt": b"slow since Monday\n", "raw/later": b"\1\2", "final/later": b"\3"}
FORMS = {"r": write_folder, "r.tar.gz": lambda path, files: write_tar(path, within("r/", files)),
         "r.zip": lambda path, files: write_zip(path, within("r/", files))}
IMPROVE = ["--sysroot", "../nothing", "--search-dir", "../program", "--bundle=binaries"]


@pytest.fixture(scope="module")
def prof(shared_prof, subjects):
    """The result `old` lacks the names that the folder `program` gives."""
    prof = shared_prof
    for name in "nothing", "program":
        (prof.folder / name).mkdir()
    program = build_app(subjects)
    shutil.copy(program, prof.folder / "program")
    graph_result(program, path="/opt/test/app").write(prof.folder / "old")
    prof.finalize("old", "--sysroot", "nothing")
    write_folder(prof.folder / "old", UNKNOWN)
    return prof


def lay_out(prof, name):
    """A copy of `old` that is alone in the folder `place`."""
    shutil.rmtree(prof.folder / "place", ignore_errors=True)
    (prof.folder / "place").mkdir()
    return FORMS[name](prof.folder / "place" / name, files_of(prof.folder / "old"))


def members(path):
    if path.is_dir():
        return files_of(path)
    return {name.removeprefix("r/"): data for name, data in read_archive(path).items()}


def leftovers(path):
    return list(path.parent.rglob(".*"))


def traced(prof, path, *options, arguments=IMPROVE):
    """Only the first thread is traced, and that does all the writing."""
    command = [need("strace"), "-qq", "-o", prof.folder / "calls", "-e", "signal=none", *options,
               *prof.command("finalize", "-q", path.name, *arguments)]
    # The leak checker cannot work under a tracer.
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **prof.options(
        env={"LSAN_OPTIONS": "detect_leaks=0"}, cwd=path.parent))


def finished(process):
    _, told = process.communicate(timeout=TIMEOUT)
    return subprocess.CompletedProcess(process.args, process.returncode, "", told)


def writing_calls(prof, path, **more):
    """Each as (name, its number among those), but for messages to children and sanitizers."""
    assert not finished(traced(prof, path, "-y", "-e", f"trace={WRITING_CALLS}", **more)).returncode
    counts, found = collections.Counter(), []
    for name, rest in re.findall(r"^(\w+)\((.*)", (prof.folder / "calls").read_text(), re.M):
        counts[name] += 1
        if not re.match(r"\d+<(socket|pipe|UNIX)", rest) and "EEXIST" not in rest:
            found.append((name, counts[name]))
    assert counts["write"] and counts["fsync"]
    return found


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
@pytest.mark.parametrize("name", FORMS)
def test_a_fault_at_any_write_leaves_the_old_result_or_the_new(prof, name, fault):
    path = lay_out(prof, name)
    old = members(path)
    calls = writing_calls(prof, path)
    new = members(path)
    assert old["final/profile"] != new["final/profile"]
    assert {name for name in old if old[name] != new[name]} == {"final/profile"}
    for call, number in calls:
        path = lay_out(prof, name)
        done = finished(traced(prof, path, "-e", f"inject={call}:{fault}:when={number}"))
        found = {name: data for name, data in members(path).items() if "/." not in name}
        # A directory may have gained some of the files that the new profile will stand on.
        gained = {name: new[name] for name in found if name not in old and path.is_dir()}
        assert done.returncode and found == {**old, **gained}, (call, number)
        if fault == "error=ENOSPC":
            assert done.returncode == 1 and "No space left on device; free" in error_line(done)
            assert not leftovers(path)
    prof.finalize(name, *IMPROVE, cwd=path.parent)
    assert members(path).keys() == new.keys() and not leftovers(path)


def test_a_failure_within_a_large_member_leaves_the_old_tarball(prof):
    path = lay_out(prof, "r.tar.gz")
    write_tar(path, {**files_of(prof.folder / "old"), "core": bytes(4 << 20)}, "w")
    old = path.read_bytes()
    done = prof.finalize("-q", path.name, *IMPROVE, cwd=path.parent, status=1,
                         preexec_fn=limit(resource.RLIMIT_FSIZE, 1 << 20))
    assert "File too large" in error_line(done)
    assert path.read_bytes() == old and not leftovers(path)


@pytest.mark.parametrize("output", ["out", "out.tar.xz"])
def test_a_killed_output_does_not_appear_and_is_swept_away(prof, output):
    path = lay_out(prof, "r")
    arguments = [*IMPROVE, "-o", output]
    finished(traced(prof, path, "-e", "inject=fsync:signal=KILL", arguments=arguments))
    assert leftovers(path) and not (path.parent / output).exists()
    prof.finalize("r", *arguments, cwd=path.parent)
    assert not leftovers(path)
    prof.finalize("r", "-o", "copy", cwd=path.parent)
    assert UNKNOWN.items() < files_of(path.parent / "copy").items()


@pytest.mark.parametrize("name", FORMS)
def test_finalizers_on_one_result_do_no_harm(prof, name):
    path = lay_out(prof, name)
    prof.finalize(name, *IMPROVE, cwd=path.parent)
    expected = members(path)
    path = lay_out(prof, name)
    slowed = [traced(prof, path, "-e", "inject=fsync:delay_enter=100000", arguments=arguments)
              for arguments in (IMPROVE, IMPROVE[:-1], IMPROVE, IMPROVE[:-1])]
    assert [finished(process).returncode for process in slowed] == [0] * 4
    assert members(path).keys() == expected.keys() and not leftovers(path)
    prof.finalize("--check", path)
    assert prof.rows(result=path)[0]["source_file"] == str(SOURCE)


@pytest.mark.parametrize("same_collection", [True, False])
def test_a_tarball_that_changes_meanwhile_loses_nothing(prof, same_collection):
    path = lay_out(prof, "r.tar.gz")
    with open(path, "r+") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        process = subprocess.Popen(prof.command("finalize", "-q", path.name, *IMPROVE), text=True,
                                   stderr=subprocess.PIPE, **prof.options(cwd=path.parent))
        wait_for(lambda: re.search(rf"-> OFDLCK .*:{path.stat().st_ino} ", LOCKS.read_text()))
        files = {**files_of(prof.folder / "old"), "added": b"just now"}
        if not same_collection:
            files = files_of(small_result({"start_nanoseconds": 1}).write(prof.folder / "other"))
        FORMS[path.name](prof.folder / "next", files).rename(path)
    done = finished(process)
    if same_collection:
        assert not done.returncode and members(path)["added"] == b"just now"
        assert members(path)["final/profile"] != files["final/profile"]
    else:
        assert done.returncode == 1 and "was replaced" in error_line(done)
        assert members(path) == files


def test_a_running_collection_is_refused_and_goes_on(prof):
    command = prof.command("collect", "-q", "-r", "live", "--", "sh", "-c", "echo; read line")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          **prof.options()) as collector:
        collector.stdout.readline()
        for options in [], ["-o", "early"]:
            done = prof.finalize("live", *options, status=1)
            assert "still being collected" in error_line(done)
        (prof.folder / "live/manifest.json").unlink()  # as on SMB, while it is being replaced
        assert "still being collected" in error_line(prof.finalize("live", status=1))
        collector.communicate(b"\n", timeout=TIMEOUT)
    assert not collector.returncode and not (prof.folder / "live/final").exists()
    prof.finalize("--check", "live")
