"""`record`, environment capture, and users' own kinds."""

import getpass
import io
import json
import math
import multiprocessing
import os
import random
import socket
import statistics
import subprocess
import sys
import types
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest

import kistore
from kistore import InputError
from kistore.importers import environment
from kistore.manifests.custom import REGISTERED
from kistore.policy.statistics import mean_interval, median_interval

from ..support import build
from ..support.build import digest, file_digest

SAMPLES = [1.04, 1.0, 1.01, 1.02, 1.03, 1.05, 1.06, 1.07, 9.0]


def test_one_call_gives_statistics_artifacts_a_group_and_a_rank(store):
    shared = {"parameters": {"rows": 4096, "shape": (2, 3)}, "unit": "ms"}
    slow = store.record("softmax", "Plain", value=2, **shared)
    run = store.record(
        "softmax",
        "Tiled",
        sources={"k.py": "pass"},
        samples=iter(SAMPLES),
        log="ok",
        labels={"seed": 7},
        **shared,
    )
    assert (run.rank, run.group, run.value, run.evidence) == (
        1,
        slow.group,
        1_040_000,
        "reproducible",
    )
    dossier = store.show(run.digest)
    latency = dossier.manifest["spec"]["timing"]["latencyNs"]
    assert latency["mean"] == round(statistics.mean(SAMPLES) * 1e6)
    assert latency["confidence95"] == pytest.approx([1_010_000, 1_070_000], abs=1)
    assert [(each.role, each.state) for each in dossier.artifacts] == [
        (role, "held") for role in ("samples", "logs", "source")
    ]
    store.artifact_get(dossier.artifacts[0].digest, sink := io.BytesIO())
    assert json.loads(sink.getvalue()) == {"samples": SAMPLES, "unit": "ms"}
    assert [row.implementation for row in store.rank("softmax rows=4096")] == ["Tiled", "Plain"]
    assert [row.value for row in store.runs("label:seed=7")] == [run.value]
    assert store.checkout("Tiled", "out").files[0].name == "k.py"
    assert kistore.verify(bytes(store.prove(run.digest, artifacts=True)), keys=store.key())
    assert store.verify()


def test_the_interval_is_the_narrowest_with_95_percent():
    def coverage(count, outside):
        return 1 - 2 * sum(math.comb(count, k) for k in range(outside)) / 2**count

    for count in (*range(1, 130), 1000, 3001):
        ends = median_interval(range(1, count + 1))
        outside = ends[0] if ends else 0
        assert coverage(count, outside) >= 0.95 > coverage(count, outside + 1)
        assert ends is None or ends[1] == count + 1 - outside
    for count, t in ((6, 2.5706), (11, 2.2281), (31, 2.0423)):
        assert mean_interval(0, math.sqrt(count), count)[1] == pytest.approx(t, rel=1e-3)


def test_rates_and_tiny_times_keep_their_meaning(store):
    rng = random.Random(1)
    rates = [
        store.record("gemm", f"k{n}", samples=[rng.gauss(n, 1) for _ in range(30)], unit="TFLOP/s")
        for n in (100, 200)
    ]
    assert [(row.implementation, row.unit) for row in store.rank(rates[0].group)] == [
        ("k200", "tflops"),
        ("k100", "tflops"),
    ]
    assert store.compare("k100", "k200").pairs[0].verdict == "faster"
    tiny, large = (store.record("add", "k", value=each, unit="ns") for each in (0.749, 150.5))
    assert (tiny.value, large.value, tiny.group) == (0.749, 150.5, large.group)


def test_a_failure_is_one_call_and_a_repeat_is_known_by_its_sources(store):
    attempt = {"sources": "syntax error", "parameters": {"n": 1}}
    assert store.tried("gemm", "first", **attempt) == []
    failed = store.record("gemm", "first", status="compile_error", log="line 1", **attempt)
    assert (failed.reasons[0], failed.tried_before) == ("STATUS_COMPILE_ERROR", False)
    assert [row.digest for row in store.tried("gemm", "renamed", **attempt)] == [failed.digest]
    assert store.record("gemm", "renamed", value=1, unit="s", **attempt).tried_before
    for change in (
        {"sources": "other"},
        {"parameters": {"n": 2}},
        {"environment": build.ENVIRONMENT},
    ):
        assert store.tried("gemm", "first", **attempt | change) == []


def test_kernelindex_manifests_land_in_their_group(store):
    store.add(build.CONTEXT, build.run(1000))
    run = store.record(
        [build.OPERATION, build.WORKLOAD],
        build.IMPLEMENTATION,
        protocol=digest(build.PROTOCOL),
        environment=build.ENVIRONMENT,
        statistic="mean",
        value=2,
        unit="µs",
    )
    assert (run.rank, run.comparison_key) == (2, store.show("run-1000").comparison_key)


