"""Gathers what a test lists, and writes it as a raw result. All times are in nanoseconds."""

import copy
import functools
import pathlib
from collections import Counter, namedtuple

from . import elf, encoding
from .encoding import Sample, Wait, chunk, record, write_manifest
from .modules import (ANONYMOUS, KERNEL, KERNEL_MODULE, NO_MAPPING, CompiledFile, MadeUpCode,
                      MadeUpFile, Module)
from .runtimes import Runtime, RuntimeNames

MS, SECOND = 10**6, 10**9
MARK, PAUSE, RESUME, LOSS = range(4)

Event = namedtuple("Event", "name unit period", defaults=("count", 1000))
Process = namedtuple("Process", "id pid parent_pid namespace_pid start_time name cgroup")
Thread = namedtuple("Thread", "id process tid name")
Usage = namedtuple("Usage", """start end paused user system lost_samples other_lost_records
    throttles threads_without_sample""", defaults=[0] * 9)
# A sample or a state record, the time on the result's clock after it, and what it adds to Usage.
Entry = namedtuple("Entry", "item clock usage")

CPU_CLOCK = Event("cpu-clock", "nanoseconds", MS)
THREADING_EVENTS = (CPU_CLOCK, *(Event(name, "nanoseconds", 0)
                                 for name in ("wait-time", "ready-time", "running-time")))

# With call_graph "fp", prof-finalize takes a sample's chain as it is, in any kind of code.
DEFAULT_MANIFEST = {
    "format": "prof-result", "version": 1, "writer": "prof-collect 1.2.0", "state": "complete",
    "analysis": "hotspots", "start_seconds": 1700000000, "start_nanoseconds": 0, "search_dirs": [],
    "host": {"name": "testhost", "kernel": "6.1.0-test", "architecture": "x86_64",
             "cpu_model": "Test CPU", "cpus": 4, "available_cpus": 4},
    "target": {"kind": "launch", "command": ["app"], "subject": ""},
    "sampling": {"sampler": "perf", "call_graph": "fp", "bundle": "tables", "kernel": True,
                 "stack_bytes": 65528, "ring_bytes": 8 << 20, "keep_nanoseconds": 0},
    "end": {"reason": "exit", "has_exit_status": True, "exit_status": 0, "signal": 0},
    "labels": {}, "warnings": []}


