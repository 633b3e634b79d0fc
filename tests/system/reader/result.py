"""A result: its members, and the manifest that they must agree with."""

import codecs
import json
import pathlib
import re

from .encoding import decoding, require, verify
from .members import MANIFEST, matches, read_directory, read_tarball
from .profile import Profile

STRING_OR_SPACE = re.compile(rb'("(?:[^"\\]|\\.)*")|[ \t\r\n]+')


def read_manifest(data):
    text = data.removeprefix(codecs.BOM_UTF8)
    manifest = json.loads(text.decode())
    require(isinstance(manifest, dict) and manifest["format"] == "prof-result", "not a result")
    require(manifest["version"] == 1, f"version {manifest['version']} is not known")
    covered = STRING_OR_SPACE.sub(rb"\1", text[:text.rindex(b",")])
    verify(covered, int(str(manifest["checksum"]), 16), "the manifest")
    return manifest


class Result:
    def __init__(self, path):
        path = pathlib.Path(path)
        with decoding(path):
            self.members = read_directory(path) if path.is_dir() else read_tarball(path)
            self.manifest = read_manifest(self.member(MANIFEST))
        for name in self.names(r"files/[0-9a-f]{16}-[0-9a-f]{8}"):
            verify(self.members[name], int(name[-8:], 16), name)
        for name in self.names("final/(profile|head)"):
            self._check_origin(Profile(self.members[name]))

    def names(self, pattern):
        """The members' names that match in lower case, in order."""
        return sorted((name for name in self.members if matches(pattern, name)), key=str.lower)

    def member(self, name):
        """The bytes of a member that must be there, whatever the letter case of its name."""
        found = self.names(re.escape(name.lower()))
        require(found, f"{name} is missing")
        return self.members[found[-1]]

    def end(self, key):
        return self.manifest.get("end", {}).get(key, 0)

    def _check_origin(self, profile):
        stated = [(row.start_nanoseconds, row.end_chunks) for row in profile.overview]
        require(stated == [(self.manifest.get("start_nanoseconds", 0), self.end("chunks"))],
                "the profile was made from other raw data")
