"""Makes the first inputs of each target in FOLDER/TARGET, from real programs and results."""
import os
import pathlib
import re
import struct
import subprocess
import sys
import tempfile

TESTS = pathlib.Path(__file__).resolve().parents[1]
sys.path.append(str(TESTS / "system"))

from reader import Result, Trace  # noqa: E402
from reader.trace import read_chunks  # noqa: E402

FOLDER = pathlib.Path(sys.argv[1]).resolve()
REPORTS = (TESTS / "fuzz/reporting.c").read_text().split("};")[0].count('",\n')
LARGEST = 32768
RUNS = {"plain": "-- ./graph 0.002", "fp": "--call-graph fp -- ./graph 0.002",
        "waits": "--collect threading -- sleep 0.02", "events": "-e cpu-clock,page-faults true",
        "python": "-F 200 -- /usr/bin/python3 -Sc 'sorted(range(100000), key=lambda n: -n)'",
        "node": "-F 200 -- node -e 0"}
FILTERS = [b"\0function=mix\n\0stack!~^wa\n\1:5ms", b"\2label:rack,source-line\n\4Samples",
           b"\11timeline\n\0070.002\n\0tid!=10", b"\13csv\n\12tab\n\3function,CPU Time\n\0102",
           b"\11source\n\5walk\n\0address=0x16", b"\0source-line=a.c:22\n\6cpu-clock\n\0141.5%"]
PLT_RULE = b"\x77\x08\x80\0\x3f\x1a\x3b\x2a\x33\x24\x22"
JIT_MAP = (b"1000 20 JS:*hot /app/a.js:3:14\n0x1000 0x40 LazyCompile:~hot /app/a.js:3\r\n"
           b"2000 8 long Hot.spin(long)\n1010 30 Interpreter\n3000 9 py::work:/app/w.py\n")
KALLSYMS = b"ffff0000 T _text\nffff0010 t one\nffff0030 T two\nffff0040 T _etext\nc0 t m\t[m]\n"


def run(command):
    return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE).stdout


def keep(target, data):
    (FOLDER / target).mkdir(parents=True, exist_ok=True)
    (FOLDER / target / f"seed-{len(os.listdir(FOLDER / target))}").write_bytes(data)


def part(data):
    return struct.pack("<I", len(data)) + data


def section(path, name):
    """Its address and its bytes."""
    table = run(f"readelf -SW {path}").decode()
    row = re.search(rf"{name} +(?:[A-Z]\S+ +)?(\w{{8,}}) (\w+) (\w+)", table)
    address, offset, size = (int(field, 16) for field in row.groups())
    return address, pathlib.Path(path).read_bytes()[offset:offset + size]


def seed_results():
    for style, (name, arguments) in enumerate(RUNS.items()):
        run(f"prof-collect -q -r {name} {arguments} && prof-finalize -q {name} --annotate 2")
        result = Result(name)
        chunk = max(Trace(result).chunks, key=lambda chunk: chunk.count)
        state = b"".join(each.state for each in [
            *Trace(result).chunks, *read_chunks(result.members.get("raw/symbols", b""))])
        keep("manifest", result.members["manifest.json"])
        for report in range(REPORTS):
            keep("trace", bytes([report, style, min(chunk.count, 255)]) + part(state) +
                 part(chunk.rest))
        # Small ones, so that a change is likely to hit something that matters.
        run(f"mkdir -p nothing && prof-finalize -q {name} --afresh --sysroot nothing -o {name}.few")
        for report in range(REPORTS):
            keep("profile", bytes([report]) + Result(f"{name}.few").members["final/profile"])
            if len(result.members["final/profile"]) < LARGEST:
                keep("profile", bytes([report]) + result.members["final/profile"])
        address, frames = section("graph", ".eh_frame")
        keep("cfi", struct.pack("<BQ", 0, address) + part(PLT_RULE) + part(frames) +
             part(chunk.rest))
        address, code = section("graph", r"\.text")
        keep("code", struct.pack("<BI", 0, address) + part(code) + part(chunk.rest))


