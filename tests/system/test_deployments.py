"""Files and processes as they are on real machines: hidden, deleted, reused, foreign."""
import os
import shutil
import subprocess

import pytest

from answers import about, seconds_by
from harness import NARROW, NOBODY, PYTHON, calls, need, needs_root, needs_x86_64, share
from running import attach, service, unshare


@pytest.fixture
def program(subjects):
    return subjects.build("service.c")


def renamed(subjects, name):
    """A service whose working function, and so whose identity, is another."""
    return subjects.build("service.c", f"-Dwork={name}", "-no-pie", name=name)


def copy_for(prof, source, name):
    path = prof.folder / name
    shutil.copy(source, path)
    os.chown(path, prof.identity.get("user", -1), -1)
    return path


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_binary_that_is_gone_before_the_attach(either_prof, subjects, program, fate):
    prof = either_prof
    path = copy_for(prof, program, "app")
    with service(prof, path, "plain", 0.3) as target:
        path.unlink()
        if fate == "replaced":
            shutil.copy(renamed(subjects, "second"), path)
        attach(prof, target)
    assert seconds_by(prof, "module,function")["app", "work"] == about(0.3)
    assert prof.summary()["complete_stack_percent"] >= 99


@pytest.mark.parametrize("update", ["cp", "cp -p", "cp --remove-destination"])
def test_a_binary_that_is_written_over_between_runs(either_prof, subjects, update):
    runs = (f"{update} {renamed(subjects, name)} app; ./app plain {seconds}"
            for name, seconds in (("first", 0.4), ("second", 0.6)))
    either_prof.profile("sh", "-ec", "; ".join(runs))
    seconds = seconds_by(either_prof, "function")
    assert (seconds["first"], seconds["second"]) == (about(0.4), about(0.6))


@pytest.mark.parametrize("update", ["cp", "cp -p"])
def test_a_binary_written_over_before_the_collector_looks(prof, subjects, update):
    first, second = renamed(subjects, "first"), renamed(subjects, "second")
    prof.profile("--call-graph", "none", "sh", "-c",
                 f"cp {first} app; kill -STOP $PPID; ./app plain 0.3; {update} {second} app;"
                 "kill -CONT $PPID; sleep 0.5; ./app plain 0.3")
    assert seconds_by(prof, "function")["second"] == about(0.3)
    assert "written over" in prof.warnings()["module-unidentified"]


def test_a_file_is_opened_through_a_later_process_if_the_first_has_gone(prof, program):
    prof.profile("sh", "-c", f"cp {program} app; exec 3<app; rm app; kill -STOP $PPID;"
                 "/dev/fd/3 plain 0; { sleep 0.2; kill -CONT $PPID; sleep 0.3; } |"
                 "/dev/fd/3 plain 0.3")
    assert seconds_by(prof, "function")["work"] == about(0.3)


def test_a_program_in_a_memfd(either_prof, program):
    either_prof.profile(PYTHON, "-Sc", f"""import os
memory = os.memfd_create("in memory")
os.write(memory, open("{program}", "rb").read())
os.execve(memory, ["app", "plain", "0.4"], {{}})""")
    assert seconds_by(either_prof, "module,function")["memfd:in memory", "work"] == about(0.4)


@pytest.mark.threaded
def test_two_libraries_at_one_address(either_prof, subjects):
    libraries = [subjects.build("family_library.c", "-shared", "-fPIC", f"-Wl,-soname,{name}",
                                name=name) for name in ("one.so", "two.so")]
    done = either_prof.profile("env", "LD_DEBUG=files", subjects.build("family.c"), 0.2, *libraries)
    bases = [after.split("base: ")[1].split()[0]
             for after in done.stderr.split(".so [0];  generating link map")[1:]]
    assert len(bases) == 2 and bases[0] == bases[1]
    assert seconds_by(either_prof, "module", function="in_library") == {
        "one.so": about(0.2), "two.so": about(0.2)}


def test_code_that_mremap_has_moved(either_prof, program):
    either_prof.profile(program, "moved", 0.6)
    assert seconds_by(either_prof, "module,function")["service", "movable"] == about(0.6)


@needs_root
def test_a_reused_pid_is_another_process(prof, subjects):
    """The last pid is a setting of the new namespace alone."""
    reset = "echo 4999 >/proc/sys/kernel/ns_last_pid"
    script = "; ".join(f"{reset}; {renamed(subjects, name)} plain 0.3"
                       for name in ("first", "second"))
    subprocess.run([*unshare("-pf", "--mount-proc"),
                    *prof.command("collect", "-r", "r", "sh", "-ec", script + "; true")],
                   check=True, stdin=subprocess.DEVNULL, **prof.options())
    prof.finalize("r")
    seconds = seconds_by(prof, "process,function", pid="5000")
    assert (seconds["first", "first"], seconds["second", "second"]) == (about(0.3), about(0.3))


