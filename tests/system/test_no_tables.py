"""Unwinding through code whose unwind tables are missing, or need what no sample keeps. The true
callers are known from single-stepping, which sees each call and each return."""
import itertools
import random
import shutil

import pytest

from answers import raw_trace
from harness import ALONE, NARROW, calls, needs_x86_64, slow
from running import PIPES, catch_up, release, started
from stepping import collect_page_faults, traced, use_collectors_bundle, word_size
from stored import Stored
from symbolizing import finalize_raw, stacks_of, start_of, symbols, tool

NO_TABLES = "-fno-asynchronous-unwind-tables", "-g0"
MAX_INSTRUCTION_SIZE = 15


def copy_of(prof, program, strips):
    copy = shutil.copy(program, prof.folder / "app")
    if strips:
        tool("strip", copy)
    return copy


def finalize(prof, raw, program, place):
    """Finalizes beside the binaries, or with only what the collector bundles of them."""
    if place == "alone":
        use_collectors_bundle(prof, raw, program)
        program.unlink()
        (prof.folder / "nothing").mkdir()
    finalize_raw(prof, raw, "--annotate=none", *(ALONE if place == "alone" else []))


def sample_with_depths(tracee, max_steps, every=1):
    """From the start of a function until it returns, samples one instruction in `every`. Gives for
    each sample the number of calls that have not returned since."""
    before = tracee.registers()
    slots, depths = [before.sp], []
    for step in range(max_steps):
        if step % every == 0:
            tracee.sample()
            depths.append(len(slots) - 1)
        tracee.step()
        after = tracee.registers()
        pushed = tracee.word(after.sp, word_size(after))
        if (after.sp == before.sp - word_size(after) and after.pc != pushed
                and 0 < pushed - before.pc <= MAX_INSTRUCTION_SIZE):
            slots.append(after.sp)
        while slots and after.sp > slots[-1]:
            slots.pop()
        if not slots:
            break
        before = after
    return depths


def stored_stacks(prof):
    """For each sample, whether its stack is complete, and its addresses from the outermost in."""
    stored = Stored(prof.folder / "r")
    found = []
    for sample in stored.samples:
        row, addresses = sample.stack, []
        while row:
            addresses.insert(0, stored.locations[stored.stacks[row].location].address)
            row = stored.stacks[row].caller
        found.append((stored.stacks[sample.stack].ending == 0, tuple(addresses)))
    return found


def count_cut_stacks(stacks, depths):
    """Checks that each complete stack has the callers of the first and then one for each open call,
    and gives the number of the others."""
    is_complete, (*outer, _) = stacks[0]
    assert is_complete and len(stacks) == len(depths)
    for (is_complete, addresses), depth in zip(stacks, depths):
        if is_complete:
            assert list(addresses[:-depth - 1]) == outer
    return sum(not is_complete for is_complete, _ in stacks)


WHOLE_FUNCTIONS = ["bare", "pushes", "realigns", "probes", "calls_misaligned", "saves_below_sp",
                   "saves_by_index", "uses_scratch_register"]


@pytest.mark.parametrize("pointers, strips, place", [
    ("-fno-omit-frame-pointer", False, "here"), ("-fomit-frame-pointer", True, "alone"),
    slow("-fno-omit-frame-pointer", True, "alone"), slow("-fomit-frame-pointer", False, "here")])
def test_assembly_is_unwound_at_every_instruction(prof, subjects, pointers, strips, place):
    original = subjects.build("assembly.c", pointers)
    program = copy_of(prof, original, strips)
    with traced(program) as tracee:
        depths = []
        for name in WHOLE_FUNCTIONS:
            tracee.run_to(start_of(original, name))
            depths += sample_with_depths(tracee, 100)
    finalize(prof, tracee.raw, program, place)
    stacks = stored_stacks(prof)
    assert count_cut_stacks(stacks, depths) == 0 and max(depths) == 1
    [(start, size)] = [(start, size) for name, start, size in symbols(original) if name == "caller"]
    assert start <= stacks[0][1][-2] < start + size


