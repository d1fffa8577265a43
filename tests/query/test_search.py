"""Every filter against a plain scan of the manifests, which knows nothing of facets."""

import random

import pytest

import kistore
from kistore import InputError
from kistore.query import matches, proposals

from ..support import build
from ..support.build import digest, make, run

GPUS = {"NVIDIA B200": "sm_100", "NVIDIA GB200": "sm_100", "NVIDIA H100 SXM": "sm_90"}
LICENSES = {"MIT": True, "GPL-3.0-only OR Apache-2.0": True, "MIT AND (GPL-3.0-only OR X)": False}


def world(rng, runs):
    """Manifests, and for each run a flat description."""
    manifests, rows = [build.PROTOCOL], []

    def held(manifest):
        manifests.append(manifest)
        return digest(manifest)

    workloads, environments, implementations = [], [], []
    for name in ("rms-norm", "layer-norm", "gemm" + "-long" * 38):
        family, dtype = name.split("-")[-1], rng.choice(["bf16", "fp16", "fp8_e4m3"])
        argument = [{"name": "x", "tensor": {"shape": ["n"], "dtype": dtype}}]
        spec = build.OPERATION["spec"] | {"family": family, "inputs": argument, "outputs": argument}
        spec["semantics"] = spec["semantics"] | {"expression": name}
        model = rng.choice(["llama-3", "qwen-2"])
        operation = make("OperationSpec", name, spec)
        manifests.append(operation | {"kistoreLabel": {"tags": [f"model:{model}"]}})
        for n in (1, 16, 64):
            tensors = {"x": {"shape": [n, 8], "dtype": dtype}}
            case = build.workload(n)["spec"] | {"operationSpecDigest": digest(operation)}
            facts = {"op": name, "family": family, "dtype": dtype, "model": model, "n": n}
            workloads.append((held(make("WorkloadCase", "w", case | {"tensors": tensors})), facts))
    for gpu, arch in GPUS.items():
        cuda, framework = rng.choice(["12.8", "12.80", "13.0"]), rng.choice(["pytorch", "jax"])
        software = {"cudaToolkit": cuda, "framework": {"name": framework, "version": "1"}}
        hardware = {"vendor": "nvidia", "product": gpu, "architecture": arch}
        box = make("ExecutionEnvironment", "e", {"hardware": hardware, "software": software})
        environments.append((held(box), {"gpu": gpu, "arch": arch, "cuda": cuda, "fw": framework}))
    for number in range(8):
        facts = {"impl": f"k{number}", "language": rng.choice(["cuda", "triton"])}
        facts |= {"license": rng.choice([*LICENSES]), "project": rng.choice(["acme", "bolt"])}
        facts |= {"source": rng.random() < 0.5, "installable": rng.random() < 0.5}
        fields = {"callable": {"language": facts["language"]}}
        fields["licensing"] = {"declared": facts["license"]}
        if facts["source"]:
            fields["source"] = {"contentDigest": build.j(number)}
        if facts["installable"]:
            fields["buildVariants"] = [{"name": "a", "install": {"kind": "pip"}}]
        kernel = build.implementation(facts["impl"], **fields)
        manifests.append(kernel | {"kistoreLabel": {"project": {"slug": facts["project"]}}})
        implementations.append((digest(kernel), facts))
    for number in range(runs):
        (w, a), (e, b), (i, c) = map(rng.choice, (workloads, environments, implementations))
        facts = {"status": rng.choice(["passed"] * 4 + ["timeout"]), "logs": rng.random() < 0.5}
        facts |= {"at": f"2026-03-0{rng.randint(1, 9)}T{rng.randint(10, 14)}:00:00Z"}
        facts |= {"branch": rng.choice(["main", "Fix It", None]), "log": rng.choice("ab")}
        facts["retracted"] = rng.random() < 0.1
        fields = {"workloadDigest": w, "environmentDigest": e, "implementationDigest": i}
        fields |= {"status": facts["status"], "observedAt": facts["at"]}
        one = run(number + 1, **fields, **({"evidence": build.LOGS} if facts["logs"] else {}))
        one["metadata"]["labels"] = {"branch": facts["branch"]} if facts["branch"] else {}
        rows.append(a | b | c | facts | {"manifest": one, "digest": digest(one)})
    return manifests, rows


