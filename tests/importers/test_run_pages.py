"""KernelIndex's run pages, saved as text."""

import json
from pathlib import Path

import pytest

import kistore
from kistore import InputError

from ..support import build
from ..support.run_page import PAGE, RUN


def spaced(page, gap):
    for term in (
        "implementation",
        "project",
        "revision",
        "workload",
        "comparison key",
        "source",
        "external id",
        "41.3µs",
    ):
        page = page.replace(f"\n{term}", f"\n{term}\0", 1)
    return page.replace("\0", gap)


@pytest.mark.parametrize(
    "content",
    [
        PAGE.encode(),
        PAGE.replace("\n", "\r\n\r\n").encode("utf-16"),
        PAGE.replace("\n", "\r").encode("utf-8-sig"),
        PAGE.replace("  ", "\u00a0 ").encode(),
        spaced(PAGE, "\t").encode(),
        spaced(PAGE, "\n").encode(),
    ],
    ids=range(6),
)
def test_a_page_gives_its_facts_to_the_label(store, content):
    assert store.add(content).added == 3
    shown = store.show("0badcafe")
    assert (shown.digest, shown.rank) == (build.digest(RUN), 1)
    assert shown.label["page"] == {
        "id": "0badcafe",
        "implementation": "project zero",
        "project": "source code club",
        "revision": "v3",
        "workload": "64 elements",
        "operation": "Scaling",
        "source": "Example Board",
        "externalId": "entry/12",
        "published": "2026-03-09",
    }


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("41.3µsmean", "41.1µsmean", "headline"),
        ("41.3µsmean", "41µsmean", "headline"),
        ("41.3µsmean", "41.3nsmean", "headline"),
        ("41.3µsmean", "41.3µsmedian", "headline"),
        ("41.3µsmean", "", "headline"),
        ("mean41.3 µs", "mean31.3 µs", "mean latency"),
        ("41250", "31250", "headline"),
        ("41250", "41251", "digest"),
        (build.digest(RUN)[:30] + "…", "sha256:…", "no digest"),
        ("observed 2026-03-04", "observed 2026-03-01", "observed"),
        ("Acme G1", "Acme G2", "environment"),
        ("→JSON", "\n" + json.dumps(RUN), "other manifests"),
        (PAGE[PAGE.index("{") :], "kernelindex.dev", "Show manifest"),
        ("→JSON", "\n" + PAGE, "more than one page"),
    ],
    ids=range(14),
)
def test_an_edited_page_is_refused(store, old, new, cause):
    Path("saved").mkdir()
    Path("saved/page.md").write_text(PAGE.replace(old, new))
    Path("saved/page.json").write_text(json.dumps(RUN))
    for source in ("saved", "saved/page.md"):
        with pytest.raises(InputError, match=cause):
            store.add(source)
    assert store.checkpoint().size == 0


@pytest.fixture
def published(data):
    folder = data / "kernelindex/published"
    expected = json.loads((folder / "expected.json").read_text())
    assert len(expected) == 5
    return [(folder / each["file"], each) for each in expected]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".json", ".txt"])
def test_published_runs_rank_at_once_and_get_their_keys_from_the_catalog(
    store, data, published, suffix
):
    store.add(path.with_suffix(suffix) for path, _ in published)
    rows = {row.digest: (row.rank, row.comparison_key) for row in store.runs()}
    assert rows == {each["digest"]: (1, None) for _, each in published}
    store.add(data / "kernelindex/catalog.jsonl.zst")
    for _, each in published:
        assert store.show(each["digest"]).comparison_key == each["comparisonKey"]
        assert each["digest"] in [row.digest for row in store.rank(each["comparisonKey"])]


def test_show_has_the_names_that_a_published_page_gave(cli, published):
    for path, each in published:
        cli("add", path.with_suffix(".txt"))
        shown = cli("show", each["digest"]).stdout
        page = path.with_suffix(".txt").read_text().splitlines()
        for term in ("implementation", "project", "revision", "workload", "source", "external id"):
            assert next(line for line in page if line.startswith(term))[len(term) :] in shown


def test_a_published_page_with_an_edited_latency_is_refused(published):
    for path, _ in published:
        page = path.with_suffix(".txt").read_text()
        headline = page.splitlines()[4]
        mean = json.loads(path.with_suffix(".json").read_text())["run"]["spec"]["timing"][
            "latencyNs"
        ]["mean"]
        for edited in (
            page.replace(headline, "9" + headline[1:]),
            page.replace(f": {mean}", f": {mean - 1}"),
        ):
            (row,) = kistore.digest_files(edited.encode())
            assert "but its manifest has" in row.problem.message
