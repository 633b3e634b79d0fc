"""The tables of final/profile. Strings are filled in, and references stay row numbers."""
import collections
import struct
import zlib

from .cursor import WORD, Cursor, require

HEADER = struct.Struct("<IIIQII")
STRINGS = 1
# A column that ends with $ is a string.
TABLES = {
    2: ("overview", "state start end paused user system unsampled lost_samples damaged_samples "
                    "damaged_chunks spin estimated_waits unseen_waits start_nanoseconds chunks"),
    3: ("events", "name$ unit period samples weight complete resolved counted count"),
    4: ("warnings", "code$ message$ share serious"),
    5: ("processes", "pid namespace_pid parent_pid name$ cgroup$ start"),
    6: ("threads", "process tid name$ running ready blocked waits preemptions"),
    7: ("modules", "name$ path$ identity$ kind status symbols_from$ code_problem$"),
    8: ("functions", "name$ full_name$ module source_file$ line flags start_address"),
    9: ("function_totals", "event inlining function self_samples self_weight total_samples "
                           "total_weight"),
    10: ("ending_totals", "event ending samples"),
    11: ("moments", "time kind amount text$"),
    12: ("locations", "address function source_file$ line inlined_into block"),
    13: ("stacks", "caller location ending wait"),
    14: ("stack_totals", "event thread stack samples weight waits"),
    15: ("samples", "time thread cpu event weight stack waits span"),
    16: ("sources", "path$ status problem$"),
    17: ("listings", "function source first_line last_line"),
    18: ("source_lines", "source line text$"),
    19: ("instructions", "location size text$"),
    20: ("waits", "kind object$ estimated address"),
    21: ("concurrency", "threads time"),
}
Section = collections.namedtuple("Section", "table column_count row_count body")


def read_sections(data):
    cursor = Cursor(data)
    require(cursor.take(8) == b"PROFINAL", "the signature")
    while True:
        header = cursor.take(HEADER.size)
        table, column_count, row_count, size, crc, own_crc = HEADER.unpack(header)
        body = cursor.take(size)
        require(own_crc == zlib.crc32(header[:24]) and crc == zlib.crc32(body), "a section")
        if not table:
            return require(not cursor.has_more(), "bytes follow the end")
        yield Section(table, column_count, row_count, body)


def read_columns(section):
    cursor, columns = Cursor(section.body), []
    for _ in range(section.column_count):
        base, width = cursor.fixed(8), cursor.fixed(1)
        columns.append([(base + cursor.fixed(width)) % WORD for _ in range(section.row_count)])
    return columns


class Profile:
    """Each table is an attribute: a list of rows."""

    def __init__(self, data):
        self.sections = list(read_sections(data))
        self.strings, = (section.body for section in self.sections if section.table == STRINGS)

    def __getattr__(self, name):
        for number, (table, columns) in TABLES.items():
            if table == name:
                setattr(self, name, self.read_table(number, name, columns.split()))
                return getattr(self, name)
        raise AttributeError(name)

    def read_table(self, number, name, names):
        row = collections.namedtuple(name, [column.rstrip("$") for column in names])
        rows = []
        for section in (section for section in self.sections if section.table == number):
            columns = read_columns(section) + [[0] * section.row_count] * len(names)
            rows += map(row, *(map(self.string, values) if column.endswith("$") else values
                               for column, values in zip(names, columns)))
        return rows

    def string(self, offset):
        return self.strings[offset:self.strings.index(0, offset)].decode(errors="surrogateescape")

    def chain(self, location):
        """The locations at one address, the innermost first."""
        while location:
            yield self.locations[location]
            location = self.locations[location].inlined_into

    def frames(self, stack):
        """The locations of a stack, the innermost first."""
        while stack:
            yield from self.chain(self.stacks[stack].location)
            stack = self.stacks[stack].caller
