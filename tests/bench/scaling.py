"""How the CPU time and the memory of the three programs grow with ten times the work."""
import pathlib

from measure import figures, in_turns, own_cost, run, show
from workloads import built, finalize, fresh

# The smaller size. That of the samples is in seconds.
SIZES = {"samples": 0.3, "threads": 200, "processes": 200, "mappings": 5000, "modules": 200}
GROWTH = 10
BUILD_ID = b"crowd-%014d"


def make_modules(count):
    """Libraries that differ in their build IDs."""
    library = built("crowd.c", "-shared", "-fPIC", f"-Wl,--build-id=0x{(BUILD_ID % 0).hex()}",
                    name="crowd.so").read_bytes()
    for i in range(count):
        pathlib.Path(f"crowd-{i}.so").write_bytes(library.replace(BUILD_ID % 0, BUILD_ID % i))


def costs(kind, size):
    target = (["-F", 9973, "--", built("deep_work.c"), size] if kind == "samples"
              else ["--", built("crowd.c"), kind, size])
    return {"collect": own_cost("prof-collect", "-r", fresh("crowded"), *target),
            "finalize": finalize("crowded"),
            "report": run("prof-report", "final", "--group-by", "process,thread,module,function")}


def scaling():
    make_modules(SIZES["modules"] * GROWTH)
    for kind, size in SIZES.items():
        results = in_turns(2, few=lambda: costs(kind, size),
                           many=lambda: costs(kind, size * GROWTH))
        for program in results["few"][0]:
            own = {way: [each[program] for each in runs] for way, runs in results.items()}
            cpu, memory = figures(own, "cpu"), figures(own, "memory")
            growths = [part["many"].value / part["few"].value for part in (cpu, memory)]
            show(f"{program}, ten times the {kind}",
                 f"{cpu['many'].text('s')}, {memory['many'].text('MB')}",
                 f"a tenth: {cpu['few'].text('s')}, {memory['few'].text('MB')}",
                 ", ".join(f"{growth:.1f}" for growth in growths), f"≤ {GROWTH}",
                 max(growths) <= GROWTH)


ROWS = [scaling]
