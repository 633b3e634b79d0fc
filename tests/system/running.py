"""Targets that run before the collector does, and collectors that run beside a test."""
import contextlib
import pathlib
import subprocess

import pytest

from harness import TIMEOUT, need

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@contextlib.contextmanager
def started(prof, *command, **more):
    """A process that does not outlive the block."""
    with subprocess.Popen([str(word) for word in command], **prof.options(**more)) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def service(prof, *command, **more):
    """A service.c that is ready. `greeting` is the line in which it said so."""
    with started(prof, *command, **PIPES, **more) as process:
        process.greeting = process.stdout.readline()
        assert process.greeting.endswith("ready\n")
        yield process


def release(process):
    """Lets a service work to its end, and gives the ids of its working threads."""
    output, _ = process.communicate(timeout=TIMEOUT)
    assert process.returncode == 0
    return output.split()


@contextlib.contextmanager
def collecting(prof, *arguments, interrupt=False):
    """Samples during the block, then waits for the collector to end, and finalizes."""
    command = prof.command("collect", "-r", "r", *arguments)
    with started(prof, *command, stderr=subprocess.PIPE, text=True, errors="replace") as collector:
        said = ""
        while " into r\n" not in said:
            line = collector.stderr.readline()
            assert line, said
            said += line
        yield collector
        if interrupt:
            collector.terminate()
        _, rest = collector.communicate(timeout=TIMEOUT)
        assert collector.returncode == 0, rest
    prof.finalize("r")


def attach(prof, process, pid=None, options=()):
    """Profiles a service from its release to its end. `pid` is for one that runs in a child."""
    with collecting(prof, "-p", pid or process.pid, *options):
        return release(process)


def collect_and_drop_map(prof, *command, result="r"):
    """For a target that writes a perf map file."""
    prof.collect("-r", result, "--", "sh", "-c", 'echo $$ > pid; exec "$@"', "sh", *command)
    pid = (prof.folder / "pid").read_text().strip()
    pathlib.Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)


def unshare(*options):
    """The start of a command line that runs in new namespaces."""
    command = [need("unshare"), *options]
    if subprocess.run([*command, "true"], stderr=subprocess.DEVNULL).returncode:
        pytest.skip("needs the right to make namespaces")
    return command


def inside(cgroup):
    return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]
