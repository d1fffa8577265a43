"""What a selective search costs in a store ten times the size, and `site` after one new run.

Times are processor time.
"""

import statistics
import time

import kistore


def bench_search(small, large, runs, rounds):
    """`small` holds `runs` generated runs, and `large` ten times as many."""
    table = [f"| Search | {runs:,} runs | {10 * runs:,} runs | Ratio |", "|---|--:|--:|--:|"]
    few, many = _queries(small), _queries(large)
    for name in few:
        times = [(_ms(small, few[name]), _ms(large, many[name])) for _ in range(5 * rounds)]
        old, new = map(statistics.median, zip(*times, strict=True))
        table.append(f"| {name} | {old:,.1f} ms | {new:,.1f} ms | {new / old:.2f} |")
    return "\n".join(table)


def _queries(store):
    """Each finds about as much in both stores: an implementation always has about 100 runs."""
    group = next(group for group in store.groups("op:rmsnorm") if group.ranked)
    tokens = store.rank(group.group, limit=1)[0].parameters["tokens"]
    run = store.show(store.rank(group.group, unranked=True)[0].digest)
    return {
        "An operation and a shape": f"rmsnorm tokens={tokens}",
        "With the hardware's name": f"rmsnorm {group.hardware} tokens={tokens}",
        "A group's title": group.title,
        "An implementation's name": run.implementation,
        "The start of a commit": run.revision[:7],
        "A run's name": run.name,
        "A name that nothing has": "no such kernel",
    }


def _ms(store, query):
    # A store that is opened anew remembers nothing of earlier searches.
    opened = kistore.open(store.path)
    start = time.process_time()
    list(opened.groups(query, order="natural"))
    return (time.process_time() - start) * 1000


def bench_site(store, folder):
    """Write the store's site, and again after a run in a usual group and one in the largest."""
    groups = sorted((each for each in store.groups() if each.best), key=lambda each: each.runs)
    groups = [each for each in groups if each.kind == "BenchmarkRun"]
    runs = [group for group in groups for _ in range(group.runs)]
    first, site = _site_seconds(store, folder)
    said = [f"`site` of {len(runs):,} benchmark runs: {first:,.1f} s for {site.files:,} files"]
    for name, group in (("a median run's", runs[len(runs) // 2]), ("the largest", groups[-1])):
        manifest = store.show(group.leader).manifest
        manifest["spec"]["observedAt"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        store.add(manifest | {"metadata": {"name": "one-more"}})
        again, site = _site_seconds(store, folder)
        said.append(
            f"after one more in {name} group, of {group.runs:,}: {again:,.1f} s, "
            f"or {again / first:.1%}, for {site.written:,} files"
        )
    return "; ".join(said) + "."


def _site_seconds(store, folder):
    opened = kistore.open(store.path)
    start = time.process_time()
    site = opened.site(folder)
    return time.process_time() - start, site
