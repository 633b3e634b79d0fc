"""The page of --format=html in a real browser, on known results. test_views.py checks the CSV
that it is held against."""
import csv
import io
import random
import re
import shlex
import subprocess

import pytest

from browser import Browser, number
from harness import PROGRAMS, error_line, line_with, need
from known_results import GRAPH, PIPELINE, empty_result, finalized, graph_result
from runtime_stacks import Runs, RuntimeResult
from sample_sites import FLAGS, SOURCE, build_app, line_of
from writer import MS, THREADING_EVENTS, Event, RawResult

# The page rounds seconds to 3 decimals and shares to 1.
SECONDS = 0.00051
PERCENT = 0.051
VERDICTS = {"true": "yes", "false": "no"}
THREAD = "it's (a|b) <i>"
MARK = "</script><b>warm & \"ready\""


@pytest.fixture(scope="module")
def window():
    window = Browser()
    yield window
    window.driver.quit()


@pytest.fixture
def page(window):
    """Whatever a test does, the console stays empty and nothing is requested."""
    yield window
    assert window.complaints() == []


@pytest.fixture(scope="module")
def toy(shared_prof, subjects):
    """The result r: GRAPH and PIPELINE, then a pause of 50 ms and a marker."""
    raw = graph_result(build_app(subjects), runs=GRAPH + PIPELINE, worker_name=THREAD)
    raw.marker(MARK)
    raw.pause(50 * MS)
    finalized(shared_prof, raw)
    return shared_prof


def show(page, prof, *arguments, **window):
    prof.report(*(arguments or ["r"]), "--format=html", "-o", "page.html")
    page.open(prof.folder / "page.html", **window)


def selected(page, prof, *arguments):
    """The rows that the page's own command gives, run by a shell."""
    command = f"{page.texts('#command')[0]} --format=csv --csv-raw {shlex.join(arguments)}"
    done = subprocess.run([need("bash"), "-c", command], check=True, capture_output=True,
                          text=True, **prof.options(env={"PATH": str(prof.bin)}))
    return list(csv.DictReader(io.StringIO(done.stdout)))


def near(text, value, tolerance=SECONDS):
    return abs(number(text) - float(value or 0)) <= tolerance


def same_name(shown, name):
    """A long name is shown without its template arguments."""
    return re.fullmatch(re.escape(shown).replace("<…>", "<.*>"), name)


def agrees(shown, row):
    return (same_name(shown["Function"], row["function"]) and shown["Module"] == row["module"]
            and number(shown["Samples"]) == int(row["samples"])
            and near(shown["Self"], row["self_seconds"])
            and near(shown["Total"], row["total_seconds"])
            and near(shown["Self %"], row["self_percent"], PERCENT)
            and near(shown["Total %"], row["total_percent"], PERCENT))


def assert_among(shown_rows, rows, matches=agrees):
    """Each row of the page has a row of the CSV to itself."""
    assert shown_rows
    left = list(rows)
    for shown in shown_rows:
        match = next((row for row in left if matches(shown, row)), None)
        assert match, shown
        left.remove(match)


def agrees_in_tree(shown, row):
    return int(shown["aria-level"]) == int(row["depth"]) + 1 and agrees(shown, row)


def assert_hotspots(page, rows):
    page.click("#hotspots-tab")
    shown = page.all_rows("hotspots")
    assert len(shown) == len(rows)
    assert_among(shown, rows)


def samples(rows):
    return sum(int(row["samples"]) for row in rows)


def test_summary_has_the_lines_and_warnings_of_the_text_report(page, toy):
    show(page, toy)
    lines = [" ".join(line.split()) for line in toy.report("r", "-R", "summary").stdout.split("\n")]
    remarks = list(zip(page.texts("#remarks dt"), page.texts("#remarks dd")))
    assert len(remarks) >= 8
    for title, text in remarks:
        assert " ".join(f"{title} {text}".split()) in lines
    assert "app" in page.text("#title")
    assert page.texts("#warnings li") == [
        warning["code"] + warning["message"] for warning in toy.json()["warnings"]]
    assert page.texts("#events .mark") == [MARK]
    assert page.attribute("#events .pause", "title").startswith("paused: 1.05")