@pytest.mark.parametrize("function, steps, ending", [
    ("jumps_back", 0, "no-rule"), ("returns_to_label", 3, "no-rule"),
    ("saves_beside_stale", 10, "bad-rule")])
def test_a_caller_that_is_not_sure_is_not_given(prof, subjects, function, steps, ending):
    """Frame pointers would lead on from each of these, and skip its caller."""
    with traced(subjects.build("assembly.c", "-fno-omit-frame-pointer")) as tracee:
        tracee.run_to(function)
        for _ in range(steps):
            tracee.step()
        tracee.sample(5)
    finalize_raw(prof, tracee.raw)
    assert [len(frames) for frames in stacks_of(prof)] == [len(["[incomplete]", function])]
    assert prof.summary()["incomplete_stacks"] == {ending: 5}
    assert ending in prof.warnings()["incomplete-stacks"]


def test_a_pushed_function_is_no_caller_where_its_code_is_not_at_hand(prof, subjects):
    program = copy_of(prof, subjects.build("assembly.c", "-fno-omit-frame-pointer"), strips=False)
    with traced(program) as tracee:
        tracee.run_to("returns_to_function")
        for _ in range(3):
            tracee.step()
        tracee.sample()
    finalize(prof, tracee.raw, program, "alone")
    assert [list(frames) for frames in stacks_of(prof)] == [["[incomplete]", "bare"]]


@needs_x86_64
def test_the_collector_tells_which_addresses_follow_a_call(either_prof, subjects):
    """The finalizer has neither the callers' code in the skeleton, nor the generated code."""
    prof = either_prof
    program = subjects.build("pushed_labels.c", "-fno-omit-frame-pointer")
    command = prof.command("collect", "-q", "-r", "r", "-e", "page-faults/period=1/u", program)
    with started(prof, *command, **PIPES) as collector:
        collector.stdout.readline()
        catch_up(prof)  # The faults of the program's start would fill an ordinary user's ring.
        print(file=collector.stdin, flush=True)
        collector.stdout.readline()
        catch_up(prof)
        release(collector)
    (prof.folder / "nothing").mkdir()
    prof.finalize("r", "--annotate=none", *ALONE)
    stacks = {frames[-1]: frames for frames, samples in prof.stacks() if samples >= 5}
    assert calls(stacks["called"], "main", "take_faults", "calls", "called")
    assert list(stacks["called_from_jit"][-4:-2]) == ["main", "take_faults"]
    for function in "jumped_to", "jumped_to_from_jit":
        assert list(stacks[function][1:]) == ["[incomplete]", function]
    assert prof.summary()["incomplete_stacks"]["no-rule"] >= 10
    trace = raw_trace(prof)
    listed = {trace.linked_address((each.module_id, offset)) for each in trace.return_addresses
              for offset in each.offsets if trace.modules[each.module_id].path == str(program)}
    lines = tool("objdump", "-d", "--no-show-raw-insn", program).splitlines()
    assert listed <= {int(following.split(":")[0], 16)
                      for line, following in itertools.pairwise(lines)
                      if "\tcall" in line and following}


@needs_x86_64
@pytest.mark.parametrize("jumps, is_complete", [(2, True), (8, False)])
def test_the_search_for_an_entry_is_bounded(prof, jumps, is_complete):
    """Each jump could be the entry of the sampled code, and leads into 100,000 instructions. A
    result may hold millions of such jumps."""
    (prof.folder / "app.s").write_text("\n".join([
        ".globl main\nmain: .cfi_startproc\npush %rax\n.cfi_def_cfa_offset 16\ncall entry\nud2",
        ".cfi_endproc\nentry: push %rax\ntest %rsp, %rsp\njnz sampled\npop %rax\nret",
        *["jmp run"] * jumps, "sampled: pop %rax\njmp .\n.size sampled, . - sampled",
        "run: .fill 100000, 1, 0xfc\nud2", '.section .note.GNU-stack, ""\n']))
    tool("gcc", "app.s", "-o", "original", cwd=prof.folder)
    with traced(copy_of(prof, prof.folder / "original", strips=True)) as tracee:
        tracee.run_to(start_of(prof.folder / "original", "sampled"))
        tracee.sample()
    finalize_raw(prof, tracee.raw, "--annotate=none")
    assert [is_whole for is_whole, _ in stored_stacks(prof)] == [is_complete]


