"""A writer of raw results, for tests. It follows docs/format.md, and shares no code with prof.

    raw = RawResult({"host.name": "node1"})
    libm = raw.made_up_file("/usr/lib/libm.so.6")
    raw.sample("_start;main;parse", count=30)
    raw.sample(["_start", "main", libm["exp"]], count=10, thread=raw.thread("worker"))
    raw.write(prof.folder / "r", chunks=2)
    prof.finalize("r")

result.py has the interface, modules.py the kinds of code that a frame can lie in, runtimes.py
the frames of Python, Java and JavaScript, and encoding.py the bytes.
"""

from .encoding import StackCopy, Wait, write_manifest
from .modules import Address
from .result import CPU_CLOCK, MS, SECOND, THREADING_EVENTS, Event, RawResult

__all__ = ["Address", "CPU_CLOCK", "Event", "MS", "RawResult", "SECOND", "StackCopy",
           "THREADING_EVENTS", "Wait", "write_manifest"]
