"""What the collector costs the machine and the target."""
import concurrent.futures
import contextlib
import functools
import math
import os
import re
import shutil
import socket
import statistics
import subprocess
import tempfile
import time

from measure import Cost, figures, in_turns, own_cost, run, show
from workloads import PROGRAMS, PYTHON, built, fresh

PERF_RECORD = ["perf", "record", "-N", "-e", "cpu-clock", "-F", "997"]
BUSY_SECONDS = 10
NOBODY = 65534

# Each trial starts its targets anew, since where a process lies in memory changes its speed.
TRIALS = 12
STUDENT_95 = 2.2  # for so many trials
READING_TURNS = 20

PACED_PYTHON = """
import runpy, sys, time
time.process_time = lambda: 0 if sys.stdin.readline() else 1
runpy.run_path(sys.argv.pop(1))
"""


def collector_cpu():
    target = ["--", built("deep_work.c"), BUSY_SECONDS]
    results = in_turns(
        3, ours=lambda: own_cost("prof-collect", "-r", fresh("busy"), *target),
        peer=lambda: own_cost(*PERF_RECORD, "-z", "--call-graph", "dwarf,65528", "-o",
                              fresh("busy.data"), *target))
    cpu, memory = figures(results, "cpu"), figures(results, "memory")
    ratio = cpu["ours"].value / cpu["peer"].value
    what = f"while it follows 30 KB of stack for {BUSY_SECONDS} s"
    show(f"collector's CPU {what}", cpu["ours"].text("s"),
         f"perf record -z, 64 KB: {cpu['peer'].text('s')}", f"{ratio:.2f}", "≤ 0.2", ratio <= 0.2)
    show(f"collector's memory {what}", memory["ours"].text("MB"), memory["peer"].text("MB"),
         f"{memory['ours'].value / memory['peer'].value:.2f}", "≤ 24 MB",
         memory["ours"].value <= 24)


def collect_true():
    accounts = {"a user": {}}
    if not os.geteuid():
        accounts = {"root": {}, "a user": {"user": NOBODY, "group": NOBODY, "extra_groups": []}}
    for who, account in accounts.items():
        with tempfile.TemporaryDirectory() as folder:
            os.chmod(folder, 0o777)
            collector = shutil.copy(shutil.which("prof-collect"), folder)

            def timed(*command):
                began = time.perf_counter()
                subprocess.run([*command, "--", "true"], cwd=folder, check=True,
                               capture_output=True, **account)
                return Cost(time.perf_counter() - began, 0, 0, "")

            # A mean, since only some runs have a sample in the kernel, which needs its symbols.
            def ours():
                return Cost(statistics.mean(timed(collector).wall for _ in range(10)), 0, 0, "")

            wall = figures(in_turns(5, ours=ours, peer=lambda: timed(*PERF_RECORD),
                                    bare=lambda: timed("env")), "wall")
        ratio = wall["ours"].value / wall["peer"].value
        show(f"collecting `true` as {who}",
             f"{wall['ours'].text('s')} (`env true`: {wall['bare'].text('s')})",
             f"perf record: {wall['peer'].text('s')}", f"{ratio:.3f}", "≤ 0.05", ratio <= 0.05)


def on_cpu(place):
    return ["taskset", "-c", str(sorted(os.sched_getaffinity(0))[place])]


@contextlib.contextmanager
def held(profiler, command):
    """A target that starts at its first line of input, and whose output ends with its CPU time."""
    script = 'echo; read; "$@" && times'
    words = [*profiler, *on_cpu(-1), "bash", "-c", script, "bash", *command]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
                          stderr=subprocess.DEVNULL, env={**os.environ, "LC_ALL": "C"}) as child:
        child.stdout.readline()
        yield child


def cpu_of(child):
    output = child.communicate()[0].decode()
    if child.returncode:
        raise SystemExit(f"{child.args} failed")
    return sum(60 * int(minutes) + float(seconds)
               for minutes, seconds in re.findall(r"(\d+)m([\d.]+)s", output)[-2:])


def paced(command, rounds, profilers):
    """For a command that works once for each line of input."""
    with contextlib.ExitStack() as stack:
        children = [stack.enter_context(held(profiler, command)) for profiler in profilers]
        for child in children:
            child.stdin.write(b"\n" * (1 + rounds))
        return in_parallel(cpu_of, children)


def in_parallel(function, *lists):
    with concurrent.futures.ThreadPoolExecutor(len(lists[0])) as pool:
        return list(pool.map(function, *lists))


