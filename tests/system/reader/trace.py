"""Chunks and their state records."""
import collections
import re
import struct
import zlib

from .cursor import Cursor, require
from .samples import SampleDecoder

MARKER = b"\x89PROFCHK"
HEADER = struct.Struct("<8sQQIIIIII")
Chunk = collections.namedtuple("Chunk", "number first_sample count state rest")

# A field that ends with $ is a string, and one that ends with * is bytes.
RECORDS = {
    1: ("processes", "id pid parent_pid namespace_pid start name$ cgroup$"),
    2: ("threads", "id process tid name$"),
    3: ("modules", "id kind path$ identity$ problem$ segments* bundled$ size crc"),
    4: ("usage", "start end paused user system lost_samples lost_records throttles unsampled"),
    5: ("moments", "time kind amount text$"),
    6: ("symbols", "module start size time name$"),
    9: ("thread_times", "thread running ready blocked waits preemptions"),
    10: ("concurrency", "threads time"),
    11: ("counts", "event count sampled wanted running"),
}
TYPES = {number: collections.namedtuple(name, [field.rstrip("$*") for field in fields.split()])
         for number, (name, fields) in RECORDS.items()}
WITH_IDS = "processes", "threads", "modules"
ADDRESSES, SAMPLE = 7, 8


def read_chunks(data):
    """It stops at a chunk that is cut short."""
    at = 0
    while at + HEADER.size <= len(data):
        marker, number, first, count, state_size, size, stored, crc, own_crc = \
            HEADER.unpack_from(data, at)
        require(marker == MARKER and own_crc == zlib.crc32(data[at:at + 44]), "a header")
        stream = data[at + HEADER.size:at + HEADER.size + stored]
        if len(stream) < stored:
            return
        contents = zlib.decompress(stream, -15)
        require(crc == zlib.crc32(stream) and len(contents) == size, "a stream")
        yield Chunk(number, first, count, contents[:state_size], contents[state_size:])
        at += HEADER.size + stored


def read_records(data):
    cursor = Cursor(data)
    while cursor.has_more():
        yield cursor.varint(), Cursor(cursor.sized())


def read_field(body, field):
    read, missing = {"$": (body.string, ""), "*": (body.sized, b"")}.get(field[-1],
                                                                         (body.varint, 0))
    return read() if body.has_more() else missing


class Trace:
    """Each kind of record is an attribute: a dictionary by id, or else a list."""

    def __init__(self, result):
        for name, _ in RECORDS.values():
            setattr(self, name, {} if name in WITH_IDS else [])
        self.samples, self.unknown_types = [], set()
        self.chunks = [chunk for name in sorted(result.members)
                       if re.fullmatch(r"raw/trace-\d{10}", name)
                       for chunk in read_chunks(result.members[name])]
        symbol_chunks = list(read_chunks(result.members.get("raw/symbols", b"")))
        for chunk in self.chunks + symbol_chunks:
            self.take_state(chunk.state)
            self.take_samples(chunk)
        end = result.manifest.get("end", {})
        require(len(symbol_chunks) >= end.get("symbol_chunks", 0), "raw/symbols")
        if result.manifest["state"] != "collecting":
            require([chunk.number for chunk in self.chunks] ==
                    list(range(end["first_chunk"], end["chunks"])), "chunks are missing")
            require(len(self.samples) == end["samples"] - end["first_sample"], "samples")
        for module in self.modules.values():
            data = result.members.get(module.bundled, b"")
            require((len(data), zlib.crc32(data)) == (module.size, module.crc), module.bundled)

    def take_state(self, data):
        for number, body in read_records(data):
            if number not in RECORDS:
                self.unknown_types.add(number)
                continue
            name, fields = RECORDS[number]
            record = TYPES[number](*(read_field(body, field) for field in fields.split()))
            if name in WITH_IDS:
                getattr(self, name)[record.id] = record
            else:
                getattr(self, name).append(record)

    def take_samples(self, chunk):
        before = len(self.samples)
        for number, body in read_records(chunk.rest):
            if number == ADDRESSES:
                decoder = SampleDecoder(body)
            elif number == SAMPLE:
                self.samples.append(decoder.read(body))
        require(len(self.samples) - before == chunk.count, "a chunk's count")

    def linked_address(self, code):
        """What a profile has for a (module id, offset)."""
        module, offset = code
        cursor = Cursor(self.modules[module].segments if module else b"")
        found = []
        while cursor.has_more():
            start, size, address, _, flags = (cursor.varint() for _ in range(5))
            if start <= offset < start + size + (flags & 1):
                found.append((flags & 1, offset < start + size, address + offset - start))
        return max(found)[-1] if found else offset