def test_hotspots_are_those_of_the_csv_and_sort(page, toy):
    show(page, toy)
    rows = toy.rows()
    assert_hotspots(page, rows)
    assert [page.rows("hotspots")[0][title] for title in ("Function", "Self", "Self %", "Total")
            ] == ["leaf", "0.270 s", "21.6%", "0.450 s"]
    for order in (True, False):
        page.click("#hotspots-grid .titles button", "Total")
        totals = sorted((float(row["total_seconds"]) for row in rows), reverse=order)
        shown = page.rows("hotspots")
        assert len(shown) > 20 and all(map(near, (row["Total"] for row in shown), totals))
        assert page.texts(f"#hotspots [aria-sort={'descending' if order else 'ascending'}]") == [
            "Total"]


@pytest.mark.parametrize("view, report, first_path", [
    ("top-down", "top-down", "_start main even odd even odd mix"),
    ("bottom-up", "callstacks", "leaf main _start")])
def test_trees_are_those_of_the_csv(page, toy, view, report, first_path):
    show(page, toy)
    page.click(f"#{view}-tab")
    page.click(f"#{view}-grid .rows .number")
    page.press("HOME", "*")
    shown = page.all_rows(view)
    assert " ".join(row["Function"] for row in shown).startswith(first_path)
    assert_among(shown, toy.rows("-R", report), agrees_in_tree)
    page.press("HOME")
    page.click(f"#{view}-grid .twisty")
    assert [row["aria-level"] for row in page.rows(view)[:2]] == ["1", "1"]


def test_flame_graph_zooms_and_shows_the_function(page, toy):
    show(page, toy)
    # The heaviest calls are leftmost. A row has 20 pixels: All, _start, main, even, odd.
    page.pointer("#flame-canvas", 0.1, 90).perform()
    assert page.text("#tooltip strong") == "odd"
    assert list(map(number, page.texts("#tooltip dd")[1].split("·"))) == [0.48, 38.4]

    page.actions().click().perform()
    assert page.texts("#crumbs button")[-1] == "odd"
    assert page.text("#code-name") == "odd(int)"
    page.pointer("#flame-canvas", 0.95, 10).perform()
    assert page.text("#tooltip strong") == "odd"
    page.click("#crumbs button", "All")
    assert page.texts("#crumbs button") == ["All"]


@pytest.mark.parametrize("typed, pattern, matched", [
    ("PIPELINE", "pipeline", [25, 0.25, 20]), ("/^(odd|mix)/", "^(odd|mix)", [2, 0.48, 38.4])])
def test_search_counts_each_sample_once(page, toy, typed, pattern, matched):
    show(page, toy)
    page.press("/", typed)
    assert list(map(number, page.text("#matched").split("·"))) == matched
    assert_hotspots(page, [row for row in toy.rows() if re.search(pattern, row["function"])])


def test_timeline_selection_narrows_every_view(page, toy):
    show(page, toy)
    page.drag("#lanes .track", 0.25, 0.8)
    begin, end = re.match(r"(\S+) to (\S+) s", page.text("#selected")).groups()
    assert page.texts("#command") == [f"prof-report r --time-filter {begin}:{end}"]
    in_time = toy.rows("--time-filter", f"{begin}:{end}")
    assert samples(in_time) == 200 + round(1000 * (float(end) - float(begin)))
    assert_hotspots(page, in_time)

    page.click("#lanes .lane-name", THREAD)
    rows = toy.rows("--time-filter", f"{begin}:{end}", "--filter", "tid=101")
    assert samples(rows) == 200
    assert selected(page, toy) == rows
    assert_hotspots(page, rows)
    assert near(page.texts("#code-facts dd")[0], 0.02)
    for view, report in (("top-down", "top-down"), ("bottom-up", "callstacks")):
        page.click(f"#{view}-tab")
        assert_among(page.rows(view), selected(page, toy, "-R", report), agrees_in_tree)
    page.click("#flame-tab")
    page.pointer("#flame-canvas", 0.5, 10).perform()
    assert near(page.texts("#tooltip dd")[1], 0.2)

    page.click("#clear")
    assert page.texts("#command") == ["prof-report r"]
    assert " 1,250 samples" in page.text("#selected")


