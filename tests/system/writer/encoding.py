"""The bytes of a raw result: numbers, records, samples, chunks and the manifest."""

import dataclasses
import json
import struct
import zlib
from collections import defaultdict, namedtuple

MASK = 2**64 - 1
CHUNK_MARKER = b"\x89PROFCHK"
(PROCESS, THREAD, MODULE, USAGE, MARKER, SYMBOL, ADDRESSES, SAMPLE, THREAD_TIMES, CONCURRENCY,
 COUNT, INTERVAL, PROCESS_TIME, RUNTIME_FUNCTION, RUNTIME_LOCATION) = range(1, 16)
(HAS_PC, HAS_STACK, HAS_USER_CHAIN, HAS_KERNEL_CHAIN, COPY_TRUNCATED, HAS_CPU, HAS_WEIGHT,
 HAS_EVENT, IS_32_BIT, HAS_WAIT, KERNEL_CHAIN_TRUNCATED, HAS_UNREAD_CAUSE, HAS_RUNTIME) = (
    1 << bit for bit in range(13))
HEAP_FRAME, MACHINE_FRAME, FRAME_WITHOUT_RECORD = range(3)
FRAME_HAS_SP, FRAME_IS_APART = 4, 8
CODE_WORD, STACK_WORD = 1, 2

Sample = namedtuple("Sample", """time thread cpu event weight pc user_chain kernel_chain
    kernel_chain_truncated stack wait runtime""")
# `location` is an id. The frames of a RuntimePart are listed from the outermost.
RuntimeFrame = namedtuple("RuntimeFrame", "location kind sp cfa", defaults=(HEAP_FRAME, 0, 0))
RuntimePart = namedtuple("RuntimePart", "runtime frames gap")


@dataclasses.dataclass
class StackCopy:
    """What a sample keeps of `size` bytes from `sp` up, and of the registers.

    `words` is by address and `registers` by DWARF number. A value is an int if it points into the
    stack, and an Address if it points to code. `truncated` says that no more bytes were asked for.
    """
    sp: int
    size: int
    words: dict
    registers: dict = dataclasses.field(default_factory=dict)
    truncated: bool = False
    word_size: int = 8
    unread_cause: int = 0


@dataclasses.dataclass
class Wait:
    """The wait of an off-CPU sample. `code` is (an Address, the argument's distance above it)."""
    span: int
    call: str = ""
    count: int = 1
    use: int = 0
    argument: int = None
    open_on: str = ""
    code: tuple = None
    unseen: bool = False
    through_proc: bool = False
    named_pipe: bool = False


def varint(value):
    assert 0 <= value <= MASK
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes(encoded) + bytes([value])


def zigzag(value, origin):
    difference = (value - origin) & MASK
    return varint((difference << 1 ^ -(difference >> 63)) & MASK)


def fields(*values):
    """Encodes an int as a varint, a str as a string and bytes with their size before them."""
    return b"".join(
        value.encode(errors="surrogateescape") + b"\0" if isinstance(value, str)
        else varint(len(value)) + value if isinstance(value, bytes)
        else varint(value) for value in values)


def record(record_type, *values):
    return fields(record_type, fields(*values))


