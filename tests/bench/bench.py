"""Measures prof beside its peers, and prints a table. Arguments pick rows by their names."""
import os
import pathlib
import platform
import re
import shutil
import sys
import tempfile

import collector
import latency
import runtime_cost
import scaling
import throughput

ROWS = {row.__name__: row for module in (collector, runtime_cost, latency, throughput, scaling)
        for row in module.ROWS}
PEERS = ("perf", "samply", "py-spy", "llvm-symbolizer", "redis-server", "javac", "node",
         "/usr/bin/time")


def main(names):
    if unknown := set(names) - set(ROWS):
        sys.exit(f"there is no row {unknown.pop()}; use some of: {' '.join(ROWS)}")
    if missing := [peer for peer in PEERS if not shutil.which(peer)]:
        sys.exit(f"cannot find {', '.join(missing)}; run make deps bench, with micromamba at hand")
    model = re.search(r"model name\s*: (.*)", pathlib.Path("/proc/cpuinfo").read_text())
    print(f"{len(os.sched_getaffinity(0))} CPUs, {model[1] if model else platform.machine()}, "
          f"Linux {platform.release()}\n")
    print("| what | prof | peer | ratio | goal | holds |\n|---|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="prof-bench-") as folder:
        os.chdir(folder)
        os.environ["HOME"] = folder
        os.environ.pop("DEBUGINFOD_URLS", None)
        for name in names or ROWS:
            ROWS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
