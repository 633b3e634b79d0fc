"""What reading the frames of Python, Java and Node costs the target, beside each one's own
profiler at the same rate."""
import contextlib
import os
import signal
import statistics
import subprocess

from collector import TRIALS, with_interval
from measure import run, show
from workloads import PROGRAMS, PYTHON, fresh

GOALS = {997: 5, 99: 1}  # the slowdown in percent, by rate
WARM_TURNS = 4
TURNS = 10


class Copy:
    """A target that works once for each line of input. A peer samples by the wall clock, and would
    disturb the other copies' turns, so its process is stopped in between."""

    def __init__(self, stack, command, is_peer=False):
        self.is_peer = is_peer
        self.child = stack.enter_context(subprocess.Popen(
            [str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL, bufsize=0))
        stack.callback(self.end)
        for _ in range(WARM_TURNS):
            self.turn()

    def end(self):
        self.child.send_signal(signal.SIGCONT)
        self.child.communicate()

    def turn(self):
        self.child.send_signal(signal.SIGCONT)
        self.child.stdin.write(b"\n")
        seconds = next(float(line) for line in self.child.stdout if line[:1].isdigit())
        if self.is_peer:
            self.child.send_signal(signal.SIGSTOP)
        return seconds


def under_prof(command, rate, *options):
    return ["prof-collect", "-q", "-r", fresh(f"runtime{rate}{len(options)}"), "-F", rate, *options,
            "--", *command]


def trial(command, under_peer):
    """The slowdowns in percent, by (rate, profiler). The copies take turns of some 40 ms."""
    with contextlib.ExitStack() as stack:
        bare = Copy(stack, command)
        copies = {(997, "native"): Copy(stack, under_prof(command, 997, "--runtimes", "none"))}
        for rate in GOALS:
            copies[rate, "ours"] = Copy(stack, under_prof(command, rate))
            copies[rate, "peer"] = Copy(stack, under_peer(rate), is_peer=True)
        turns = [(bare.turn(), {key: copy.turn() for key, copy in copies.items()})
                 for _ in range(TURNS)]
    return {key: 100 * (statistics.median(times[key] / base for base, times in turns) - 1)
            for key in copies}


def compare(name, command, peer_name, under_peer):
    trials = [trial(command, under_peer) for _ in range(TRIALS)]
    for rate, goal in GOALS.items():
        ours, peer = ([each[rate, who] for each in trials] for who in ("ours", "peer"))
        native = [each[rate, "native"] for each in trials if (rate, "native") in each]
        excess = [one - other for one, other in zip(ours, peer)]
        show(f"slowdown of {name} at {rate} Hz",
             f"{with_interval(ours)}%" + (f" (--runtimes none: {with_interval(native)}%)"
                                          if native else ""),
             f"{peer_name}: {with_interval(peer)}%", f"{with_interval(excess)} points",
             f"≤ +{goal}, and below the peer",
             statistics.mean(ours) <= goal and statistics.mean(excess) < 0)


def python_frames():
    command = [PYTHON, PROGRAMS / "paced_tree.py"]
    compare("Python", command, "py-spy record --native",
            lambda rate: ["py-spy", "record", "--native", "--rate", rate, "--format", "raw", "-o",
                          f"py-spy{rate}.txt", "--", *command])


def java_frames():
    run("javac", "-d", ".", PROGRAMS / "PacedTree.java")
    program = ["-Xms256m", "-XX:+AlwaysPreTouch", "-cp", os.getcwd(), "PacedTree"]
    sample = "+jdk.ExecutionSample"
    compare("Java", ["java", *program], "Flight Recorder",
            lambda rate: ["java", f"-XX:StartFlightRecording:filename=java{rate}.jfr,settings=none,"
                          f"{sample}#enabled=true,{sample}#period={1000 // rate}ms", *program])


def node_frames():
    program = PROGRAMS / "paced_tree.js"
    compare("Node", ["node", program], "node --cpu-prof",
            lambda rate: ["node", "--cpu-prof", f"--cpu-prof-interval={1_000_000 // rate}",
                          f"--cpu-prof-name=node{rate}.cpuprofile", program])


ROWS = [python_frames, java_frames, node_frames]