class SampleEncoder:
    """Encodes the samples of one chunk. It never shares words or chain entries among samples."""

    def __init__(self):
        self.positions = {}
        self.time = 0
        self.last_copies = defaultdict(lambda: (0, 0))

    def reference(self, address):
        key = address.module.id, address.offset
        if key in self.positions:
            return varint(self.positions[key] + 1)
        self.positions[key] = len(self.positions)
        return varint(0)

    def addresses(self):
        """The record that lists every address to which the samples so far refer."""
        last_offsets, offsets = defaultdict(int), []
        for module, offset in self.positions:
            offsets.append(zigzag(offset, last_offsets[module]))
            last_offsets[module] = offset
        modules = [module for module, _ in self.positions]
        return fields(ADDRESSES, fields(len(modules), *modules) + b"".join(offsets))

    def sample(self, sample):
        flags = HAS_CPU | HAS_EVENT | HAS_WEIGHT
        body = fields(sample.thread, sample.cpu, sample.event, sample.weight)
        for flag, part, encode in (
                (HAS_USER_CHAIN, sample.user_chain, self.chain),
                (HAS_STACK, sample.stack, lambda stack: self.stack(stack, sample.thread)),
                (HAS_PC, sample.pc, self.reference),
                (HAS_KERNEL_CHAIN, sample.kernel_chain, self.chain),
                (HAS_WAIT, sample.wait, self.wait),
                (HAS_UNREAD_CAUSE, sample.stack and sample.stack.unread_cause, varint),
                (HAS_RUNTIME, sample.runtime, self.runtime)):
            if part:
                flags |= flag
                body += encode(part)
        flags |= KERNEL_CHAIN_TRUNCATED * sample.kernel_chain_truncated
        if sample.stack:
            flags |= COPY_TRUNCATED * sample.stack.truncated
            flags |= IS_32_BIT * (sample.stack.word_size == 4)
        time, self.time = zigzag(sample.time, self.time), sample.time
        return fields(SAMPLE, time + varint(flags) + body)

    def chain(self, addresses):
        return fields(0, len(addresses)) + b"".join(map(self.reference, addresses))

    def stack(self, stack, thread):
        last_sp, last_size = self.last_copies[thread]
        self.last_copies[thread] = stack.sp, stack.size
        expected_size = last_size if stack.truncated else last_sp + last_size - stack.sp
        parts = [zigzag(stack.sp, last_sp), zigzag(stack.size, expected_size)]
        slot = (stack.sp + stack.size) // stack.word_size
        for address, value in sorted(stack.words.items(), reverse=True):
            skipped, slot = slot - address // stack.word_size - 1, address // stack.word_size
            parts += [varint(skipped << 2 | (STACK_WORD if isinstance(value, int) else CODE_WORD)),
                      self.value(value, address)]
        registers = sorted(stack.registers.items())
        stack_mask = sum(1 << number for number, value in registers if isinstance(value, int))
        code_mask = sum(1 << number for number, _ in registers) - stack_mask
        parts += [fields(0, stack_mask, code_mask),
                  *(self.value(value, stack.sp) for _, value in registers)]
        return b"".join(parts)

    def value(self, value, origin):
        return zigzag(value, origin) if isinstance(value, int) else self.reference(value)

    def wait(self, wait):
        has_argument = wait.argument is not None
        bits = wait.unseen, wait.through_proc, has_argument, bool(wait.code), wait.named_pipe
        body = fields(wait.span, wait.count, sum(bit << n for n, bit in enumerate(bits)), wait.call)
        if has_argument:
            body += fields(wait.use, wait.argument, wait.open_on)
        if wait.code:
            body += self.reference(wait.code[0]) + varint(wait.code[1])
        return body

    def runtime(self, part):
        body, low = fields(part.runtime, part.gap, 0, len(part.frames)), 0
        for location, kind, sp, cfa in part.frames:
            top = cfa if kind else sp
            body += fields(kind | FRAME_HAS_SP * bool(sp) | FRAME_IS_APART, location)
            body += zigzag(top, low) + (varint(cfa - sp) if kind and sp else b"")
            low = sp or cfa or low
        return body


def chunk(number, earlier_samples, state, samples=()):
    """A whole chunk, from the bytes of its state records and a list of Sample."""
    contents = state
    if samples:
        encoder = SampleEncoder()
        encoded = b"".join(map(encoder.sample, samples))
        contents += encoder.addresses() + encoded
    compressor = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    stream = compressor.compress(contents) + compressor.flush()
    header = struct.pack("<8sQQIIIII", CHUNK_MARKER, number, earlier_samples, len(samples),
                         len(state), len(contents), len(stream), zlib.crc32(stream))
    return header + struct.pack("<I", zlib.crc32(header)) + stream


def write_manifest(result, manifest):
    """Writes the manifest of the result in a folder, with the checksum that it needs."""
    keys = {key: value for key, value in manifest.items() if key != "checksum"}
    text = json.dumps(keys, separators=(",", ":"), ensure_ascii=False).encode()[:-1]
    (result / "manifest.json").write_bytes(text + b',"checksum":"%08x"}' % zlib.crc32(text))
