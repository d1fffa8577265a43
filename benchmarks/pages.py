"""What a page costs in a store ten times the size, and pages under many readers and a writer."""

import itertools
import json
import re
import statistics
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import urllib3

from .timing import KISTORE

READERS = 32


def bench_pages(small, large, runs, rounds):
    """`small` holds `runs` generated runs, and `large` ten times as many. It gets a few more."""
    table = [f"| Page | {runs:,} runs | {10 * runs:,} runs | Ratio |", "|---|--:|--:|--:|"]
    with served(small) as before, served(large) as after:
        few, many = _paths(small, before), _paths(large, after)
        for name in few:
            times = [(_ms(before, few[name]), _ms(after, many[name])) for _ in range(10 * rounds)]
            old, new = map(statistics.median, zip(*times, strict=True))
            table.append(f"| {name} | {old:,.1f} ms | {new:,.1f} ms | {new / old:.2f} |")
        return "\n".join([_under_load(large, after, list(many.values()), 10 * rounds), "", *table])


@contextmanager
def served(store):
    command = [*KISTORE, "--store", store.path, "serve", "--port=0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            yield urllib3.connection_from_url(url, maxsize=READERS, retries=False)
        finally:
            server.terminate()


def _paths(store, server):
    """The generator's groups and operations grow with the store, as a leaderboard's do."""
    groups = list(store.groups())
    largest = max(groups, key=lambda group: group.ranked)
    usual = min(groups, key=lambda group: abs(group.runs - 100))
    run = store.rank(largest.group, limit=10)[-1].digest[7:]
    operation = re.search(rb"operation/\w+/", server.request("GET", "/operations/").data)[0]
    return {
        "Home": "",
        "Operations": "operations/",
        "Groups": "groups/",
        "Search for one shape": "search/?q=rmsnorm+tokens%3D16",
        "Search for an eighth of the store": "search/?q=rmsnorm",
        "Operation": operation.decode(),
        "Group of about 100 runs": f"group/{usual.group[7:]}/",
        "Largest group": f"group/{largest.group[7:]}/",
        "Its tenth run": f"run/{run}/",
        "Comparison": f"run/{run}/compare/",
        "Receipt": f"run/{run}/receipt.json",
    }


def _ms(server, path):
    start = time.perf_counter()
    assert server.request("GET", f"/{path}").status == 200, path
    return (time.perf_counter() - start) * 1000


def _under_load(store, server, paths, each):
    finished = threading.Event()

    def write():
        count = 0
        while not finished.wait(0.05):
            store.record("load", "writer", value=(count := count + 1), unit="ms")
        return count

    def status(path):
        return server.request("GET", f"/{path}").status

    wanted = itertools.islice(itertools.cycle(paths), READERS * each)
    with ThreadPoolExecutor(READERS + 1) as pool:
        writer, start = pool.submit(write), time.perf_counter()
        try:
            statuses = list(pool.map(status, wanted))
        finally:
            finished.set()
        rate = len(statuses) / (time.perf_counter() - start)
    errors = sum(each != 200 for each in statuses)
    return (
        f"{READERS} readers got {len(statuses):,} pages, {rate:,.0f} a second, with {errors} "
        f"errors, while a writer made {writer.result():,} commits."
    )
