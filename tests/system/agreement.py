"""Holds what the second reader finds in a result against prof-report, and its two halves against
each other."""
import collections

import pytest

from harness import SAMPLED
from symbolizing import STATUSES
from reader import Profile, Result, Trace

SPANS = "wait-time", "ready-time", "running-time"
THREAD_TIMES = {"running_seconds": "time_running", "ready_seconds": "time_waiting_for_cpu",
                "blocked_seconds": "time_blocked"}
ALL_FRAMES = "--call-stack-mode=all"
RUNTIME_MODULE = 8


def amount(row, event, part="self"):
    """In nanoseconds or as a count."""
    return row[f"{part}_count"] if event.unit else row[f"{part}_seconds"] * 1e9


def near(value):
    """Reports give microseconds."""
    return pytest.approx(value, abs=501)


def is_runtime(profile, place):
    return profile.modules[profile.functions[place.function].module].kind == RUNTIME_MODULE


def check_samples(prof, path, trace, profile, number):
    """From the trace alone."""
    event = profile.events[number]
    ours = [sample for sample in trace.samples if sample.event == number]
    rows = prof.json("-R", "samples", "--event", event.name, ALL_FRAMES, SAMPLED,
                     "--runtime-frames=off", result=path)["rows"]
    assert len(rows) == len(ours) == event.samples
    sampled = sum(sample.weight for sample in ours)
    for sample, row in zip(ours, rows):
        thread = trace.threads[sample.thread]
        process = trace.processes[thread.process_id]
        assert (round(row["time_seconds"] * 1e9), row["tid"], row["pid"], row["cpu"]) == (
            sample.time, thread.tid, process.pid, sample.cpu)
        assert (row["thread"], row["process"]) == (thread.name, process.name)
        if sample.wait and sample.kernel_chain:
            address = int(row["address"], 16)
            assert {address, address + 1} & {*map(trace.linked_address, sample.kernel_chain)}
        elif code := (sample.kernel_chain or [sample.pc])[-1]:
            assert int(row["address"] or "0", 16) == trace.linked_address(code)
        weight = sample.weight * event.total / sampled if event.counted else sample.weight
        assert amount(row, event) == pytest.approx(weight, abs=1.01)


def check_hotspots(prof, path, profile, number):
    """From the profile's samples and stacks, where the report takes its totals."""
    event = profile.events[number]
    own, whole = collections.Counter(), collections.Counter()
    for sample in profile.samples:
        if sample.event == number:
            functions = [profile.functions[place.function]
                         for place in profile.frames(sample.stack)]
            own[functions[0].name] += sample.weight
            whole.update(dict.fromkeys(set(functions), sample.weight))
    for span in profile.unsampled_spans if event.name == "cpu-clock" else ():
        function = profile.functions[profile.unsampled[span.row].function]
        own[function.name] += span.weight
        whole[function] += span.weight
    rows = prof.json("--event", event.name, ALL_FRAMES, result=path)["rows"]
    for name in own:
        alike = [amount(row, event) for row in rows if row["function"] == name]
        assert sum(alike) == pytest.approx(own[name], abs=501 * len(alike))
    theirs = {row["function"]: amount(row, event, "total") for row in rows}
    names = collections.Counter(function.name for function in whole)
    assert theirs.keys() == names.keys()
    assert all(theirs[function.name] == near(weight) for function, weight in whole.items()
               if names[function.name] == 1)


def check_stacks(prof, path, profile):
    ours = collections.Counter()
    for sample in profile.samples:
        names = [profile.functions[place.function].name for place in profile.frames(sample.stack)]
        names += ["[incomplete]"] * bool(profile.stacks[sample.stack].ending)
        names.append(profile.processes[profile.threads[sample.thread].process].name)
        ours[";".join(reversed(names))] += not sample.event
    assert {";".join(frames): count for frames, count in prof.stacks(result=path)} == +ours


def check_callers(trace, profile):
    """Each caller in a complete stack is a return address that the sample has."""
    for sample, stored in zip(trace.samples, profile.samples, strict=True):
        if not sample.stack or profile.stacks[stored.stack].ending:
            continue
        kept = [*sample.stack.words.values(), *sample.stack.registers.values(), sample.pc,
                *sample.user_chain, *sample.kernel_chain]
        addresses = {trace.linked_address(code) for code in kept if isinstance(code, tuple)}
        assert all({place.address, place.address + 1} & addresses
                   for place in profile.frames(stored.stack) if not is_runtime(profile, place))


def check_times(prof, path, trace, profile):
    summary = prof.summary(path)
    for key, field in ("user_seconds", "user_cpu_time"), ("system_seconds", "system_cpu_time"):
        assert summary[key] * 1e9 == near(sum(getattr(usage, field) for usage in trace.usage))
    if trace.intervals:
        assert sum(each.cpu_time for each in trace.intervals) == sum(
            usage.user_cpu_time + usage.system_cpu_time for usage in trace.usage)
    assert [marker[:4] for marker in profile.markers] == sorted(trace.markers)
    if not any(event.name in SPANS for event in profile.events):
        return
    for key, field in THREAD_TIMES.items():
        assert summary[key] * 1e9 == near(
            sum(getattr(times, field) for times in trace.thread_times))
    levels = collections.Counter()
    for level in trace.concurrency:
        levels[level.threads] += level.time
    assert +levels == {level.threads: level.time for level in profile.concurrency if level.time}
    waits = collections.Counter()
    for sample, stored in zip(trace.samples, profile.samples):
        assert (stored.wait_span, stored.wait_count) == (
            (sample.wait.span, sample.wait.count) if sample.wait else (0, 0))
        if wait := profile.stacks[stored.stack].wait:
            waits[profile.waits[wait].object or None] += sample.wait.count
    for row in prof.json("-R", "waits", result=path)["rows"]:
        waits[row["object"]] -= row["wait_count"]
    assert waits and not any(waits.values())


def check_agreement(prof, path):
    """Gives the trace and the profile."""
    result = Result(prof.folder / path)
    trace, profile = Trace(result), Profile(result.members["final/profile"])
    assert trace.samples and not trace.unknown_types
    for number, event in enumerate(profile.events):
        assert event.name == result.manifest["events"][number]["name"]
        check_samples(prof, path, trace, profile, number)
        if event.name not in SPANS or not result.manifest["sampling"]["kernel"]:
            check_hotspots(prof, path, profile, number)
    assert ({(row["module"], row["identity"] or "", row["status"])
             for row in prof.json("-R", "modules", SAMPLED, result=path)["rows"]} <=
            {(row.name, row.identity, STATUSES[row.status]) for row in profile.modules})
    check_stacks(prof, path, profile)
    check_callers(trace, profile)
    check_times(prof, path, trace, profile)
    return trace, profile