def test_a_batch_is_one_commit_or_none(store):
    with store.batch() as batch:
        digests = [batch.record("t", "k", value=n, unit="ms") for n in (2, 1)]
        assert store.checkpoint().size == 0
    assert [(r.digest, r.rank, r.tried_before) for r in batch.runs] == [
        (digests[0], 2, False),
        (digests[1], 1, True),
    ]
    before = store.checkpoint()
    with pytest.raises(ZeroDivisionError), store.batch() as batch:
        batch.record("t", "k", value=3, unit="ms") and 1 / 0
    assert store.checkpoint() == before


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"samples": [1, math.nan], "unit": "ms"}, "sample 1 must be a finite number"),
        ({"value": math.inf, "unit": "ms"}, "finite"),
        ({"value": "3", "unit": "ms"}, "finite"),
        ({"value": -1, "unit": "ms"}, "a time must be"),
        ({"value": 1, "unit": "millis"}, "unknown unit 'millis'.*ns, us, ms"),
        ({"value": 1}, "unit"),
        ({"samples": [], "unit": "ms"}, "no samples"),
        ({}, "needs samples or a value"),
        ({"status": "crashed"}, "runtime_error"),
        ({"status": "timeout", "sample": [1]}, "did you mean samples"),
        ({"status": "timeout", "parameters": {"x": math.nan}}, "Task.parameters.x"),
        ({"status": "timeout", "files": "absent.py"}, "absent.py"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(store, fields, words):
    with pytest.raises(InputError, match=words):
        store.record("t", "k", sources="x", **fields)
    assert (store.checkpoint().size, (store.path / "chunks").exists()) == (0, False)


def work(name, count):
    store = kistore.open("shared", create=True)
    return [store.record("t", name, value=n + 1, unit="us").digest for n in range(count)]


@pytest.mark.parametrize(("kind", "count"), [("spawn", 500), ("fork", 20), ("thread", 20)])
def test_eight_workers_create_one_store_and_record_into_it(kind, count):
    context = None if kind == "thread" else multiprocessing.get_context(kind)
    with ProcessPoolExecutor(8, context) if context else ThreadPoolExecutor(8) as pool:
        recorded = {d for each in pool.map(work, "abcdefgh", [count] * 8) for d in each}
        store = kistore.open("shared")
        assert pool.submit(kistore.Store.checkpoint, store).result() == store.checkpoint()
    assert (len(recorded), {row.digest for row in store.runs()}) == (8 * count, recorded)
    assert (len(store.logs()), store.verify().ok) == (1, True)


def test_the_commit_belongs_to_the_candidate(store):
    Path("repo/src").mkdir(parents=True)
    file, git = (
        Path("repo/src/k.py"),
        ["git", "-C", "repo", "-c", "user.name=t", "-c", "user.email=t@example.org"],
    )
    file.write_text("one")
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "x"]):
        subprocess.run([*git, *step], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    clean = store.record("t", "k", files=file, value=1, unit="s")
    file.write_text("two")
    dirty = store.record("t", "k", files=[file], value=1, unit="s")
    assert store.show(clean.implementation_digest).manifest["spec"] == {
        "name": "k",
        "commit": commit,
        "dirty": False,
        "sources": {"k.py": file_digest(b"one")},
    }
    assert (dirty.group, "uncommitted" in store.show(dirty.digest).revision) == (clean.group, True)


def test_capture_is_stable_private_and_imports_nothing(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    monkeypatch.setenv("HF_TOKEN", "hunter2")
    Path("torch.py").write_text("raise SystemExit('torch was imported')")
    program = "import json, kistore; print(json.dumps(kistore.capture_environment()))"
    text = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert json.loads(text) == kistore.capture_environment()
    words = set(text.replace('"', " ").split())
    assert not {"hunter2", getpass.getuser(), socket.gethostname()} & words
    assert json.loads(text)["spec"]["settings"]["environmentVariables"]["OMP_NUM_THREADS"] == "4"
    for name, values in {
        "torch": {"__version__": "2.9"},
        "torch.version": {"cuda": "13.0"},
    }.items():
        monkeypatch.setitem(sys.modules, name, types.SimpleNamespace(**values))
    software = kistore.capture_environment()["spec"]["software"]
    assert (software["framework"], software["cudaToolkit"]) == (
        {"name": "pytorch", "version": "2.9"},
        "13.0",
    )


@pytest.mark.parametrize(
    ("visible", "product"),
    [(None, "NVIDIA H100"), ("1,0", "NVIDIA B200"), ("GPU-bb", "NVIDIA B200"), ("", None)],
)
def test_capture_finds_the_visible_nvidia_gpu(monkeypatch, tmp_path, visible, product):
    Path("nvidia-smi").write_text(
        "#!/bin/sh\necho '0, GPU-aa11, NVIDIA H100, 81559, 580.65, Enabled, 9.0'\n"
        "echo '1, GPU-bb22, NVIDIA B200, [N/A], 580.65, [N/A], 10.0'\n"
    )
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    found = kistore.capture_environment()
    hardware = found["spec"]["hardware"]
    assert {"sm_90": "NVIDIA H100", "sm_100": "NVIDIA B200"}.get(
        hardware["architecture"]
    ) == product
    assert (kistore.digest(found), "GPU-" in json.dumps(found)) == (digest(found), False)


def test_capture_finds_an_amd_gpu(monkeypatch):
    for number, version in enumerate((0, 90010)):
        Path(f"nodes/{number}").mkdir(parents=True)
        Path(f"nodes/{number}/properties").write_text(f"gfx_target_version {version}\n")
    monkeypatch.setattr(environment, "_KFD_NODES", Path("nodes"))
    assert environment._amd_gpu.__wrapped__(None)["hardware"]["architecture"] == "gfx90a"


class Dataset(msgspec.Struct):
    rows: int
    file: str


class Model(msgspec.Struct):
    trained_on: list[str]
    loss: float


def test_users_kinds_link_prove_and_travel_without_their_types(store, cli):
    with pytest.raises(InputError, match="not a registered kind"):
        store.put(Dataset(1, ""))
    try:
        for struct in (Dataset, Model):
            kistore.register(struct, "example.org/v1")
        (file,) = store.artifact_add(b"a,b\n")
        data = store.put(Dataset(2, file.digest), name="Cats")
        store.put(Dataset(3, "unrelated"))
        model = store.put(trained := Model([data], 1e-7), name="net")
        header = {"apiVersion": "example.org/v1", "kind": "Model"}
        assert model == build.j(header | {"spec": {"trained_on": [data], "loss": 1e-7}})
        assert store.get("net", Model) == trained
        with pytest.raises(InputError, match="missing required field"):
            store.add(header | {"metadata": {"name": "x"}, "spec": {"loss": 1}})
    finally:
        REGISTERED.clear()
    assert "not a known apiVersion" in cli("add", "-", stdin=cli("export").stdout, code=1).stderr
    verdict = kistore.verify(bytes(store.prove("net", artifacts=True)), keys=store.key())
    assert (verdict.ok, {each.digest for each in verdict.contents}) == (
        True,
        {model, data, file.digest},
    )
    store.publish("mirror")
    kistore.clone("mirror", "relay", keys=store.key()).publish("second")
    last = kistore.clone("second", "last", keys=store.key())
    assert (last.verify().warnings, last.show("net").references[0].name) == ((), "Cats")
    for reserved in ("kistore/v2", "kernelindex.dev/v1", "no version"):
        with pytest.raises(InputError):
            kistore.register(Model, reserved)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"parameters": [1]}, "must be a dict"),
        ({"labels": ["a"]}, "must be a dict"),
        ({"files": 3}, "a list of paths"),
        ({"files": [b"k.py"]}, "a list of paths"),
        ({"files": "a\0"}, "a list of paths"),
        ({"git": 1}, "True, False or a folder"),
        ({"git": "nowhere"}, "no git repository"),
        ({"protocol": build.PROTOCOL, "statistic": "median"}, "ranks by the mean"),
        ({"candidate": build.IMPLEMENTATION, "sources": "other"}, "does not name these sources"),
        ({"candidate": build.IMPLEMENTATION, "revision": "v2"}, "goes with a candidate's name"),
        ({"task": build.digest(build.IMPLEMENTATION)}, "and so no workload"),
    ],
)
def test_arguments_that_contradict_or_mislead_are_refused(store, fields, words):
    store.add(build.IMPLEMENTATION)
    with pytest.raises(kistore.InputError, match=words):
        store.record(**{"task": "job", "candidate": "k", "value": 1, "unit": "ms"} | fields)
    assert store.checkpoint().size == 1