SCANS = {
    "norm": lambda r: "norm" in r["op"],
    "GEMM": lambda r: "gemm" in r["op"],
    "llama": lambda r: "llama" in r["model"],
    "op:rms_norm": lambda r: r["op"] == "rms-norm",
    "op:gemm" + "-long" * 38: lambda r: "gemm" in r["op"],
    "op:gemm" + "-long" * 37: lambda r: False,
    "family:norm": lambda r: r["family"] == "norm",
    "model:qw": lambda r: r["model"] == "qwen-2",
    "B200": lambda r: r["gpu"] == "NVIDIA B200",
    'gpu:"h100 sxm"': lambda r: "H100" in r["gpu"],
    "arch:sm100": lambda r: r["arch"] == "sm_100",
    "bfloat16": lambda r: r["dtype"] == "bf16",
    "dtype:half": lambda r: r["dtype"] == "fp16",
    "dtype:fp8": lambda r: r["dtype"] == "fp8_e4m3",
    "shape:[16, 8]": lambda r: r["n"] == 16,
    "layout:contiguous": lambda r: True,
    "n=1": lambda r: r["n"] == 1,
    "N=64.0": lambda r: r["n"] == 64,
    "framework:torch": lambda r: r["fw"] == "pytorch",
    "cuda:12.8": lambda r: r["cuda"] == "12.8",
    "cuda:12": lambda r: r["cuda"] != "13.0",
    "impl:k3": lambda r: r["impl"] == "k3",
    "revision:k4": lambda r: r["impl"] == "k4",
    "project:acme": lambda r: r["project"] == "acme",
    "language:triton": lambda r: r["language"] == "triton",
    "license:mit": lambda r: "MIT" in r["license"],
    "license:permissive": lambda r: LICENSES[r["license"]],
    "source:true": lambda r: r["source"],
    "source:false": lambda r: not r["source"],
    "installable:true": lambda r: r["installable"],
    "trust:reproducible": lambda r: r["source"] and r["logs"],
    "trust:verified": lambda r: False,
    "status:passed": lambda r: r["status"] == "passed",
    "status:timeout": lambda r: r["status"] == "timeout",
    "status:failed": lambda r: r["status"] != "passed",
    "status:retracted": lambda r: r["retracted"],
    "since:2026-03-07": lambda r: r["at"] >= "2026-03-07",
    "since:2026-03-07T13:00+01:00": lambda r: r["at"] >= "2026-03-07T12",
    "until:2026-03-02": lambda r: r["at"] < "2026-03-03",
    "log:a": lambda r: r["log"] == "a",
    'label:branch="fix it"': lambda r: r["branch"] == "Fix It",
    "label:branch": lambda r: r["branch"] is not None,
    "n>1": lambda r: r["n"] > 1,
    "n=2..16": lambda r: r["n"] == 16,
    "n!=16": lambda r: r["n"] != 16,
    "-gpu:b200": lambda r: r["gpu"] != "NVIDIA B200",
    "-source:false": lambda r: r["source"],
    "-bolt": lambda r: r["project"] != "bolt",
    "SXM": lambda r: "SXM" in r["gpu"],
    "acme": lambda r: r["project"] == "acme",
    "k5": lambda r: r["impl"] == "k5",
}


def scanned(seed, runs, mixtures):
    """Return a store, and for each of many queries the digests of the runs that a scan selects."""
    rng = random.Random(seed)
    manifests, rows = world(rng, runs)
    first = kistore.init("store", origin="a")
    first.add(row["manifest"] for row in rows if row["log"] == "a")
    store = kistore.init("store", origin="b", successor=True)
    store.add(manifests, (row["manifest"] for row in rows if row["log"] == "b"))
    store.retract(*(row["digest"] for row in rows if row["retracted"]), reason="hack")
    queries = (*([word] for word in SCANS), *(rng.sample([*SCANS], 3) for _ in range(mixtures)))
    return store, {
        " ".join(words): {row["digest"] for row in rows if all(SCANS[word](row) for word in words)}
        for words in queries
    }


