"""An import takes names only from the very file, JIT map or kernel that ran."""
import fcntl
import os
import pathlib
import shutil
import struct
import zlib

import pytest

import recordings as perf
from elf_editing import strip_program_headers
from symbolizing import build_id, symbols, tool
from recordings import PID, Recording, write_recording
from sample_sites import LOAD_ADDRESS, Sites, build_app

SECOND = 10**9
FS_IOC_GETVERSION = 0x80087601
START = 0x1000_0000
CHILD = 1 << 23  # above any real pid
OTHER_BUILD = "11" * 20
REPLACED = "replaced while perf was recording"
NOT_IN_PLACE = "no longer in place"


@pytest.fixture
def app(prof, subjects):
    """A copy of the program with a date from long ago, as cp -p leaves it."""
    path = pathlib.Path(shutil.copy(build_app(subjects), prof.folder))
    os.utime(path, (1000, 1000))
    return path


def import_runs(prof, app, inodes, start, listed=None, clock=True, fields=perf.BASIC):
    """Imports a recording of 10 s, which starts `start` seconds after the file `app` got its
    ctime. For each of `inodes`, a process maps a file at that path and has a sample in leaf().
    `listed` is the build ID that perf noted as it ended. Gives each sample's function."""
    recording = Recording(fields=fields)
    recording.set_this_host()
    recording.now = app.stat().st_ctime_ns + start * SECOND
    end = recording.now + 10 * SECOND
    if clock:
        recording.use_wall_clock()
    else:
        recording.now = SECOND
    for pid, inode in enumerate(inodes, PID):
        recording.map(app, LOAD_ADDRESS, inode=inode, pid=pid)
        recording.sample(*Sites(app).stack("leaf"), pid=pid)
    if listed:
        recording.list_build_id(app, listed)
    recording.write(prof.folder / "perf.data")
    os.utime(prof.folder / "perf.data", ns=(end, end))
    prof.finalize("perf.data", "-o", "r")
    return [row["function"] for row in prof.rows("-R", "samples")]


def inode_of(path, other=False, generation=0):
    return path.stat().st_dev, path.stat().st_ino + other, generation


BEFORE, DURING, AFTER = 1, -5, -20  # when the file arrived, as values of `start`


@pytest.mark.parametrize("listed", [False, True], ids=["no build ID", "build ID"])
@pytest.mark.parametrize("clock", [False, True], ids=["no clock", "clock"])
def test_an_unchanged_file_gives_its_names(prof, app, clock, listed):
    assert import_runs(prof, app, [inode_of(app)], BEFORE, listed and build_id(app), clock) == [
        "leaf"]


def test_samples_without_times_have_their_names(prof, app):
    assert import_runs(prof, app, [inode_of(app)], BEFORE, clock=False,
                       fields=perf.BASIC & ~perf.TIME) == ["leaf"]


@pytest.mark.parametrize("other_inode", [False, True], ids=["overwritten", "renamed over"])
@pytest.mark.parametrize("start, listed, code, words", [
    (AFTER, OTHER_BUILD, "module-mismatch", f"with identity {OTHER_BUILD}"),
    (AFTER, None, "module-unidentified", NOT_IN_PLACE),
    (DURING, "its own", "module-unidentified", REPLACED),
    (DURING, None, "module-unidentified", REPLACED)],
    ids=["later, listed", "later", "meanwhile, listed", "meanwhile"])
def test_a_build_that_never_ran_lends_no_names(prof, app, other_inode, start, listed, code, words):
    listed = build_id(app) if listed == "its own" else listed
    assert import_runs(prof, app, [inode_of(app, other_inode)], start, listed) == ["[unknown]"]
    assert words in prof.warnings()[code]


def test_a_file_on_another_device_lends_no_names(prof, app):
    if not os.major(app.stat().st_dev):
        pytest.skip("on overlayfs, btrfs and tmpfs a file's device is not compared")
    inode = os.makedev(9, 9), app.stat().st_ino, 0
    assert import_runs(prof, app, [inode], BEFORE) == ["[unknown]"]
    assert NOT_IN_PLACE in prof.warnings()["module-unidentified"]


