"""The programs on a machine that denies some system calls."""
import errno

from harness import Prof


class LockedProf(Prof):
    """Runs the programs of `prof` under a seccomp filter; each keyword gives a call its errno."""

    def __init__(self, prof, subjects, perf_event_open=errno.EPERM, **more):
        vars(self).update(vars(prof))
        rules = {"perf_event_open": perf_event_open, **more}
        self.launcher = [subjects.build("deny.c"),
                         *(f"{call}={number}" for call, number in rules.items() if number), "--"]

    def command(self, program, *arguments):
        return [*self.launcher, *super().command(program, *arguments)]
