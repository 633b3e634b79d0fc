"""Builds results whose samples have a copy of the stack, and a runtime's frames within it."""
from collections import namedtuple

from writer import CPU_CLOCK, RawResult, StackCopy
from writer.runtimes import PYTHON, heap_frame, machine_frame

EVAL = "_PyEval_EvalFrameDefault"
STACK_END, FRAME_SIZE, RECORD_SIZE, FP = 0x7ff000, 0x40, 16, 6

# A native frame that runs heap frames, which are listed from the outermost.
Runs = namedtuple("Runs", "locations function", defaults=[EVAL])
# A machine frame. Its code is generated unless it names a function.
Machine = namedtuple("Machine", "location function", defaults=[None])


class RuntimeResult(RawResult):
    """A frame is Runs, Machine, an Address, or the name of a function of the runtime's file."""

    def __init__(self, runtime=PYTHON, manifest=None, events=(CPU_CLOCK,)):
        super().__init__({"sampling.call_graph": "dwarf", **(manifest or {})}, events)
        self.app = self.made_up_file("/usr/bin/vm")
        self.code = self.jit()
        self.language = self.runtime(runtime)
        self.location = self.language.location

    def address(self, frame, depth):
        name = frame if isinstance(frame, str) else getattr(frame, "function", frame)
        return (self.app[name] if isinstance(name, str)
                else name or self.code.at(0x7000000 + 0x100 * depth))

    def lay_out(self, frames, cut=0, addresses=True, gap=0, edit=None):
        """The arguments of sample() or wait(). Every frame has a frame record.

        The copy lacks the `cut` outermost frames. Without `addresses`, no runtime frame has an sp.
        `edit` may change the list of runtime frames, and the copy's words.
        """
        words, listed = {}, []
        for depth, frame in enumerate(frames):
            cfa = STACK_END - depth * FRAME_SIZE
            sp = cfa - FRAME_SIZE
            if depth > cut:
                words[cfa - 8] = self.address(frames[depth - 1], depth - 1) + 1
                words[cfa - RECORD_SIZE] = cfa + FRAME_SIZE - RECORD_SIZE
            if isinstance(frame, Runs):
                listed += [heap_frame(each, addresses * (sp + 8)) for each in frame.locations]
            elif isinstance(frame, Machine):
                listed.append(machine_frame(frame.location, addresses * sp, cfa))
        if edit:
            edit(listed, words)
        size = STACK_END - sp - (cut * FRAME_SIZE + RECORD_SIZE if cut else 0)
        copy = StackCopy(sp, size, words, {FP: cfa - RECORD_SIZE}, truncated=bool(cut))
        return {"stack": [self.address(frames[-1], depth)], "stack_copy": copy,
                "runtime": self.language.frames(*listed, gap=gap) if listed or gap else None}

    def add(self, *frames, count=1, kernel=(), thread=None, **options):
        self.sample(count=count, kernel=kernel, thread=thread, **self.lay_out(frames, **options))

    def finalized(self, prof, *options, name="r"):
        self.write(prof.folder / name)
        prof.finalize(name, *options)


def folded(prof, *options, result="r"):
    """The samples of each stack, whose frames are joined by spaces."""
    return {" ".join(frames[1:]): count for frames, count in prof.stacks(*options, result=result)}


def views(prof):
    """The only stack of the result, as --runtime-frames merged, all and off show it."""
    stacks = [list(folded(prof, "--runtime-frames", view)) for view in ("merged", "all", "off")]
    assert [len(each) for each in stacks] == [1, 1, 1]
    return [each[0].replace(EVAL, "EVAL") for each in stacks]


def endings(prof, *options):
    counts = prof.json("-R", "summary", *options)["summary"]["incomplete_stacks"]
    return {ending: count for ending, count in counts.items() if count}
