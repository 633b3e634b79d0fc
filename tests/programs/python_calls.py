"""Calls and returns in each way that the interpreter has, between two SIGUSR1."""
import os
import signal


def leaf(value):
    return value


def other_leaf(value, padding=0, more=0):
    return value


def failing():
    raise ValueError


def inner_generator():
    yield leaf(1)
    try:
        yield 2
    finally:
        other_leaf(3)


def outer_generator():
    yield from inner_generator()


async def inner_coroutine():
    return leaf(1)


async def outer_coroutine():
    return await inner_coroutine()


class Box:
    def __init__(self):
        self.item = leaf(1)

    def __getitem__(self, index):
        return other_leaf(index)

    @property
    def content(self):
        return self.item

    def __del__(self):
        pass


def directly():
    leaf(1)
    other_leaf(1)
    try:
        failing()
    except ValueError:
        pass


def from_c():
    max((1,), key=leaf)
    max((1,), key=other_leaf)
    max(inner_generator())
    max((1,), key=leaf)


def with_objects():
    box = Box()
    total = box[0] + box.content
    del box
    return total


def with_generators():
    for _ in outer_generator():
        pass
    closed = outer_generator()
    next(closed)
    next(closed)
    closed.close()
    try:
        outer_coroutine().send(None)
    except StopIteration:
        pass


def each_way():
    directly()
    from_c()
    with_objects()
    with_generators()


def main():
    os.kill(os.getpid(), signal.SIGUSR1)
    each_way()
    os.kill(os.getpid(), signal.SIGUSR1)


for _ in range(int(os.environ["WARM_ROUNDS"])):
    each_way()
main()
