"""The raw part of a result: its chunks, and everything that they state."""

import struct
import zlib
from collections import namedtuple

from .encoding import MASK, Cursor, decoding, require, verify
from .members import TRACE_FILE
from .records import STATE_RECORDS, read_records
from .samples import SampleDecoder, read_addresses

MAGIC = b"\x89PROFCHK"
HEADER = struct.Struct("<8sQQIIIIII")
ADDRESSES, SAMPLE = 7, 8
EXECUTABLE = 1

Chunk = namedtuple("Chunk", "number first_sample count state rest")


def read_chunks(data, may_be_cut=False):
    cursor = Cursor(data)
    while cursor.remaining():
        require(MAGIC.startswith(data[cursor.position:cursor.position + len(MAGIC)]),
                "a chunk lacks its marker")
        if may_be_cut and cursor.remaining() < HEADER.size:
            return
        _, number, first_sample, count, state_size, size, stored_size, crc = cursor.header(HEADER)
        if may_be_cut and cursor.remaining() < stored_size:
            return
        contents = inflate(cursor.take(stored_size), crc)
        require(state_size <= size == len(contents), f"chunk {number} has the wrong size")
        yield Chunk(number, first_sample, count, contents[:state_size], contents[state_size:])


def inflate(stream, crc):
    verify(stream, crc, "a chunk")
    with decoding("a chunk"):
        return zlib.decompress(stream, -zlib.MAX_WBITS)


def read_series(result, pattern, complete):
    """The chunks of the members that match, less the repeated ones."""
    names, chunks = result.names(pattern), []
    for name in names:
        for chunk in read_chunks(result.members[name], not complete and name == names[-1]):
            if not chunks or chunk.number > chunks[-1].number:
                chunks.append(chunk)
    return chunks


def follow(chunks, number, sample):
    """Checks that chunks run on from these numbers, and returns the numbers after them."""
    for chunk in chunks:
        require((chunk.number, chunk.first_sample) == (number, sample), f"chunk {number} is lost")
        number, sample = number + 1, sample + chunk.count
    return number, sample


class Trace:
    def __init__(self, result):
        state = result.manifest.get("state", "collecting")
        self.chunks = read_series(result, TRACE_FILE, state == "complete")
        symbol_chunks = read_series(result, "raw/symbols", state == "complete")
        require(follow(symbol_chunks, 0, 0)[0] >= result.end("symbol_chunks"), "symbols are lost")
        self._check_numbers(result, state)
        self.samples, self.unknown_types = [], set()
        with decoding("the trace"):
            self._read_states(self.chunks + symbol_chunks)
            for chunk in self.chunks:
                self._read_samples(chunk)
            self._check_references(result)

    def linked_address(self, code):
        """The address as the module was linked. For a caller, the profile holds one less."""
        module, offset = code
        segments = self.modules[module].segments if module else ()
        holding = [each for each in segments if 0 <= offset - each.offset < each.file_size]
        ending = [each for each in segments if offset == each.offset + each.file_size]
        ranked = [each for each in holding + ending if each.flags & EXECUTABLE] + holding
        return (ranked[0].address + offset - ranked[0].offset) & MASK if ranked else offset

    def _check_numbers(self, result, state):
        first = result.end("first_chunk"), result.end("first_sample")
        if state == "collecting" and self.chunks:
            first = self.chunks[0].number, self.chunks[0].first_sample
        reached, end = follow(self.chunks, *first), (result.end("chunks"), result.end("samples"))
        require(reached == end or state != "complete" and reached > end,
                "the trace does not end where the manifest says")

    def _read_states(self, chunks):
        found = {number: [] for number in STATE_RECORDS}
        for chunk in chunks:
            for number, body in self._known_records(chunk.state):
                found[number].append(STATE_RECORDS[number](body))
        self.processes, self.threads, self.modules = (
            {record.id: record for record in found[number]} for number in (1, 2, 3))
        self.usage, self.markers, self.symbols = found[4], found[5], found[6]
        self.thread_times, self.concurrency, self.counts = found[9], found[10], found[11]
        self.intervals, self.process_times = found[12], found[13]
        self.return_addresses = found[16]
        self.runtime_functions, self.runtime_locations = (
            {record.id: record for record in found[number]} for number in (14, 15))

    def _read_samples(self, chunk):
        records = list(self._known_records(chunk.rest))
        expected = [ADDRESSES] + [SAMPLE] * chunk.count if records or chunk.count else []
        require([number for number, _ in records] == expected, "a chunk has the wrong records")
        if records:
            addresses = read_addresses(records[0][1])
            require(all(module == 0 or module in self.modules for module, _ in addresses),
                    "an address has no module")
            decoder = SampleDecoder(addresses)
            self.samples += [decoder.sample(body) for _, body in records[1:]]

    def _known_records(self, data):
        for number, body in read_records(data):
            if number in STATE_RECORDS or number in (ADDRESSES, SAMPLE):
                yield number, body
            else:
                self.unknown_types.add(number)

    def _check_references(self, result):
        events = len(result.manifest["events"])
        require(all(each.thread in self.threads and each.event < events for each in self.samples),
                "a sample has no thread or no event")
        used = {frame.location for each in self.samples for frame in each.runtime_frames}
        used |= {each.inlined_into for each in self.runtime_locations.values()}
        require(used <= {0, *self.runtime_locations}, "a runtime's frame has no location")
        require(all(each.function in self.runtime_functions
                    for each in self.runtime_locations.values()), "a location has no function")
        for module in self.modules.values():
            if module.bundled_member:
                data = result.member(module.bundled_member)
                require(len(data) == module.bundled_size, "a bundled file has the wrong size")
                verify(data, module.bundled_crc, module.bundled_member)
