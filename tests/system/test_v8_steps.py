"""The reader of V8 at every instruction of a program, in each tier."""
import re
import subprocess

import pytest

from harness import BUILD, PROGRAMS, TIMEOUT, TOP, needs_x86_64, slow
from runtimes import each_version

READER = TOP / "collect/runtimes/v8"
SOURCE = PROGRAMS / "node_calls.js"
SYMBOLS = re.compile(r"v8dbg_|_ZN2v88internal7Version6m|\w+9Bytecodes14kBytecodeSizesE|"
                     r"\w+4Heap11MarkCompactEv |\w+23DefaultEmbeddedBlobCodeEv|v8_Default_emb")
# (caller, callee) -> line
CALLS = {(found[1], found[2]): number
         for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
         if (found := re.search(r"; // (\w+) > (\S+)$", line))}
TIERS = {"Ignition": ["--no-sparkplug", SOURCE], "Sparkplug": [SOURCE, "CompileBaseline"],
         "Maglev": ["--no-maglev-inlining", SOURCE, "OptimizeMaglevOnNextCall"],
         "Maglev, inlining": [SOURCE, "OptimizeMaglevOnNextCall"],
         "TurboFan": ["--no-turbo-inlining", SOURCE, "OptimizeFunctionOnNextCall"],
         "TurboFan, inlining": [SOURCE, "OptimizeFunctionOnNextCall"]}
QUICK = ["Sparkplug"]


def file_of_v8(runtime):
    libraries = subprocess.check_output(["ldd", runtime.program()], text=True)
    found = re.search(r"=> (\S*libnode\S*)", libraries)
    return (runtime.prefix / found[1] if found else runtime.program()).resolve()


def symbols_of(path):
    """Those of .symtab are for the versions that export too few."""
    rows = set()
    for table in (["-D"], []):
        lines = subprocess.run(["nm", "-Pp", "--defined-only", *table, path], text=True,
                               capture_output=True).stdout.splitlines()
        rows |= {(name, *rest) for name, _, *rest in map(str.split, filter(SYMBOLS.match, lines))}
        if any("MarkCompact" in row[0] for row in rows):
            break
    return "".join(" ".join(row) + "\n" for row in sorted(rows))


def need_maglev(runtime):
    script = "process.config.variables.v8_enable_maglev"
    if subprocess.check_output([runtime.program(), "-p", script]).strip() != b"1":
        pytest.skip("needs a build with Maglev")


@needs_x86_64
@pytest.mark.plain
@each_version("nodejs")
@pytest.mark.parametrize("tier", [tier if tier in QUICK else slow(tier) for tier in TIERS])
def test_each_instruction_has_its_callers_and_their_lines(runtime, subjects, tier):
    if "Maglev" in tier:
        need_maglev(runtime)
    objects = [BUILD / "obj" / each.relative_to(TOP).with_suffix(".o")
               for folder in (READER, READER.parent / "reader") for each in folder.glob("*.c")]
    stepper = subjects.build("node_stepper.c", f"-I{TOP}", *objects, BUILD / "lib/libformat.a",
                             "-Wl,--gc-sections")
    path = file_of_v8(runtime)
    lines = subprocess.check_output(
        [stepper, path, runtime.program(), "--allow-natives-syntax", "--single-threaded",
         "--no-enable-lazy-source-positions", *TIERS[tier]],
        input=symbols_of(path), text=True, timeout=TIMEOUT).splitlines()
    steps = {"gap": 0, "line": 0, "no line": 0}
    found = {}
    for count, stack in (line.split(" ", 1) for line in lines):
        frames = re.findall(r";([^;]+):(\d+)", stack)
        names = [name for name, _ in frames]
        if "[gap" in stack:
            steps["gap"] += int(count)
            continue
        assert "Module._compile" in names, stack
        if "all" in names:
            own = frames[names.index("all"):names.index("crc32") + 1 if "crc32" in names else None]
            steps["line" if own[-1][1] != "0" else "no line"] += int(count)
            for (caller, line), (callee, _) in zip(own, own[1:]):
                found.setdefault((caller, callee), set()).add(int(line))
    expected = {call: {line} for call, line in CALLS.items()}
    # An inlined function may be left without an instruction of its own.
    if "inlining" in tier:
        assert len(found) > len(expected) / 2
        expected = {call: expected.get(call) for call in found}
    assert found == expected
    assert steps["gap"] < 10 and steps["no line"] < 0.15 * steps["line"]
