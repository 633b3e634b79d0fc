"""Makes one real result into those of many machines, by rewriting it as docs/format.md says."""
import hashlib
import json
import struct
import zlib

from naming import STRINGS, read_columns

PROCESSES, CGROUP_COLUMN = 5, 4


def container_id(number):
    return hashlib.sha256(str(number).encode()).hexdigest()


def section(table, column_count, row_count, body):
    header = struct.pack("<IIIQI", table, column_count, row_count, len(body), zlib.crc32(body))
    return header + struct.pack("<I", zlib.crc32(header)) + body


def with_cgroup(profile, cgroup):
    """The bytes of a profile whose processes are all in one cgroup."""
    pieces, at, offset = [profile[:8]], 8, None
    while at < len(profile):
        table, column_count, row_count, size = struct.unpack_from("<IIIQ", profile, at)
        body = profile[at + 28:at + 28 + size]
        at += 28 + size
        if table == STRINGS:
            offset, body = size, body + cgroup.encode() + b"\0"
            row_count = len(body)
        elif table == PROCESSES:
            columns = list(read_columns(body, column_count, row_count))
            columns[CGROUP_COLUMN][1:] = [offset] * (row_count - 1)
            body = b"".join(struct.pack(f"<QB{row_count}Q", 0, 8, *column) for column in columns)
        pieces.append(section(table, column_count, row_count, body))
    return b"".join(pieces)


def clone(original, copy, host, container, labels):
    """The copy has what a report needs, and no raw data."""
    manifest = json.loads((original / "manifest.json").read_text())
    del manifest["checksum"]
    manifest["host"]["name"] = host
    manifest["labels"] = labels
    text = json.dumps(manifest, separators=(",", ":"), ensure_ascii=False).encode()[:-1]
    (copy / "final").mkdir(parents=True)
    (copy / "manifest.json").write_bytes(text + b',"checksum":"%08x"}' % zlib.crc32(text))
    (copy / "final/profile").write_bytes(with_cgroup((original / "final/profile").read_bytes(),
                                                     f"/system.slice/docker-{container}.scope"))
