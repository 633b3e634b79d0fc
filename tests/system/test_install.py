"""The main job from a clone, the source tarball, `make install` and the packages: each outside the
checkout, and as an ordinary user. The builds are not optimized, to save time."""
import os
import shutil
import subprocess

import pytest

from harness import TOP, need, prof_as

pytestmark = pytest.mark.plain

FLAGS = ["CC=cc", "CFLAGS=-O0", "CPPFLAGS=-DNDEBUG", "LDFLAGS=-Wl,--build-id=0x1dea1dea"]


@pytest.fixture(scope="module")
def user(public_folder):
    return prof_as("user", public_folder)


def run(user, *command, place="."):
    done = subprocess.run(command, capture_output=True, text=True,
                          **user.options(cwd=user.folder / place))
    assert done.returncode == 0, done.stderr
    return done.stdout


def make(user, place, *goals):
    run(user, need("make"), f"-j{os.cpu_count()}", *FLAGS, *goals, place=place)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def do_the_main_job(public_folder, subjects, programs):
    prof = prof_as("user", public_folder)
    prof.bin = programs
    prof.collect("-r", "r.tar.gz", "--", subjects.build("split.c"), 0.3)
    prof.finalize("r.tar.gz")
    hottest = prof.rows(result="r.tar.gz")[0]
    assert hottest["function"] == "heavy" and hottest["source_file"].endswith("split.c")


@pytest.fixture(scope="module")
def tarball(user):
    subprocess.run(["make", "-s", "dist", f"BUILD={user.folder}"], cwd=TOP, check=True,
                   env={"PATH": os.environ["PATH"]}, umask=0o022)
    tarball, = user.folder.glob("prof-*.tar.gz")
    return tarball


@pytest.fixture(scope="module")
def tree(user, tarball):
    """The source tarball, unpacked and built."""
    run(user, "tar", "-xf", tarball)
    tree = user.folder / tarball.name.removesuffix(".tar.gz")
    make(user, tree)
    return tree


def test_from_a_fresh_clone(user, public_folder, subjects):
    if not (TOP / ".git").exists():
        pytest.skip("this is no git checkout")
    bundle = user.folder / "prof.bundle"
    subprocess.run([need("git"), "bundle", "create", "-q", bundle, "HEAD"], cwd=TOP, check=True,
                   umask=0o022)
    run(user, "git", "clone", "-q", bundle, "clone")
    make(user, "clone", "all", "dist")
    do_the_main_job(public_folder, subjects, user.folder / "clone/build/bin")
    assert not run(user, "git", "status", "--short", place="clone")
    packed = run(user, "sh", "-c", "tar -tf clone/build/prof-*.tar.gz").splitlines()
    assert (sorted(name.partition("/")[2] for name in packed if not name.endswith("/")) ==
            sorted(run(user, "git", "ls-files", place="clone").splitlines()))


def test_from_the_source_tarball(user, public_folder, subjects, tree, tarball):
    do_the_main_job(public_folder, subjects, tree / "build/bin")
    assert tree.name == "prof-" + run(user, tree / "build/bin/prof-report", "--version").split()[1]
    assert "Build ID: 1dea1dea" in run(user, "readelf", "-n", tree / "build/bin/prof-collect")
    make(user, tree, "dist")
    assert (tree / "build" / tarball.name).read_bytes() == tarball.read_bytes()


def test_install_and_uninstall(user, public_folder, subjects, tree):
    places = [f"DESTDIR={user.folder}/a stage", "PREFIX=/opt/x"]
    make(user, tree, "install", *places)
    prefix = user.folder / "a stage/opt/x"
    do_the_main_job(public_folder, subjects, prefix / "bin")
    assert files_in(prefix) > {"share/doc/prof/docs/format.md", *(
        path.format(name) for name in ("prof-collect", "prof-finalize", "prof-report")
        for path in ("bin/{}", "share/man/man1/{}.1", "share/bash-completion/completions/{}"))}
    shutil.copy(prefix / "bin/prof-report", prefix / "bin/other")
    make(user, tree, "uninstall", *places)
    assert files_in(user.folder / "a stage") == {"opt/x/bin/other"}


def test_from_the_packages(user, public_folder, subjects, tree):
    need("dpkg-shlibdeps")
    make(user, tree, "deb")
    (collector,), (rest,) = (tree.glob(f"build/{name}_*.deb") for name in ("prof-collect", "prof"))
    run(user, "dpkg-deb", "-x", collector, "root")
    assert files_in(user.folder / "root/usr/bin") == {"prof-collect"}
    assert not run(user, "dpkg-deb", "-f", collector, "Depends").strip()
    assert "INTERP" not in run(user, "readelf", "-l", "root/usr/bin/prof-collect")
    run(user, "dpkg-deb", "-x", rest, "root")
    depends = run(user, "dpkg-deb", "-f", rest, "Depends")
    assert "libdw" in depends and "libarchive" in depends
    assert all(line.split()[1] == "root/root"
               for line in run(user, "dpkg-deb", "-c", rest).splitlines())
    do_the_main_job(public_folder, subjects, user.folder / "root/usr/bin")
