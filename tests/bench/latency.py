"""How long the first answer takes, in how much memory, and what many results gain in one call."""
import concurrent.futures
import contextlib
import csv
import json
import os
import pathlib
import re
import shutil

from measure import MEGABYTE, Figure, figures, in_sequence, in_turns, run, show
from workloads import FREQUENCY, SECONDS, collected, command, finalize, fresh, recorded, samply

SHORT = 4  # seconds
PATIENCE = 30  # seconds, with perf report
SPARE_MEGABYTES = 64
RESULTS = 100


def write_questions(data):
    """Every address in samply's profile of a recording, as llvm-symbolizer wants them. Making the
    list is not counted against the peers."""
    samply(data)
    profile = json.loads(pathlib.Path("samply.json").read_text())
    offsets = {}
    for thread in profile["threads"]:
        for address, function in zip(thread["frameTable"]["address"], thread["frameTable"]["func"]):
            resource = thread["funcTable"]["resource"][function]
            if resource >= 0:
                path = profile["libs"][thread["resourceTable"]["lib"][resource]]["path"]
                offsets.setdefault(path, set()).add(address)
    with open("questions", "w") as questions:
        for path in filter(os.path.isfile, offsets):
            base = int(re.search(r"LOAD +\S+ (\S+)", run("readelf", "-lW", path).output)[1], 16)
            questions.writelines(f"{path} {base + offset:#x}\n" for offset in sorted(offsets[path]))


def samply_and_symbolizer(data):
    with open("questions") as questions:
        return in_sequence(samply(data), run("llvm-symbolizer", "--inlines", stdin=questions))


def finalize_and_report(raw, *options):
    """In place, on a copy."""
    copy = fresh(f"copy-{raw}")
    (shutil.copytree if raw.is_dir() else shutil.copy)(raw, copy)
    return in_sequence(run("prof-finalize", copy, *options), run("prof-report", copy))


def first_answer_of(workload):
    directory, data = collected(workload, SHORT), recorded(workload, SHORT)
    tarball = fresh(f"{directory}.tar.gz")
    run("tar", "czf", tarball, directory)
    write_questions(data)
    # The peers store no source and disassemble nothing.
    forms = {"tarball, --annotate none": lambda: finalize_and_report(tarball, "--annotate=none"),
             "tarball": lambda: finalize_and_report(tarball),
             "directory": lambda: finalize_and_report(directory)}
    wall = figures(in_turns(7, **forms, pair=lambda: samply_and_symbolizer(data)), "wall")
    lines = run("prof-report", f"copy-{directory}", "--group-by", "source-line", "--limit", 5)
    if not re.search(r"\.(c|cc|h)\b", lines.output):
        raise SystemExit(f"{workload} has no debug info here; run make deps bench")
    perf = run("sh", "-c", f"timeout {PATIENCE} perf report --stdio --inline -i {data} || "
                           "[ $? = 124 ]").wall
    told = f"{'stopped after ' if perf >= PATIENCE else ''}{perf:.3g} s"
    for form in forms:
        for peer, seconds, goal in ((f"perf report --inline: {told}", perf, 25),
                                    (f"samply import + llvm-symbolizer: {wall['pair'].text('s')}",
                                     wall["pair"].value, 2)):
            ratio = seconds / wall[form].value
            show(f"finalize + report, {SHORT} s of {workload}, {form}", wall[form].text("s"), peer,
                 f"{ratio:.1f}", f"≥ {goal}", ratio >= goal)


def first_answer():
    first_answer_of("python")
    first_answer_of("gold")


def megabytes_below(pid):
    """What the descendants of a process have in memory now, with shared pages counted once."""
    total = 0
    with contextlib.suppress(OSError, TypeError):  # one has just ended
        for listing in pathlib.Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listing.read_text().split():
                total += megabytes_below(child)
                rollup = pathlib.Path(f"/proc/{child}/smaps_rollup").read_text()
                total += int(re.search(r"Pss: +(\d+)", rollup)[1]) / 1024
    return total


def memory_of_finalizing(source):
    """The finalizer reads debug info in child processes, so the largest peak is not the whole."""
    with concurrent.futures.ThreadPoolExecutor() as pool:
        cost, together = pool.submit(finalize, source), 0
        while concurrent.futures.wait([cost], timeout=0.003).not_done:
            together = max(together, megabytes_below(os.getpid()))
    return max(together, cost.result().memory)


def dwarf_size(path):
    """That of a file's sections when decompressed, with those that dwz has moved to another."""
    sections = re.findall(r"\] \.debug_\w+\n +\w+ +\w+ \w+ (\w+) .*\n.*\n(?: +Z\w+, (\w+))?",
                          run("readelf", "-SWt", path).output)
    link = run("readelf", "-p", ".gnu_debugaltlink", "--debug-dump=no-follow-links", path).output
    return sum(int(decompressed or stored, 16) for stored, decompressed in sections) + \
        sum(map(dwarf_size, re.findall(r"/usr/lib/debug/\S+\.debug", link)))


def debug_megabytes(result):
    modules = run("prof-report", result, "-R", "modules", "--format", "csv").output
    return sum(dwarf_size(row["symbols_from"]) for row in csv.DictReader(modules.splitlines())
               if row["status"] == "debug-info") / MEGABYTE


def memory():
    for workload in "python", "regex", "g++":
        data = recorded(workload, SECONDS, FREQUENCY)
        for what, source in ("own result", collected(workload, SECONDS, FREQUENCY)), \
                            ("perf.data", data):
            peak = Figure.of(memory_of_finalizing(source) for _ in range(3))
            debug = debug_megabytes("final")
            ratio = peak.value / (debug + SPARE_MEGABYTES)
            show(f"memory to finalize {SECONDS} s at {FREQUENCY} Hz, {workload}, from {what}",
                 peak.text("MB"), f"debug sections: {debug:.0f} MB, + {SPARE_MEGABYTES}",
                 f"{ratio:.2f}", "≤ 1", ratio <= 1)


def many_results():
    """Copies of a few runs stand for the results, since finalizing shares nothing by content."""
    runs = [collected("python", SHORT)]
    for number in range(1, 4):
        runs.append(fresh(f"run-{number}"))
        run("prof-collect", "-r", runs[-1], "--", *command("python", SHORT))

    def copies():
        made = [shutil.copytree(runs[number % len(runs)], fresh(f"many-{number}"))
                for number in range(RESULTS)]
        os.sync()
        return made

    together = Figure.of(run("prof-finalize", *copies()).wall for _ in range(3))
    apart = sum(run("prof-finalize", copy).wall for copy in copies())
    ratio = apart / together.value
    show(f"{RESULTS} results of python in one call", together.text("s"),
         f"{RESULTS} calls: {apart:.3g} s", f"{ratio:.1f}", "≥ 10", ratio >= 10)


ROWS = [first_answer, memory, many_results]
