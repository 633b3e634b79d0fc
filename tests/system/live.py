"""A collection that runs beside the test, most often of tests/programs/telltale.c."""
import contextlib
import fcntl
import os
import pathlib
import pty
import select
import signal
import struct
import subprocess
import termios
import time

PATIENCE = 60


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not come about"
        time.sleep(0.02)
    return value


def process_fields(pid):
    """Those of /proc/PID/stat from the state on, or none if the process has ended."""
    try:
        fields = pathlib.Path(f"/proc/{pid}/stat").read_text("latin-1").rsplit(")", 1)[1].split()
    except OSError:
        return []
    return [] if fields[0] == "Z" else fields


def cpu_seconds(pid):
    return sum(map(int, process_fields(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def group_members(group):
    return {int(pid) for pid in os.listdir("/proc")
            if pid.isdigit() and process_fields(pid)[2:3] == [str(group)]}


class Running:
    """A command in a session of its own, all of which is ended when the block is left."""

    def __init__(self, prof, command, **more):
        self.prof = prof
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE,
                   "stderr": subprocess.PIPE}
        self.process = subprocess.Popen(command, bufsize=0, start_new_session=True,
                                        **prof.options(**{**streams, **more}))
        self.pid = self.process.pid
        self.target = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if group_members(self.pid):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.process.__exit__(*exception)

    def line(self, stream="stdout"):
        pipe = getattr(self.process, stream)
        assert select.select([pipe], [], [], PATIENCE)[0]
        return pipe.readline().decode().strip()

    def meet_target(self, stream="stdout"):
        """Reads up to the pid that the telltale prints."""
        while not (line := self.line(stream)).isdigit():
            assert line, self.process.stderr.read()
        self.target = int(line)
        return self

    def error_line(self):
        """Reads past any warnings."""
        while ": error: " not in (line := self.line("stderr")):
            assert line
        return line

    def let_burn(self, seconds):
        goal = cpu_seconds(self.target) + seconds
        wait_for(lambda: cpu_seconds(self.target) >= goal)

    def finish(self, status=0):
        """Lets the telltale end. Gives the rest of the output, and of the messages."""
        (self.prof.folder / "end").touch()
        output, errors = self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == status, errors
        return (output or b"").decode(), (errors or b"").decode()


def start(prof, *arguments, **more):
    return Running(prof, prof.command("collect", *arguments), **more)


def launch(prof, subjects, *options, result="r", catching=False, **more):
    """Collects from the telltale, and returns once that runs."""
    words = [subjects.build("telltale.c"), *(["catch"] if catching else [])]
    return start(prof, "-r", result, *options, "--", *words, **more).meet_target()


def bare_telltale(prof, subjects):
    return Running(prof, [subjects.build("telltale.c")]).meet_target()


def control(prof, word, *more, result="r", **options):
    return prof.collect("--command", word, "-r", result, *more, **options)


def status_of(prof, result="r"):
    lines = control(prof, "status", result=result).stdout.splitlines()
    return dict(line.split(": ", 1) for line in lines)


def await_result(prof, result="r"):
    wait_for(lambda: prof.manifest(result)["state"] != "collecting")


def take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


class Terminal:
    """A pseudo-terminal, to be the controlling one of a Running."""

    def __init__(self):
        self.master, self.slave = pty.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
        self.shown = b""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        os.close(self.master)
        os.close(self.slave)

    def options(self):
        return {"stdin": self.slave, "stderr": self.slave, "env": {"TERM": "xterm"},
                "preexec_fn": take_terminal}

    def type(self, keys):
        os.write(self.master, keys)

    def read(self):
        """All that has been written to it so far."""
        while select.select([self.master], [], [], 0)[0]:
            self.shown += os.read(self.master, 65536)
        return self.shown.decode()