def test_a_path_that_perf_lists_with_two_build_ids_has_neither(prof, app):
    recording = Recording()
    recording.map(app, LOAD_ADDRESS)
    recording.sample(*Sites(app).stack("leaf"))
    for identity in build_id(app), OTHER_BUILD:
        recording.list_build_id(app, identity)
    assert samples_by_function(prof, recording) == {"[unknown]": 1}


def test_a_hard_link_such_as_that_in_the_cache_of_perf_is_no_change(prof, app):
    os.link(app, prof.folder / "link")
    assert import_runs(prof, app, [inode_of(app)], DURING) == ["leaf"]


def test_a_program_that_is_made_while_recording_has_its_names(prof, app):
    recording, made = Recording(), app.stat().st_ctime_ns
    recording.set_this_host()
    recording.now = made - SECOND
    recording.use_wall_clock()
    recording.sample(START)
    recording.now = made + SECOND
    recording.map(app, LOAD_ADDRESS, inode=inode_of(app))
    recording.sample(*Sites(app).stack("leaf"))
    recording.write(prof.folder / "perf.data")
    os.utime(prof.folder / "perf.data", ns=(recording.now,) * 2)
    prof.finalize("perf.data", "-o", "r")
    assert [row["function"] for row in prof.rows("-R", "samples")] == ["[unknown]", "leaf"]


def generation_of(path):
    with open(path) as file:
        try:
            return struct.unpack("I4x", fcntl.ioctl(file, FS_IOC_GETVERSION, bytes(8)))[0]
        except OSError:
            return 0


@pytest.mark.parametrize("reused", [False, True], ids=["another inode", "a reused inode"])
def test_a_program_replaced_between_two_runs_gets_no_name_of_the_next(prof, app, reused):
    generation = generation_of(app) or 1
    inodes = [inode_of(app, not reused, generation ^ 2), inode_of(app, False, generation)]
    assert import_runs(prof, app, inodes, BEFORE, build_id(app)) == ["[unknown]", "leaf"]
    assert REPLACED in prof.warnings()["module-unidentified"]


def test_with_only_its_debug_file_a_binary_is_missing(prof, app):
    write_recording(prof.folder / "perf.data", [(app, build_id(app), LOAD_ADDRESS, 0)],
                    Sites(app).stack("leaf"))
    tool("objcopy", "--only-keep-debug", app)
    assert "/app, which" in prof.finalize("perf.data", "-o", "r", "--strict", status=3).stderr
    assert "[kept-profile]" not in prof.finalize("r").stderr


def test_jit_code_in_a_file_without_program_headers(prof):
    """perf inject --jit writes such files after the recording, and stores no build IDs of them."""
    library = prof.folder / "jitted-7-1.so"
    tool("gcc", "-xc", "-", "-shared", "-nostdlib", "-Wl,-Ttext=0x5000", "-o", library,
         input="void first() {} void second() {}")
    starts = {name: start - 0x5000 for name, start, _ in symbols(library)}
    [offset] = [int(line.split()[5], 16) for line in tool("objdump", "-h", library).splitlines()
                if " .text " in line]
    strip_program_headers(library)
    recording = Recording()
    recording.set_this_host()
    recording.use_wall_clock()
    recording.map(library, START, offset, inode=inode_of(library, generation=1))
    for name in "first", "second", "second":
        recording.sample(START + starts[name])
    recording.write(prof.folder / "perf.data")
    prof.finalize("perf.data", "-o", "r")
    assert {row["function"]: row["samples"] for row in prof.rows()} == {"first": "1", "second": "2"}


@pytest.fixture
def jit_map():
    """The perf map of this process, which no other can have."""
    path = pathlib.Path(f"/tmp/perf-{os.getpid()}.map")
    path.write_text(f"{START:x} 10 hot\n{START + 0x20:x} 10 never_sampled\n"
                    f"{START + 0x40:x} 10 earlier\n{START + 0x40:x} 10 later\n")
    yield path
    path.unlink()


