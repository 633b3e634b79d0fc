"""record.py TOOL FOLDER: records each installed version of each runtime with record.c's tool."""
import gzip
import pathlib
import re
import subprocess
import sys
import tempfile

TESTS = pathlib.Path(__file__).resolve().parents[1]
sys.path.append(str(TESTS / "system"))

from runtimes import FIRST_NODE, installed, node_version  # noqa: E402

TOOL, FOLDER = (pathlib.Path(word).resolve() for word in sys.argv[1:3])
PROGRAMS = TESTS / "programs"
SAMPLES = 5
REFUSED = 3
# The scripts come through standard input, so that the runtime learns no path of theirs.
PYTHON = "exec(compile(open(0, 'rb').read(), 'recorded.py', 'exec'))"
NODE = "vm.runInThisContext(fs.readFileSync(0, 'utf8'), 'recorded.js')"
PATH = re.compile(rb"/(home|opt|root|srv|tmp|usr|var|work)/")


def record(runtime, source, *arguments):
    with open(PROGRAMS / source) as script, subprocess.Popen(
            [runtime.program(), *arguments], stdin=script, stdout=subprocess.PIPE, env={},
            cwd=scratch) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            print(name := f"{runtime.package}-{runtime.version}.gz", flush=True)
            done = subprocess.run([TOOL, str(process.pid), str(SAMPLES)], stdout=subprocess.PIPE)
        finally:
            process.kill()
    if done.returncode == REFUSED:
        return
    done.check_returncode()
    recording = done.stdout
    assert not PATH.search(recording) and not PATH.search(recording.replace(b"\0", b""))
    (FOLDER / name).write_bytes(gzip.compress(recording, mtime=0))


with tempfile.TemporaryDirectory() as scratch:
    for runtime in installed("python"):
        record(runtime, "recorded.py", "-ISc", PYTHON)
    for runtime in installed("openjdk"):
        subprocess.run([runtime.program("javac"), "-d", scratch, PROGRAMS / "Recorded.java"],
                       check=True)
        record(runtime, "Recorded.java", "-Xbatch", "-XX:+UseG1GC", "Recorded")
    for runtime in installed("nodejs"):
        if node_version(runtime.prefix / "bin/node") >= FIRST_NODE:
            record(runtime, "recorded.js", "-e", NODE)
