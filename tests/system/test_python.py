"""Python's own functions, in live runs of python_subjects.py under each version."""
import os
import re
import shutil
import socket
import subprocess
import urllib.request

import pytest

import bounds
from harness import ALONE, PROGRAMS, TIMEOUT, calls, line_with, need, slow
from reader import Result, Trace
from running import PIPES, collecting, control, profile_samples, started, status_of
from runtimes import bytes_per_sample, debian, each_version, each_way, prof_for, profile
from stored import inflated_chunks

pytestmark = pytest.mark.live
each_python = each_version("python")
SOURCE = PROGRAMS / "python_subjects.py"


@pytest.fixture
def prof(runtime, public_folder):
    return prof_for(runtime, "user", public_folder)


@pytest.fixture
def run(runtime, subjects):
    """Profiles a function of python_subjects.py, and gives the stacks."""
    def run_subject(prof, subject, samples, way="attached", script=None, **more):
        pid = profile(prof, runtime, "-S", script or subjects.source(SOURCE.name), subject, way=way,
                      seconds=samples / 1000, samples=samples,
                      read=0 if prof.is_root else samples, **more)
        return prof.stacks(*([f"--filter=pid={pid}"] if way == "system" else []))
    return run_subject


def minor_of(runtime):
    return int(subprocess.check_output([runtime.program(), "-V"]).split(b".")[1])


def samples_of(prof, *filters):
    """(frames, weight) for each sample."""
    return [(row["stack"].split(";"), float(row["self_seconds"]))
            for row in prof.rows("-R", "samples", *filters) if "[unsampled" not in row["function"]]


def excused_late_reads(prof):
    """An ordinary user's reader can be late for any number of samples on a busy machine. Such a
    sample must say so, and `run` waits for enough of the others."""
    return 0 if prof.is_root else prof.summary()["incomplete_stacks"].get("runtime-late", 0)


def assert_nearly_all_complete(prof):
    summary = prof.summary()
    incomplete = sum(summary["incomplete_stacks"].values())
    least = bounds.binomial(summary["samples"] - excused_late_reads(prof), 0.99).low
    assert summary["samples"] - incomplete >= least, summary


def assert_split(samples):
    below = [(frames, weight) for frames, weight in samples if "spin" in frames]
    heavy = sum(weight for frames, weight in below if "Parser.parse" in frames)
    weights = [weight for _, weight in below]
    assert heavy / sum(weights) == bounds.weighted_share(weights, 0.7)
    for frames, _ in below:
        assert re.search(r";split;(Parser\.parse|emit);spin", ";".join(frames)), frames


def burners(stacks, depth):
    """The distinct chains of that many frames that call burn()."""
    return {tuple(frames[:frames.index("burn")][-depth:]) for frames, _ in stacks
            if "burn" in frames}


@each_python
@each_way(("launched", "user"))
def test_a_known_split_with_its_lines(public_folder, runtime, run, way, who):
    prof = prof_for(runtime, who, public_folder)
    run(prof, "split", 400, way)
    only = "--filter=stack=split"
    assert_split(samples_of(prof, only))
    lines = {}
    for row in prof.rows(only, "--filter=module=[python]", "--group-by", "function,source-line"):
        if row["source_file"].endswith(f"/{SOURCE.name}"):
            times = lines.setdefault(row["function"], {})
            times[int(row["line"] or 0)] = float(row["total_seconds"])
    hottest = {function: max(times, key=times.get) for function, times in lines.items()}
    assert hottest["spin"] == line_with(SOURCE, "# the sum")
    assert hottest["Parser.parse"] == line_with(SOURCE, "# the heavy call")
    assert hottest["emit"] == line_with(SOURCE, "# the light call")
    assert line_with(SOURCE, "# the loop") in lines["spin"]


@pytest.mark.slow
@each_python
@pytest.mark.parametrize("who", ["root", "user"])
def test_stacks_are_complete_and_small(public_folder, runtime, run, who):
    prof = prof_for(runtime, who, public_folder)
    run(prof, "split", 1000)
    assert_nearly_all_complete(prof)
    assert bytes_per_sample(prof) <= 100


@each_python
@pytest.mark.parametrize("who", ["root", slow("user")])
def test_zlib_stands_under_its_caller_alone(public_folder, runtime, run, who):
    prof = prof_for(runtime, who, public_folder)
    run(prof, "alternate", 400)
    in_zlib = [frames for frames, _ in samples_of(prof, "--filter=module~^libz")]
    right = [frames for frames in in_zlib if calls(frames, "alternate", "with_zlib")]
    unread = [frames for frames in in_zlib if "[incomplete]" in frames and "<module>" not in frames]
    assert len(right) + len(unread) == len(in_zlib), in_zlib
    excused = min(len(unread), excused_late_reads(prof))
    assert len(right) >= bounds.binomial(len(in_zlib) - excused, 0.98).low > 0
    assert any(calls(frames, "without_zlib", "spin") for frames, _ in prof.stacks())


