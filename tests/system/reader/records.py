"""Splits a chunk's contents into records, and decodes those of its state."""

from collections import namedtuple

from .encoding import Cursor, describe

Segment = namedtuple("Segment", "offset file_size address memory_size flags")


def read_records(data):
    """Yields each record's type and a cursor on its body."""
    cursor = Cursor(data)
    while cursor.remaining():
        yield cursor.varint(), Cursor(cursor.bytes())


def read_segments(body):
    cursor = Cursor(body.bytes())
    segments = []
    while cursor.remaining():
        segments.append(Segment(*(cursor.varint() for _ in Segment._fields)))
    return tuple(segments)


def read_steps(body):
    cursor = Cursor(body.bytes())
    offsets = [0]
    while cursor.remaining():
        offsets.append(offsets[-1] + cursor.varint())
    return tuple(offsets[1:])


FIELD_READERS = {"": Cursor.varint, "string": Cursor.string, "bytes": Cursor.bytes,
                 "segments": read_segments,
                 "steps": read_steps}


def record(name, description):
    """Makes the decoder of a record. A lone zero byte reads as any missing field's value."""
    shape, forms = describe(name, description)
    return lambda body: shape._make(
        FIELD_READERS[form](body if body.remaining() else Cursor(b"\0")) for form in forms)


STATE_RECORDS = {
    1: record("Process", "id pid parent_pid namespace_pid start_time name:string cgroup:string"),
    2: record("Thread", "id process_id tid name:string"),
    3: record("Module", "id kind path:string identity:string problem:string segments:segments "
                        "bundled_member:string bundled_size bundled_crc image_start"),
    4: record("Usage", "start_time end_time time_paused user_cpu_time system_cpu_time lost_samples "
                       "other_lost_records throttles threads_without_sample"),
    5: record("Marker", "time kind amount text:string"),
    6: record("Symbol", "module_id start_offset size time name:string code_start "
                        "function_file:string function_line source_file:string line row:bytes"),
    9: record("ThreadTimes", "thread_id time_running time_waiting_for_cpu time_blocked waits "
                             "preemptions"),
    10: record("Concurrency", "threads time"),
    11: record("Count", "event count sampled_weight wanted_time running_time"),
    12: record("Interval", "start_time end_time cpu_time system_time exits first_sample carried"),
    13: record("ProcessTime", "thread_id time cpu_time system_time exits threads"),
    14: record("RuntimeFunction", "id runtime name:string full_name:string source_file:string "
                                  "line"),
    15: record("RuntimeLocation", "id function line inlined_into"),
    16: record("ReturnAddresses", "module_id offsets:steps"),
}
