"""A JIT compiler in small, for x86-64. It runs the script in its argument with the names below."""
import ctypes
import mmap
import os
import struct
import sys
import time

SLOT = 16
# push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret
LOOP = bytes.fromhex("55 4889e5 48ffcf 75fb 5d c3")
# push %rbp; mov %rsp,%rbp; nops; call *%rsi. The pop and the ret lie in the next slot.
CALLER = bytes.fromhex("55 4889e5" + "90" * 10 + "ffd6 5d c3")
PR_SET_NAME = 15

libc = ctypes.CDLL(None)
memory = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
base = ctypes.addressof(ctypes.c_char.from_buffer(memory))


def map_file(descriptor, flags):
    """From now on, the code is in this file."""
    global memory, base
    os.ftruncate(descriptor, 4096)
    call_mmap = ctypes.CFUNCTYPE(*[ctypes.c_long] * 7)(("mmap", libc))
    address = call_mmap(0, 4096, 7, flags, descriptor, 0)
    memory, base = memoryview((ctypes.c_ubyte * 4096).from_address(address)).cast("B"), address


def write(text):
    with open(f"/tmp/perf-{os.getpid()}.map", "a") as file:
        file.write(text)
    with open("maps", "a") as list_of_maps:
        print(file.name, file=list_of_maps)


def name(slot, text):
    write(f"{base + slot * SLOT:x} {SLOT:x} {text}\n")


def open_dump(folder="."):
    """Begins a jitdump file, and gives its path."""
    global dump, indexes
    indexes = {}
    dump = open(f"{folder}/jit-{os.getpid()}.dump", "w+b", buffering=0)
    dump.write(struct.pack("<6IQQ", 0x4a695444, 1, 40, 62, 0, os.getpid(), time.monotonic_ns(), 0))
    dump.marker = mmap.mmap(dump.fileno(), 40, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)
    return dump.name


def put_record(kind, body):
    dump.write(struct.pack("<IIQ", kind, 16 + len(body), time.monotonic_ns()) + body)


def load(slot, text, line=None):
    """Enters LOOP in the jitdump file. Its loop has that line of toy.c, and its prologue the line
    before."""
    start = base + slot * SLOT
    indexes[slot] = dump.tell()
    if line:
        put_record(2, struct.pack("<3QII6sQII2s", start, 2, start, line - 1, 0, b"toy.c",
                                  start + 4, line, 0, b"\xff"))
    put_record(0, struct.pack("<II4Q", os.getpid(), 0, start, start, len(LOOP), indexes[slot]) +
               text.encode() + b"\0" + LOOP)


def move(slot, to):
    old, new = base + slot * SLOT, base + to * SLOT
    put_record(1, struct.pack("<II5Q", os.getpid(), 0, new, old, new, len(LOOP), indexes[slot]))


def run(slot, truth, caller=None):
    """Runs the slot for long enough to be sampled. Meanwhile the thread is called `truth`,
    which tells what really ran."""
    entry = slot if caller is None else caller
    memory[entry * SLOT:entry * SLOT + len(CALLER)] = CALLER
    memory[slot * SLOT:slot * SLOT + len(LOOP)] = LOOP
    function = ctypes.CFUNCTYPE(None, ctypes.c_long, ctypes.c_long)(base + entry * SLOT)
    libc.prctl(PR_SET_NAME, truth.encode())
    end = time.process_time() + 0.04
    while time.process_time() < end:
        function(3000000, base + slot * SLOT)


def reprotect():
    """The kernel then announces the memory again, as a new mapping."""
    for protection in mmap.PROT_READ, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC:
        libc.mprotect(ctypes.c_long(base), 4096, protection)


def ready():
    """Says so, and waits for a byte on standard input, or for its end."""
    print("ready", flush=True)
    os.read(0, 1)


exec(sys.argv[1])