@pytest.mark.slow
@each_python
def test_threads_generators_coroutines_and_callbacks(prof, run):
    """The result is finalized without the runtime's files, so Debian's interpreter is stripped."""
    run(prof, "ways", 400)
    (prof.folder / "nothing").mkdir()
    prof.finalize("r", "--afresh", *ALONE)
    stacks = prof.stacks()
    assert burners(stacks, 1) == {(name,) for name in (
        "generator", "inner_task", "in_thread", "sort_key", "compare", "in_native_thread")}
    wanted = {"generator": r"<module>;ways;delegating;generator", "sort_key": r";ways;sort_key",
              "inner_task": r"\._run_once;Handle\._run;(.*;)?outer_task;inner_task",
              "in_thread": r"Thread\._bootstrap;Thread\._bootstrap_inner;Thread\.run;in_thread",
              "compare": r";ways;(.*;)?ffi_call;(.*;)?qsort_r;(.*;)?compare",
              "in_native_thread": r"^(?!.*(ways|Thread\.run)).*;in_native_thread"}
    for frames, _ in stacks:
        if "burn" in frames:
            callers = frames[:frames.index("burn")]
            assert re.search(f"{wanted[callers[-1]]}$", ";".join(callers)), frames
        assert "deflate" not in frames or not {"ways", "burn"} & set(frames), frames
    assert any("deflate" in frames and calls(frames, "Thread.run", "compress_without_gil")
               for frames, _ in stacks)


@pytest.mark.slow
@each_python
def test_qualified_names_in_any_script(prof, runtime, run):
    """Before 3.11, only a function that is found in its first argument's class is qualified."""
    script = os.fsdecode(b"gr\xc3\xb6\xc3\x9fe \xff.py")
    shutil.copy(SOURCE, prof.folder / script)
    stacks = run(prof, "names", 700, script=script)
    static, wrapper, decorated = (
        name if minor_of(runtime) >= 11 else name.rpartition(".")[2]
        for name in ("Shape.static", "logged.<locals>.wrapper", "Shape.decorated"))
    assert burners(stacks, 2) == {
        ("Shape.__init__", "Base.__init__"), (wrapper, decorated),
        *(("names", name) for name in ("Base.inherited", "Shape.with_closure", "Shape.of_class",
                                       static, "Shape.area", "Shape.größe", "测量", "𐐀stral"))}
    assert {row["source_file"] for row in prof.rows() if row["function"] == "测量"} == {
        f"{prof.folder}/größe \\xff.py"}


@pytest.mark.slow
@each_python
def test_code_at_a_reused_address_has_its_own_name(prof, run):
    assert burners(run(prof, "reused", 700), 3) == {
        (f"calls_{kind.strip('_')}", "run_generated", f"{kind}_{number}")
        for kind, first in (("odd_", 0), ("even", 1)) for number in range(first, 10, 2)}


@pytest.mark.slow
@each_python
def test_the_threads_of_a_forked_worker(prof, run):
    found = {(caller.rpartition(".")[2], callee)
             for caller, callee in burners(run(prof, "forking", 400), 2)}
    assert found == {("fork", "in_worker"), ("run", "in_thread"), ("<module>", "forking")}


@pytest.mark.slow
@each_python
def test_a_subinterpreter_stands_below_its_caller(prof, run):
    stacks = run(prof, "nested", 300)
    inner = [frames for frames, _ in stacks if "in_subinterpreter" in frames]
    assert inner and burners(stacks, 2) == {("<module>", "nested")}
    for frames in inner:
        assert re.search(r";nested;(.*;)?<module>;in_subinterpreter", ";".join(frames)), frames


@pytest.mark.slow
@each_python
def test_a_deep_recursion_is_whole(prof, run):
    """Before 3.11 its native frames are far more than the kernel copies."""
    found = [frames for frames, _ in run(prof, "deep", 40) if "burn" in frames]
    assert found
    for frames in found:
        assert calls(frames, "<module>", "deep", *["descend"] * 501, "burn"), frames


@pytest.mark.slow
@each_python
def test_a_wait_has_its_python_caller(prof, run):
    run(prof, "sleeping", 300, options=["--collect", "threading"])
    waits = prof.stacks("--event", "wait-time")
    assert any(calls(frames, "<module>", "sleeping") for frames, _ in waits), waits


@pytest.mark.slow
@each_python
def test_with_the_jit_compiler(prof, runtime, run):
    script = "import sysconfig; print(sysconfig.get_config_var('PY_CORE_CFLAGS'))"
    flags = subprocess.check_output([runtime.program(), "-c", script])
    if b"-D_Py_JIT" not in flags or runtime.version.endswith("t"):
        pytest.skip("needs a build with the JIT compiler and the GIL")
    run(prof, "split", 600, env={"PYTHON_JIT": "1"})
    assert_nearly_all_complete(prof)
    assert_split(samples_of(prof))
    assert prof.rows("--runtime-frames=off", "--filter=module=[jit]")
    assert prof.rows("--filter=stack=split")[0]["function"] == "spin"


