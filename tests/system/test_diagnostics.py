"""What prof-finalize says of the files that it lacks or turns down."""
import re
import shutil

import pytest

from locating import Scene, assert_named_from, either_identity, names
from naming import build_id, finalized_module
from recordings import write_recording


def identity_of(prof, binary):
    """As the collector records it, which covers files without a build ID too."""
    prof.collect("-r", "own", "--bundle=none", "--", binary)
    messages = prof.finalize("own", "--sysroot", "own").stderr
    return re.search(r"/spin with identity (\S+)", messages)[1]


def record_missing(prof, counts):
    """Module N has counts[N] samples, and its file is nowhere."""
    starts = [(number + 1) << 24 for number in range(len(counts))]
    write_recording(prof.folder / "perf.data",
                    [(f"/nowhere/lib{number}.so", f"{number + 1:040x}", start, 0)
                     for number, start in enumerate(starts)],
                    [start for start, count in zip(starts, counts) for _ in range(count)])


@either_identity
@pytest.mark.parametrize("place", ["bin/spin", "search/deep/spin"])
def test_a_rebuilt_binary_gives_no_name_and_a_warning_with_both_identities(prof, subjects, flags,
                                                                           place):
    scene = Scene(prof, subjects, *flags)
    scene.binary.unlink()
    (prof.folder / "search").mkdir()
    scene.put(scene.rebuilt, place)
    module = scene.finalize("--search-dir", "search")
    assert module.chains and not names(module)
    [warning] = prof.warnings("finalized1")["module-mismatch"].splitlines()
    assert warning in scene.messages
    wanted, found = re.search(rf"identity (\S+) .*{place}: its identity is ([^;]+);.*--search-dir",
                              warning).groups()
    assert wanted != found == identity_of(prof, scene.rebuilt)
    assert flags or (wanted, found) == (build_id(scene.whole), build_id(scene.rebuilt))


def test_a_renamed_debug_file_three_folders_down_gives_every_name(user_prof, subjects):
    scene = Scene(user_prof, subjects, bundle=None, split=True)
    expected = scene.finalize("--search-dir", scene.whole.parent).chains
    scene.put(scene.rebuilt, "bin/spin")
    search = scene.put(scene.rebuilt, "search/spin").parent
    shutil.move(scene.debug, scene.put(scene.debug, "search/a/b/c/renamed"))
    (search / "a/b/loop").symlink_to("../..")
    for closed in ("a/0", ".build-id"):
        (search / closed).mkdir(mode=0)
    module = scene.finalize("--search-dir", "search")
    for closed in ("a/0", ".build-id"):
        (search / closed).rmdir()
    assert_named_from(module, "search/a/b/c/renamed")
    assert module.chains == expected
    assert "module-mismatch" not in scene.messages


def test_a_debug_file_alone_is_told_apart_from_a_lack_of_symbols(prof, subjects):
    scene = Scene(prof, subjects, split=True)
    scene.binary.unlink()
    assert "inner" in names(scene.finalize("--search-dir", "."))
    warnings = prof.warnings("finalized1")
    assert "spin.debug is only its debug file" in warnings["module-missing"]
    assert "no-symbols" not in warnings


def test_warnings_are_ranked_and_modules_without_samples_are_silent(prof):
    record_missing(prof, [20, 0, 150, 30])
    messages = prof.finalize("perf.data", "-o", "r").stderr
    assert re.findall(r"(lib\d).so \(([\d.]+)% of the time\).* identity 0+(\d) .*--search-dir",
                      messages) == [("lib2", "75.0", "3"), ("lib3", "15.0", "4"),
                                    ("lib0", "10.0", "1")]
    assert "lib1" not in messages and "collect" not in messages
    assert finalized_module(prof.folder / "r", "lib2.so").status == "missing"


def test_hundreds_of_missing_modules_are_stored_but_not_printed(prof):
    record_missing(prof, [1] * 299 + [2000])
    for done in (prof.finalize("perf.data", "-o", "r"), prof.report("r")):
        printed = re.findall(r".*\[module-missing\]", done.stderr)
        assert len(printed) == 6 and "lib299.so" in printed[0] and " 295 more " in printed[5]
    stored = prof.warnings()["module-missing"].splitlines()
    assert len(stored) == 300
    assert stored[0].startswith("lib299.so (87.0% ") and "(under 0.1% " in stored[1]
