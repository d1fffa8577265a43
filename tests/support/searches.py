"""The searches that the library, the command line and both kinds of site must answer alike.

Each answer is worked out by hand from `fill`, and lists its groups in natural order.
"""

from . import build
from .build import digest, make

COMMIT = "5bddf1c0ffee" + "0" * 28
B200, GB200, MI300X = "NVIDIA B200", "NVIDIA GB200", "AMD Instinct MI300X"

# A short key for each group: its title.
TITLES = {
    "amd": f"AMD fused moe · n=8 · {MI300X}",
    "fib": f"bench.py::test_fib_10 · {B200}",
    "go": f"Go Benchmark: Fib20 · {B200}",
    "loop64": f"Loop · arg0=64 · {B200}",
    "loop640": f"Loop · arg0=640 · {B200}",
    "rms-amd": f"rms_norm · H=1024, M=2048 · {MI300X}",
    "rms1k": f"rms_norm · H=1024, M=2048 · {B200} · latency (median)",
    "rms1k-memory": f"rms_norm · H=1024, M=2048 · {B200} · memory (median)",
    "rms2k": f"rms_norm · H=2048, M=2048 · {B200}",
    "rms16k": f"rms_norm · H=16384, M=2048 · {B200}",
    "rms-gb": f"rms_norm · H=1024, M=2048 · {GB200}",
    "fast-sort": f"fast_sort · n=0.5 · {B200}",
    "sort": f"sort · n=64 · {B200}",
    "x0": f"test_x · case=0 · {B200}",
    "x10": f"test_x · case=10 · {B200}",
    "offline": "tiny-99 · Offline · 8× G1 · closed_99",
    "server": "tiny-99 · Server · 8× G1 · closed_99",
    "server-99.9": "tiny-99.9 · Server · 8× G1 · closed_99_9",
}
_RMS = "rms-amd rms1k rms1k-memory rms2k rms16k rms-gb"

ANSWERS = {
    # Operations, hardware and axes, as tables print them.
    "rms": _RMS,
    "RMS-NORM b200": "rms1k rms1k-memory rms2k rms16k",
    "rms_norm NVIDIA B200": "rms1k rms1k-memory rms2k rms16k",
    "rms_norm H=1024, M=2048": "rms-amd rms1k rms1k-memory rms-gb",
    "rms_norm · H=2048, M=2048": "rms2k",
    "AMD MI300X": "amd rms-amd",
    "Instinct": "amd rms-amd",
    "8× G1": "offline server server-99.9",
    "bench.py::test_fib_10": "fib",
    "Go Benchmark: Fib20": "go",
    "Loop/64": "loop64",
    "Loop/640/real_time": "loop640",
    "test_x[0]": "x0",
    "rms_norm · H=163…IDIA B200": "rms16k",
    **{title: key for key, title in TITLES.items()},
    # Implementations, projects, revisions and ids.
    "Proud Wren": "rms1k rms2k",
    '"proud wren @ nvidia"': "rms1k rms2k",
    "Proud Wren @ NVIDIA (one of 2)": "rms1k rms2k",
    "wren H>1024": "rms2k",
    "flashinfer_wrapper_5bddf1": "rms1k rms16k",
    "flashinfer_wr…r_5bddf1": "rms1k rms16k",
    COMMIT[:7] + " h=1024": "rms1k",
    "submission 19107": "rms1k rms2k",
    "submission 1910": "",
    "gcc -O3": "loop64",
    "gcc": "loop64 loop640",
    "run --release n=4": "fib",
    "fib_10 --release": "fib",
    "tiled · BLOCK=32": "x10",
    "fp16": "go",
    "Acme Labs": "offline server server-99.9",
    "v6/0033": "server-99.9",
    "tiny-99.9": "server-99.9",
    # An exact name comes first, and a word that an operation has keeps to operations.
    "sort": "sort fast-sort",
    "any:sort": "fast-sort sort x0",
    # Ranges, negation and scenarios.
    "H>1024": "rms2k rms16k",
    "h>=2048 h<16384": "rms2k",
    "H=2000..20000": "rms2k rms16k",
    "n<=8": "amd fast-sort",
    "n!=64": "amd fast-sort",
    "rms -b200": "rms-amd rms-gb",
    "rms not:gpu:b200 -AMD": "rms-gb",
    "rms b200 -wren -flashinfer": "rms1k-memory",
    "rms b200 -h<=2048": "rms16k",
    "scenario:server": "server server-99.9",
    "tiny -scenario:Server": "offline",
    "revision:submission-19107 h=2048": "rms2k",
    "zzz": "",
    "rms zzz": "",
    "·": "",
}