@pytest.mark.slow
@each_python
def test_an_interpreter_in_a_shared_library(prof, runtime, subjects):
    name = f"libpython3.{minor_of(runtime)}*.so.1.0"
    libraries = sorted([*runtime.prefix.glob(f"lib/{name}"), *runtime.prefix.glob(f"lib/*/{name}")])
    if not libraries:
        pytest.skip("needs libpython")
    program = subjects.build("python_embedded.c", libraries[0], f"-Wl,-rpath,{libraries[0].parent}")
    source = os.path.dirname(subjects.source(SOURCE.name))
    profile_samples(prof, 600, "--", program,
                    "from python_subjects import split\nwhile True: split()",
                    env={"PYTHONPATH": source, "PYTHONHOME": str(runtime.prefix)})
    below = [frames for frames, _ in prof.stacks() if "split" in frames]
    assert below
    for frames in below:
        assert calls(frames, "main", "run_plugin", "<module>", "split"), frames


@each_python
@pytest.mark.parametrize("bundle", ["tables", slow("binaries")])
def test_no_value_argument_or_source_text_is_stored(prof, run, bundle):
    secret = "text_of_a_value"
    stacks = run(prof, "secret", 50, "launched", env={"SECRET": secret},
                 options=["--bundle", bundle])
    assert ("secret", "hold") in burners(stacks, 2)
    pieces = [piece for data in prof.contents("r").values() if data
              for piece in (data, *inflated_chunks(data))]
    assert any(b"python_subjects.py" in piece for piece in pieces)
    assert not [text for piece in pieces for text in re.findall(rb"text_of_a_\w+", piece)]


def with_other_version(program, copy):
    """Makes Py_Version say 3.99."""
    symbols = subprocess.check_output(["readelf", "-lW", "--dyn-syms", program], text=True)
    address = int(re.search(r": (\w+) .* Py_Version$", symbols, re.MULTILINE)[1], 16)
    segments = [[int(number, 16) for number in row]
                for row in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", symbols)]
    [offset] = [at + address - start for at, start, size in segments if 0 <= address - start < size]
    data = bytearray(program.read_bytes())
    data[offset + 2] = 99
    copy.write_bytes(data)
    copy.chmod(0o755)
    return copy


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["an unknown version", "a debug build"])
def test_a_refused_interpreter_has_native_frames_and_a_warning(user_prof, kind):
    prof = user_prof
    program = (need("python3-dbg") if kind == "a debug build"
               else with_other_version(debian("python").program(), prof.folder / "python3"))
    profile_samples(prof, 100, "--bundle=none", "--", program, "-Sc", "while True: pass",
                    env={"PYTHONHOME": "/usr"})
    assert re.search(f"Python 3.\\d+ is {kind}; use ", prof.warnings()["runtime-unknown"])
    assert "[python]" not in {row["module"] for row in prof.rows()}
    assert any("_PyEval_EvalFrameDefault" in frames for frames, _ in prof.stacks())


@pytest.mark.slow
def test_the_workers_of_gunicorn_with_flask(either_prof, subjects):
    prof = either_prof
    folder = os.path.dirname(subjects.source("python_site.py"))
    with socket.create_server(("127.0.0.1", 0)) as listener, \
            started(prof, need("gunicorn"), "--workers=2", "--threads=2", "--preload",
                    f"--bind=fd://{listener.fileno()}", "--pythonpath", folder, "python_site:app",
                    **PIPES, pass_fds=[listener.fileno()], process_group=0) as server:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def request():
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/table"
            with opener.open(url, timeout=TIMEOUT) as response:
                assert response.read()
        request()
        with collecting(prof, "--target-pid", server.pid):
            while int(status_of(prof)["samples"]) < 500:
                for _ in range(100):
                    request()
            control(prof, "detach")
    assert_nearly_all_complete(prof)
    # Each second's chunk states its threads and addresses anew, however few samples it has.
    trace = Trace(Result(prof.folder / "r"))
    size = sum(path.stat().st_size for path in prof.folder.glob("r/raw/trace-*"))
    assert size <= 100 * len(trace.samples) + 3500 * len(trace.chunks)
    in_view = [frames for frames, _ in prof.stacks() if "table" in frames]
    assert any("deflate" in frames for frames in in_view)
    assert any("build_table" in frames for frames in in_view)
    for frames in in_view:
        assert calls(frames, "ThreadWorker.handle_request", "Flask.__call__", "Flask.wsgi_app",
                     "Flask.full_dispatch_request", "Flask.dispatch_request", "table"), frames
