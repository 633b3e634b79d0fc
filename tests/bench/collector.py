"""What the collector costs the machine and the target."""
import contextlib
import math
import os
import pathlib
import re
import shutil
import socket
import statistics
import subprocess
import tempfile
import time

from measure import Cost, figures, in_turns, run, show
from workloads import PROGRAMS, PYTHON, built, fresh

PERF_RECORD = ["perf", "record", "-N", "-e", "cpu-clock", "-F", "997"]
BUSY_SECONDS = 10
NOBODY = 65534

# Each trial starts its targets anew, since where a process lies in memory changes its speed.
TRIALS, TRIAL_SECONDS = 16, 1.2
STUDENT_95 = 2.13  # for so many trials

PACED_PYTHON = """
import runpy, sys, time
time.process_time = lambda: print(flush=True) or (0 if sys.stdin.readline() else 1)
runpy.run_path(sys.argv.pop(1))
"""


def own_cost(*command):
    """Like run(), but without the command's children."""
    began = time.perf_counter()
    child = subprocess.Popen([str(word) for word in command], stdin=subprocess.DEVNULL,
                             stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    kilobytes = 0
    status = pathlib.Path(f"/proc/{child.pid}/status")
    while not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
        if peak := re.search(r"VmHWM:\s*(\d+)", status.read_text()):
            kilobytes = int(peak[1])
        time.sleep(0.005)
    # The number that clock_getcpuclockid() gives, which Python lacks.
    cpu = time.clock_gettime(~child.pid << 3 | 2)
    if child.wait():
        raise SystemExit(f"{' '.join(child.args)} failed")
    return Cost(time.perf_counter() - began, cpu, kilobytes / 1024, "")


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

            wall = figures(in_turns(5, ours=ours, peer=lambda: timed(*PERF_RECORD)), "wall")
        ratio = wall["ours"].value / wall["peer"].value
        show(f"collecting `true` as {who}", wall["ours"].text("s"),
             f"perf record: {wall['peer'].text('s')}", f"{ratio:.3f}", "≤ 0.05", ratio <= 0.05)


def on_cpu(place):
    return ["taskset", "-c", str(sorted(os.sched_getaffinity(0))[place])]


@contextlib.contextmanager
def paced(profiler, command):
    """Starts a target that works once for each line, and gives a function that times that."""
    with subprocess.Popen([*profiler, *on_cpu(-1), *command], stdin=subprocess.PIPE, bufsize=0,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        def work():
            began = time.perf_counter()
            child.stdin.write(b"\n")
            if not child.stdout.readline():
                raise SystemExit(f"{child.args} ended early")
            return time.perf_counter() - began

        child.stdout.readline()
        yield work
        child.communicate()


@contextlib.contextmanager
def redis(profiler):
    """The same for a server and a fixed number of requests."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    server = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with subprocess.Popen([*profiler, *on_cpu(-1), *server], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as child:
        if not any(b"Ready to accept" in line for line in child.stdout):
            raise SystemExit(f"{child.args} ended early")
        try:
            yield lambda: run(*on_cpu(0), "redis-benchmark", "-p", port, "-t", "set", "-r", 1000,
                              "-c", 8, "-P", 16, "-n", 30000).wall
        finally:
            run("redis-cli", "-p", port, "shutdown", "nosave")
            child.communicate()


def trial(start):
    """The slowdowns in percent. Three copies of a target, one bare and one under each profiler,
    take turns at the same few hundredths of a second of work, so all meet the same machine."""
    profilers = [[], ["prof-collect", "-r", fresh("paced"), "--"],
                 [*PERF_RECORD, "-g", "-B", "--no-bpf-event", "-o", fresh("paced.data"), "--"]]
    with contextlib.ExitStack() as stack:
        works = [stack.enter_context(start(profiler)) for profiler in profilers]
        for work in works:
            work()
        rounds = []
        end = time.monotonic() + TRIAL_SECONDS
        while time.monotonic() < end:
            order = [(len(rounds) + i) % len(works) for i in range(len(works))]
            rounds.append({way: works[way]() for way in order})
    return [statistics.median(100 * (times[way] / times[0] - 1) for times in rounds)
            for way in (1, 2)]


def with_interval(values):
    """The mean, and half the width of its 95% confidence interval."""
    margin = STUDENT_95 * statistics.stdev(values) / math.sqrt(len(values))
    return f"{statistics.mean(values):+.1f} ±{margin:.1f}"


def slowdown():
    compile_once = f"g++ -O2 -g -c -w -fpermissive {PROGRAMS / 'crowd.c'} -o /dev/null"
    commands = {"python": [PYTHON, "-c", PACED_PYTHON, PROGRAMS / "python_workload.py", "1"],
                "regex": [built("regex_workload.cpp", "-xc", PROGRAMS / "paced_clock.c",
                                name="paced_regex")],
                "g++": ["bash", "-c", f"while echo; read; do {compile_once} || exit; done"]}
    starts = {name: lambda profiler, command=command: paced(profiler, command)
              for name, command in commands.items()}
    for name, start in {**starts, "redis": redis}.items():
        ours, peer = zip(*(trial(start) for _ in range(TRIALS)))
        excess = [one - other for one, other in zip(ours, peer)]
        show(f"slowdown of {name}", f"{with_interval(ours)}%",
             f"perf record -g: {with_interval(peer)}%", f"{with_interval(excess)} points", "≤ +1",
             statistics.mean(excess) <= 1)


ROWS = [collector_cpu, collect_true, slowdown]
