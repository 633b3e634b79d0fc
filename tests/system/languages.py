"""Zig, D and OCaml from conda-forge, stepped through, and Julia, sampled.

`make test-languages` runs this file."""
import os
import re
import shutil

import pytest

from harness import PROGRAMS, calls, from_conda_forge
from symbolizing import finalize_raw, stacks_of, tool
from toolchains import C_NAMES, check_names, sample_hot, source_for


def compile_copy(prof, compiler, source, *arguments):
    """Compiles a copy, since these compilers write beside the source."""
    program = from_conda_forge(compiler)
    shutil.copy(PROGRAMS / source, prof.folder)
    env = {**os.environ, "PATH": f"{program.parent}:{os.environ['PATH']}",
           "ZIG_GLOBAL_CACHE_DIR": program.parent.parent / "cache",
           "OCAMLLIB": program.parent.parent / "lib/ocaml"}
    tool(program, *arguments, cwd=prof.folder, env=env)
    finalize_raw(prof, sample_hot(prof.folder / "subject"))
    return stacks_of(prof)


@pytest.mark.parametrize("flags", ["-fno-llvm -fno-lld", "-fllvm", "-OReleaseFast",
                                   "-OReleaseSafe", "-OReleaseSmall -fno-strip"])
def test_zig_names_are_qualified(prof, flags):
    stacks = compile_copy(prof, "zig", "mill.zig", "build-exe", "mill.zig", "-femit-bin=subject",
                          *flags.split())
    wanted = "mill.main", "mill.outer", "mill.hot"
    assert all(calls(frames, *wanted) for frames in stacks), stacks
    assert any(calls(frames, *wanted, "mill.Mixer.step") for frames in stacks), stacks


def test_c_from_zig_cc(prof):
    compile_copy(prof, "zig", "toolchain.c", "cc", "-O2", "-g", source_for("gcc"), "-o", "subject")
    check_names(prof, C_NAMES)


@pytest.mark.parametrize("flags", [(), ("-g",), ("--gline-tables-only",)], ids=str)
def test_d_names_are_demangled(prof, flags):
    stacks = compile_copy(prof, "ldc2", "mill.d", "-O1", "--gcc=gcc", *flags, "mill.d",
                          "-of=subject")
    wanted = "D main", "mill.Mixer.outer", "mill.hot!(ulong).hot"
    assert stacks and all(calls(frames, *wanted) for frames in stacks), stacks


def test_ocaml_names_are_demangled(prof):
    stacks = compile_copy(prof, "ocamlopt", "mill.ml", "-g", "mill.ml", "-o", "subject")
    wanted = r"Mill\.entry;Mill\.outer_\d+;Mill\.hot_\d+"
    assert stacks and all(re.search(wanted, ";".join(frames)) for frames in stacks), stacks


def test_julia_is_named_by_its_jitdump_file(prof):
    prof.collect("-r", "r", "--", "env", "ENABLE_JITPROFILING=1", f"JITDUMPDIR={prof.folder}",
                 from_conda_forge("julia"), "--startup-file=no", PROGRAMS / "hot.jl")
    prof.finalize("r")
    stacks = [frames for frames, _ in prof.stacks() if "mix" in frames]
    assert stacks and all(calls(frames, "hot", "mix") for frames in stacks), stacks
    assert ("hot", str(PROGRAMS / "hot.jl"), "7") in {
        (row["function"], row["source_file"], row["line"])
        for row in prof.rows("--group-by=function,source-line", "--limit=0")}
