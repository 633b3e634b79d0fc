"""Reports on the functions of runtimes. The results are built."""
import os
import platform
import time

import pytest

from golang import SAMPLES, pprof
from runtime_stacks import Machine, Runs, RuntimeResult, folded
from writer import MS, THREADING_EVENTS
from writer.runtimes import JAVA, JS, PYTHON

STDLIB = "/usr/lib/python3.11/"
PACKAGES = "/srv/venv/lib/python3.11/site-packages/"
TOOL = """import sys

@cached
def work(items,
):
    total = 0

    for item in items:
        total += item
    return total

def other():
    pass
"""
HOT = """package app;
class Hot {
    static int spin(int n)
    {
        int sum = 0;
        while (n-- > 0) {
            sum += n;
        }
        return sum;
    }
}
"""


def add_functions(prof, name, functions, runtime=PYTHON):
    """Each function is (name, file, the line of its definition, samples), and may have a column."""
    raw = RuntimeResult(runtime, {"host.name": name})
    for function, file, line, count, *column in functions:
        full_name = f"{function} {file}:{line}:{column[0]}" if column else ""
        location = raw.location(function, file, line + 1, line, full_name)
        raw.add("_start", Runs([location]), count=count)
    raw.finalized(prof, name=name)


def table(prof, columns, *arguments, result="r"):
    """The rows that have time of their own, sorted. Times are in milliseconds."""
    rows = prof.json("--column", columns, *arguments, result=result)["rows"]
    return sorted((tuple(round(value * 1000) if key.endswith("_seconds") else value
                         for key, value in row.items()) for row in rows
                   if row.get("self_seconds", 1) or row.get("baseline_seconds")), key=str)


def compared(prof, old, new, runtime=PYTHON):
    add_functions(prof, "old", old, runtime)
    add_functions(prof, "new", new, runtime)
    return table(prof, "function,baseline_seconds,self_seconds", "--baseline", "old", result="new")


def test_namesakes_are_rows_of_their_own_and_text_shows_their_files(prof):
    add_functions(prof, "r", [("main", "/app/a.py", 1, 4), ("main", "/app/b.py", 1, 3),
                              ("<lambda>", "/app/a.py", 5, 2), ("<lambda>", "/app/a.py", 9, 1)])
    assert table(prof, "function,module,source_file,start_address,self_seconds") == [
        ("<lambda>", "[python]", "/app/a.py", None, 1),
        ("<lambda>", "[python]", "/app/a.py", None, 2),
        ("main", "[python]", "/app/a.py", None, 4), ("main", "[python]", "/app/b.py", None, 3)]
    assert table(prof, "source_file,line,self_seconds", "--group-by", "source-line") == [
        ("/app/a.py", 10, 1), ("/app/a.py", 2, 4), ("/app/a.py", 6, 2), ("/app/b.py", 2, 3)]
    assert table(prof, "function,self_seconds", "--filter", "source-file=b.py") == [("main", 3)]
    assert table(prof, "address,module,self_seconds", "--group-by", "address") == [
        (None, "[python]", 10)]
    for report in "hotspots", "top-down", "callstacks", "gprof-cc":
        assert "/app/b.py" in prof.report("r", "-R", report, env={"COLUMNS": "100"}).stdout
    assert "source_file" not in prof.rows("-R", "top-down")[0]


def test_a_comparison_pairs_files_across_deployments(prof):
    def deployed(root, scale):
        return [("main", f"{root}/main.py", 1, scale),
                ("main", f"{root}/tools/main.py", 1, 2 * scale),
                ("<module>", f"{root}/a/__init__.py", 1, 3 * scale)]

    assert compared(prof, [*deployed("/srv/v1", 1), ("<module>", "/srv/v1/b/__init__.py", 1, 4),
                           ("get", PACKAGES + "redis/client.py", 7, 5),
                           ("loads", STDLIB + "json/decoder.py", 9, 6)],
                    [("<module>", "/home/ci/c/__init__.py", 1, 40), *deployed("/home/ci", 10),
                     ("get", PACKAGES + "httpx/client.py", 7, 50),
                     ("loads", "/opt/lib/python3.13/json/decoder.py", 12, 60)]) == [
        ("<module>", 0, 40), ("<module>", 3, 30), ("<module>", 4, 0), ("get", 0, 50), ("get", 5, 0),
        ("loads", 6, 60), ("main", 1, 10), ("main", 2, 20)]
    assert table(prof, "baseline_seconds,self_seconds", "--baseline", "old", "--group-by",
                 "source-file", "--filter", "function=main", result="new") == [(1, 10), (2, 20)]


