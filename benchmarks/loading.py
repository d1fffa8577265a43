"""From text to digests, to a store in bulk, and to a store one run at a time."""

import itertools
import json
import os
import random
import shutil
import sys
from hashlib import sha256
from pathlib import Path

import lmdb
import rfc8785

import kistore

from . import generate
from .sqlite_peer import SqliteStore, SqliteWithOurIntake
from .timing import race

BATCH = 10_000


def catalog_texts():
    """The real catalog's distinct manifests, or None without KISTORE_TEST_DATA."""
    if not os.environ.get("KISTORE_TEST_DATA"):
        return None
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    texts = {}
    with zstd.open(Path(os.environ["KISTORE_TEST_DATA"], "kernelindex/catalog.jsonl.zst")) as file:
        for line in file:
            if found := json.loads(line)["row"].get("manifest"):
                for each in found.values() if "run" in found else [found]:
                    texts[generate.as_line(each).encode()] = None
    return list(texts)


def bench_digest(rounds):
    real = catalog_texts()
    texts = real or [generate.as_line(each).encode() for each in generate.generate(20_000)]

    def peer():
        digests = []
        for text in texts:
            value = json.loads(text)
            del value["metadata"]
            digests.append("sha256:" + sha256(rfc8785.dumps(value)).hexdigest())
        return digests

    def ours():
        return list(map(kistore.digest, texts))

    assert ours() == peer()
    job = f"text to validated digest, {len(texts):,} {'real' if real else 'generated'} manifests"
    race(job, "json + rfc8785 + hashlib", ours, peer, rounds=3 * rounds, per=len(texts))


def bench_load(folder, runs, rounds):
    """Leaves `runs.jsonl` in `folder`, and returns a store and a peer that hold it."""
    folder.mkdir()
    generate.write(source := folder / "runs.jsonl", generate.generate(runs))
    numbers = itertools.count()

    def load_ours(given):
        store = kistore.init(folder / f"store{next(numbers)}", key_dir=folder / "keys")
        store.add(given, batch_size=BATCH)
        return store

    def from_a_stream():
        """Only paths are read ahead by a second process."""
        with open(source, "rb") as stream:
            load_ours(stream)

    def load_peer(kind):
        peer = kind(folder / f"peer{next(numbers)}.db")
        peer.load(source, BATCH)
        peer.close()

    for how, ours, name, kind in (
        ("", lambda: load_ours(source), "SQLite + rfc8785 + pymerkle", SqliteStore),
        (", on one core", from_a_stream, "SQLite with kistore's intake", SqliteWithOurIntake),
    ):
        job = f"durable load, {runs:,} runs{how}"
        race(job, name, ours, lambda kind=kind: load_peer(kind), rounds=rounds, unit="s")
    for path in (*folder.glob("store*"), *folder.glob("peer*")):
        if path.name not in ("store0", "peer1.db"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    store = kistore.open(folder / "store0", key_dir=folder / "keys")
    peer = SqliteStore(folder / "peer1.db")
    (entries,) = peer.connection.execute("SELECT count(*) FROM leaf").fetchone()
    assert store.checkpoint().size == entries
    return store, peer


def bench_small_writes(folder, store, runs, rounds):
    count, rng, numbers = 50, random.Random(0), itertools.count()
    made = generate.generate(count * rounds, seed=1)
    texts = (generate.as_line(each).encode() for each in made if each["kind"] == "BenchmarkRun")
    texts = iter(list(texts))

    def record():
        samples, source = [rng.uniform(1, 2) for _ in range(100)], f"# {next(numbers)}\n" * 200
        store.record("job", "kernel", sources=source, samples=samples, unit="ms")

    record()
    with lmdb.open(str(folder / "bare"), lib_version=0) as bare:

        def commit():
            with bare.begin(write=True) as txn:
                txn.put(os.urandom(32), bytes(800))

        for name, write in (("add", lambda: store.add(next(texts))), ("record", record)):
            race(
                f"one durable `{name}` into {runs:,} runs",
                "a bare LMDB commit",
                lambda write=write: [write() for _ in range(count)],
                lambda: [commit() for _ in range(count)],
                rounds=rounds,
                per=count,
            )