def test_a_launched_target_in_namespaces_of_its_own(either_prof, program):
    prof = either_prof
    command = unshare("-mpf", *([] if prof.is_root else ["-r"]))
    if subprocess.run([*command, "true"], **prof.options()).returncode:
        pytest.skip("needs user namespaces")
    (prof.folder / "private").mkdir()
    prof.profile(*command, "sh", "-ec",
                 f"mount -t tmpfs none private; cp {program} private/app; private/app plain 0.4")
    assert seconds_by(prof, "module,function")["app", "work"] == about(0.4)


@needs_root
def test_a_library_on_an_overlay_of_two_file_systems(prof, subjects):
    """There stat and the mapping disagree about the device. The collector is held until the
    process has gone, so it has only the path to go by."""
    library = subjects.build("family_library.c", "-shared", "-fPIC", name="one.so")
    for name in "lower", "merged":
        (prof.folder / name).mkdir()
    prof.folder.chmod(0o755)
    script = ("mount -t tmpfs none lower && mount -t overlay none merged "
              f'-o lowerdir=lower:{library.parent} || exit 77; exec "$@"')
    target = f"kill -STOP $PPID; {subjects.build('family.c')} 0.2 merged/one.so; kill -CONT $PPID"
    done = subprocess.run([*unshare("-m"), "sh", "-c", script, "sh", *prof.command(
        "collect", "-r", "r", "--call-graph", "none", "sh", "-c", target)], **prof.options())
    if done.returncode == 77:
        pytest.skip("needs overlayfs")
    assert done.returncode == 0
    prof.finalize("r")
    assert seconds_by(prof, "function")["in_library"] == about(0.2)


def test_thousands_of_short_processes(either_prof, program):
    prof = either_prof
    (prof.folder / "Makefile").write_text(
        f"all: $(shell seq 2000)\n%:\n\t@{program} plain 0.0015\nMakefile: ;\n")
    prof.profile(need("make"), "-r", "-j4")
    assert len(seconds_by(prof, "pid", process="service")) > 1900
    summary = prof.summary()
    print({key: summary[key] for key in ("samples", "lost_samples", "complete_stack_percent")})
    assert share([s for s in prof.stacks() if "work" in s[0]], lambda f: "main" in f) >= 99
    assert summary["resolved_percent"] > 80
    assert not {"module-unidentified", "sampling-ended", "left-running"} & set(prof.warnings())


@needs_x86_64
@pytest.mark.parametrize("linkage", [
    ["-static"],
    ["-Wl,--dynamic-linker=/usr/i686-linux-gnu/lib/ld-linux.so.2,-rpath=/usr/i686-linux-gnu/lib"]])
def test_a_32_bit_program_and_its_vdso(either_prof, subjects, linkage):
    program = subjects.build("service.c", *linkage, compiler=NARROW)
    either_prof.profile(program, "clock", 0.5)
    assert seconds_by(either_prof, "module")["[vdso]"] > 0.05
    assert share(either_prof.stacks(), lambda frames: calls(frames, "main", "read_clock")) > 95
    assert either_prof.summary()["complete_stack_percent"] >= 98


@pytest.mark.parametrize("name", [b"a b \xff\xfe", b"line\nbreak", b"x\\012y", b"app (deleted)"])
def test_odd_bytes_in_a_path(either_prof, program, name):
    prof, name = either_prof, os.fsdecode(name)
    (prof.folder / name).mkdir()
    with service(prof, copy_for(prof, program, f"{name}/{name}"), "plain", 0.2) as target:
        attach(prof, target)
    assert seconds_by(prof, "function")["work"] == about(0.2)


@needs_root
@pytest.mark.parametrize("seconds", [0, 0.1])
@pytest.mark.parametrize("who", ["root", "user"])
def test_a_set_user_id_program_ends_sampling(prof, user_prof, program, who, seconds):
    if os.statvfs(prof.folder).f_flag & os.ST_NOSUID:
        pytest.skip("needs a file system that honours set-user-ID")
    prof = prof if who == "root" else user_prof
    path = shutil.copy(program, prof.folder / "privileged")
    os.chown(path, NOBODY - 1, -1)
    os.chmod(path, 0o4755)
    prof.profile("sh", "-c", f"./privileged plain {seconds}; true")
    assert "privileged (pid " in prof.warnings()["sampling-ended"]
