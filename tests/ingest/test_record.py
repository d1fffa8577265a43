"""`record`, alone and in batches."""

import io
import json
import math
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

import kistore
from kistore import InputError
from kistore.query.snapshot import Snapshot

from ..support import build
from ..support.build import digest, file_digest
from ..support.marks import slow
from ..support.scene import RECORDED

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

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
        ({"value": 1, "unit": "millis"}, "unknown unit 'millis'.*better.*ns, us, ms"),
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


@pytest.mark.parametrize(("kind", "count"), [slow("spawn", 500), ("fork", 20), ("thread", 20)])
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
        ({"task": build.digest(build.IMPLEMENTATION)}, "cannot be the workload"),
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


@pytest.mark.filterwarnings("ignore:left out")
def test_record_says_what_add_would(store):
    fields = {"sources": "a secret", "value": 1, "unit": "ms"}
    assert store.record("sort", "quick", **fields).notices == ()
    store.redact(build.file_digest(b"a secret"), reason="secret")
    assert "was redacted" in store.record("sort", "quick", **fields).notices[0]


def record_into(batch):
    try:
        batch.record("sort", "in a worker", **RECORDED)
    except InputError as error:
        sys.exit(7 * ("another process" in str(error)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_batch_refuses_a_worker_whose_runs_it_would_lose(store, method):
    with store.batch() as batch:
        worker = multiprocessing.get_context(method).Process(target=record_into, args=[batch])
        worker.start()
        worker.join()
        with pytest.raises(InputError, match="open already"), batch:
            pass
    assert worker.exitcode == 7


def test_a_batch_refuses_a_thread_that_comes_too_late(store):
    def samples():
        batch.__exit__(None)
        yield 1.0

    batch = store.batch().__enter__()
    with pytest.raises(InputError, match="inside its"):
        batch.record("sort", "slow", **RECORDED | {"samples": samples()})


def test_a_pipe_is_read_to_its_end(store):
    text = b"a line of the log\n" * 20_000
    for name in ("log", "kernel.c"):
        os.mkfifo(name)
        threading.Thread(target=Path(name).write_bytes, args=[text + name.encode()]).start()
    store.record("sort", "quick", files="kernel.c", **RECORDED | {"log": Path("log")})
    held = {each.digest for each in store.artifact_list()}
    assert held >= {file_digest(text + b"log"), file_digest(text + b"kernel.c")}


@pytest.mark.parametrize("names", ["kernel", "kernel-{}"])
def test_a_batch_of_repeats_reads_each_run_a_few_times(store, monkeypatch, names):
    reads, read = [], Snapshot.run
    monkeypatch.setattr(Snapshot, "run", lambda *given: reads.append(1) or read(*given))
    with store.batch() as batch:
        for number in range(100):
            batch.record("job", names.format(number), sources="x", value=1 + number, unit="ms")
    assert [run.tried_before for run in batch.runs] == [False] + [True] * 99
    assert len(reads) <= 300
