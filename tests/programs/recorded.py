"""What tests/fuzz/recordings/ holds of Python. tests/fuzz/replay.c knows its lines."""


def hot(rounds):
    total = 1
    for i in range(rounds):
        total = (total * 31 + i) % 1000003
    return total


def généré():
    yield hot(500000)


class Mill:
    def middle(self, _):
        return sum(généré())


def outer():
    while True:
        sorted([0], key=Mill().middle)


print("ready", flush=True)
outer()
