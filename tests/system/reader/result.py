"""The members of a directory or tarball, and the manifest."""
import json
import pathlib
import re
import tarfile
import zlib

from .cursor import require

MANIFEST = "manifest.json"


def read_members(path):
    if path.is_dir():
        return {str(file.relative_to(path)): file.read_bytes() for file in path.rglob("*")
                if file.is_file()}
    with tarfile.open(path) as tarball:
        files = {entry.name: tarball.extractfile(entry).read() for entry in tarball
                 if entry.isfile()}
    folder, = (name[:-len(MANIFEST)] for name in files if name.split("/")[-1] == MANIFEST)
    return {name[len(folder):]: data for name, data in files.items() if name.startswith(folder)}


def read_manifest(data):
    data = data.removeprefix(b"\xef\xbb\xbf")
    manifest = json.loads(data)
    require(manifest["format"] == "prof-result" and manifest["version"] == 1, "another format")
    covered = re.sub(rb'("(?:\\.|[^"\\])*")|[ \t\r\n]', rb"\1", data[:data.rindex(b",")])
    require(manifest["checksum"] == f"{zlib.crc32(covered):08x}", "the manifest's checksum")
    return manifest


class Result:
    def __init__(self, path):
        self.members = read_members(pathlib.Path(path))
        self.manifest = read_manifest(self.members[MANIFEST])
        for name, data in self.members.items():
            if re.fullmatch(r"files/[0-9a-f]{16}-[0-9a-f]{8}", name):
                require(int(name[-8:], 16) == zlib.crc32(data), name)