def seed_binaries():
    for compiler in "gcc -gdwarf-4", "clang", "i686-linux-gnu-gcc", "aarch64-linux-gnu-gcc":
        run(f"{compiler} -D_GNU_SOURCE -O2 -g -Wl,-z,noseparate-code,-z,max-page-size=256 "
            f"{TESTS}/programs/graph.c -o full && llvm-strip -g full -o small")
        keep("lines", section("full", ".debug_line")[1])
        address, code = section("full", r"\.text")
        style = {"aarch64": 1, "i686": 2}.get(compiler.split("-")[0], 0)
        keep("code", struct.pack("<BI", style, address) + part(code))
        keep("elf", pathlib.Path("small").read_bytes())
    for style in "gnu", "sysv":
        run("echo 'int PyEval_EvalFrameEx, _PyRuntime;' | gcc -shared -nostdlib -xc - -o small "
            f"-Wl,--hash-style={style},-z,noseparate-code,-z,max-page-size=256")
        keep("elf", pathlib.Path("small").read_bytes())
    keep("lines", b"\x62\xf1\x7c\x48\x10\x84\x24\0\1\0\0")


def first_functions(table, count):
    """A pclntab of Go 1.18 or later, cut down to its first functions."""
    *starts, functions = struct.unpack_from("<5Q", table, 32)
    pieces = [table[start:start + size] for start, size in zip(starts, (1500, 200, 1000, 3000))]
    index = list(struct.unpack_from(f"<{2 * count + 2}I", table, functions))
    records = table[functions + index[1]:functions + index[-1]]
    index[1::2] = [offset - index[1] + 4 * len(index) for offset in index[1::2]]
    places = [72 + sum(map(len, pieces[:i])) for i in range(5)]
    return (table[:8] + struct.pack("<Q", count) + table[16:32] + struct.pack("<5Q", *places) +
            b"".join(pieces) + struct.pack(f"<{len(index)}I", *index) + records)


def seed_go():
    pathlib.Path("main.go").write_text("package main; func main() { for i := 0; i < 1e8; i++ {} }")
    run("GOCACHE=$PWD/cache go build -o subject main.go && prof-collect -q -r go ./subject")
    skeleton, = pathlib.Path("go/raw/files").glob("subject*")
    table, trees = (section(skeleton, rf"LOUSER\+0x676f0{kind}")[1] for kind in (0, 1))
    for magic in b"\xf0", b"\xf1":
        keep("go", part(trees[:4000]) + magic + first_functions(table, 24)[1:])


def seed_perf():
    for options in "-g", "--call-graph dwarf,256", "-z -g", "-s -e page-faults":
        record = f"perf record -q -N --no-bpf-event -F 500 -e cpu-clock:u {options}"
        run(f"{record} -o perf.data ./graph 0.001 >/dev/null")
        keep("perf", pathlib.Path("perf.data").read_bytes())
        keep("perf", run(f"{record} -o - ./graph 0.001"))


def seed_jitdump():
    def record(kind, time, body):
        return struct.pack("<IIQ", kind, 16 + len(body), time) + body

    def load(time, start, name):
        code = bytes.fromhex("55 4157 4883ec10 488d6c2418").ljust(99, b"\x90") + b"\xc3"
        return record(0, time, struct.pack("<II4Q", 1, 1, start, start, 100, time) + name + code)

    frames = section("graph", ".eh_frame")[1]
    frames = frames[:32] + struct.pack("<iI", -104 - 32, 100) + frames[40:120]
    records = [struct.pack("<6IQQ", 0x4a695444, 1, 40, 62, 0, 1, 1, 0),
               record(2, 9, struct.pack("<3QII5sQII2s", 0x1000, 2, 0x1040, 3, 0, b"a.jl", 0x1050, 4,
                                        0, b"\xff")),
               load(10, 0x1000, b"julia_f_1\0"),
               record(4, 19, struct.pack("<3Q", len(frames), 0, 0) + frames),
               load(20, 0x1100, b"void [A] A.B::C(int32)[Optimized]\0"),
               record(1, 50, struct.pack("<II5Q", 1, 1, 0x1080, 0x1000, 0x1080, 100, 10)),
               load(60, 0x1000, b"py::f:/a.py\0")]
    keep("jitdump", b"\1" + b"".join(map(part, records)))
    keep("jitdump", b"\xfa" + part(b"".join(records)[:-120]) + part(b"") + part(b"".join(records)))


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    run(f"gcc -D_GNU_SOURCE -O2 -g {TESTS}/programs/graph.c -o graph")
    seed_results()
    seed_binaries()
    seed_go()
    seed_perf()
    seed_jitdump()
    for text in FILTERS:
        keep("filters", text)
    for target in "python", "hotspot", "v8":
        for i in range(200):
            keep(target, struct.pack("<BBBHHBBQ", i, i % 5, i // 5, 37 * i, i // 8, i, i // 3, i))
    keep("jit", JIT_MAP)
    keep("jit", KALLSYMS)
