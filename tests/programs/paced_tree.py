"""For each line of input, builds and sums trees for a fixed amount of work, and prints the seconds
that this took on the wall clock. PacedTree.java and paced_tree.js do the same."""
import sys
import time

DEPTH = 14
ROUNDS = 12


def build(depth):
    return (build(depth - 1), build(depth - 1)) if depth else None


def count(tree):
    return 1 + count(tree[0]) + count(tree[1]) if tree else 1


for _ in sys.stdin:
    began = time.perf_counter()
    total = sum(count(build(DEPTH)) for _ in range(ROUNDS))
    print(time.perf_counter() - began if total else 0, flush=True)
