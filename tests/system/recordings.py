"""Makes perf.data files: with perf, or by hand, so that each sample has a known place."""
import os
import struct
import subprocess

import pytest

from harness import need

RELEASE = "6.1.0-test"
KERNEL, USER, HAS_BUILD_ID = 1, 2, 1 << 14


def perf(prof, *arguments, **more):
    done = subprocess.run([need("perf"), *map(str, arguments)], capture_output=True,
                          **prof.options(**more))
    if done.returncode and arguments[0] == "record" and os.geteuid():
        pytest.skip("perf record is not allowed to this user")
    assert done.returncode == 0, done.stderr
    return done.stdout


def record_with_perf(prof, *arguments):
    """Leaves perf's cache and any debuginfod alone."""
    return perf(prof, "record", "-q", "-N", "-F", 997, "-o", "perf.data", *arguments)


def write_recording(path, mappings, addresses):
    """A perf.data with a sample at each address. A mapping is (path, identity, start, offset)."""
    def record(kind, address, flags, body):
        mode = KERNEL if address >> 63 else USER
        return struct.pack("<IHH", kind, mode | flags, 8 + len(body)) + body

    data = b""
    for name, identity, start, offset in mappings:
        pid = -1 if start >> 63 else 7
        body = struct.pack("<iiQQQI20sII", pid, pid, start, 1 << 20, offset, len(identity) // 2,
                           bytes.fromhex(identity), 5, 2)
        data += record(10, start, HAS_BUILD_ID, body + name.encode().ljust(256, b"\0"))
    for time, address in enumerate(addresses, 1):
        data += record(9, address, 0, struct.pack("<QiiQQ", address, 7, 7, time * 10**6, 10**6))
    event = struct.pack("<IIQQQ", 1, 128, 0, 10**6, 0x107).ljust(144, b"\0")
    start = 104 + len(event)
    header = struct.pack("<8s8Q", b"PERFILE2", 104, len(event), 104, len(event), start, len(data),
                         0, 0) + (1 << 4).to_bytes(32, "little")
    release = struct.pack("<QQI64s", start + len(data) + 16, 68, 64, RELEASE.encode())
    path.write_bytes(header + event + data + release)
