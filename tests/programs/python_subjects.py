"""python_subjects.py SUBJECT: prints "ready", and then repeats that function until it is killed."""
import ctypes
import functools
import itertools
import os
import random
import sys
import threading
import time
import zlib

LIBC = ctypes.CDLL(None)
BLOCK = bytes(range(256)) * 64
# CPU seconds for one turn of each part of a subject.
TURN = 0.01


def spin(count):
    total = 0
    for number in range(count):  # the loop
        total += number * number  # the sum
    return total


def burn(seconds=TURN):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        spin(2000)


# ---- A split of 70 to 30, in turns of random length

class Parser:
    def parse(self, count):
        return spin(7 * count)  # the heavy call


def emit(count):
    return spin(3 * count)  # the light call


def split():
    count = random.randrange(200, 600)
    Parser().parse(count)
    emit(count)


# ---- Two functions that alternate every few microseconds

def with_zlib():
    return zlib.adler32(BLOCK) + zlib.crc32(BLOCK[:4096])


def without_zlib():
    return spin(100)


def alternate():
    with_zlib()
    without_zlib()


# ---- Each way in which a function can come to run

def generator():
    burn()
    yield


def delegating():
    yield from generator()


async def inner_task():
    await __import__("asyncio").sleep(0)
    burn()


async def outer_task():
    await inner_task()


def in_thread():
    burn()


def sort_key(_):
    burn()


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(left, right):
    burn()
    return 0


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
def in_native_thread(_):
    burn()


def compress_without_gil():
    end = time.thread_time() + TURN
    while time.thread_time() < end:
        zlib.compress(BLOCK * 8)


def ways():
    list(delegating())
    __import__("asyncio").run(outer_task())
    for target in in_thread, compress_without_gil:
        thread = threading.Thread(target=target)
        thread.start()
        thread.join()
    sorted([1], key=sort_key)
    LIBC.qsort(ctypes.create_string_buffer(2), 2, 1, compare)
    native = ctypes.c_ulong()
    LIBC.pthread_create(ctypes.byref(native), None, in_native_thread, None)
    LIBC.pthread_join(native, None)


# ---- Names

def logged(function):
    @functools.wraps(function)
    def wrapper(self):
        return function(self)
    return wrapper


class Base:
    def __init__(self):
        burn()

    def inherited(self):
        burn()


class Shape(Base):
    def __init__(self):
        super().__init__()

    def with_closure(self):
        burn()
        return lambda: self

    @classmethod
    def of_class(cls):
        burn()

    @staticmethod
    def static():
        burn()

    @property
    def area(self):
        burn()

    @logged
    def decorated(self):
        burn()

    def größe(self):
        burn()


def 测量():
    burn()


def 𐐀stral():
    burn()


def names():
    shape = Shape()
    for method in (shape.inherited, shape.with_closure, shape.of_class, shape.static,
                   shape.decorated, shape.größe, 测量, 𐐀stral):
        method()
    return shape.area


# ---- Code that is freed, and whose address goes to other code

def run_generated(name, number):
    """Both names have one length, so that each object takes the place of its predecessor."""
    space = {"burn": burn}
    source = f"def {name}_{number % 10}():\n    burn(0.002)\n"
    exec(compile(source, "generated.py", "exec"), space)
    space.popitem()[1]()
    space.clear()


def calls_odd(number):
    run_generated("odd_", number)


def calls_even(number):
    run_generated("even", number)


def reused(numbers=itertools.count()):
    calls_odd(next(numbers))
    calls_even(next(numbers))


# ---- Other processes and interpreters

def in_worker():
    burn()


def forking():
    """A thread other than the main one forks, and the child starts one more."""
    def fork():
        if not (child := os.fork()):
            in_worker()
            thread = threading.Thread(target=in_thread)
            thread.start()
            thread.join()
            os._exit(0)
        os.waitpid(child, 0)
    thread = threading.Thread(target=fork)
    thread.start()
    thread.join()
    burn()


@functools.cache
def subinterpreter():
    module = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    return functools.partial(module.run_string, module.create())


def nested():
    subinterpreter()("def in_subinterpreter():\n    for _ in range(200000): pass\n"
                     "in_subinterpreter()")
    burn()


# ---- Others

def descend(depth):
    return descend(depth - 1) if depth else burn()


def deep():
    descend(500)


def hold(text_of_a_parameter):
    """text_of_a_docstring"""
    burn()
    return text_of_a_parameter + "text_of_a_constant"  # text_of_a_comment


def secret():
    hold(os.environ["SECRET"])


def sleeping():
    burn()
    time.sleep(0.03)


if __name__ == "__main__":
    subject = globals()[sys.argv[1]]
    subject()
    print("ready", flush=True)
    while True:
        subject()
