"""The samples of one chunk. A code address is (module id, offset), and a stack address a number."""
import collections
import types

from .cursor import WORD, require

PC, STACK, USER_CHAIN, KERNEL_CHAIN, WINDOW_FULL, CPU, WEIGHT, EVENT, NARROW, WAIT = (
    1 << bit for bit in range(10))


def new_thread():
    return types.SimpleNamespace(cpu=0, user_chain=[], kernel_chain=[], sp=0, copied=0, words=[])


class SampleDecoder:
    def __init__(self, body):
        modules = [body.varint() for _ in range(body.varint())]
        last = collections.defaultdict(int)
        self.addresses = []
        for module in modules:
            last[module] = body.zigzag(last[module])
            self.addresses.append((module, last[module]))
        self.used = self.time = 0
        self.weights = collections.defaultdict(int)
        self.threads = collections.defaultdict(new_thread)

    def reference(self, body):
        number = body.varint()
        self.used += not number
        return self.addresses[(number or self.used) - 1]

    def chain(self, body, last):
        last[body.varint():] = []
        last += [self.reference(body) for _ in range(body.varint())]
        return list(last)

    def words(self, body, thread, size):
        words, old = [], 0
        slot = (thread.sp + thread.copied) // size
        while step := body.varint():
            kind, amount = step & 3, step >> 2
            if kind == 3:
                old += body.varint() + amount
                words += thread.words[old - amount:old]
            else:
                address = (slot - amount - 1) * size
                words.append((address, self.reference(body) if kind == 1 else body.zigzag(address)))
            slot = words[-1][0] // size
        thread.words = words
        return dict(words)

    def stack(self, body, thread, flags):
        sp = body.zigzag(thread.sp)
        thread.copied = body.zigzag(thread.copied if flags & WINDOW_FULL
                                    else (thread.sp + thread.copied - sp) % WORD)
        thread.sp = sp
        words = self.words(body, thread, 4 if flags & NARROW else 8)
        stack_mask, code_mask = body.varint(), body.varint()
        registers = {number: self.reference(body) if code_mask >> number & 1 else body.zigzag(sp)
                     for number in range(32) if (stack_mask | code_mask) >> number & 1}
        return types.SimpleNamespace(sp=sp, copied=thread.copied, words=words, registers=registers)

    def wait(self, body):
        wait = types.SimpleNamespace(span=body.varint(), count=body.varint(), bits=body.varint(),
                                     call=body.string())
        if wait.bits & 0x04:
            wait.use, wait.argument, wait.open_on = body.varint(), body.varint(), body.string()
        if wait.bits & 0x08:
            wait.code, wait.distance = self.reference(body), body.varint()
        return wait

    def read(self, body):
        self.time = body.zigzag(self.time)
        flags = body.varint()
        sample = types.SimpleNamespace(time=self.time, thread=body.varint())
        thread = self.threads[sample.thread]
        sample.cpu = thread.cpu = body.varint() if flags & CPU else thread.cpu
        sample.event = body.varint() if flags & EVENT else 0
        if flags & WEIGHT:
            self.weights[sample.event] = body.varint()
        sample.weight = self.weights[sample.event]
        sample.user_chain = self.chain(body, thread.user_chain) if flags & USER_CHAIN else []
        sample.stack = self.stack(body, thread, flags) if flags & STACK else None
        sample.pc = self.reference(body) if flags & PC else None
        sample.kernel_chain = self.chain(body, thread.kernel_chain) if flags & KERNEL_CHAIN else []
        sample.wait = self.wait(body) if flags & WAIT else None
        require(flags >= 2 * WAIT or not body.has_more(), "a sample is longer than its parts")
        return sample
