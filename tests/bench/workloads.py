"""The programs that are profiled, and results of them. Each is made once, in the working folder."""
import functools
import json
import pathlib
import shutil
import sys

from measure import run

TESTS = pathlib.Path(__file__).resolve().parents[1]
PROGRAMS = TESTS / "programs"
sys.path.append(str(TESTS / "system"))

from rewriting import repeat_chunks  # noqa: E402

PYTHON = "/usr/bin/python3"
# About 130,000 samples.
SECONDS, FREQUENCY = 13, 9973
# The workloads that are one command over and over.
STEPS = {"g++": f"g++ -O2 -g -c {PROGRAMS / 'regex_workload.cpp'} -o /dev/null",
         "gold": "ld.gold -shared --icf=all --gc-sections --defsym __dso_handle=_end "
                 "--whole-archive ${library:=$(g++ -print-file-name=libstdc++.a)} -o linked.so"}


def fresh(name):
    """A name that nothing has."""
    path = pathlib.Path(name)
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    return path


@functools.cache
def built(source, *flags, name=None):
    compiler = "g++" if source.endswith(".cpp") else "gcc"
    output = pathlib.Path(name or pathlib.Path(source).stem).absolute()
    run(compiler, "-D_GNU_SOURCE", "-O2", "-g", "-pthread", PROGRAMS / source, *flags, "-o", output)
    return output


def command(workload, seconds):
    """One that takes about so much CPU time."""
    if workload == "python":
        return [PYTHON, PROGRAMS / "python_workload.py", seconds]
    if workload == "regex":
        return [built("regex_workload.cpp"), seconds]
    return ["bash", "-c", f"while [ $SECONDS -lt {seconds} ]; do {STEPS[workload]}; done"]


@functools.cache
def collected(workload, seconds, frequency=997):
    """A raw result, which its users leave as it is."""
    name = fresh(f"{workload}-{seconds}-{frequency}")
    run("prof-collect", "-r", name, "-F", frequency, "--", *command(workload, seconds))
    return name


@functools.cache
def recorded(workload, seconds, frequency=997):
    """The same from perf, with its usual 8 KB of each stack."""
    name = fresh(f"{workload}-{seconds}-{frequency}.data")
    run("perf", "record", "-N", "-e", "cpu-clock", "-F", frequency, "--call-graph", "dwarf", "-m",
        "16M", "-o", name, "--", *command(workload, seconds))
    return name


def sample_count(result):
    return json.loads((result / "manifest.json").read_text())["end"]["samples"]


@functools.cache
def repeated(result, times):
    return repeat_chunks(result, fresh(f"{result}-x{times}"), times)


def finalize(result, *options):
    """Into the new result "final", so that nothing is left from an earlier run."""
    return run("prof-finalize", result, "-o", fresh("final"), *options)


def samply(data):
    return run("samply", "import", "--save-only", "-o", fresh("samply.json"), data)