@pytest.fixture
def jit_recording(jit_map):
    """This process has two samples in `hot`, and one in memory that has had two names."""
    recording = Recording()
    recording.set_this_host()
    recording.map("//anon", START, pid=os.getpid())
    for offset in 0, 15, 0x44:
        recording.sample(START + offset, pid=os.getpid())
    return recording


def samples_by_function(prof, recording):
    recording.write(prof.folder / "perf.data")
    prof.finalize("perf.data", "-o", "r")
    return {row["function"]: int(row["samples"]) for row in prof.rows()}


def test_the_map_of_a_process_names_its_sampled_jit_code(prof, jit_map, jit_recording):
    assert samples_by_function(prof, jit_recording) == {"hot": 2, "[unknown]": 1}
    jit_map.write_text("")
    prof.finalize("r", "--afresh")
    assert prof.rows()[0]["function"] == "hot"
    [trace] = (prof.folder / "r/raw").glob("trace-*")
    contents = zlib.decompress(trace.read_bytes()[48:], -15)
    assert b"hot" in contents and b"never_sampled" not in contents


def test_the_map_of_another_machine_names_nothing(prof, jit_recording):
    jit_recording.features[perf.HOST_NAME] = perf.string("other")
    assert samples_by_function(prof, jit_recording) == {"[unknown]": 3}
    assert "perf inject --jit" in prof.warnings()["no-jit-symbols"]


def test_the_map_of_a_jvm_names_nothing(prof, jit_recording):
    jit_recording.map("/jdk/libjvm.so", 2 * START, identity=OTHER_BUILD, pid=os.getpid())
    assert samples_by_function(prof, jit_recording) == {"[unknown]": 3}


def test_the_map_of_a_parent_does_not_name_the_code_of_its_child(prof, jit_recording):
    jit_recording.fork(CHILD, CHILD, parent=os.getpid())
    jit_recording.sample(START, pid=CHILD)
    assert samples_by_function(prof, jit_recording) == {"hot": 2, "[unknown]": 2}


@pytest.mark.parametrize("same_file, wanted", [(True, {"hot": 2, "[unknown]": 1}),
                                               (False, {"[unknown]": 3})])
def test_the_mapped_jitdump_file_names_its_code(prof, jit_map, jit_recording, same_file, wanted):
    """perf's clock is not that of the file, so nothing tells the two names apart."""
    jit_map.write_text("")
    pid = os.getpid()
    loads = [(START, b"hot"), (START + 0x40, b"earlier"), (START + 0x40, b"later")]
    path = prof.folder / f"jit-{pid}.dump"
    path.write_bytes(struct.pack("<6IQQ", 0x4a695444, 1, 40, 62, 0, pid, 1, 0) + b"".join(
        struct.pack("<IIQII4Q8s", 0, 64, 1 + index, pid, pid, start, start, 16, index, name)
        for index, (start, name) in enumerate(loads)))
    jit_recording.map(path, 2 * START, pid=pid, inode=inode_of(path if same_file else jit_map))
    assert samples_by_function(prof, jit_recording) == wanted


@pytest.mark.parametrize("moved, name", [(0, "schedule"), (1 << 21, "[unknown]")],
                         ids=["this boot", "another"])
def test_the_running_kernel_names_its_own_recording(prof, moved, name):
    with open("/proc/kallsyms") as file:
        addresses = {line.split()[2]: int(line.split()[0], 16) for line in file
                     if line.endswith((" _text\n", " T schedule\n"))}
    if not addresses.get("_text"):
        pytest.skip("needs the kernel's addresses")
    recording, base = Recording(), addresses["_text"] + moved
    recording.set_this_host()
    recording.map("[kernel.kallsyms]_text", base, base)
    recording.sample(addresses["schedule"] + moved)
    assert samples_by_function(prof, recording) == {name: 1}


def test_the_vdso_of_this_machine_is_identified(prof):
    recording, start = Recording(), 0x7fff_0000_0000
    recording.set_this_host()
    recording.map("[vdso]", start)
    recording.sample(start + 0x900)
    samples_by_function(prof, recording)
    [module] = prof.json("-R", "modules")["rows"]
    assert (module["module"], module["status"]) == ("[vdso]", "symbols") and module["identity"]