@pytest.mark.parametrize("flags, strips, place", [
    ((), False, "alone"), (("-static",), True, "alone"),
    slow((), True, "here"), slow(("-static",), False, "here"),
    slow(("-O0", *NO_TABLES), True, "alone"), slow(("-static", *NO_TABLES), True, "alone")])
def test_musl_is_unwound_in_main_a_handler_and_a_thread(prof, subjects, flags, strips, place):
    original = subjects.build("library_calls.c", *flags, compiler="musl-gcc")
    program = copy_of(prof, original, strips)
    with traced(program) as tracee:
        depths = []
        for every in 7, 61, 61:
            tracee.run_to(start_of(original, "work"))
            depths.append(sample_with_depths(tracee, 3000, every))
    finalize(prof, tracee.raw, program, place)
    stacks = stored_stacks(prof)
    for some in depths:
        assert count_cut_stacks(stacks[:len(some)], some) == 0 and max(some) >= 3
        stacks = stacks[len(some):]


@pytest.mark.parametrize("compiler, flags", [
    (NARROW, ("-static",)), slow(NARROW, ("-static", *NO_TABLES)), slow("gcc", NO_TABLES),
    slow("clang", NO_TABLES), slow("gcc", ("-O0", *NO_TABLES))])
def test_a_stripped_program_keeps_its_callers(prof, subjects, compiler, flags):
    """On i386, the functions that read the pc have no tables, and one lies just after _start."""
    original = subjects.build("library_calls.c", *flags, compiler=compiler)
    program = copy_of(prof, original, strips=True)
    with traced(program) as tracee:
        tracee.run_to(start_of(original, "work"))
        depths = sample_with_depths(tracee, 150)
    finalize(prof, tracee.raw, program, "alone")
    assert count_cut_stacks(stored_stacks(prof), depths) == 0


def test_frame_pointers_lead_on_through_code_without_tables(prof, subjects):
    program = subjects.build("stacks.c", "-fno-omit-frame-pointer", *NO_TABLES)
    with traced(program, "deep", 0) as tracee:
        tracee.run_to("spin")
        tracee.sample(stack_bytes=4096)
    finalize_raw(prof, tracee.raw)
    [stack] = stacks_of(prof)
    assert stack[0] != "[incomplete]" and calls(stack, "main", "deep", *["descend"] * 100, "spin")


@needs_x86_64
def test_a_skeleton_holds_only_the_code_that_tables_do_not_cover(prof):
    table = random.Random(1).randbytes(5 * 4096)
    covered, uncovered = b"\x48\xb8covered.\xc3", b"\x48\xb8no table\x31\xc0\x31\xc0\x31\xc0\xc3"
    (prof.folder / "app.s").write_text("\n".join([
        ".globl main\nmain: .cfi_startproc\nxor %eax, %eax\nret",
        f".byte {str(list(covered))[1:-1]}\n.cfi_endproc",
        f".byte {str(list(uncovered + table))[1:-1]}",
        '.section .rodata\n.ascii "a constant"\n.section .note.GNU-stack, ""\n']))
    tool("gcc", "app.s", "-o", "app", cwd=prof.folder)
    collect_page_faults(prof, "--", "./app")
    [skeleton] = [path.read_bytes() for path in (prof.folder / "r/raw/files").glob("app-*")]
    assert covered not in skeleton and b"a constant" not in skeleton
    assert uncovered in skeleton and table[8192:8224] not in skeleton


@pytest.mark.live
@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("-static", "-s")], ids=["dynamic", "static"])
def test_the_kernels_samples_of_musl_are_whole(either_prof, subjects, flags):
    """A few may lie in the dynamic linker's first instructions, or in the kernel's exec."""
    program = subjects.build("library_calls.c", *flags, compiler="musl-gcc")
    either_prof.profile("--", program, 0.3)
    assert either_prof.summary()["complete_stack_percent"] >= 98
