"""Reads the names that prof-finalize gives to addresses, and those that other tools give."""
import collections
import pathlib
import re
import struct
import subprocess

from harness import PROGRAMS, need

Frame = collections.namedtuple("Frame", "function start line file name full_name")
Module = collections.namedtuple("Module", "status symbols_from chains")
STATUSES = ["missing", "mismatched", "unnamed", "symbols", "debug-info"]
STRINGS, MODULES, FUNCTIONS, LOCATIONS, STACKS = 1, 7, 8, 12, 13


def tool(program, *arguments, **more):
    return subprocess.run([need(program), *map(str, arguments)], check=True, text=True,
                          stdout=subprocess.PIPE, **more).stdout


def build_id(path):
    return re.search(r"Build ID: (\w+)", tool("readelf", "-n", path))[1]


def debug_path(binary, root="/"):
    """Where a distribution puts the binary's debug file."""
    identity = build_id(binary)
    return pathlib.Path(root, "usr/lib/debug/.build-id", identity[:2], identity[2:] + ".debug")


def symbols(path):
    """(name, start, size) of each function that has a size."""
    rows = (line.split() for line in tool("nm", "-S", "--defined-only", path).splitlines())
    return [(row[3], int(row[0], 16), int(row[1], 16))
            for row in rows if len(row) == 4 and row[2] in "tTwW"]


def read_columns(body, column_count, row_count):
    for _ in range(column_count):
        least, width = struct.unpack_from("<QB", body)
        yield [least + int.from_bytes(body[9 + i * width:9 + (i + 1) * width], "little")
               for i in range(row_count)]
        body = body[9 + row_count * width:]


def read_tables(path):
    """The strings and the rows of final/profile, as docs/format.md specifies them."""
    data = path.read_bytes()
    tables = collections.defaultdict(list)
    at = 8
    while at < len(data):
        table, column_count, row_count, size = struct.unpack_from("<IIIQ", data, at)
        body = data[at + 28:at + 28 + size]
        at += 28 + size
        if table == STRINGS:
            tables[table] = body
        else:
            tables[table] += zip(*read_columns(body, column_count, row_count))
    return tables


def finalized_module(result, name):
    """A module of a result, with the frames of each address in a stack from the outermost in."""
    tables = read_tables(result / "final/profile")

    def text(at):
        return tables[STRINGS][at:tables[STRINGS].index(0, at)].decode()

    [number] = [i for i, row in enumerate(tables[MODULES]) if text(row[0]) == name]
    by_row, chains = {0: []}, {}
    in_stacks = {stack[1] for stack in tables[STACKS]}
    for row, location in enumerate(tables[LOCATIONS]):
        address, function, file, line, inlined_into = location[:5]
        short, full, module, _, _, _, start = tables[FUNCTIONS][function][:7]
        if module == number:
            frame = Frame(function, start, line, text(file), text(short), text(full))
            by_row[row] = by_row[inlined_into] + [frame]
            if row in in_stacks:
                chains[address] = max(chains.get(address, []), by_row[row], key=len)
    status, symbols_from = tables[MODULES][number][4:6]
    return Module(STATUSES[status], text(symbols_from), chains)


class Namer:
    """Asks the naming code about any address, through tests/programs/name_addresses.c."""

    def __init__(self, subjects):
        top = PROGRAMS.parents[1]
        sources = [*top.glob("finalize/symbols/**/*.c"), *top.glob("format/support/*.c"),
                   *(top / f"finalize/locate/{name}.c"
                     for name in ("elf_file", "companions", "packed_elf", "sysroot")),
                   *top.glob("format/go/*.c"), top / "format/identity.c", top / "finalize/memory.c"]
        self.program = subjects.build("name_addresses.c", "-O0", f"-I{top}", *sorted(sources),
                                      "-ldw", "-lelf", "-liberty", "-lz", "-lzstd", "-larchive",
                                      "-ldeflate", "-lm")
        self.problem = ""

    def chains(self, binary, addresses, debug=None, table_start=0):
        queries = "".join(f"{address:x} {table_start:x}\n" for address in sorted(set(addresses)))
        head, *lines = tool(self.program, binary, debug or binary, input=queries).splitlines()
        self.problem = head.split("\t")[1]
        chains = collections.defaultdict(list)
        for fields in (line.split("\t") for line in lines):
            chains[int(fields[0])].append(Frame(*map(int, fields[1:4]), *fields[4:]))
        return dict(chains)

    def name(self, binary, address, **more):
        """Of the function that holds the code."""
        return self.chains(binary, [address], **more)[address][0].name

    def every_chain(self, binary, step=1):
        """For the bytes of every function."""
        return self.chains(binary, [address for _, start, size in symbols(binary)
                                    for address in range(start, start + size, step)])