def test_a_comparison_follows_nameless_functions_when_lines_move(prof):
    def version(shift, scale):
        return [("(anonymous)", "/app/a.js", 2, scale, 5), ("parse", "/app/a.js", 10 + shift, 2, 1),
                ("(anonymous)", "/app/a.js", 12 + shift, 3 * scale, 9),
                ("(anonymous)", "/app/a.js", 20 + shift, 4 * scale, 9),
                ("(anonymous)", "/app/a.js", 20 + shift, 5 * scale, 30)]

    assert compared(prof, version(0, 1), version(8, 10), JS) == [
        *(("(anonymous)", count, 10 * count) for count in (1, 3, 4, 5)), ("parse", 2, 2)]
    assert table(prof, "self_seconds", "old", result="new") == [(11,), (33,), (4,), (44,), (55,)]


def test_a_comparison_keeps_apart_the_nameless_functions_of_an_unchanged_file(prof):
    main = "main", "/app/a.py", 30, 1
    assert compared(prof, [main, ("<lambda>", "/app/a.py", 5, 2)],
                    [main, ("<lambda>", "/app/a.py", 9, 3)]) == [
        ("<lambda>", 0, 3), ("<lambda>", 2, 0), ("main", 1, 1)]


def test_merging_goes_by_the_path(prof):
    add_functions(prof, "r", [("main", "/a/main.py", 1, 1), ("main", "/b/main.py", 1, 2)])
    add_functions(prof, "s", [("main", "/c/main.py", 1, 4), ("main", "/b/main.py", 3, 8)])
    assert table(prof, "source_file,self_seconds", "s") == [
        ("/a/main.py", 1), ("/b/main.py", 10), ("/c/main.py", 4)]


@pytest.mark.parametrize("parse, status", [(1000, 0), (1500, 3)])
def test_the_gate_judges_a_function(prof, parse, status):
    for name, counts in ("old", (1000, 500)), ("new", (parse, 900)):
        add_functions(prof, name, [("parse", f"/{name}/a.py", 1, counts[0]),
                                   ("render", f"/{name}/a.py", 9, counts[1])])
    prof.report("old", "--vs", "new", "--fail-above", 5, "--filter", "stack=parse", status=status)


def test_user_only_charges_the_runtime_and_its_libraries_to_the_program(prof):
    raw = RuntimeResult()
    raw.app.path = "/opt/conda/bin/python3.13"
    frames = [raw.location("serve", PACKAGES + "flask/app.py"), raw.location("view", "/app/a.py"),
              raw.location("dumps", STDLIB + "json/__init__.py")]
    raw.add("_start", Runs(frames), "long_to_string", count=2)
    raw.add("_start", Runs(frames[:2]), raw.made_up_file(PACKAGES + "numpy/core.so")["dot"])
    raw.finalized(prof)
    assert folded(prof, "--call-stack-mode", "user-only") == {"view": 3}
    assert folded(prof, "--call-stack-mode", "user-plus-one") == {"view dumps": 2, "view dot": 1}


def add_wait(raw, frames, milliseconds, call="futex"):
    libc = raw.made_up_file("/lib/libc.so.6")
    raw.wait(span=milliseconds * MS, call=call, argument=0x1000 * milliseconds,
             **raw.lay_out(["_start", *frames, libc["pthread_cond_timedwait"]]))


