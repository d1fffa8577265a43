"""KernelIndex's exports: small ones of our own making, and the real catalog."""

import copy
import itertools
import json
import random

import pytest

from kistore import InputError

from ..support import build
from ..support.build import digest, lines
from ..support.catalog import ROWS, RUN


def with_run_columns(**columns):
    rows = copy.deepcopy(ROWS)
    rows[6]["row"] |= columns
    return lines(rows)


@pytest.mark.parametrize("seed", range(6))
def test_facts_reach_the_labels_in_any_order_of_rows(store, seed):
    rows = random.Random(seed).sample(ROWS, len(ROWS))
    result = store.add(lines(rows) if seed % 2 else rows)
    assert (result.added, result.known, result.notices) == (7, 0, ())
    shown = store.show("0123abcd")
    assert (shown.project, shown.source, shown.license) == ("acme", "Board", "CC-BY-4.0")
    assert (shown.attribution, shown.published_at[:10]) == ("The Example Board", "2026-04-01")
    assert shown.label["claims"] == {
        "reproducedByKernelindex": True,
        "independentReplicationCount": 4,
    }
    assert shown.evidence == "reported"
    assert store.show("multiply").label["tags"] == ["model:tiny"]
    assert [len(list(store.runs(word))) for word in ("MULTIPLY", "tiny elementwise", "gemm")] == [
        1,
        1,
        0,
    ]


def test_a_wrong_digest_refuses_its_row(store):
    content = with_run_columns(manifest=build.bundle(build.run(800)))
    with pytest.raises(InputError, match=r"line 7: row\.runDigest: the row claims"):
        store.add(content)
    result = store.add(content, skip_invalid=True)
    assert (result.added, result.skipped, list(store.runs())) == (4, 1, [])


def test_other_wrong_claims_are_reported_and_not_believed(store):
    result = store.add(with_run_columns(comparisonKey=build.j(0), primaryValue=1))
    assert ["primaryValue 1" in result.notices[0], "comparisonKey" in result.notices[1]] == [
        True
    ] * 2
    (row,) = store.runs()
    assert row.value == 900
    assert row.comparison_key not in (None, build.j(0))


def test_unknown_tables_and_columns_are_ignored_aloud(store):
    result = store.add(with_run_columns(mood="good") + lines([{"table": "votes", "row": {}}]))
    assert result.added == 7
    assert "column 'benchmark_runs.mood', table 'votes'" in result.notices[0]


RETRACTING = {"retractedAt": "2026-05-01T00:00:00Z", "retractionReason": "hack"}


def test_an_export_retracts_the_runs_that_it_introduces_once(store):
    assert store.add(with_run_columns(**RETRACTING), dry_run=True).statements == 1
    assert [store.add(with_run_columns(**RETRACTING)).statements for _ in range(2)] == [1, 0]
    dossier = store.show(digest(RUN))
    (said,) = dossier.statements
    assert (dossier.reasons, said.reason, said.author) == (("RETRACTED",), "hack", store.key().key)
    assert said.upstream_at == RETRACTING["retractedAt"]


def test_an_export_needs_a_flag_to_retract_a_run_that_was_held(store, cli):
    store.add(RUN)
    assert "--apply-corrections" in store.add(with_run_columns(**RETRACTING)).notices[-1]
    dossier = store.show(digest(RUN))
    assert dossier.rank == 1
    assert any("retracted" in each and "hack" in each for each in dossier.warnings)
    cli("add", "-", "--apply-corrections", stdin=with_run_columns(**RETRACTING))
    assert store.show(digest(RUN)).reasons == ("RETRACTED",)


@pytest.mark.parametrize("batch_size", [1, 100])
def test_an_export_supersedes_by_upstream_id(store, batch_size):
    newer = build.run(950)
    row = {"id": "newer", "manifest": build.bundle(newer), "supersedesId": ROWS[6]["row"]["id"]}
    store.add(lines([{"table": "benchmark_runs", "row": row}, *ROWS]), batch_size=batch_size)
    assert [(each.value, each.reasons) for each in store.runs()] == [
        (950, None),
        (900, ("SUPERSEDED",)),
    ]


def test_rows_without_their_source_are_added_and_counted(store):
    result = store.add(lines(ROWS[6:]), build.CONTEXT)
    assert (result.added, result.notices) == (
        6,
        ("rows whose source or project is not in the export: 1",),
    )


def assert_agrees_with_kernelindex(rows, data):
    expected = build.read_lines(data / "kernelindex/catalog-ranks.jsonl")
    serving = build.read_lines(data / "kernelindex/catalog-serving-ranks.jsonl")
    assert (len(expected), len(serving), len(rows)) == (7857, 722, 7857 + 722)
    found = {row["digest"]: row for row in rows}
    for answer in expected + serving:
        assert {key: found[answer["digest"]][key] for key in answer} == answer


@pytest.mark.slow
def test_the_real_catalog(cli, data):
    catalog = data / "kernelindex/catalog.jsonl.zst"
    first = cli("add", catalog, "--json").json
    assert [first[key] for key in ("added", "known", "skipped", "notices")] == [19765, 0, 0, []]
    assert_agrees_with_kernelindex(cli("runs", "--json").json, data)

    groups = cli("groups", "--json").json
    benchmarks = [group for group in groups if group["kind"] == "BenchmarkRun"]
    assert (len(benchmarks), len(groups) - len(benchmarks)) == (1912, 341)
    assert sum(group["ranked"] > 0 for group in benchmarks) == 1828
    assert "133.7 µs mean · rank 2" in cli("show", "c70a62a0").stdout

    checkpoint = cli("checkpoint").stdout
    again = cli("add", catalog, "--json").json
    assert (again["added"], again["known"], cli("checkpoint").stdout) == (0, 19765, checkpoint)
    assert cli("verify", "--json").json["entries"] == 19765


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "batch_size"), [(1, 10_000), (2, 333)])
def test_the_real_manifests_in_any_order_without_the_columns(store, data, seed, batch_size):
    with build.zstd.open(data / "kernelindex/catalog.jsonl.zst") as file:
        found = filter(None, (json.loads(line)["row"].get("manifest") for line in file))
        manifests = list(itertools.chain(*(m.values() if "run" in m else [m] for m in found)))
    random.Random(seed).shuffle(manifests)
    result = store.add(lines(manifests), batch_size=batch_size)
    assert (result.added, result.known) == (19765, 0)
    rows = [row.to_dict() for row in store.runs()]
    assert_agrees_with_kernelindex(rows, data)
    if seed == 1:
        warnings = (warning for row in rows for warning in store.show(row["digest"]).warnings)
        assert sum("different operations" in warning for warning in warnings) == 43
