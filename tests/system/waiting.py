"""The waits of tests/programs/waiter.c, and what a report has to call them."""
import re

COLUMNS = "--column=object,kind,function,wait_seconds,wait_count,estimated"
KINDS = {"on_member": ("mutex", r"state\+0x40"), "on_rwlock": ("read-write lock", r"state\+0x80"),
         "on_condition": ("condition variable", "work_ready"),
         "on_semaphore": ("semaphore", "tickets"), "on_sleep": ("sleep", "None"),
         "on_join": ("join", "0x[0-9a-f]+"), "on_pipe": ("pipe", r"pipe:\[\d+\]"),
         "on_socket": ("socket", r"socket:\[\d+\]"), "on_poll": ("poll", "None"),
         "on_file": ("file", "/.*/lockfile")}


def waits(prof, *arguments):
    return prof.json("-R", "waits", COLUMNS, *arguments)["rows"]


def longest_wait(prof, thread, *filters):
    return waits(prof, f"--filter=thread={thread}", *filters, "-S", "wait_seconds")[0]


def check_kinds(prof, *only):
    for thread in only or KINDS:
        kind, pattern = KINDS[thread]
        row = longest_wait(prof, thread)
        assert row["kind"] == kind and re.fullmatch(pattern, str(row["object"])), (thread, row)