def waits(prof):
    return table(prof, "wait_seconds,kind,function", "-R", "waits")


def test_the_waits_of_python_are_the_programs(prof):
    raw = RuntimeResult(PYTHON, {"analysis": "threading"}, THREADING_EVENTS)
    raw.app.path = "/usr/bin/python3.11"
    main, join, wait = (raw.location(*each) for each in (
        ("main", "/app/a.py"), ("Thread.join", STDLIB + "threading.py"), ("wait", "/app/a.py")))
    add_wait(raw, [Runs([main, join]), "PyThread_acquire_lock_timed"], 1)
    add_wait(raw, [Runs([main, wait, join]), "PyEval_RestoreThread"], 2)
    add_wait(raw, [Runs([main, raw.location("sem_wait", "/app/a.py")])], 3, call="")
    add_wait(raw, [Runs([raw.location("Worker.run", PACKAGES + "gunicorn/sync.py"), join])], 4)
    raw.finalized(prof)
    assert waits(prof) == [(1, "join", "main"), (2, "mutex", "wait"),
                           (3, "condition variable", "sem_wait"), (4, "join", "Worker.run")]


def test_the_waits_of_java_are_the_programs(prof):
    raw = RuntimeResult(JAVA, {"analysis": "threading"}, THREADING_EVENTS)
    raw.app.path = "/opt/jdk/lib/server/libjvm.so"
    main = Machine(raw.location("app.Hot.main", "app/Hot.java"))
    sleep, join, wait = (Machine(raw.location(f"java.lang.{name}", "java/lang/Thread.java"))
                         for name in ("Thread.sleep", "Thread.join", "Object.wait"))
    add_wait(raw, [main, sleep, "JVM_Sleep"], 1)
    add_wait(raw, [main, join, wait, "ObjectMonitor::wait"], 2)
    add_wait(raw, [main, "ObjectMonitor::enter"], 3)
    raw.finalized(prof)
    assert waits(prof) == [(1, "sleep", "app.Hot.main"), (2, "join", "app.Hot.main"),
                           (3, "mutex", "app.Hot.main")]
    assert {row["object"] for row in prof.json("-R", "waits")["rows"]} == {None}


def add_tool(prof, path, *options, host="elsewhere"):
    (prof.folder / "src").mkdir()
    (prof.folder / "src/tool.py").write_text(TOOL)
    raw = RuntimeResult(manifest={"host.name": host, "start_seconds": int(time.time()) + 100})
    raw.add("_start", Runs([raw.location("work", str(path), 9, 3)]), count=3)
    raw.finalized(prof, *options)


def source(prof, *options):
    """(line, text, milliseconds) of each row, and the codes of the warnings about the text."""
    report = prof.json("-R", "source", *options)
    rows = report["rows"]
    return ([(row["line"], row["text"], round(row["self_seconds"] * 1000)) for row in rows],
            [each["code"] for each in report["warnings"] if each["code"].endswith("-source")])


WORK = [(line, text, 3 * (line == 9)) for line, text in enumerate(TOOL.splitlines(), 1)][2:10]
NO_TEXT = [(9, None, 3)], ["no-source"]


def test_source_is_found_in_a_folder_and_does_not_enter_the_result(prof):
    add_tool(prof, "/srv/app/tool.py")
    assert source(prof) == NO_TEXT
    assert source(prof, "--source-search-dir", "src") == (WORK, [])
    prof.finalize("r", "--source-search-dir", "src")
    assert source(prof) == (WORK, [])
    assert b"total += item" not in (prof.folder / "r/final/profile").read_bytes()
    prof.finalize("r", "--source-search-dir", "src", "--bundle", "sources")
    (prof.folder / "src/tool.py").unlink()
    assert source(prof) == (WORK, [])


def test_a_caller_has_its_source_however_many_native_functions_are_hotter(prof):
    (prof.folder / "tool.py").write_text(TOOL)
    raw = RuntimeResult()
    for native in "abc":
        raw.add("_start", Runs([raw.location("work", "/app/tool.py", 9, 3)]), native)
    raw.finalized(prof, "--annotate", 1)
    assert source(prof, "--function", "work", "--source-search-dir", ".") == (
        [(line, text, 0) for line, text, _ in WORK], [])