def test_the_command_keeps_the_options_that_made_the_page(page, toy):
    show(page, toy, "r", "--inline-mode=off", "--filter", "module=app",
         "--filter", "thread~.", "--time-filter", "333ms:60")
    assert_hotspots(page, selected(page, toy))
    page.find("#lane-key").send_keys("Thread n")
    page.click("#lanes .lane-name", THREAD)
    page.drag("#chart", 0.7, -0.01)
    assert "--time-filter 0.333:" in page.text("#command")
    rows = selected(page, toy)
    assert (rows[0]["function"], samples(rows)) == ("leaf", 20)
    assert_hotspots(page, rows)


def test_source_and_assembly_are_those_of_the_csv(page, toy):
    show(page, toy, "r", "--inline-mode=off", "--source-search-dir", PROGRAMS)
    page.click("#hotspots-tab")
    page.click("#hotspots-grid .kind", "odd")
    options = ("--inline-mode=off", "--function", "odd", "--csv-raw")
    for grid, report, cells in (
            ("source", "source", {"Line": "line", "Text": "text"}),
            ("assembly", "asm", {"Address": "address", "Instruction": "instruction"})):
        shown, rows = page.all_rows(grid), toy.rows("-R", report, *options)
        assert [[row[title] for title in cells] for row in shown] == [
            [row[column] for column in cells.values()] for row in rows]
        assert all(near(a["Self"], b["self_seconds"]) for a, b in zip(shown, rows))
        assert [number(row["Self"]) for row in shown if row["Self"]] == [0.11, 0.22]
    call = next(row for row in page.all_rows("source") if "even(depth + 1)" in row["Text"])
    assert number(call["Total"]) == 0.4
    page.click("#source-grid .text", call["Text"])
    lit = [row for row in page.rows("assembly") if row["aria-selected"] == "true"]
    assert {row["Line"] for row in lit} == {call["Line"]}


def test_without_source_text_the_lines_that_have_samples_are_listed(page, toy):
    show(page, toy, "r", "--inline-mode=off")
    page.click("#hotspots-tab")
    page.click("#hotspots-grid .kind", "odd")
    assert [(int(row["Line"]), row["Text"], number(row["Total"]))
            for row in page.all_rows("source")] == [
        (line_of("odd"), "", 0.11), (line_of("odd>even"), "", 0.4),
        (line_with(SOURCE, " mix();"), "", 0.22), (line_of("odd>leaf"), "", 0.1)]
    assert "--source-search-dir" in page.text("#source-flag")


def test_a_runtimes_namesakes_have_their_own_files(page, prof):
    raw = RuntimeResult()
    for count, name in enumerate(("a.py", "b.py"), 1):
        (prof.folder / name).write_text(f"def main():\n    run('{name}')\n")
        raw.add("_start", Runs([raw.location("main", f"/app/{name}", 2, 1)]), count=count)
    raw.finalized(prof)
    show(page, prof, "r", "--source-search-dir", ".")
    page.click("#hotspots-tab")
    page.click("#hotspots-grid .kind.user", "main")
    assert page.attribute("#code-name", "title") == "main /app/b.py"
    assert [(row["Text"].strip(), number(row["Self"])) for row in page.all_rows("source")] == [
        ("def main():", 0), ("run('b.py')", 0.002)]


def test_the_keyboard_alone_reaches_everything(page, toy):
    def tab_to(name):
        for _ in range(20):
            page.press("TAB")
            if page.focused() == name:
                return
        pytest.fail(f"Tab does not reach {name}")

    show(page, toy)
    tab_to("from")
    page.press("PAGE_UP", "PAGE_UP", "PAGE_UP", "PAGE_UP", "ARROW_RIGHT")
    begin = page.attribute("#from", "aria-valuenow")
    tab_to("lanes")
    page.press("SPACE")
    assert f"--time-filter {begin}:" in page.text("#command")
    tree = selected(page, toy, "-R", "top-down")
    tab_to("flame-graph")
    page.press("ARROW_DOWN", "ARROW_DOWN", "ARROW_DOWN", "ARROW_UP")
    assert page.texts("#spoken")[0].startswith(tree[1]["function"])
    page.press("ENTER")
    assert page.texts("#crumbs button") == ["All", tree[0]["function"], tree[1]["function"]]
    page.press("ESCAPE")
    assert page.texts("#crumbs button") == ["All"]

    page.actions().key_down(page.key.SHIFT).send_keys(page.key.TAB * 3).key_up(
        page.key.SHIFT).perform()
    page.press("END")
    assert page.focused() == "bottom-up-tab"
    tab_to("bottom-up-grid")
    page.press("ARROW_RIGHT", "ARROW_RIGHT", "ENTER")
    active = page.attribute("#bottom-up-grid", "aria-activedescendant")
    assert page.attribute(f"#{active}", "aria-level") == "2"
    assert page.text("#code-name") == "main()"
    tab_to("source-grid")
    tab_to("assembly-grid")