def load_redis(child, port):
    child.stdin.write(b"\n")
    if not any(b"Ready to accept" in line for line in child.stdout):
        raise SystemExit(f"{child.args} ended early")
    try:
        run(*on_cpu(0), "redis-benchmark", "-p", port, "-t", "set", "-r", 1000, "-c", 8, "-P", 32,
            "-n", 300_000)
    finally:
        run("redis-cli", "-p", port, "shutdown", "nosave")
    return cpu_of(child)


def redis(profilers):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in profilers]
        ports = [str(probe.getsockname()[1]) for probe in probes]
    server = ["redis-server", "--bind", "127.0.0.1", "--save", "", "--port"]
    with contextlib.ExitStack() as stack:
        children = [stack.enter_context(held(profiler, [*server, port]))
                    for profiler, port in zip(profilers, ports)]
        return in_parallel(load_redis, children, ports)


def trial(workload):
    """The slowdowns in percent. Three copies of a target, one bare and one under each profiler, do
    the same work at once on one CPU. They take turns every few milliseconds, so all meet the same
    machine. Their CPU time includes the sampling interrupts, unless the kernel keeps those apart
    (CONFIG_IRQ_TIME_ACCOUNTING)."""
    bare, *profiled = workload(
        [[], ["prof-collect", "-r", fresh("paced"), "--"],
         [*PERF_RECORD, "-g", "-B", "--no-bpf-event", "-o", fresh("paced.data"), "--"]])
    return [100 * (cpu / bare - 1) for cpu in profiled]


def with_interval(values):
    """The mean, and half the width of its 95% confidence interval."""
    margin = STUDENT_95 * statistics.stdev(values) / math.sqrt(len(values))
    return f"{statistics.mean(values):+.1f} ±{margin:.1f}"


def slowdown():
    compile_once = f"g++ -O2 -g -c -w -fpermissive {PROGRAMS / 'crowd.c'} -o /dev/null"
    python = [PYTHON, "-c", PACED_PYTHON, PROGRAMS / "python_workload.py", "1"]
    regex = [built("regex_workload.cpp", "-xc", PROGRAMS / "paced_clock.c", name="paced_regex")]
    compiler = ["bash", "-c", f"while read; do {compile_once} || exit; done"]
    workloads = {"python": functools.partial(paced, python, 8),
                 "regex": functools.partial(paced, regex, 12),
                 "g++": functools.partial(paced, compiler, 4), "redis": redis}
    for name, workload in workloads.items():
        ours, peer = zip(*(trial(workload) for _ in range(TRIALS)))
        excess = [one - other for one, other in zip(ours, peer)]
        show(f"slowdown of {name}", f"{with_interval(ours)}%",
             f"perf record -g: {with_interval(peer)}%", f"{with_interval(excess)} points", "≤ +1",
             statistics.mean(excess) <= 1)


def reading_trial(kilobytes, order):
    """The slowdown in percent that reading stacks adds to sampling. The reader's time is not in the
    target's CPU time, so this takes wall-clock time. Two copies of the target, one of which is not
    read, take turns of some 40 ms on one CPU. `order` is 1 or -1, for which of them goes first."""
    with contextlib.ExitStack() as stack:
        children = [stack.enter_context(subprocess.Popen(
            ["prof-collect", "-q", "-r", fresh(choice), "--deep-stacks", choice, "--", *on_cpu(-1),
             built("paced_stack.c"), str(kilobytes)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0))
            for choice in ("auto", "none")[::order]]

        def turn(child):
            child.stdin.write(b"\n")
            return float(child.stdout.readline())
        turns = [[turn(child) for child in children][::order] for _ in range(READING_TURNS)]
    return 100 * (statistics.median(read / unread for read, unread in turns) - 1)


def reading():
    for what, kilobytes, goal in (("1 MB", 1000, 5), ("100 KB", 100, 5), ("10 KB", 10, 0)):
        slowdowns = [reading_trial(kilobytes, (-1) ** number) for number in range(TRIALS)]
        margin = STUDENT_95 * statistics.stdev(slowdowns) / math.sqrt(TRIALS)
        show(f"slowdown by reading, with {what} of stack", f"{with_interval(slowdowns)}%",
             "--deep-stacks none", "", f"≤ +{goal}" if goal else "0, within the interval",
             statistics.mean(slowdowns) <= (goal or margin))


ROWS = [collector_cpu, collect_true, slowdown, reading]
