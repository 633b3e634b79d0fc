"""The functions and frames of a language runtime.

    python = raw.runtime(PYTHON)
    main = python.location("main", "/app/tool.py", line=12, defined_at=10)
    raw.sample(native_frames, stack_copy=copy, runtime=python.frames(heap_frame(main, sp)))
"""

from .encoding import (FRAME_WITHOUT_RECORD, HEAP_FRAME, MACHINE_FRAME, RUNTIME_FUNCTION,
                       RUNTIME_LOCATION, RuntimeFrame, RuntimePart, record)

PYTHON, JAVA, JS = range(1, 4)
DENIED, LATE, INCONSISTENT, TOO_DEEP = range(1, 5)


def heap_frame(location, sp=0):
    return RuntimeFrame(location, HEAP_FRAME, sp)


def machine_frame(location, sp, cfa, has_record=True):
    return RuntimeFrame(location, MACHINE_FRAME if has_record else FRAME_WITHOUT_RECORD, sp, cfa)


class RuntimeNames:
    """The ids of all runtimes' functions and locations, by their other fields."""

    def __init__(self):
        self.functions, self.locations = {}, {}

    def records(self):
        return b"".join(record(kind, number, *values)
                        for kind, ids in ((RUNTIME_FUNCTION, self.functions),
                                          (RUNTIME_LOCATION, self.locations))
                        for values, number in ids.items())


class Runtime:
    def __init__(self, number, names):
        self.number, self.names = number, names

    def location(self, name, file="", line=0, defined_at=0, full_name="", inlined_into=0):
        functions, locations = self.names.functions, self.names.locations
        function = functions.setdefault((self.number, name, full_name, file, defined_at),
                                        len(functions) + 1)
        return locations.setdefault((function, line, inlined_into), len(locations) + 1)

    def frames(self, *frames, gap=0):
        """A sample's runtime part, from its outermost frame to its innermost."""
        return RuntimePart(self.number, frames, gap)
