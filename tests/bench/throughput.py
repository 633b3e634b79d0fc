"""What many samples cost the finalizer and the reports."""
import functools
import pathlib

from measure import Figure, figures, in_turns, run, show
from workloads import (FREQUENCY, SECONDS, collected, finalize, fresh, recorded, repeated,
                       sample_count, samply)

MANY = 10_000_000


def further_rate(results, few, many, samples):
    """Samples a second, from what the larger input takes beyond the smaller."""
    return Figure.of(samples / (large.wall - small.wall)
                     for small, large in zip(results[few], results[many]))


def import_count(data):
    finalize(data, "--annotate", "none")
    return sample_count(pathlib.Path("final"))


def further_samples():
    for workload in "python", "regex", "g++":
        own = collected(workload, SECONDS, FREQUENCY)
        small, large = recorded(workload, 1, FREQUENCY), recorded(workload, SECONDS, FREQUENCY)
        further = import_count(large) - import_count(small)
        results = in_turns(3, own=lambda: finalize(own),
                           own_ten=lambda: finalize(repeated(own, 10)),
                           small=lambda: finalize(small), large=lambda: finalize(large),
                           peer_small=lambda: samply(small), peer_large=lambda: samply(large))
        peer = further_rate(results, "peer_small", "peer_large", further)
        for what, ours, goal in (
                ("own results", further_rate(results, "own", "own_ten", 9 * sample_count(own)), 10),
                ("perf.data", further_rate(results, "small", "large", further), 1)):
            ratio = ours.value / peer.value
            show(f"further samples finalized, {workload}, from {what}", ours.text("/s"),
                 f"samply import: {peer.text('/s')}", f"{ratio:.1f}", f"≥ {goal}", ratio >= goal)
        large.unlink()
        recorded.cache_clear()


@functools.cache
def finalized(samples, ending):
    """A result with about so many samples, and what finalizing it cost."""
    own = collected("python", SECONDS, FREQUENCY)
    raw = repeated(own, max(round(samples / sample_count(own)), 1))
    name = fresh(f"{raw}-final{ending}")
    return name, run("prof-finalize", raw, "-o", name)


def default_report():
    for ending, form in ("", "directory"), (".tar.gz", "tarball"):
        few, many = (finalized(samples, ending)[0] for samples in (100_000, MANY))
        wall = figures(in_turns(21, few=lambda: run("prof-report", few),
                                many=lambda: run("prof-report", many)), "wall")
        ratio = wall["many"].value / wall["few"].value
        show(f"default report of 10 million samples, {form}", wall["many"].text("s"),
             f"of 130,000: {wall['few'].text('s')}", f"{ratio:.2f}", "≤ 1.2", ratio <= 1.2)


def filtered_report():
    many, cost = finalized(MANY, "")
    scan = Figure.of(run("prof-report", many, "--time-filter", "0:", "--filter", "cpu~.").wall
                     for _ in range(5))
    ratio = scan.value / cost.wall
    show("filtered report of 10 million samples", scan.text("s"),
         f"finalizing them: {cost.wall:.3g} s", f"{ratio:.3f}", "≤ 0.1", ratio <= 0.1)


ROWS = [further_samples, default_report, filtered_report]
