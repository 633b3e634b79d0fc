"""A truncated or corrupt binary or debug file costs only itself, whatever libdw does with it."""
import random
import re
import shutil

import pytest

from harness import Prof, share
from naming import finalized_module, tool
from toolchains import SYMBOLS, build, check_names, embed_symbols, objcopy, pack, share_by_dwz

SEEDS = 6


def detach(program):
    tool("objcopy", "--only-keep-debug", program, f"{program}.debug")
    tool("objcopy", "--strip-debug", f"--add-gnu-debuglink={program}.debug", program)


# How to build, what to do then, and the file to damage.
VICTIMS = {
    "binary": ("gcc", None, "subject"),
    "zstd": ("gcc", objcopy("--compress-debug-sections=zstd"), "subject"),
    "minidebuginfo": ("gcc", embed_symbols, "subject"),
    "debug-file": ("clang", detach, "subject.debug"),
    "dwo": ("gcc -gsplit-dwarf -DCOLD", None, "objects/main.dwo"),
    "package": ("clang -gsplit-dwarf", pack("llvm-dwp"), "subject.dwp"),
    "dwz": ("gcc", share_by_dwz, "shared.debug"),
}


class Scene:
    """A program that has been profiled beside a sound one, and is not yet finalized."""

    def __init__(self, prof, subjects, command, after, name):
        self.prof = prof
        program = build(prof.folder / "build", f"{command} -DSECONDS=0.15")
        if after:
            after(program)
        self.victim = program.parent / name
        self.sound = self.victim.read_bytes()
        listing = re.findall(r"\] (\.\S+) +(?!NOBITS)\w+ +\w{16} (\w+) (\w+)",
                             tool("readelf", "-SW", self.victim))
        self.sections = {name: (int(at, 16), int(size, 16)) for name, at, size in listing}
        prof.collect("-r", "r", "--bundle=none", "--", "sh", "-c",
                     f"{program}; {subjects.build('locate_spin.c', name='bystander')}")

    def finalize(self, contents, **more):
        """Checks that the other program is named as ever, and gives the warnings."""
        self.victim.write_bytes(contents)
        shutil.rmtree(self.prof.folder / "done", ignore_errors=True)
        self.prof.finalize("r", "-o", "done", **more)
        bystander = finalized_module(self.prof.folder / "done", "bystander")
        assert bystander.status == "debug-info"
        assert "main" in {chain[0].name for chain in bystander.chains.values()}
        return self.prof.warnings("done")

    def overwritten(self, section, start=0):
        offset, size = self.sections[section]
        return self.sound[:offset + start] + b"\xf7" * (size - start) + self.sound[offset + size:]


@pytest.fixture(scope="module")
def scenes(public_folder, subjects):
    made = {}

    def get(name):
        if name not in made:
            made[name] = Scene(Prof(public_folder), subjects, *VICTIMS[name])
        return made[name]
    return get


@pytest.mark.parametrize("victim", ["binary", "debug-file", "dwo", "package", "dwz"])
def test_a_truncated_file_is_turned_down_with_a_warning(scenes, victim):
    scene = scenes(victim)
    for size in (0, 40, len(scene.sound) // 2, len(scene.sound) - 1):
        warnings = scene.finalize(scene.sound[:size])
        assert f"turned down {scene.victim}: " in "".join(warnings.values())
        if victim != "binary":
            check_names(scene.prof, SYMBOLS, result="done", least=10)


@pytest.mark.parametrize("victim, section, start, cause", [
    ("zstd", ".debug_info", 24, ".debug_info cannot be decompressed"),
    ("zstd", ".debug_abbrev", 8, ".debug_abbrev cannot be decompressed"),
    ("debug-file", ".debug_info", 0, "cannot read all of the debug info"),
    ("dwo", ".debug_info.dwo", 0, "it holds no split unit"),
    ("package", ".debug_cu_index", 4, "its index"),
])
def test_a_ruined_section_leaves_the_symbols(scenes, victim, section, start, cause):
    scene = scenes(victim)
    assert cause in scene.finalize(scene.overwritten(section, start))["damaged-file"]
    check_names(scene.prof, SYMBOLS, result="done", least=10)


def test_ruined_minidebuginfo_leaves_the_bounds_of_functions(scenes):
    scene = scenes("minidebuginfo")
    warnings = scene.finalize(scene.overwritten(".gnu_debugdata", 40))
    assert f"cannot read the MiniDebugInfo in {scene.victim}" in warnings["damaged-file"]
    assert share(scene.prof.stacks(result="done"), lambda f: f[-1].startswith("func@0x")) > 10


@pytest.mark.parametrize("victim", VICTIMS)
def test_random_damage_costs_no_other_module(scenes, victim):
    scene = scenes(victim)
    read = [place for name, place in scene.sections.items()
            if place[1] and re.search("debug|tab$|eh_frame|dyn|plt", name)]
    headers = int.from_bytes(scene.sound[40:48], "little")
    for seed in range(SEEDS):
        chance = random.Random(seed)
        contents = bytearray(scene.sound)
        for offset, size in chance.sample([*read, (headers, len(contents) - headers)], 3):
            for _ in range(1 + size // 50):
                contents[offset + chance.randrange(size)] = chance.randrange(256)
        scene.finalize(contents)


@pytest.mark.plain
@pytest.mark.parametrize("signal, fate", [("SIGABRT", "crashed"), ("SIGXCPU", "did not end")])
def test_a_fault_in_libdw_costs_one_module_its_debug_info(scenes, subjects, signal, fate):
    scene = scenes("binary")
    shim = subjects.build("libdw_fault.c", "-shared", "-fPIC", f"-DSIGNAL={signal}")
    warnings = scene.finalize(scene.sound, env={"LD_PRELOAD": str(shim)})
    assert f"reading {scene.victim} {fate}" in warnings["damaged-file"]
    assert check_names(scene.prof, SYMBOLS, result="done", least=10).status == "symbols"


@pytest.mark.plain
def test_a_fault_among_many_modules_costs_only_its_own(prof, subjects):
    """So many share their child processes."""
    identity = b"crowd-%014d"
    library = subjects.build("crowd.c", "-shared", "-fPIC",
                             f"-Wl,--build-id=0x{(identity % 0).hex()}").read_bytes()
    for i in range(90):
        (prof.folder / f"crowd-{i}.so").write_bytes(
            library.replace(identity % 0, identity % i) + b"toolchain.c" * (i == 40))
    prof.collect("-r", "r", "-F", 9973, "--", subjects.build("crowd.c"), "modules", 90)
    shim = subjects.build("libdw_fault.c", "-shared", "-fPIC", "-DSIGNAL=SIGABRT")
    prof.finalize("r", env={"LD_PRELOAD": str(shim)})
    statuses = {row["module"]: row["status"]
                for row in prof.rows("-R", "modules") if row["module"].startswith("crowd-")}
    assert statuses.pop("crowd-40.so") == "symbols"
    assert len(statuses) > 70 and set(statuses.values()) == {"debug-info"}
    assert "crowd-40.so crashed" in prof.warnings()["damaged-file"]
