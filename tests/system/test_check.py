"""prof-finalize --check."""
import shutil

import pytest

from harness import error_line


@pytest.fixture(scope="module")
def prof(shared_prof, subjects):
    shared_prof.collect("-r", "r", "--", subjects.build("demo.c", "-DROUNDS=2"))
    shared_prof.finalize("r", "--bundle=binaries")
    return shared_prof


def test_a_sound_result_passes_and_stays_as_it_is(prof):
    before = prof.contents("r")
    assert "r is sound" in prof.finalize("--check", "r").stderr
    assert prof.contents("r") == before
    assert "-o" in error_line(prof.finalize("--check", "r", "-o", "out", status=2))


@pytest.mark.parametrize("pattern, code", [
    ("raw/trace-*", "damaged-trace"), ("raw/files/demo*", "damaged-bundle"),
    ("files/*", "damaged-bundle"), ("final/profile", "damaged-profile")])
@pytest.mark.parametrize("harm", ["flip", "cut"])
def test_damage_to_any_member_is_found(prof, tmp_path, pattern, code, harm):
    copy = shutil.copytree(prof.folder / "r", tmp_path / "r")
    member = min(copy.glob(pattern))
    data = bytearray(member.read_bytes())
    data[-40] ^= 1
    member.write_bytes(data if harm == "flip" else data[:-40])
    assert f"[{code}]" in prof.finalize("-q", "--check", copy, "r", status=1).stderr


def test_a_changed_manifest_is_found(prof, tmp_path):
    manifest = shutil.copytree(prof.folder / "r", tmp_path / "r") / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"exit_status": 0', '"exit_status": 1'))
    assert "[damaged-manifest]" in prof.finalize("--check", manifest.parent, status=1).stderr


def test_damage_to_any_table_of_the_profile_is_found(prof, tmp_path):
    profile = shutil.copytree(prof.folder / "r", tmp_path / "r") / "final/profile"
    data, at = profile.read_bytes(), 8
    while size := int.from_bytes(data[at + 12:at + 20], "little"):
        at += 28 + size
        profile.write_bytes(data[:at - 1] + bytes([data[at - 1] ^ 1]) + data[at:])
        assert "[damaged-profile]" in prof.finalize("--check", tmp_path / "r", status=1).stderr
    assert at + 28 == len(data)
