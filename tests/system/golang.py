"""Runs Go's compiler and its pprof."""
import re
import subprocess

from harness import need

# Options of pprof.
EVERYTHING = ("-nodefraction=0", "-nodecount=100000")
SAMPLES = "-sample_index=samples"


class Go:
    """One toolchain. It compiles once for each set of flags. Its cache lies beside its folder."""

    def __init__(self, program, folder):
        self.program = program
        self.folder = folder
        self.built = {}

    def run(self, *arguments, cwd=None, **variables):
        env = {"PATH": "/usr/bin:/bin", "HOME": str(self.folder), "CC": need("gcc"),
               "GOCACHE": str(self.folder.parent / "go-cache"), "GOTOOLCHAIN": "local",
               "GOFLAGS": "-mod=mod -buildvcs=false", "GOPROXY": "off", "CGO_ENABLED": "1"}
        return subprocess.check_output([self.program, *arguments], cwd=cwd, text=True,
                                       env={**env, **variables})

    def release(self):
        return int(re.match(r"go1\.(\d+)", self.run("env", "GOVERSION"))[1])

    def build(self, source, *flags, **variables):
        key = (source, flags, *variables.items())
        if key not in self.built:
            output = self.folder / str(len(self.built)) / "subject"
            folder, target = (source, ".") if source.is_dir() else (source.parent, source.name)
            self.run("build", *flags, "-o", output, target, cwd=folder, **variables)
            self.built[key] = output
        return self.built[key]


def pprof(prof, *arguments):
    """What pprof prints, which must be UTF-8 and come without a complaint."""
    done = subprocess.run([need("go"), "tool", "pprof", *arguments], capture_output=True,
                          **prof.options(env={"CGO_ENABLED": "0"}))  # newer Go compiles it first
    complaints = [line for line in done.stderr.splitlines() if b"as range, not regexp" not in line]
    assert (done.returncode, complaints) == (0, [])
    return done.stdout.decode()
