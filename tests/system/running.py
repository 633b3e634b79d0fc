"""Targets that run before the collector does, and collectors that run beside a test."""
import contextlib
import subprocess

import pytest

from harness import TIMEOUT, need
from reader import Result, Trace
from stored import inflated_chunks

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


def attach(prof, process, pid=None):
    """Profiles a service from its release to its end. `pid` is for one that runs in a child."""
    with collecting(prof, "-p", pid or process.pid):
        return release(process)


def unshare(*options):
    """The start of a command line that runs in new namespaces."""
    command = [need("unshare"), *options]
    if subprocess.run([*command, "true"], stderr=subprocess.DEVNULL).returncode:
        pytest.skip("needs the right to make namespaces")
    return command


def seconds_by(prof, keys, **only):
    """Self time for each value of a key, or for each tuple of values of several, in the rows that
    have the values in `only`."""
    found = {}
    for row in prof.rows("--group-by", ",".join([keys, *only])):
        values = tuple(row[key] for key in keys.split(","))
        key = values if len(values) > 1 else values[0]
        if only.items() <= row.items() and float(row["self_seconds"]):
            found[key] = found.get(key, 0) + float(row["self_seconds"])
    return found


def stored_symbols(prof):
    """The bytes of raw/symbols, inflated."""
    return b"".join(inflated_chunks(prof.contents("r").get("raw/symbols", b"")))


def namespace_pids(prof):
    """For each pid in the trace, the one that it has in its own namespace."""
    processes = Trace(Result(prof.folder / "r")).processes.values()
    return {process.pid: process.namespace_pid for process in processes}


def about(seconds):
    """Time that the hypervisor takes is sampled, but is not in a thread's own clock."""
    return pytest.approx(seconds, rel=0.3)


def inside(cgroup):
    return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]
