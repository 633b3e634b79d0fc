"""The installed versions of Python, Java and Node, and the ways to profile a program of theirs.

Debian's version is always listed. `make test-runtimes` adds conda-forge's, as the folders
PACKAGE-VERSION of $PROF_RUNTIMES."""
import collections
import contextlib
import functools
import os
import pathlib
import re
import shutil
import subprocess

import pytest

from harness import TIMEOUT, prof_as, unavailable
from reader import Result, Trace
from running import (Running, await_samples, children_of, collecting, control, cpu_seconds, start,
                     unshare, wait_for)

# The program of each of conda-forge's packages.
PROGRAM_NAMES = {"python": "python3", "openjdk": "java", "nodejs": "node"}
FIRST_NODE = 20  # Debian 12 and Ubuntu 24.04 have 18
WAYS = [(way, who) for way in ("launched", "attached", "namespaces") for who in ("root", "user")]
WAYS.append(("system", "root"))


class Runtime(collections.namedtuple("Runtime", "package version prefix")):
    """`version` is "debian", or as in the folder's name, such as "3.14t" or "21"."""

    def program(self, name=None):
        """The runtime's own program, or another one of its bin/, such as javac."""
        path = self.prefix / "bin" / (name or PROGRAM_NAMES[self.package])
        if not path.exists():
            unavailable(f"needs {path}")
        if self.package == "nodejs" and node_version(path) < FIRST_NODE:
            pytest.skip(f"needs Node {FIRST_NODE} or later, and {path} is {node_version(path)}")
        return path


@functools.cache
def node_version(program):
    return int(re.match(r"v(\d+)", subprocess.check_output([program, "--version"], text=True))[1])


def debian(package):
    return Runtime(package, "debian", pathlib.Path("/usr"))


def installed(package):
    """Debian's version, and then the others from the oldest on."""
    top = os.environ.get("PROF_RUNTIMES")
    folders = pathlib.Path(top).glob(f"{package}-*") if top else []
    others = [Runtime(package, each.name.partition("-")[2], each) for each in folders]
    others.sort(key=lambda each: ([*map(int, re.findall(r"\d+", each.version))], each.version))
    return [debian(package), *others]


def each_version(package):
    """Runs a test with each version as `runtime`."""
    return pytest.mark.parametrize("runtime", installed(package), ids=lambda each: each.version)


def each_way(*quick):
    """Runs a test with each `way` and `who`. All but the pairs in `quick` are slow."""
    return pytest.mark.parametrize("way, who", [
        pytest.param(*pair, marks=() if pair in quick else pytest.mark.slow) for pair in WAYS])


def prof_for(runtime, who, public_folder):
    """The programs, run as "root" or as a "user" who can run that runtime."""
    prof = prof_as(who, public_folder)
    if subprocess.run(["test", "-x", runtime.program()], **prof.options()).returncode:
        pytest.skip(f"an ordinary user cannot read {runtime.prefix}")
    return prof


def family_seconds(pid):
    """The CPU time of a process and of its children that still run."""
    seconds = cpu_seconds(pid)
    for child in children_of(pid):
        with contextlib.suppress(OSError):
            seconds += cpu_seconds(child)
    return seconds


def count_read(prof):
    """How many samples of the running collection have a runtime's frames."""
    control(prof, "snapshot", "-o", "so-far")
    samples = Trace(Result(prof.folder / "so-far")).samples
    shutil.rmtree(prof.folder / "so-far")
    return sum(bool(sample.runtime_frames) for sample in samples)


def let_work(prof, pid, seconds, samples, read):
    goal = family_seconds(pid) + seconds
    if samples:
        await_samples(prof, samples)
    wait_for(lambda: family_seconds(pid) >= goal)
    wait_for(lambda: not read or count_read(prof) >= read)


def await_ready(run):
    assert (line := run.line()) == "ready", line or run.process.stderr.read().decode()


def in_namespaces(prof, runtime):
    """The command that runs the runtime as pid 1, from a path that only it can see."""
    command = unshare("-mpf", "--mount-proc", "--kill-child", *([] if prof.is_root else ["-r"]))
    if subprocess.run([*command, "true"], **prof.options()).returncode:
        pytest.skip("needs user namespaces")
    private = prof.folder / "private"
    private.mkdir()
    program = private / runtime.program().resolve().relative_to(runtime.prefix.resolve())
    return [*command, "sh", "-ec", 'mount --rbind "$0" private; exec "$@"', runtime.prefix, program]


def profile(prof, runtime, *arguments, way="launched", seconds=0.5, samples=0, options=(),
            env=None, read=0):
    """Profiles the runtime with `arguments` into the result r, and finalizes that.

    The program must print the line "ready", and then work until it is killed. It is sampled for
    `seconds` of CPU time after that line, and until the result has `samples` more; a launched one
    is also sampled before. `options` are the collector's. Gives the program's pid, by which to
    filter the result of the way "system". It goes on until `read` samples have the runtime's
    frames, which on a busy machine the first ones can lack."""
    arguments = [str(word) for word in arguments]
    if way == "launched":
        with start(prof, "-q", "-r", "r", *options, "--", "sh", "-c", 'echo $$; exec "$@"', "sh",
                   runtime.program(), *arguments, env=env).meet_target() as run:
            await_ready(run)
            let_work(prof, run.target, seconds, samples, read)
            control(prof, "detach")
            assert run.process.wait(TIMEOUT) == 0
        prof.finalize("r")
        return run.target
    command = in_namespaces(prof, runtime) if way == "namespaces" else [runtime.program()]
    with Running(prof, [*command, *arguments], env=env) as run:
        await_ready(run)
        [pid] = children_of(run.pid) if way == "namespaces" else [run.pid]
        target = ["-a"] if way == "system" else ["-p", pid]
        with collecting(prof, *target, *options) as collector:
            let_work(prof, pid, seconds, samples, read)
            control(prof, "detach")
            assert collector.wait(TIMEOUT) == 0
            run.process.kill()
    return pid


def bytes_per_sample(prof):
    """The size of the trace and of the names in it, without the bundled files."""
    size = sum(len(data) for name, data in prof.contents("r/raw").items()
               if data and not name.startswith("files/"))
    return size / prof.summary()["samples"]