# A query that can mean nothing: words of its error.
REFUSALS = {
    "dtpye:bf16": "did you mean dtype:",
    "rms -dtpye:bf16": "did you mean dtype:",
    "gpu:": "incomplete",
    "rms h==4": "incomplete",
    "rms H>big": "compares with no number",
    "rms H > 32": "means nothing",
    "norm OR sort": "means nothing",
    "sort || fast": "means nothing",
    "rms !B200": "with one minus",
    "rms --B200": "with one minus",
    "H=64..16": "is empty",
    "H=..2048": "only one end",
    "rms -H=2048..": "only one end",
    "since:2026-02-30": "not a valid time",
    "status:pased": "did you mean passed",
    "group:xyz": "names no group",
    "rms " * 65: "64 words",
}

# A query about single runs: the words that describe its one group's best match, not its leader.
MATCHES = {
    "revision:submission-19107 h=1024": ("Proud Wren @ NVIDIA", "submission-19107", "rank 2"),
    f"wrapper h=1024 {B200}": ("flashinfer_wrapper_5bddf1", COMMIT[:12], "rank 1"),
}


def fill(store):
    def add(task, parameters, name, *, on=B200, value=5, unit="ms", **fields):
        spec = {"hardware": {"vendor": "any", "product": on, "architecture": "a"}, "software": {}}
        work = {"name": task} | ({"parameters": parameters} if parameters else {})
        axes = ", ".join(f"{key}={each}" for key, each in parameters.items())
        context = {
            "environment": make("ExecutionEnvironment", "box", spec),
            "workload": make("Task", "task", work, title=f"{task} · {axes}" if axes else task),
            "implementation": make("Candidate", "candidate", {"name": name, **fields}, title=name),
        }
        links = {f"{role}Digest": digest(each) for role, each in context.items()}
        measured = build.measurement(value, unit, "latency" if unit == "ms" else "memory", "median")
        manifests.extend([*context.values(), build.run(None, measurements=[measured], **links)])

    manifests = [build.PROTOCOL]
    wren = {"name": "Proud Wren @ NVIDIA", "revision": "submission-19107"}
    wrapper = {"name": "flashinfer_wrapper_5bddf1", "commit": COMMIT}
    for h, fields in ((16384, wrapper), (1024, wren), (1024, wrapper | {"value": 4}), (2048, wren)):
        add("rms_norm", {"H": h, "M": 2048}, **fields)
    for fields in ({"unit": "mb"}, {"on": GB200}, {"on": MI300X}):
        add("rms_norm", {"H": 1024, "M": 2048}, "plain", **fields)
    add("AMD fused moe", {"n": 8}, "plain", on=MI300X)
    add("bench.py::test_fib_10", {}, "run --release n=4")
    add("Go Benchmark: Fib20", {}, "fp16")
    add("Loop", {"arg0": 64}, "gcc -O3")
    add("Loop", {"arg0": 640}, "gcc -O2")
    add("sort", {"n": 64}, "plain")
    add("fast_sort", {"n": 0.5}, "plain")
    add("test_x", {"case": 0}, "bubble sort")
    add("test_x", {"case": 10}, "tiled", config={"BLOCK": "32"})
    store.add(manifests, _serving())


def _serving():
    stack = make("ServingStackRevision", "s", {"project": {"name": "Acme Labs"}, "revision": {}})
    configuration = make("ServingConfiguration", "box", {"stackDigest": digest(stack)})
    yield from (build.MODEL, stack, configuration)
    for number, (scenario, quality) in enumerate(
        [("offline", "99"), ("server", "99"), ("server", "99.9")], 31
    ):
        spec = {"streaming": False, "loadGeneration": scenario.replace("server", "open_loop")}
        traffic = make("ServingWorkload", "w", spec, title=f"tiny-99 · {scenario.title()}")
        run = build.serving_run("served", output_token_throughput_tps=number)
        native = {"source": "mlperf", "benchmark": f"tiny-{quality}", "scenario": scenario}
        run["spec"] |= {
            "workloadDigest": digest(traffic),
            "configurationDigest": digest(configuration),
            "qualityPolicy": f"closed_{quality.replace('.', '_')}",
            "sourceNative": native
            | {"division": "closed", "category": "edge", "externalId": f"v6/00{number}"},
        }
        yield from (traffic, run)


def expected_groups(store):
    """Return the ids of the groups that each query of `ANSWERS` finds, in their order."""
    ids = {group.title: group.group for group in store.groups()}
    assert sorted(ids) == sorted(TITLES.values())
    return {query: [ids[TITLES[key]] for key in keys.split()] for query, keys in ANSWERS.items()}


def printed_names(store):
    """Return each name that tables print, with the ids of the groups that it is printed for."""
    found = {}
    projects = {}
    for group in store.groups():
        rows = store.rank(group.group, unranked=True)
        for row in rows:
            if row.implementation_digest not in projects:
                projects[row.implementation_digest] = store.show(row.digest).project
        names = [group.title, group.operation, group.workload, group.hardware]
        names += (f"{group.operation} {group.hardware}", *(row.implementation for row in rows))
        for name in filter(None, (*names, *(projects[row.implementation_digest] for row in rows))):
            found.setdefault(name, set()).add(group.group)
    return found
