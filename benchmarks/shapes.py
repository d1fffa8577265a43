"""Questions on the shapes of data that users make, each at N and at ten times N."""

import functools
import itertools
import os
import random
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import msgspec

import kistore

from .pages import served
from .timing import race, repeated

_PROTOCOL = {"protocol": "nightly", "unit": "us"}
_TOP_TEN = """
import sys, time, kistore
store = kistore.open(sys.argv[1])
next(store.log(limit=1))
start = time.perf_counter()
rows = store.rank(sys.argv[2], limit=10)
print(time.perf_counter() - start, *(row.digest for row in rows))
"""


def nightly(store, count):
    """Return the manifests of repeats of one kernel, an hour apart, whose intervals all overlap."""
    first = store.record("tied", "kernel", samples=range(90, 111), sources="x", **_PROTOCOL)
    template, chance = store.show(first.digest).manifest, random.Random(0)
    for number in range(count - 1):
        median = 100_000 + chance.randrange(-2000, 2000)
        latency = {"median": median, "confidence95": [median - 5000, median + 5000]}
        at = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=number)
        timing = template["spec"]["timing"] | {"latencyNs": latency}
        spec = template["spec"] | {"timing": timing, "observedAt": f"{at:%Y-%m-%dT%H:%M:%SZ}"}
        yield template | {"metadata": {"name": f"night-{number}"}, "spec": spec}


def tied_store(folder, count):
    store = kistore.init(folder / f"tied-{count}", key_dir=folder / "keys")
    store.add(list(nightly(store, count)))
    return store


def retracted_store(folder, count):
    """Return a store in whose only group the best `count` runs are retracted, and three rank."""
    store = kistore.init(folder / f"retracted-{count}", key_dir=folder / "keys")
    store.add(list(nightly(store, count + 3)))
    rows = store.rank("tied", order="value")
    store.retract(*(row.digest for row in rows[:count]), reason="the timer was at fault")
    return store


