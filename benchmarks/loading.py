"""From text to digests, to a store in bulk, and to a store one run at a time."""

import functools
import itertools
import json
import os
import random
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import lmdb
import rfc8785

import kistore

from . import generate
from .sqlite_peer import SqliteStore, SqliteWithOurIntake
from .timing import KISTORE, race, repeated

BATCH = 10_000
_DIGEST_PROGRAM = """
import hashlib, json, sys, rfc8785
for line in open(sys.argv[1], "rb"):
    value = json.loads(line)
    del value["metadata"]
    print("sha256:" + hashlib.sha256(rfc8785.dumps(value)).hexdigest(), sys.argv[1])
"""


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


class Loaded:
    """Generated runs as a file, and when first asked for, in a store and in the SQLite peer."""

    def __init__(self, folder, runs):
        self.folder, self.runs, self.source = folder, runs, folder / "runs.jsonl"
        self._numbers = itertools.count()
        generate.write(self.source, generate.generate(runs))

    def load_store(self, source):
        store = kistore.init(
            self.folder / f"store{next(self._numbers)}", key_dir=self.folder / "keys"
        )
        store.add(source, batch_size=BATCH)
        return store

    def load_peer(self, kind):
        peer = kind(self.folder / f"peer{next(self._numbers)}.db")
        peer.load(self.source, BATCH)
        peer.finish()
        return peer

    @functools.cached_property
    def store(self):
        return self.load_store(self.source)

    @functools.cached_property
    def peer(self):
        return self.load_peer(SqliteStore)


def bench_digest_process(loaded, rounds):
    def output(*command):
        printed = subprocess.check_output([*command, loaded.source])
        return [line[:71] for line in printed.splitlines()]

    ours, peer = (*KISTORE, "digest"), (sys.executable, "-c", _DIGEST_PROGRAM)
    assert output(*ours) == output(*peer)
    race(
        f"`kistore digest` of {loaded.runs:,} runs, whole process",
        "json + rfc8785 + hashlib",
        lambda: subprocess.run([*ours, loaded.source], stdout=subprocess.DEVNULL, check=True),
        lambda: subprocess.run([*peer, loaded.source], stdout=subprocess.DEVNULL, check=True),
        rounds=rounds,
        unit="s",
    )


def bench_load(loaded, rounds, *, on_one_core):
    """The last store and peer that it loads are the ones that later jobs get."""

    def ours():
        loaded.store = loaded.load_store(loaded.source)

    def peer():
        loaded.peer = loaded.load_peer(SqliteStore)

    def from_a_stream():
        """Only paths are read ahead by a second process."""
        with open(loaded.source, "rb") as stream:
            loaded.load_store(stream)

    job = f"durable load, {loaded.runs:,} runs"
    race(job, "SQLite + rfc8785 + pymerkle", ours, peer, rounds=rounds, unit="s")
    assert loaded.store.checkpoint().size == loaded.peer.entries
    if on_one_core:
        with_intake = functools.partial(loaded.load_peer, SqliteWithOurIntake)
        name = "SQLite with kistore's intake"
        race(f"{job}, on one core", name, from_a_stream, with_intake, rounds=rounds, unit="s")


def disk_use(loaded):
    files = (loaded.store.path / "data.mdb", loaded.peer.path)
    ours, theirs = (path.stat().st_size / loaded.runs for path in files)
    return f"Bytes on disk per run, at {loaded.runs:,}: {ours:,.0f}; SQLite {theirs:,.0f}."


def bench_small_writes(loaded, rounds):
    folder, store, runs = loaded.folder, loaded.store, loaded.runs
    count, rng, numbers = 50, random.Random(0), itertools.count()
    made = generate.generate(2 * count * rounds, seed=1)
    lines = [generate.as_line(each).encode() for each in made if each["kind"] == "BenchmarkRun"]
    texts, peer_texts = iter(lines), iter(lines)
    peer = loaded.peer
    race(
        f"one durable `add` into {runs:,} runs",
        "SQLite + rfc8785 + pymerkle",
        repeated(lambda: store.add(next(texts)), count),
        repeated(lambda: peer.add(next(peer_texts)), count),
        rounds=rounds,
        per=count,
    )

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