def test_theme_follows_the_system_and_the_switch(page, toy):
    def brightness():
        """Of the page, and of the flame graph's first box."""
        return (number(page.find("html").value_of_css_property("background-color")),
                page.colour_at("#flame-canvas", 200, 5)[0])

    show(page, toy, scheme="dark", width=400)
    assert max(brightness()) < 80
    page.click("#theme")
    assert min(brightness()) > 200
    assert page.script("return document.documentElement.scrollWidth") <= 400


def test_the_policy_forbids_requests(window, toy):
    show(window, toy)
    refused = window.driver.execute_async_script(
        "addEventListener('securitypolicyviolation', e => arguments[0](e.effectiveDirective));"
        "fetch('data:,').then(() => arguments[0]('fetched'), () => {})")
    assert refused == "connect-src"
    assert window.complaints()


def test_names_stay_text_and_a_lack_of_lines_is_told(page, prof):
    names = ["</script><img src=x>", "__proto__", "a\"b'\\\udcff\x1b[1m", "<!--<script>"]
    raw = RawResult()
    raw.app = raw.made_up_file("/opt/test/<u>&amp;")
    for name in names:
        raw.sample(["_start", name], 50)
    finalized(prof, raw)
    show(page, prof)
    page.click("#hotspots-tab")
    assert {row["Function"] for row in page.all_rows("hotspots") if row["Module"] == "<u>&amp;"
            } == {"_start", *names[:2], "a\"b'\\\\xff\\x1b[1m", names[3]}
    page.click("#hotspots-grid .kind", "__proto__")
    assert page.text("#code-name") == "__proto__" and page.rows("assembly")
    assert "build with -g" in page.attribute("#source-grid", "data-empty")
    assert not page.texts("img, u")


def test_source_text_stays_text_and_a_changed_file_is_told(page, prof):
    source, program = prof.folder / "<b>.cpp", prof.folder / "app"
    source.write_text(SOURCE.read_text().replace('SITE("leaf");', 'SITE("leaf"); // </script>'))
    # Only clang stores a checksum of the source.
    subprocess.run([need("clang"), "-gdwarf-5", "-w", *FLAGS, source, "-o", program], check=True)
    source.write_text(source.read_text() + "\n")
    graph_result(program).write(prof.folder / "r")
    prof.finalize("r", "--source-search-dir", ".", "--bundle=sources")
    show(page, prof)
    page.click("#hotspots-tab")
    page.click("#hotspots-grid .kind", "leaf")
    assert "differs" in page.text("#source-flag")
    assert page.text("#source-origin").endswith("<b>.cpp")
    assert any(row["Text"].endswith("// </script>") for row in page.rows("source"))


def test_a_name_that_cannot_be_typed_is_spelt_out_in_the_command(page, prof, subjects):
    finalized(prof, graph_result(build_app(subjects), worker_name="a\udcff\n'\\b"))
    show(page, prof)
    page.find("#lane-key").send_keys("Thread n")
    page.click("#lanes .lane-name", "a\\xff\\x0a'\\b")
    rows = selected(page, prof)
    assert samples(rows) == 200
    assert_hotspots(page, rows)


def test_a_comparison_shows_the_change(page, prof):
    for run in 1, 2, 3:
        for side, heavy in ("old", 200), ("new", 500):
            raw = RawResult({"start_seconds": heavy + run})
            raw.sample("_start;heavy", heavy + 10 * (run - 2))
            raw.sample("_start;light", 100)
            raw.write(prof.folder / f"{side}{run}")
    prof.finalize(*prof.names())
    show(page, prof, "new1", "new2", "new3", *(f"--baseline=old{run}" for run in (1, 2, 3)))
    red, _, blue = page.colour_at("#flame-canvas", 300, 5)
    assert red > blue + 80

    def same_change(shown, row):
        return (shown["Function"] == row["function"] and near(shown["Self"], row["self_seconds"])
                and near(shown["Baseline"], row["baseline_seconds"])
                and near(shown["Change"], row["delta_seconds"])
                and shown["Significant"] in (VERDICTS[row["significant"]], "–"))

    page.click("#hotspots-tab")
    shown = page.rows("hotspots")
    assert [(row["Function"], number(row["Baseline"]), number(row["Change"]), row["Significant"])
            for row in shown[:2]] == [("heavy", 0.2, 0.3, "yes"), ("light", 0.1, 0, "no")]
    assert_among(shown, selected(page, prof), same_change)
    page.drag("#chart", 0, 0.3)
    assert_among(page.rows("hotspots")[:2], selected(page, prof), same_change)


