"""Time each job beside its peer, in turns, and print the ratio of the medians."""

import argparse
import itertools
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

import lmdb
import rfc8785

import kistore

from . import generate
from .artifacts import bench_artifact
from .mirrors import bench_clone
from .sqlite_peer import SqliteStore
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
    source = folder / "runs.jsonl"
    generate.write(source, runs)
    numbers = itertools.count()

    def new_store():
        return kistore.init(folder / f"store{next(numbers)}", key_dir=folder / "keys")

    def from_a_path():
        new_store().add(source, batch_size=BATCH)

    def from_a_stream():
        """Only paths are read ahead by a second process."""
        with open(source, "rb") as stream:
            new_store().add(stream, batch_size=BATCH)

    def peer():
        store = SqliteStore(folder / f"peer{next(numbers)}.db")
        store.load(source, BATCH)
        store.close()

    for how, ours in (("", from_a_path), (", on one core", from_a_stream)):
        job = f"durable load, {runs:,} runs{how}"
        race(job, "SQLite + rfc8785 + pymerkle", ours, peer, rounds=rounds, unit="s")
    store, peer = (
        kistore.open(folder / "store0", key_dir=folder / "keys"),
        SqliteStore(folder / "peer1.db"),
    )
    assert (
        store.checkpoint().size
        == peer.connection.execute("SELECT count(*) FROM leaf").fetchone()[0]
    )
    return store, peer


def bench_top_ten(store, peer, rounds):
    group = max(store.groups(), key=lambda each: each.ranked)
    key, count = bytes.fromhex(group.group[7:]), 200
    best = min(run["spec"]["timing"]["latencyNs"]["median"] for run, _ in peer.top(key, 10))
    assert best == group.best
    race(
        f"top 10 of a group of {group.ranked:,}",
        "SQLite, without ties, names or hash checks",
        lambda: [store.rank(group.group, limit=10) for _ in range(count)],
        lambda: [peer.top(key, 10) for _ in range(count)],
        rounds=rounds,
        per=count,
    )
    return group.group


def bench_process(store, group, rounds):
    def run(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    ours = run("-m", "kistore", "--store", store.path, "rank", group, "--limit", "10")
    peer = run("-c", "import click, msgspec, lmdb")
    name = "importing click, msgspec and lmdb"
    race("`kistore rank`, whole process", name, ours, peer, rounds=5 * rounds, unit="ms")


def bench_verify(folder, store, peer, rounds):
    git = ["git", "-C", folder / "git"]
    subprocess.run(
        ["git", "init", "-q", "--bare", "--object-format=sha256", "-b", "master", git[2]],
        check=True,
    )
    with subprocess.Popen([*git, "fast-import", "--quiet"], stdin=subprocess.PIPE) as importer:
        importer.stdin.write(b"commit refs/heads/master\ncommitter a <a@b> 0 +0000\ndata 0\n")
        for query in ("SELECT data FROM objects", "SELECT entry FROM leaf"):
            for (data,) in peer.connection.execute(query):
                name = sha256(data).hexdigest().encode()
                path = b"M 644 inline %b/%b/%b\n" % (name[:2], name[2:3], name[3:])
                importer.stdin.write(path + b"data %d\n%b\n" % (len(data), data))
    fsck = [*git, "fsck", "--full", "--no-dangling"]

    def ours():
        assert store.verify(quick=True).ok

    def theirs():
        subprocess.run(fsck, check=True, capture_output=True)

    race("`verify --quick`", "git fsck --full", ours, theirs, rounds=rounds, unit="s")


def bench_one_add(folder, store, rounds):
    count = 100
    made = generate.generate(count * rounds, seed=1)
    texts = iter(
        [generate.as_line(each).encode() for each in made if each["kind"] == "BenchmarkRun"]
    )
    with lmdb.open(str(folder / "bare"), lib_version=0) as bare:

        def commit():
            with bare.begin(write=True) as txn:
                txn.put(os.urandom(32), bytes(800))

        race(
            "one durable `add`",
            "a bare LMDB commit",
            lambda: [store.add(next(texts)) for _ in range(count)],
            lambda: [commit() for _ in range(count)],
            rounds=rounds,
            per=count,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--artifact-mib", type=int, default=2048)
    parser.add_argument("--dir", default=".", help="work here: on a real disk, so that syncs count")
    options = parser.parse_args()

    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Job | kistore | Peer | Peer's time | Speed against the peer (range) |")
    print("|---|--:|---|--:|--:|")
    bench_digest(options.rounds)
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=options.dir) as name:
        folder = Path(name).absolute()
        store, peer = bench_load(folder, options.runs, options.rounds)
        sizes = [path.stat().st_size for path in (store.path / "data.mdb", folder / "peer1.db")]
        group = bench_top_ten(store, peer, options.rounds)
        bench_process(store, group, options.rounds)
        if shutil.which("git"):
            bench_verify(folder, store, peer, options.rounds)
        notes = bench_clone(folder, store, options.runs, options.rounds)
        bench_one_add(folder, store, options.rounds)
        notes.append(bench_artifact(folder, options.artifact_mib, options.rounds))
    ours, theirs = (size / options.runs for size in sizes)
    print(f"\nBytes on disk per run: kistore {ours:,.0f}, SQLite {theirs:,.0f}.")
    print(*notes, sep="\n")


if __name__ == "__main__":
    main()
