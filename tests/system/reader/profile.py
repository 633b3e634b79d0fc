"""The finalized profile: its sections, and its tables as lists of rows."""

import functools
import struct
from collections import namedtuple

from .encoding import MASK, Cursor, decoding, describe, require, verify

SIGNATURE = b"PROFINAL"
HEADER = struct.Struct("<IIIQII")
END, STRINGS = 0, 1

Section = namedtuple("Section", "table column_count row_count body")


def read_sections(data):
    """Yields the sections of a whole profile, without the empty one that ends it."""
    cursor = Cursor(data)
    require(cursor.take(len(SIGNATURE)) == SIGNATURE, "the profile lacks its signature")
    while True:
        number, column_count, row_count, size, crc = cursor.header(HEADER)
        body = cursor.take(size)
        verify(body, crc, f"table {number}")
        require(row_count <= size, f"table {number} claims too many rows")
        if number == END:
            require(not body and not cursor.remaining(), "the profile goes on after its end")
            return
        yield Section(number, column_count, row_count, body)


def read_columns(section):
    cursor = Cursor(section.body)
    return [read_column(cursor, section.row_count) for _ in range(section.column_count)]


def read_column(cursor, row_count):
    base, width = struct.unpack("<QB", cursor.take(9))
    require(width <= 8, "a column is too wide")
    data = cursor.take(width * row_count)
    return [(base + int.from_bytes(data[row * width:(row + 1) * width], "little")) & MASK
            for row in range(row_count)]


def table(number, name, description):
    """Makes the lazy attribute for a table."""
    shape, forms = describe(name, description)
    return functools.cached_property(lambda profile: profile._read_rows(number, shape, forms))


def walk(rows, number, link):
    """Yields a row and those that it leads to through a column, out to 0."""
    while number:
        row = rows[number]
        yield row
        require(getattr(row, link) < number, "a row refers to one that is not earlier")
        number = getattr(row, link)


class Profile:
    overview = table(2, "Overview", """state start_time end_time time_paused user_cpu_time
        system_cpu_time unsampled_cpu_time lost_samples damaged_samples damaged_chunks spin_time
        estimated_wait_time wait_time_without_stack start_nanoseconds end_chunks has_intervals""")
    events = table(3, "Event", """name:string unit period samples weight complete_samples
        named_samples counted total""")
    warnings = table(4, "Warning", "code:string message:string share serious")
    processes = table(5, "Process", """pid namespace_pid parent_pid name:string cgroup:string
        start_time""")
    threads = table(6, "Thread", """process tid name:string time_running time_waiting_for_cpu
        time_blocked waits preemptions""")
    modules = table(7, "Module", """name:string path:string identity:string kind status
        names_file:string why_no_instructions:string""")
    functions = table(8, "Function", """name:string name_with_parameters:string module
        source_file:string line flags start_address""")
    function_totals = table(9, "FunctionTotal", """event inlining function self_samples self_weight
        total_samples total_weight""")
    ending_totals = table(10, "EndingTotal", "event ending samples")
    markers = table(11, "Marker", "time kind amount text:string")
    locations = table(12, "Location", """address function source_file:string line inlined_into
        basic_block""")
    stacks = table(13, "Stack", "caller location ending wait")
    stack_totals = table(14, "StackTotal", "event thread stack samples weight waits")
    samples = table(15, "Sample", "time thread cpu event weight stack wait_count wait_span")
    sources = table(16, "Source", "path:string status why:string hash:string found_at:string")
    listings = table(17, "Listing", "function source first_line last_line")
    source_lines = table(18, "SourceLine", "source line text:string")
    instructions = table(19, "Instruction", "location size text:string")
    waits = table(20, "Wait", "kind object:string estimated object_address")
    concurrency = table(21, "Concurrency", "threads time")
    unsampled = table(22, "Unsampled", "process thread function weight")
    unsampled_spans = table(23, "UnsampledSpan", "time span row weight")
    full_stacks = table(24, "FullStack", "stack caller location native_ending")

    def __init__(self, data):
        self.sections = list(read_sections(data))
        strings = [section.body for section in self.sections if section.table == STRINGS]
        require(len(strings) == 1, "the profile has not one section of strings")
        self._string_at = functools.cache(lambda offset: Cursor(strings[0], offset).string())

    @decoding("a location")
    def chain(self, location):
        """The location rows at one address, innermost first."""
        return list(walk(self.locations, location, "inlined_into"))

    @decoding("a stack")
    def frames(self, stack):
        """All location rows of a stack, innermost first."""
        return [frame for row in walk(self.stacks, stack, "caller")
                for frame in self.chain(row.location)]

    @decoding("a table")
    def _read_rows(self, number, shape, forms):
        rows = []
        for section in self.sections:
            if section.table == number:
                columns = read_columns(section) + [[0] * section.row_count] * len(forms)
                rows += map(shape, *(map(self._string_at, column) if form else column
                                     for form, column in zip(forms, columns)))
        return rows