def test_a_counted_event_is_shown_as_counts(page, prof):
    raw = RawResult(events=[Event("page-faults", period=30)])
    raw.sample("_start;touch", 100)
    finalized(prof, raw)
    show(page, prof)
    page.click("#hotspots-tab")
    assert [(row["Function"], row["Self"], row["Total"]) for row in page.rows("hotspots")] == [
        ("touch", "3,000", "3,000"), ("_start", "0", "3,000")]


def test_an_empty_result_says_why(page, prof):
    finalized(prof, empty_result())
    show(page, prof)
    assert page.text("#empty") and not page.find("#work").is_displayed()
    assert prof.json()["warnings"][0]["message"] in page.text("#warnings")


def test_options_for_tables_are_refused(toy):
    assert "--limit" in error_line(toy.report("r", "--format=html", "--limit=3", status=2))


def test_many_threads_cost_only_the_lanes_in_sight(page, prof):
    raw = RawResult()
    for task in range(300):
        raw.sample(["_start", f"task{task % 7}"], 2, thread=raw.thread())
    finalized(prof, raw)
    show(page, prof)
    assert number(page.text("#lane-count")) == 300
    page.click("#lanes .label")
    page.press("END", "SPACE")
    assert len(page.texts("#lanes .lane")) < 8 and "2 threads" in page.text("#selected")
    assert_hotspots(page, selected(page, prof))


def test_a_large_program_is_as_usable_as_a_small_one(page, prof):
    raw, chance = RawResult(), random.Random(1)
    for leaf in range(1500):
        callers = [f"pass{depth}_{chance.randrange(4 * depth)}" for depth in range(1, 9)]
        raw.sample(["_start", *callers, f"visit_node_of_kind_{leaf}"])
    finalized(prof, raw)
    show(page, prof)
    rows = prof.rows()
    assert (prof.folder / "page.html").stat().st_size < 500_000 + 200 * samples(rows)
    page.drag("#chart", 0.1, 0.7)
    rows = selected(page, prof)
    page.click("#hotspots-tab")
    assert page.attribute("#hotspots-grid", "aria-rowcount") == str(len(rows) + 1)
    assert_among(page.rows("hotspots"), rows)
    page.click("#hotspots-grid .rows .number")
    page.press("END")
    assert page.rows("hotspots")[-1]["aria-rowindex"] == str(len(rows) + 1)
    assert_among(page.rows("hotspots"), rows)

    page.click("#top-down-tab")
    page.click("#top-down-grid .rows .number")
    page.press("*", "PAGE_DOWN")
    assert_among(page.rows("top-down"), selected(page, prof, "-R", "top-down"), agrees_in_tree)
    assert page.script("return document.querySelectorAll('*').length") < 3000


def test_waits_and_concurrency_are_on_the_page(page, prof):
    raw = RawResult({"analysis": "threading"}, THREADING_EVENTS)
    raw.sample("_start;main", 100)
    raw.wait("_start;await_work", 300 * MS, "futex", use=3, argument=0x5000)
    raw.thread_times(raw.threads[0], running=100 * MS, blocked=300 * MS, waits=1)
    raw.concurrency(0, 300 * MS)
    raw.concurrency(1, 100 * MS)
    finalized(prof, raw)
    show(page, prof, "r", "--event=wait-time", "--call-stack-mode=user-only")
    assert [(line.split()[0], number(line.split()[-1]))
            for line in page.texts("#concurrency dd")] == [("0", 75), ("1", 25)]
    assert [(row["function"], row["self_seconds"]) for row in selected(page, prof)] == [
        ("await_work", "0.300000")]