def test_source_is_read_at_its_path_only_by_a_report_on_the_same_machine(prof):
    path = prof.folder / "src/tool.py"
    add_tool(prof, path, "--bundle", "sources", host=platform.node())
    assert b"total += item" not in (prof.folder / "r/final/profile").read_bytes()
    assert source(prof) == (WORK, [])
    os.utime(path, (0, time.time() + 1000))
    assert source(prof) == (WORK, ["other-source"])
    path.write_text("\n" * 4 + TOOL)
    assert source(prof)[1] == ["other-source"]


@pytest.mark.parametrize("name, host", [("tool.py", "elsewhere"), ("tool.key", platform.node())])
def test_a_path_of_another_machine_or_of_no_source_is_not_opened(prof, name, host):
    add_tool(prof, prof.folder / "src" / name, host=host)
    (prof.folder / "src/tool.key").write_text(TOOL)
    assert source(prof) == NO_TEXT


def test_a_library_is_not_mistaken_for_a_file_of_the_program(prof):
    add_tool(prof, PACKAGES + "lib/tool.py")
    assert source(prof, "--source-search-dir", "src") == NO_TEXT


def test_a_java_method_is_listed_from_its_declaration_and_has_no_instructions(prof):
    (prof.folder / "src/app").mkdir(parents=True)
    (prof.folder / "src/app/Hot.java").write_text(HOT)
    raw = RuntimeResult(JAVA)
    raw.add("_start", Machine(raw.location("app.Hot.spin", "app/Hot.java", 7, 5)), count=2)
    raw.finalized(prof)
    assert source(prof, "--source-search-dir", "src") == (
        [(line, text, 2 * (line == 7)) for line, text in enumerate(HOT.splitlines(), 1)][2:10], [])
    (prof.folder / "src/app/Hot.java").write_text(HOT.replace("package app", "package other"))
    assert source(prof, "--source-search-dir", "src")[1] == ["other-source"]
    report = prof.json("-R", "asm")
    assert report["rows"] == []
    assert {"code": "no-code", "message": "app.Hot.spin has no instructions: it is interpreted or "
            "compiled at run time, and a result has no machine code of it; use -R source"
            } in report["warnings"]


def test_the_other_reports_and_formats(prof):
    raw = RuntimeResult(JAVA)
    main = raw.location("Hot.main", "Hot.java", 4, 3)
    work = raw.location("Hot.work", "Hot.java", 9, 8, "Hot.work(int)")
    raw.add("_start", Machine(main), Machine(raw.location("Hot.mix", "Hot.java", 21, 20,
                                                          inlined_into=work)), count=3)
    raw.add("_start", Machine(main), Machine(work), count=2)
    raw.finalized(prof)
    assert table(prof, "relation,function,total_seconds", "-R", "gprof-cc", "--function",
                 "Hot.work(int)") == [
        ("callee", "Hot.mix", 3), ("caller", "Hot.main", 5), ("function", "Hot.work", 5)]
    assert table(prof, "module,status,self_seconds", "-R", "modules") == [
        ("[java]", "debug-info", 5)]
    assert table(prof, "begin_seconds,function", "-R", "timeline", "--group-by", "function",
                 "--interval", "3ms") == [(0, "Hot.mix"), (3, "Hot.work")]
    assert table(prof, "function,address,line,stack", "-R", "samples", "--time-filter", "4ms:") == [
        ("Hot.work", None, 9, "_start;Hot.main;Hot.work")]
    prof.report("r", "--format=pprof", "-o", "p.gz")
    lines = " ".join(pprof(prof, "-traces", "-lines", SAMPLES, "p.gz").split())
    assert "3 Hot.mix Hot.java:21 (inline) Hot.work Hot.java:9 Hot.main Hot.java:4 " in lines
