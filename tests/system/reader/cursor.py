"""The conventions of docs/format.md."""
WORD = 1 << 64


class Damage(Exception):
    pass


def require(condition, what):
    if not condition:
        raise Damage(what)


class Cursor:
    def __init__(self, data):
        self.data, self.at = data, 0

    def has_more(self):
        return self.at < len(self.data)

    def take(self, size):
        require(self.at + size <= len(self.data), "the data ends early")
        self.at += size
        return self.data[self.at - size:self.at]

    def fixed(self, size):
        return int.from_bytes(self.take(size), "little")

    def varint(self):
        value = 0
        for shift in range(0, 70, 7):
            byte = self.fixed(1)
            value |= (byte & 0x7f) << shift
            if byte < 0x80:
                return value
        raise Damage("a varint is too long")

    def zigzag(self, origin):
        value = self.varint()
        return (origin + ((value >> 1) ^ -(value & 1))) % WORD

    def string(self):
        text = self.take(self.data.index(0, self.at) + 1 - self.at)[:-1]
        return text.decode(errors="surrogateescape")

    def sized(self):
        return self.take(self.varint())
