"""`show` and `cite`."""

import pytest

from ..support import build
from ..support.build import digest, run
from ..support.catalog import PAGE_FACTS


def test_show_has_every_fact_of_the_published_page(catalog, cli):
    shown = cli("show", "submission-19107").stdout
    assert [fact for fact in PAGE_FACTS if fact not in shown] == []
    dossier = catalog.show("submission/19107")
    best = catalog.rank(dossier.group)[0]
    assert (dossier.leader, dossier.gap) == (best.digest, pytest.approx(133696 / best.value - 1))
    assert '"mean": 133696' in cli("show", "19107", "--manifest").stdout


def test_a_bundle_alone_shows_what_it_holds_and_names_what_is_missing(data, store, cli):
    for file in sorted((data / "kernelindex/published").glob("submission-*.json")):
        store.add(file)
        page = file.with_suffix(".txt").read_text().splitlines()
        shown = cli("show", file.stem).stdout
        assert next(line for line in page if line.startswith("SOL 0")) in shown
        assert next(line for line in page if line.startswith("latency · mean"))[14:] in shown
        assert ["sm_100" in shown, "harness_reported" in shown] == [True, True]
        assert shown.count("is not in the store") == 2


def test_other_kinds_show_their_results(store, cli):
    other = build.implementation("other")
    ours = build.IMPLEMENTATION | {"kistoreLabel": {"project": {"slug": "acme"}}}
    store.add(
        ours,
        build.CONTEXT,
        other,
        build.project(),
        run(5),
        run(9, implementationDigest=digest(other)),
    )
    operation, project = store.show("scale"), store.show("acme")
    assert ([row.value for row in operation.runs], len(operation.groups)) == ([5, 9], 1)
    assert [row.rank for row in store.show("other").runs] == [2]
    assert [each.name for each in project.implementations] == ["fast-scale"]
    assert [each.value for each in project.records] == [5]
    assert "records" in cli("show", "acme").stdout


@pytest.mark.parametrize(
    ("licensing", "known"),
    [
        ({"declared": "MIT OR Zlib"}, True),
        ({"concluded": "?", "declared": "mit"}, True),
        ({"declared": "mine"}, False),
    ],
)
def test_deployability(store, licensing, known):
    variants = [{"name": "a", "install": {"kind": "pip"}}]
    kernel = build.implementation(licensing=licensing, buildVariants=variants)
    store.add(kernel, run(implementationDigest=digest(kernel)))
    expected = ("NO_PUBLIC_SOURCE",) + ("LICENSE_UNKNOWN",) * (not known)
    assert store.show("run-1000").deployment_obstacles == expected


def test_citations(store, cli):
    kernel = build.IMPLEMENTATION | {"metadata": {"name": "k", "title": "}\\input{x} 50%_"}}
    store.add(kernel, build.CONTEXT, run())
    assert store.cite("run-1000").permalink is None
    cli("base-url", "https://example.org/r/")
    cli("base-url", "javascript:x", code=1)
    text = cli("cite", "run-1000").stdout
    link = f"https://example.org/r/run/{digest(run())[7:]}/"
    assert [
        w for w in ("scale", "n=64", "1.00 µs", digest(run()), link, "Accessed") if w not in text
    ] == []
    bibtex = cli("cite", "run-1000", "--bibtex").stdout
    assert (bibtex.count("{"), "\\input" in bibtex, r"50\%\_" in bibtex) == (
        bibtex.count("}"),
        False,
        True,
    )