class RawResult:
    """`manifest` has the keys that differ from DEFAULT_MANIFEST, as in {"host.name": "node1"}.

    `clock` is the time that samples, markers and losses get unless they are given one. A sample
    moves it to its own end, and a test may move it too.
    """

    def __init__(self, manifest=None, events=(CPU_CLOCK,)):
        self.manifest = dict(manifest or {})
        self.events = list(events)
        self.clock = 0
        self.processes, self.threads, self.modules, self.entries = [], [], [], []
        self.unmapped = Module(NO_MAPPING, "")
        self.runtime_names = RuntimeNames()
        self.has_own_usage = False

    def process(self, name="app", pid=None, parent_pid=1, namespace_pid=None, start_time=0,
                cgroup="/"):
        """Pids count up in hundreds from 100."""
        number = len(self.processes) + 1
        pid = 100 * number if pid is None else pid
        namespace_pid = pid if namespace_pid is None else namespace_pid
        self.processes.append(
            Process(number, pid, parent_pid, namespace_pid, start_time, name, cgroup))
        return self.processes[-1]

    def thread(self, name=None, process=None, tid=None):
        """By default of the first process, with its name. Tids count up from the pid."""
        process = process or (self.processes[0] if self.processes else self.process())
        if tid is None:
            tid = process.pid + sum(thread.process == process for thread in self.threads)
        self.threads.append(
            Thread(len(self.threads) + 1, process, tid, process.name if name is None else name))
        return self.threads[-1]

    def add_module(self, module):
        self.modules.append(module)
        module.id = len(self.modules)
        return module

    def file(self, file, path=None, bundle=False):
        """A compiled file, recorded at `path` or where it is. `bundle` puts it whole in raw/."""
        return self.add_module(CompiledFile(file, path, bundle))

    def image(self, kind, path, data):
        """A module that is bundled from the bytes of an ELF file, as the vDSO is."""
        return self.add_module(
            Module(kind, path, elf.identity(data), segments=elf.segments(data), contents=data))

    def made_up_file(self, path, bundle=True):
        return self.add_module(MadeUpFile(path, bundle))

    def jit(self):
        """The anonymous executable memory of one process."""
        return self.add_module(MadeUpCode(ANONYMOUS, "//anon"))

    def runtime(self, number):
        return Runtime(number, self.runtime_names)

    def kernel_module(self, path, identity=""):
        return self.add_module(MadeUpCode(KERNEL_MODULE, path, identity))

    @functools.cached_property
    def kernel(self):
        return self.add_module(MadeUpCode(KERNEL, "[kernel.kallsyms]_text", "6b" * 20))

    @functools.cached_property
    def app(self):
        """The module of the user frames that are given as plain names. A test may replace it."""
        return self.made_up_file("/opt/test/app")

    def sample(self, stack=(), count=1, *, kernel=(), thread=None, time=None, event=None,
               weight=None, cpu=0, wait=None, stack_copy=None, kernel_truncated=False,
               runtime=None):
        """Adds `count` equal samples, one after another.

        `stack` and `kernel` list frames from the outermost to the sampled one, or are names with
        ";" between them. A frame is an Address, or the name of a function in `app` or `kernel`. A
        caller's return address is written as its Address plus one, so that the profile shows the
        Address itself. A stack counts as complete if it begins with `_start` or the like.

        The defaults are the first thread, the first event and that event's period.
        """
        thread = thread or (self.threads[0] if self.threads else self.thread())
        position = [each.name for each in self.events].index(event) if event else 0
        event = self.events[position]
        weight = event.period if weight is None else weight
        user, kernel = self._chain(stack, "app"), self._chain(kernel, "kernel")
        duration = wait.span if wait else weight if event.unit == "nanoseconds" else MS
        usage = {"system" if kernel else "user": weight} if event.name == CPU_CLOCK.name else {}
        self.clock = self.clock if time is None else time
        for _ in range(count):
            sample = Sample(self.clock, thread.id, cpu, position, weight, user and user[-1],
                            user[:-1], kernel, kernel_truncated, stack_copy, wait, runtime)
            self.clock += duration
            self.entries.append(Entry(sample, self.clock, usage))

    def wait(self, stack, span, call="", *, event="wait-time", kernel=(), thread=None, time=None,
             weight=None, cpu=0, stack_copy=None, runtime=None, **details):
        """Adds one off-CPU sample. It needs THREADING_EVENTS, and `details` are fields of Wait."""
        self.sample(stack, kernel=kernel, thread=thread, time=time, event=event, cpu=cpu,
                    weight=span if weight is None else weight, stack_copy=stack_copy,
                    wait=Wait(span, call, **details), runtime=runtime)

    def marker(self, text, time=None):
        self._marker(time, MARK, text=text)

    def loss(self, samples, time=None):
        self._marker(time, LOSS, samples, lost_samples=samples)

    def pause(self, span):
        """Pauses now, and resumes after `span`."""
        self._marker(None, PAUSE)
        self.clock += span
        self._marker(None, RESUME, paused=span)

    def usage(self, **values):
        """Adds a usage record with these fields of Usage.

        A result that is given none gets one in each chunk, which agrees with what the chunk holds.
        """
        self.has_own_usage = True
        self.record(encoding.USAGE, *Usage(**values))

    def interval(self, start, end, cpu_time, system=0, exits=0, first_sample=0, processes=(),
                 carried=0):
        """`processes` lists (thread, CPU time, system time), optionally with exits and threads."""
        self.record(encoding.INTERVAL, start, end, cpu_time, system, exits, first_sample, carried)
        for thread, *values in processes:
            self.record(encoding.PROCESS_TIME, thread.id, end, *values)

    def thread_times(self, thread, running=0, ready=0, blocked=0, waits=0, preemptions=0):
        self.record(encoding.THREAD_TIMES, thread.id, running, ready, blocked, waits, preemptions)

    def concurrency(self, threads, span):
        self.record(encoding.CONCURRENCY, threads, span)

    def count(self, event, count, sampled_weight, wanted=SECOND, running=SECOND):
        position = [each.name for each in self.events].index(event)
        self.record(encoding.COUNT, position, count, sampled_weight, wanted, running)

    def record(self, record_type, *values, **usage):
        """Adds a state record of any type, from ints, strs and bytes."""
        self.entries.append(Entry(record(record_type, *values), self.clock, usage))

    def write(self, folder, chunks=1, chunks_per_file=None):
        """Makes the folder and gives its path. The chunks share the samples evenly."""
        folder = pathlib.Path(folder)
        (folder / "raw").mkdir(parents=True)
        manifest = copy.deepcopy(DEFAULT_MANIFEST)
        manifest["events"] = [event._asdict() for event in self.events]
        for module in self.modules:
            module.finish(self.manifest.get("host.architecture", manifest["host"]["architecture"]))
            if module.contents:
                (folder / "raw/files").mkdir(exist_ok=True)
                (folder / module.member()).write_bytes(module.contents)
        symbols = b"".join(module.symbol_records() for module in self.modules)
        symbols += self.runtime_names.records()
        if symbols:
            (folder / "raw/symbols").write_bytes(chunk(0, 0, symbols))
        encoded, step = list(self._chunks(chunks)), chunks_per_file or chunks
        for first in range(0, chunks, step):
            (folder / f"raw/trace-{first:010}").write_bytes(b"".join(encoded[first:first + step]))
        manifest["end"].update(first_chunk=0, chunks=chunks, first_sample=0,
                               samples=self._sample_count(), symbol_chunks=int(bool(symbols)))
        if self.manifest.get("state") == "collecting":
            manifest["end"] = {}
        for key, value in self.manifest.items():
            outer, _, inner = key.partition(".")
            manifest[outer] = {**manifest[outer], inner: value} if inner else value
        write_manifest(folder, manifest)
        return folder

    def _chain(self, frames, default_module):
        frames = frames.split(";") if isinstance(frames, str) else frames
        addresses = [getattr(self, default_module)[frame] if isinstance(frame, str) else frame
                     for frame in frames]
        return [address + 1 for address in addresses[:-1]] + addresses[-1:]

    def _marker(self, time, kind, amount=0, text="", **usage):
        self.record(encoding.MARKER, self.clock if time is None else time, kind, amount, text,
                    **usage)

    def _sample_count(self):
        return sum(isinstance(entry.item, Sample) for entry in self.entries)

    def _chunks(self, count):
        groups, seen, total = [[] for _ in range(count)], 0, max(self._sample_count(), 1)
        for entry in self.entries:
            groups[min(seen * count // total, count - 1)].append(entry)
            seen += isinstance(entry.item, Sample)
        definitions = b"".join([
            *(record(encoding.PROCESS, *process) for process in self.processes),
            *(record(encoding.THREAD, each.id, each.process.id, each.tid, each.name)
              for each in self.threads),
            *(module.record() for module in self.modules)])
        start = earlier_samples = 0
        for number, entries in enumerate(groups):
            samples = [entry.item for entry in entries if isinstance(entry.item, Sample)]
            records = [entry.item for entry in entries if not isinstance(entry.item, Sample)]
            end = max(start, self.clock * (number == count - 1), *(e.clock for e in entries))
            if not self.has_own_usage:
                sums = Counter()
                for entry in entries:
                    sums.update(entry.usage)
                records.append(record(encoding.USAGE, *Usage(start, end, **sums)))
            yield chunk(number, earlier_samples, definitions + b"".join(records), samples)
            start, earlier_samples = end, earlier_samples + len(samples)
