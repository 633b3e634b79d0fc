"""Decodes the addresses and the samples of one chunk."""

from collections import defaultdict, namedtuple

from .encoding import require

Sample = namedtuple("Sample", "time thread cpu event weight pc user_chain kernel_chain stack wait "
                              "unread_cause runtime runtime_gap runtime_frames")
RuntimeFrame = namedtuple("RuntimeFrame", "location kind sp cfa")
Stack = namedtuple("Stack", "sp copied_size words registers word_size ended_as_asked")
Wait = namedtuple("Wait", "span count includes_unseen through_proc named_pipe call use argument "
                          "open_on code distance")

PC, STACK, USER_CHAIN, KERNEL_CHAIN, AS_ASKED, CPU, WEIGHT, EVENT, NARROW_WORDS, WAIT = (
    1 << bit for bit in range(10))
UNREAD_CAUSE, RUNTIME = 0x800, 0x1000
FRAME_KIND, FRAME_HAS_SP, FRAME_IS_APART = 3, 4, 8
UNSEEN, THROUGH_PROC, ARGUMENT, CODE, NAMED_PIPE = (1 << bit for bit in range(5))
CODE_WORD, STACK_WORD, OLD_WORDS = 1, 2, 3


def read_addresses(body):
    modules = [body.varint() for _ in range(body.varint())]
    offsets = defaultdict(int)
    addresses = []
    for module in modules:
        offsets[module] = body.zigzag(offsets[module])
        addresses.append((module, offsets[module]))
    return addresses


class ThreadState:
    def __init__(self):
        self.cpu = self.sp = self.copied_size = 0
        self.words, self.runtime_frames = [], []
        self.chains = {USER_CHAIN: [], KERNEL_CHAIN: []}


class SampleDecoder:
    def __init__(self, addresses):
        self.addresses = addresses
        self.meant = self.time = 0
        self.weights = defaultdict(int)
        self.threads = defaultdict(ThreadState)

    def sample(self, body):
        self.time = body.zigzag(self.time)
        flags, thread = body.varint(), body.varint()
        last = self.threads[thread]
        if flags & CPU:
            last.cpu = body.varint()
        event = body.varint() if flags & EVENT else 0
        if flags & WEIGHT:
            self.weights[event] = body.varint()
        user_chain = self.chain(body, last, USER_CHAIN) if flags & USER_CHAIN else []
        stack = self.stack(body, last, flags) if flags & STACK else None
        pc = self.reference(body) if flags & PC else None
        kernel_chain = self.chain(body, last, KERNEL_CHAIN) if flags & KERNEL_CHAIN else []
        wait = self.wait(body) if flags & WAIT else None
        unread_cause = body.varint() if flags & UNREAD_CAUSE else 0
        runtime = self.runtime(body, last) if flags & RUNTIME else (0, 0, [])
        return Sample(self.time, thread, last.cpu, event, self.weights[event], pc, user_chain,
                      kernel_chain, stack, wait, unread_cause, *runtime)

    def reference(self, body):
        number = body.varint()
        require(number <= self.meant, "a reference runs ahead")
        if number == 0:
            number = self.meant = self.meant + 1
        return self.addresses[number - 1]

    def chain(self, body, last, kind):
        shared = body.varint()
        require(shared <= len(last.chains[kind]), "a chain shares more than there was")
        further = [self.reference(body) for _ in range(body.varint())]
        last.chains[kind] = last.chains[kind][:shared] + further
        return last.chains[kind]

    def stack(self, body, last, flags):
        word_size = 4 if flags & NARROW_WORDS else 8
        sp = body.zigzag(last.sp)
        size = body.zigzag(last.copied_size + (0 if flags & AS_ASKED else last.sp - sp))
        words = self.words(body, last.words, (sp + size) // word_size, word_size)
        last.sp, last.copied_size, last.words = sp, size, words
        registers = self.registers(body, sp)
        return Stack(sp, size, dict(words), registers, word_size, bool(flags & AS_ASKED))

    def words(self, body, last_words, slot, word_size):
        words, old = [], 0
        while step := body.varint():
            number, action = divmod(step, 4)
            address = (slot - number - 1) * word_size
            if action == CODE_WORD:
                words.append((address, self.reference(body)))
            elif action == STACK_WORD:
                words.append((address, body.zigzag(address)))
            else:
                old += body.varint() + number
                require(action == OLD_WORDS and number and old <= len(last_words), "a bad step")
                words += last_words[old - number:old]
            slot = words[-1][0] // word_size
        return words

    def registers(self, body, sp):
        stack_mask, code_mask = body.varint(), body.varint()
        mask = stack_mask | code_mask
        return {number: body.zigzag(sp) if stack_mask >> number & 1 else self.reference(body)
                for number in range(mask.bit_length()) if mask >> number & 1}

    def wait(self, body):
        span, count, bits, call = body.varint(), body.varint(), body.varint(), body.string()
        facts = [bool(bits & bit) for bit in (UNSEEN, THROUGH_PROC, NAMED_PIPE)]
        argument = (body.varint(), body.varint(), body.string()) if bits & ARGUMENT else [None] * 3
        code = (self.reference(body), body.varint()) if bits & CODE else [None] * 2
        return Wait(span, count, *facts, call, *argument, *code)

    def runtime(self, body, last):
        runtime, gap, shared, added = (body.varint() for _ in range(4))
        require(shared <= len(last.runtime_frames), "more frames are shared than there were")
        frames = last.runtime_frames[:shared]
        low = next((each.sp or each.cfa for each in reversed(frames) if each.sp or each.cfa), 0)
        for _ in range(added):
            bits, location = body.varint(), body.varint()
            kind = bits & FRAME_KIND
            top = body.zigzag(low) if bits & FRAME_IS_APART else low
            sp = top - (body.varint() if kind else 0) if bits & FRAME_HAS_SP else 0
            frames.append(RuntimeFrame(location, kind, sp, top if kind else 0))
            low = sp or frames[-1].cfa or low
        last.runtime_frames = frames or last.runtime_frames
        return runtime, gap, frames
