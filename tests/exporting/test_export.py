"""`export`, in each format."""

import csv
import io
import json
from pathlib import Path

import duckdb

import kistore

from ..support import build
from ..support.build import run
from ..support.catalog import ROWS


def labels(store):
    return {entry.subject: entry.about for entry in store.log()}


def test_exported_manifests_come_back_with_their_digests_and_labels(catalog, cli):
    cli("export", "-o", "all.jsonl")
    copy = kistore.init("copy")
    assert copy.add("all.jsonl").added == 19765
    assert labels(copy) == labels(catalog)
    part = kistore.init("part")
    part.add(cli("export", "conformer", "B200").stdout_bytes)
    assert labels(part).items() < labels(catalog).items()
    assert list(part.runs()) == list(catalog.runs("conformer B200"))


def test_a_small_export_comes_back_with_its_digests_and_labels(store, cli):
    store.add(build.lines(ROWS))
    copy = kistore.init("copy")
    assert copy.add(cli("export").stdout_bytes).added == 7
    assert labels(copy) == labels(store)


def test_a_submission_bundle(store, cli):
    store.add(build.CONTEXT, build.project(), run(1), run(2), build.serving_run("s", goodput=1))
    store.retract("run-2", reason="hack")
    assert "--project" in cli("export", "--format", "submission").stderr
    result = cli("export", "--format", "submission", "--project", "acme")
    assert ["serving" in result.stderr, "retracted" in result.stderr] == [True, True]
    assert json.loads(result.stdout) == {
        "projects": [],
        "operations": [build.OPERATION],
        "workloads": [build.WORKLOAD],
        "implementations": [{"projectSlug": "acme", "manifest": build.IMPLEMENTATION}],
        "runs": [build.bundle(run(1))],
    }
    assert kistore.init("copy").add(result.stdout_bytes).added == 6
    assert "retraction" in cli("export").stderr


def test_stored_text_stays_text_in_csv(store, cli):
    titles = ["=cmd|' /C calc'!A0", " +1", "@x", "-2", '"a,b"\nc', "\t=1"]
    store.add(run(n) | {"metadata": {"name": "x", "title": t}} for n, t in enumerate(titles, 1))
    rows = list(csv.DictReader(io.StringIO(cli("export", "--format", "csv").stdout)))
    assert [row["title"] for row in rows] == [*("'" + t for t in titles[:4]), titles[4], r"\t=1"]
    assert [row["value"] for row in rows] == list("123456")
    assert "did you mean csv" in cli("export", "--format", "csvs", code=1).stderr


def test_duckdb_finds_the_same_leader_in_every_group(catalog, cli):
    cli("export", "-o", "runs.parquet")
    found = duckdb.sql("""
        SELECT "group", first(digest ORDER BY IF(kind = 'ServingRun', -value, value),
            evidence = 'reported', observedAt::TIMESTAMPTZ DESC, digest)
        FROM 'runs.parquet' WHERE reasons IS NULL GROUP BY ALL""").fetchall()
    assert dict(found) == {each.group: each.leader for each in catalog.groups() if each.leader}


def test_parquet_has_types_and_streams(store, cli):
    store.add(build.CONTEXT, run(5, (4, 6)), run(None, status="timeout"))
    Path("out").write_bytes(cli("export", "--format", "parquet").stdout_bytes)
    rows = duckdb.sql("SELECT value, intervalHigh, rank, axes FROM read_parquet('out')").fetchall()
    assert set(rows) == {(5.0, 6.0, 1, '{"n":64}'), (None, None, None, '{"n":64}')}
