"""Runs the commands of the manual, and holds its examples of output, its links and its warning
codes against the programs and the tree."""
import re
import shlex

import pytest

from harness import TOP
from known_results import finalized
from manual import Shell, build_examples
from runtime_stacks import Runs, RuntimeResult
from writer import MS, SECOND, THREADING_EVENTS, Event, RawResult

PAGES = [TOP / "README.md", *sorted((TOP / "docs").glob("*.md"))]


def blocks_of(language):
    return {f"{page.stem}-{number}": text for page in PAGES for number, text in enumerate(
        text for kind, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
        if kind == language)}


# The blocks that build and install are test_install.py's and .ci/run's.
BLOCKS = {name: block for name, block in blocks_of("sh").items()
          if not re.search(r"^(sudo )?(make|apt|dpkg|git) ", block, re.MULTILINE)}
BLOCKS |= {page.stem: re.search(r"^\.EX\n(.*)^\.EE", page.read_text(), re.MULTILINE | re.DOTALL)[1]
           .replace("\\-", "-") for page in sorted((TOP / "docs/man").iterdir())}
OUTPUTS = {name: block for name, block in blocks_of("").items()
           if block.startswith(("$ ", "Contention"))}


@pytest.fixture(scope="module")
def examples(shared_prof, subjects):
    return build_examples(shared_prof, subjects)


@pytest.mark.parametrize("name", [
    pytest.param(name, marks=[pytest.mark.slow] * ("perf record" in block))
    for name, block in BLOCKS.items()])
def test_each_command_gives_what_it_is_said_to(request, prof, examples, name):
    with Shell(request, prof, examples) as shell:
        shell.provide_results(BLOCKS[name])
        for line in re.split(r"\n(?! )", BLOCKS[name].strip()):
            shell.run(line)


def known_result():
    """The result `known` of docs/reports.md, but that its stacks begin with _start."""
    raw = RawResult({"host.name": "fast", "labels": {"rack": "fast"}})
    copy, app = raw.made_up_file("/opt/test/libc")["copy"], raw.process("app", pid=10)
    first, second = raw.thread("worker", app), raw.thread("worker", app)
    outer = ["_start", "main", "walk", "walk"]
    raw.sample(outer, 1, thread=first)
    raw.sample([*outer, "walk", "mix"], 4, thread=first)
    raw.sample([*outer, "mix"], 2, thread=second)
    raw.sample([*outer, copy], 2, thread=second)
    raw.sample([copy], 1, thread=raw.thread(process=raw.process("tool", pid=20)))
    raw.clock = 20 * MS
    return raw


def work_result():
    raw = RuntimeResult()
    zlib = raw.made_up_file("/opt/test/libz.so.1.2.13")
    raw.add("_start", Runs([raw.location("Parser.parse")]), count=400)
    raw.sample([zlib["crc32_z"]], 300)
    raw.add("_start", Runs([raw.location("summarize")]), count=200)
    return raw


def faults_result():
    raw = RawResult(events=[Event("page-faults")])
    raw.app = raw.made_up_file("/opt/test/faults")
    raw.sample("_start;touch_many", 300)
    raw.sample("_start;touch_few", 100)
    return raw


def waiter_result():
    raw = RawResult({"analysis": "threading"}, THREADING_EVENTS)
    raw.app = raw.made_up_file("/opt/test/waiter")
    libc = raw.made_up_file("/usr/lib/libc.so.6")
    for caller, function, seconds, call, argument in (
            ("post_entry", "pthread_mutex_lock", 2, "futex", 0x5000),
            ("await_work", "pthread_cond_wait", 8, "futex", 0x6000),
            ("nap", "nanosleep", 1, "clock_nanosleep", None)):
        raw.wait(["_start", caller, libc[function]], seconds * SECOND, call, argument=argument)
    return raw


# For each page: the result that its examples show, and patterns for what that cannot imitate.
NUMBERS_AND_BARS = r"[\d.]+|[█-▏]+"
EXAMPLE_RESULTS = {
    "reports": (known_result, r"(?<=,)(b\.h|0x\w+)|(?<=address\": )[^}]+|(?<=\"warnings\": ).*|"
                              r"(?<=fast) \(.*|(?<=Hz,).*|(?<=complete),.*|(?<=sampled),.*|"
                              r"too-deep|frame-pointer"),
    "README": (work_result, NUMBERS_AND_BARS),
    "events": (faults_result, NUMBERS_AND_BARS),
    "threading": (waiter_result, rf"0x\w+|ledger_lock|work_ready|{NUMBERS_AND_BARS}")}


@pytest.mark.parametrize("name", OUTPUTS)
def test_the_lines_of_an_example_are_printed_in_that_order(prof, name):
    build, ignored = EXAMPLE_RESULTS[name.rpartition("-")[0]]
    finalized(prof, build())
    shown = OUTPUTS[name].splitlines()
    command = shown.pop(0) if shown[0].startswith("$ ") else "prof-report -R waits"
    options = re.search(r"prof-report(?: [^-]\S*)?(.*)", command)[1]
    printed = prof.report("r", *shlex.split(options), "--call-stack-mode=user-only",
                          env={"COLUMNS": str(max(80, 2 + max(map(len, shown))))}).stdout

    def words(line):
        return " ".join(re.sub(ignored, "", line).split())

    rest = map(words, printed.splitlines())
    assert [line for line in shown if words(line) not in rest] == [], printed


def anchors_of(page):
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)}


def test_every_link_leads_somewhere_and_every_page_has_one_in_the_readme():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors_of(target)), (page, file)
        assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text()


def test_every_warning_code_has_a_row_with_a_cure():
    source = "".join(path.read_text() for part in ("collect", "finalize", "report", "format")
                     for path in (TOP / part).rglob("*.c"))
    given = set(re.findall(r'\b(?:warning_(?:add\w*|update)\(\s*[^,"]+|add\(notices, source|'
                           r'note\(damage),\s*"([a-z-]+)"', source))
    tables = re.findall(r"^\| code \| cause \| cure \|\n.*\n((?:\|.*\n)+)",
                        (TOP / "docs/warnings.md").read_text(), re.MULTILINE)
    rows = [line.split("|")[1:4] for line in "".join(tables).splitlines()]
    listed = {code for codes, _, cure in rows if cure.strip()
              for code in re.findall(r"`([a-z-]+)`", codes)}
    assert given and given <= listed
    assert all(f'"{code}"' in source for code in listed)