def test_a_protocol_names_the_statistic_and_a_manifest_its_sources(store):
    fields = {"protocol": build.PROTOCOL, "sources": build.SOURCE, "unit": "ns"}
    assert store.record("job", build.IMPLEMENTATION, samples=[1, 1, 10], **fields).value == 4


def test_a_file_that_git_does_not_track_is_dirty(store):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for step in (["init", "-q"], ["commit", "-qm", "empty", "--allow-empty"]):
        subprocess.run([*git, *step], check=True)
    Path("k.py").write_text("pass")
    run = store.record("job", "k", files="k.py", value=1, unit="ms")
    assert store.show(run.implementation_digest).manifest["spec"]["dirty"] is True


def test_what_is_put_comes_back_or_is_refused(store):
    class Count(msgspec.Struct):
        n: int

    kistore.register(Count, "example.org/v1")
    store.put(Count(7), name="My Count")
    assert store.get("My Count", Count) == Count(7)
    for call in (
        lambda: store.put(Count(2**60)),
        lambda: store.put(Count(1), name=3),
        lambda: store.get("My Count", None),
    ):
        with pytest.raises(kistore.InputError):
            call()


def test_record_says_what_add_would(store):
    fields = {"sources": "a secret", "value": 1, "unit": "ms"}
    assert store.record("sort", "quick", **fields).notices == ()
    store.redact(build.file_digest(b"a secret"), reason="secret")
    assert "was redacted" in store.record("sort", "quick", **fields).notices[0]
