"""Which files prof-finalize takes names from, and which it turns down."""
import os
import subprocess

import pytest

from harness import need
from locating import Scene, assert_named_from, either_identity, names
from naming import build_id, debug_path, finalized_module, tool


@either_identity
def test_a_rebuilt_binary_gives_no_name(prof, subjects, flags):
    scene = Scene(prof, subjects, *flags)
    assert_named_from(scene.finalize(), scene.binary)

    scene.put(scene.rebuilt, "bin/spin")
    module = scene.finalize()
    assert (module.status, names(module)) == ("mismatched", set())
    assert module.chains
    if not flags:
        assert build_id(scene.whole) in scene.messages
        assert build_id(scene.rebuilt) in scene.messages

    scene.binary.unlink()
    assert scene.finalize().status == "missing"
    scene.put(scene.rebuilt, "search/spin")
    module = scene.finalize("--search-dir", "search")
    assert (module.status, names(module)) == ("mismatched", set())


def test_the_bundle_names_what_a_rebuilt_binary_cannot(prof, subjects):
    scene = Scene(prof, subjects, bundle=None)
    scene.put(scene.rebuilt, "bin/spin")
    module = scene.finalize()
    assert module.status == "symbols"
    assert names(module) >= {"main", "spin"} and not names(module) & {"other", "inner"}

    member = prof.folder / "r" / module.symbols_from
    member.write_bytes(member.read_bytes().replace(b"\0spin\0", b"\0nips\0"))
    assert names(scene.finalize()) == set()
    assert_named_from(scene.finalize("--search-dir", scene.whole.parent), scene.whole)


@either_identity
def test_a_search_directory_is_searched_by_identity_past_every_obstacle(user_prof, subjects, flags):
    scene = Scene(user_prof, subjects, *flags)
    scene.binary.unlink()
    scene.put(scene.whole, "elsewhere/b/c/renamed.bin")
    search = scene.put(scene.rebuilt, "search/spin").parent
    (search / "cut").write_bytes(scene.whole.read_bytes()[:-200])
    (search / "empty").touch()
    (search / "closed").mkdir(mode=0)
    os.mkfifo(search / "fifo")
    for name, target in [("device", "/dev/zero"), ("loop", "."), ("knot", "knot"),
                         ("dangling", "nothing"), ("linked", "../elsewhere")]:
        (search / name).symlink_to(target)
    module = scene.finalize("--search-dir", "search")
    (search / "closed").rmdir()
    assert_named_from(module, "search/linked/b/c/renamed.bin")


@either_identity
def test_a_separate_debug_file_is_found_in_each_of_its_places(prof, subjects, flags):
    scene = Scene(prof, subjects, *flags, bundle=None, split=True)
    assert not names(scene.finalize()) & {"main", "spin", "inner"}
    root = prof.folder / "root"
    places = [("bin/spin.debug", ()), ("bin/.debug/spin.debug", ()),
              ("search/a/b/c/renamed", ("--search-dir", "search")),
              (f"root/usr/lib/debug{scene.binary}.debug", ("--sysroot", root))]
    if not flags:
        places.append((debug_path(scene.whole, root), ("--sysroot", root)))
    for place, options in places:
        path = scene.put(scene.debug, place)
        assert_named_from(scene.finalize(*options), place)
        tool("objcopy", "--only-keep-debug", scene.rebuilt, path)
        assert not names(scene.finalize(*options)) & {"main", "other", "inner"}
        path.unlink()


def test_a_sysroot_is_the_only_place_for_recorded_paths(prof, subjects):
    scene = Scene(prof, subjects)
    root = prof.folder / "root"
    inside = root / scene.binary.relative_to("/")
    inside.parent.mkdir(parents=True)
    assert scene.finalize("--sysroot", root).status == "missing"

    inside.symlink_to(scene.whole)
    assert scene.finalize("--sysroot", root).status == "missing"
    target = scene.put(scene.whole, root / scene.whole.relative_to("/"))
    assert_named_from(scene.finalize("--sysroot", root), target)
    libc = finalized_module(prof.folder / "finalized3", "libc.so.6")
    assert (libc.status, names(libc)) == ("missing", set())


def test_the_collector_can_name_a_search_directory(prof, subjects):
    program = subjects.build("locate_spin.c", name="spin")
    tool("objcopy", "--strip-all", program, prof.folder / "spin")
    prof.profile("--search-dir", program.parent, "--", "./spin")
    assert_named_from(finalized_module(prof.folder / "r", "spin"), program)


@pytest.mark.parametrize("ending", ["/elf", "/debug", ""])
def test_the_cache_of_perf_is_checked_like_any_other_place(prof, subjects, ending):
    scene = Scene(prof, subjects)
    scene.binary.unlink()
    identity = build_id(scene.whole)
    place = f".build-id/{identity[:2]}/{identity[2:]}{ending}"
    cached = scene.put(scene.whole, f".debug/{place}")
    assert_named_from(scene.finalize(), cached)
    assert scene.finalize("--sysroot", "bin").status == "missing"

    chosen = {"PERF_BUILDID_DIR": "cache"}
    assert scene.finalize(env=chosen).status == "missing"
    scene.put(scene.whole, f"cache/{place}")
    assert_named_from(scene.finalize(env=chosen), f"cache/{place}")
    scene.put(scene.rebuilt, f"cache/{place}")
    assert scene.finalize(env=chosen).status == "mismatched"
    scene.finalize("--search-dir", "cache", env={"HOME": "bin"})
    assert f"cache/{place}: its identity is {build_id(scene.rebuilt)}" in scene.messages


def test_what_perf_itself_has_cached_is_found(prof, subjects):
    scene = Scene(prof, subjects)
    subprocess.run([need("perf"), "buildid-cache", "--add", scene.binary], check=True,
                   **prof.options())
    scene.binary.unlink()
    assert_named_from(scene.finalize(), "/elf")
