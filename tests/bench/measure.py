"""Runs commands in turns, and gives medians with their spread. It knows no workload."""
import dataclasses
import os
import pathlib
import re
import shlex
import statistics
import subprocess
import tempfile
import time

MEGABYTE = 1 << 20


@dataclasses.dataclass
class Cost:
    wall: float  # seconds
    cpu: float
    memory: float  # the largest process's peak, in megabytes
    output: str


@dataclasses.dataclass
class Figure:
    """A median, and half the range of the runs as a share of it."""
    value: float
    spread: float = 0

    @staticmethod
    def of(values):
        values = list(values)
        median = statistics.median(values)
        return Figure(median, (max(values) - min(values)) / 2 / abs(median) if median else 0)

    def text(self, unit):
        number = f"{self.value:,.0f}" if abs(self.value) >= 100 else f"{self.value:.3g}"
        return f"{number} {unit} ±{100 * self.spread:.0f}%"


def run(*command, **options):
    """The cost of a command with all that it waits for. GNU time measures the memory, because a
    child of this interpreter would begin with the interpreter's."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors, \
            tempfile.NamedTemporaryFile() as peak:
        began = time.perf_counter()
        child = subprocess.Popen(["/usr/bin/time", "-f", "%M", "-o", peak.name, *words],
                                 **{"stdin": subprocess.DEVNULL, "stdout": output,
                                    "stderr": errors, **options})
        _, child.returncode, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - began
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            raise SystemExit(f"{shlex.join(words)} failed:\n{errors.read().decode()}")
        kilobytes = int(pathlib.Path(peak.name).read_text().split()[-1])
        return Cost(wall, usage.ru_utime + usage.ru_stime, kilobytes / 1024,
                    output.read(MEGABYTE).decode(errors="replace"))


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


def in_sequence(*costs):
    return Cost(sum(cost.wall for cost in costs), sum(cost.cpu for cost in costs),
                max(cost.memory for cost in costs), costs[-1].output)


def in_turns(rounds, **ways):
    """Calls each way once a round, so that a drift of the machine falls on all. Gives each one's
    results by its name."""
    results = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            results[name].append(way())
    return results


def figures(results, part):
    """For each way, the figure of one part of its costs."""
    return {name: Figure.of(getattr(cost, part) for cost in costs)
            for name, costs in results.items()}


def show(what, ours, peer, ratio, goal, holds):
    """One line of a Markdown table."""
    print(f"| {what} | {ours} | {peer} | {ratio} | {goal} | {'yes' if holds else 'no'} |",
          flush=True)
