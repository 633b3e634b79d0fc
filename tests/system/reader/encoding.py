"""The format's conventions: numbers, strings and checksums, and the exception for damage."""

import contextlib
import lzma
import struct
import tarfile
import zlib
from collections import namedtuple

MASK = 2**64 - 1


class Damage(Exception):
    """The result is not sound."""


def require(condition, complaint):
    if not condition:
        raise Damage(complaint)


def verify(data, crc, what):
    require(zlib.crc32(data) == crc, f"{what} fails its checksum")


@contextlib.contextmanager
def decoding(what):
    """Turns the errors that malformed input causes into Damage."""
    try:
        yield
    except (LookupError, ValueError, EOFError, OSError, struct.error, zlib.error, lzma.LZMAError,
            tarfile.TarError) as error:
        raise Damage(f"{what} cannot be read: {error!r}") from error


def describe(name, description):
    """Turns words like `field` and `field:form` into a namedtuple and its fields' forms."""
    fields, _, forms = zip(*(field.partition(":") for field in description.split()))
    return namedtuple(name, fields), forms


class Cursor:
    def __init__(self, data, position=0):
        self.data = data
        self.position = position

    def remaining(self):
        return len(self.data) - self.position

    def take(self, size):
        require(size <= self.remaining(), "the data ends too early")
        self.position += size
        return self.data[self.position - size:self.position]

    def header(self, layout):
        """The fields of a header, less the CRC with which it ends."""
        data = self.take(layout.size)
        *fields, crc = layout.unpack(data)
        verify(data[:-4], crc, "a header")
        return fields

    def varint(self):
        value = 0
        for shift in range(0, 64, 7):
            byte = self.data[self.position]
            self.position += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80 and value <= MASK:
                return value
        raise Damage("a varint is too long")

    def zigzag(self, origin):
        value = self.varint()
        return (origin + ((value >> 1) ^ -(value & 1))) & MASK

    def string(self):
        size = self.data.index(0, self.position) - self.position
        return self.take(size + 1)[:-1].decode(errors="surrogateescape")

    def bytes(self):
        return self.take(self.varint())
