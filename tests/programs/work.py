"""The program of the README's first example: parses a log, sums it up, and archives it."""
import zlib


class Parser:
    def parse(self, line):
        fields, start = [], 0
        for position, character in enumerate(line):
            if character == " ":
                fields.append(line[start:position])
                start = position + 1
        return [*fields, line[start:]]


def summarize(entries):
    totals = {}
    for _, path, status, size in entries:
        totals[path, status] = totals.get((path, status), 0) + int(size)
    return totals


def archive(lines):
    return zlib.crc32(b"".join([line.encode() for line in lines]) * 50)


LINES = [f"GET /items/{number % 97} 200 {number * 31 % 5000}" for number in range(20000)]
for _ in range(60):
    summarize([Parser().parse(line) for line in LINES])
    archive(LINES)