def bench_groups(folder, runs, rounds):
    for shape, make, count in (
        ("tied", tied_store, runs // 20),
        ("retracted", retracted_store, runs // 200),
    ):
        stores = [make(folder, size) for size in (count, 10 * count)]
        smaller, larger = map(_questions, stores)
        for question in larger:
            race(
                f"{question}, {10 * count:,} {shape} runs",
                f"the same with {count:,}",
                repeated(larger[question], 20),
                repeated(smaller[question], 20),
                rounds=3 * rounds,
                per=20,
            )
        with served(stores[0]) as few, served(stores[1]) as many:
            before, after = _pages(stores[0], few), _pages(stores[1], many)
            for page in after:
                job, peer = (
                    f"the {page} page, {10 * count:,} {shape} runs",
                    f"the same with {count:,}",
                )
                race(job, peer, after[page], before[page], rounds=5 * rounds, unit="ms")


def _pages(store, server):
    def get(path):
        assert server.request("GET", path).status == 200, path

    (group,) = store.groups()
    operation = re.search(rb"operation/\w+/", server.request("GET", "/operations/").data)[0]
    paths = {
        "home": "",
        "operation": operation.decode(),
        "group": f"group/{group.group[7:]}/",
        "run": f"run/{group.leader[7:]}/",
        "search": "search/?q=tied",
    }
    return {name: functools.partial(get, f"/{path}") for name, path in paths.items()}


def _questions(store):
    (group,) = store.groups()
    rows = store.rank(group.group, order="value")
    middle, times = rows[len(rows) // 2].digest, range(90, 111)
    return {
        "top 10 by value": lambda: store.rank(group.group, order="value", limit=10),
        "`best`": lambda: store.best(group.group),
        "`show`": lambda: store.show(middle),
        "`groups`": lambda: list(store.groups()),
        "`record`": lambda: store.record("tied", "kernel", samples=times, sources="x", **_PROTOCOL),
    }


def bench_released_order(folder, runs, rounds):
    """Each version ranks the same runs in a store of its own, and times that in its own process."""
    if not (released := os.environ.get("KISTORE_TEST_RELEASED")):
        return
    store, old = tied_store(folder, runs // 2 + 1), folder / "tied-old"
    store.publish(mirror := folder / "tied-mirror")
    variables = os.environ | {"PYTHONPATH": os.path.abspath(released)}
    clone = ["-m", "kistore", "clone", mirror, old, "--key", store.key().key]
    subprocess.run(
        [sys.executable, *clone], cwd=folder, env=variables, check=True, capture_output=True
    )
    (group,), answers = store.groups(), set()

    def theirs():
        command = [sys.executable, "-c", _TOP_TEN, old, group.group]
        time, *digests = subprocess.check_output(command, cwd=folder, env=variables).split()
        answers.add(tuple(map(bytes.decode, digests)))
        return float(time)

    def ours():
        answers.add(tuple(row.digest for row in store.rank(group.group, limit=10)))

    job = f"top 10 in the released order, in a tie of {runs // 2:,}"
    race(job, "kistore 0.1.0", ours, theirs, rounds=rounds, unit="ms", peer_times_itself=True)
    assert len(answers) == 1


def bench_batch(folder, runs, rounds):
    numbers = itertools.count()

    def record(count):
        store = kistore.init(folder / f"batch-{next(numbers)}", key_dir=folder / "keys")
        with store.batch() as batch:
            for number in range(count):
                samples = range(900 + number % 20, 1100, 10)
                batch.record("tied", "kernel", samples=samples, sources="x", **_PROTOCOL)

    count = runs // 200
    smaller, larger = (functools.partial(record, size) for size in (count, 10 * count))
    job = f"one `batch` of {10 * count:,} repeats"
    race(job, f"the same with {count:,}", larger, smaller, rounds=rounds, unit="ms")


def bench_idle_pull(folder, runs, rounds):
    def follower(count):
        mirror, keys = folder / f"logs-{count}", []
        for number in range(count):
            machine = kistore.init(folder / f"machine-{count}-{number}", key_dir=folder / "keys")
            machine.record("job", "kernel", value=number + 1, unit="us")
            machine.publish(mirror)
            keys.append(machine.key())
        return kistore.clone(mirror, folder / f"follower-{count}", keys=keys)

    count = max(runs // 5000, 2)
    smaller, larger = follower(count), follower(10 * count)
    job = f"a pull with nothing new, {10 * count} logs"
    race(job, f"the same with {count}", larger.pull, smaller.pull, rounds=5 * rounds, unit="ms")


class Dataset(msgspec.Struct):
    number: int


class Model(msgspec.Struct):
    trained_on: str
    seed: int


def bench_provenance(folder, runs, rounds):
    """Each dataset has four models, and a search has tried as many configs of one source."""
    kistore.register(Dataset, "example.org/v1")
    kistore.register(Model, "example.org/v1")

    def manifest(kind, **spec):
        return {
            "apiVersion": "example.org/v1",
            "kind": kind,
            "metadata": {"name": "x"},
            "spec": spec,
        }

    def questions(count):
        store = kistore.init(folder / f"provenance-{count}", key_dir=folder / "keys")
        datasets = [manifest("Dataset", number=number) for number in range(count)]
        digests = list(map(kistore.digest, datasets))
        pairs = itertools.product(digests, range(4))
        store.add(datasets, (manifest("Model", trained_on=d, seed=seed) for d, seed in pairs))
        with store.batch() as batch:
            for number in range(count):
                batch.record(
                    "job", "k", sources="x", config={"n": number}, value=1 + number, unit="us"
                )
        users = functools.partial(store.lineage, digests[count // 2], "down", depth=1)
        tried = functools.partial(store.tried, "job", "k", sources="x", config={"n": count // 2})
        assert (len(users()), len(tried())) == (4, 1)
        return {"the direct users of one dataset": users, "one `tried`": tried}

    count = runs // 50
    smaller, larger = questions(count), questions(10 * count)
    for question in larger:
        race(
            f"{question}, among {10 * count:,}",
            f"the same among {count:,}",
            repeated(larger[question], 50),
            repeated(smaller[question], 50),
            rounds=3 * rounds,
            per=50,
        )