def assert_equals_a_plain_scan(monkeypatch, *, seed, steps, runs, mixtures):
    monkeypatch.setattr(proposals, "_MOST_STEPS", steps)
    monkeypatch.setattr(matches, "_PAGE", 7)
    monkeypatch.setattr(matches, "_HEAD_START", 0)
    monkeypatch.setattr(matches, "_STEPS_PER_GROUP", seed)
    store, selected = scanned(seed, runs, mixtures)
    everything = list(store.runs())
    for query, wanted in selected.items():
        expected = [each for each in everything if each.digest in wanted]
        assert list(store.runs(query)) == expected, query
        groups = sorted({each.group for each in expected})
        assert [each.group for each in store.groups(query)] == groups, query
        assert [each.group for each in store.search(query, limit=None).groups] == groups, query
    assert store.verify()


def test_every_filter_equals_a_plain_scan_of_a_few_runs(monkeypatch):
    assert_equals_a_plain_scan(monkeypatch, seed=4, steps=9, runs=40, mixtures=10)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "steps"), [(1, 100_000), (2, 100_000), (3, 0), (4, 9)])
def test_every_filter_and_mixture_equals_a_plain_scan(seed, steps, monkeypatch):
    assert_equals_a_plain_scan(monkeypatch, seed=seed, steps=steps, runs=300, mixtures=60)


def test_bad_filters_are_corrected_and_empty_results_explained(store, cli):
    store.add(build.CONTEXT, run())
    for word, advice in (
        ("dtpye:bf16", "did you mean dtype:"),
        ("status:pased", "did you mean passed"),
        ("since:yesterday", "since:7d"),
        ("shape:big", "shape:"),
        ("n>=four", "no number"),
        ("gpu:", "incomplete"),
    ):
        with pytest.raises(InputError, match=advice):
            store.runs(word)
    assert store.search("scale n=32 gpu:G1").emptied_by == "n=32"
    assert "known values of n: 64" in cli("runs", "scale", "n=32").stderr
    assert "no run of `scale` matches `gpu:B200`" in cli("rank", "scale", "gpu:B200", code=1).stderr
    assert "did you mean scale" in cli("groups", "op:scael").stderr
    assert len(cli("runs", "gpu:Acme G1", "--json").json) == 1


def test_near_matches_are_apart_nearest_first_and_list_their_differences(store, cli):
    shapes = [build.workload(n) for n in (16, 48, 1024)]
    store.add(build.CONTEXT, shapes, (run(workloadDigest=digest(each)) for each in shapes))
    found = store.search("scale n=64 gpu:G1")
    assert (found.groups, [each.differences[0].observed for each in found.near]) == (
        (),
        ["48", "16", "1024"],
    )
    found = store.search("scale n=48")
    assert ([each.workload for each in found.groups], len(found.near)) == (["scale-48"], 2)
    assert "gpu: asked for b200, has acme g1" in cli("search", "scale", "B200").stdout


def test_rank_takes_a_query_and_keeps_groups_apart(catalog, cli):
    rows = cli("rank", "rmsnorm", "gpu:B200", "batch_size=64", "--json").json
    groups = {row["group"] for row in rows}
    assert len(groups) > 1
    for group in groups:
        assert [row for row in rows if row["group"] == group] == cli("rank", group, "--json").json
    assert cli("rank", "rmsnorm", "B200", "batch_size=64").stdout.count("RANK") == len(groups)


def test_mistakes_are_named_and_replace_no_export(store, cli):
    for dtype in ("nvfp4", "float4_e2m1fn_x2", "fp8"):
        store.record("gemm", "k", parameters={"batch_size": 1, "dtype": dtype}, value=1, unit="ms")
    assert len(list(store.runs("fp4"))) == 2
    assert "did you mean batch_size" in cli("runs", "bach_size=1").stderr
    assert "did you mean gpu:b200" in cli("runs", "gpu=B200").stderr
    assert store.export("runs.csv").runs == 3
    cli("export", "gemn", "-o", "runs.csv", code=1)
    with open("runs.csv") as file:
        assert len(file.readlines()) == 4
    assert "no format ends in .xlsx" in cli("export", "-o", "runs.xlsx", code=1).stderr
