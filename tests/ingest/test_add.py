"""Adding, labels, references and the store's folder."""

import base64
import json
import pickle
import shutil
import subprocess
from hashlib import sha256
from pathlib import Path

import pytest
import rfc8785
from pymerkle import InmemoryTree

import kistore
from kistore import InputError, RefError, StoreError
from kistore.storage import database

from ..support import build
from ..support.build import digest, lines, project, run


def test_the_checkpoint_is_the_root_of_the_listed_entries(store):
    store.add(map(run, range(1, 300)), batch_size=17)
    tree = InmemoryTree(algorithm="sha256")
    for entry in store.log():
        tree.append_entry(
            rfc8785.dumps({key: getattr(entry, key) for key in ("about", "at", "subject", "type")})
        )
        for name in (entry.subject, entry.about):
            assert "sha256:" + sha256(store.cat(name)).hexdigest() == name
    checkpoint = store.checkpoint()
    assert (checkpoint.size, base64.b64decode(checkpoint.root)) == (299, tree.get_root())
    assert [entry.index for entry in store.log(start=-3, limit=2)] == [296, 297]


def test_counts_are_of_distinct_manifests(store):
    store.add(run(1))
    for dry_run in (True, False):
        result = store.add([run(1), run(2), run(3)] * 3, batch_size=2, dry_run=dry_run)
        assert (result.added, result.known, result.skipped) == (2, 1, 0)
        assert store.checkpoint().size == (1 if dry_run else 3)


def test_a_failed_batch_is_lost_whole_and_running_again_adds_the_rest(store):
    manifests = [run(number) for number in range(1, 8)]
    with pytest.raises(InputError, match="line 8") as caught:
        store.add(lines([*manifests, run(-1)]), batch_size=3)
    assert "6 manifests of earlier batches were kept" in caught.value.__notes__[0]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert store.checkpoint().size == 6
    assert store.add(lines(manifests)).added == 1


def test_a_failure_inside_the_transaction_leaves_nothing(store, monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("kistore.storage.logs.sign_checkpoint", fail)
        with pytest.raises(KeyboardInterrupt):
            store.add(run())
    assert digest(run()) not in store
    assert store.add(run()).added == 1
    assert digest(run()) in store
    assert store.verify().ok


def test_labels_are_filled_in_but_change_only_on_request(store):
    def add(**metadata):
        relabel = metadata.pop("relabel", False)
        result = store.add(project(**metadata), relabel=relabel)
        return store.checkpoint().size, store.show("acme").label["metadata"], bool(result.notices)

    first = {"name": "acme", "title": "One", "labels": {"a": "1"}}
    assert add(title="One", labels={"a": "1"}) == (1, first, False)
    assert add() == (1, first, False)
    assert add(title="Two") == (1, first, True)
    filled = first | {"description": "d", "labels": {"a": "1", "b": "2"}}
    assert add(title="Two", description="d", labels={"a": "9", "b": "2"}) == (2, filled, True)
    assert add(title="Two", relabel=True) == (3, {"name": "acme", "title": "Two"}, False)
    assert add(title="Two", relabel=True)[0] == 3
    assert store.verify().ok


def test_one_credit_is_never_completed_with_another(store):
    def export(slug, **policy):
        source = {"id": "s", "slug": slug, "policy": policy}
        row = {"sourceId": "s", "manifest": build.bundle(run())}
        return lines([{"table": "sources", "row": source}, {"table": "benchmark_runs", "row": row}])

    store.add(export("first"))
    store.add(export("second", license="MIT"))
    assert store.show("run-1000").label["source"] == {"slug": "first"}
    store.add(export("first", license="ISC"))
    assert store.show("run-1000").label["source"] == {"slug": "first", "license": "ISC"}


def test_a_submission_names_the_project(store):
    store.add(
        {"implementations": [{"projectSlug": "acme", "manifest": build.IMPLEMENTATION}]}, run()
    )
    assert store.show("run-1000").project == "acme"


def test_references(store):
    long_name = "a" * 150
    one = run(1, name=long_name + "1", sourceNative={"source": "site", "externalId": "entry/7"})
    store.add(build.CONTEXT, one, run(2, name=long_name + "2"))
    whole = digest(one)
    for ref in (
        whole,
        whole[7:],
        whole[:12],
        whole[7:14].upper(),
        whole[:20] + "…",
        long_name + "1",
        "entry/7",
    ):
        assert store.show(ref).digest == whole
    row = store.show(whole)
    for ref in (row.group, row.group[7:15], row.comparison_key, "entry/7"):
        assert [each.value for each in store.rank(ref)] == [1, 2]

    for ask, ref, words in (
        (store.show, "", "nothing"),
        (store.show, "\ud800" * 600, "nothing"),
        (store.show, "fast-sca", "did you mean fast-scale"),
        (store.show, row.group, "is a group"),
        (store.show, row.logs[0].label, "a label"),
        (store.rank, "fast-scale", "neither a run nor a group"),
    ):
        with pytest.raises(RefError, match=words):
            ask(ref)


def test_an_ambiguous_reference_lists_its_candidates(store):
    twins = [run(1, name="twin"), run(2, name="twin")]
    store.add(twins)
    with pytest.raises(RefError) as caught:
        store.show("twin")
    assert [each.split()[0] for each in caught.value.candidates] == sorted(map(digest, twins))
    assert len(store.rank("twin")) == 2


def test_a_name_cannot_pose_as_a_digest_and_an_old_name_is_gone(store):
    store.add(run(1), project(digest(run(1))[7:]))
    assert store.show(digest(run(1))[7:]).kind == "BenchmarkRun"
    store.add(run(1, name="renamed"), relabel=True)
    assert store.show("renamed").value == 1
    with pytest.raises(RefError) as caught:
        store.show("run-1")
    assert "did you mean" not in caught.value.hint


def test_listings_page_through_many_groups(store):
    store.add(run(1, workloadDigest=build.j(number)) for number in range(2100))
    assert len({row.group for row in store.runs()}) == len(list(store.groups())) == 2100
    assert [len(list(store.runs(limit=limit))) for limit in (0, 1, 1001)] == [0, 1, 1001]


def test_the_map_grows_by_itself(monkeypatch):
    monkeypatch.setattr(database, "RESERVED_MAP_BYTES", 128 * 1024)
    store = kistore.init("small")
    assert store.add(map(run, range(1, 2001)), batch_size=500).added == 2000
    assert Path("small/data.mdb").stat().st_size > 2_000_000
    assert store.verify().ok


def test_opening_and_creating(store):
    with pytest.raises(StoreError, match="no store at"):
        kistore.open("absent")
    assert not Path("absent").exists()
    with pytest.raises(StoreError, match="already"):
        kistore.init(store.path)
    Path("busy").mkdir()
    Path("busy/notes.txt").touch()
    with pytest.raises(StoreError, match="other files"):
        kistore.init("busy")
    assert kistore.open(store.path, create=True).key() == store.key()
    store.close()
    with pytest.raises(StoreError, match="closed"):
        store.key()


def test_a_newer_format_is_refused(store):
    (store.path / "format").write_text("kistore store 3\n")
    with pytest.raises(StoreError, match=r"format 3.*upgrade"):
        kistore.open(store.path)


def test_an_interrupted_creation_is_finished_and_loses_nothing(store):
    store.add(run())
    (store.path / "format").unlink()
    assert kistore.open(store.path, create=True).checkpoint().size == 1


def test_a_store_that_nothing_can_write_is_read_without_lock_files(store):
    store.add(run())
    path = store.path
    store.close()
    for name in ("lock.mdb", "write.lock"):
        (path / name).unlink()
    (path / "data.mdb").chmod(0o444)
    assert kistore.open(path).verify().ok
    assert not (path / "lock.mdb").exists()


def test_results_are_frozen_and_plain(store):
    store.add(run(None, measurements=[build.measurement(1e-7, "s")]))
    (row,) = store.runs()
    with pytest.raises(AttributeError):
        row.rank = 2
    assert type(row.value) is float
    assert json.dumps(row.to_dict()["value"]) == "1e-07"


@pytest.mark.parametrize("batch_size", [1, 10])
def test_relabelling_twice_over_is_settled_by_the_first_mention(store, batch_size):
    store.add(project(title="Old"))
    for _ in range(3):
        result = store.add(
            project(title="A"), project(title="B"), relabel=True, batch_size=batch_size
        )
        assert (store.show("acme").title, store.checkpoint().size) == ("A", 2)
        assert result.notices[0].endswith("the first counts: acme")


def test_slips_of_the_hand_get_a_notice_and_a_warning(store):
    edited = build.workload(128)
    timing = {"primaryStatistic": "min", "latencyNs": {"median": 5, "confidence95": [50, 60]}}
    slip = run(name="slip", timing=timing, protocolDigest=digest(build.OPERATION))
    notices = "\n".join(store.add(build.CONTEXT, edited, slip, dry_run=True).notices)
    for words in (
        "slip: its interval is ignored",
        "ranked by its median",
        "lists them): slip",
        digest(edited),
    ):
        assert words in notices
    assert store.add(build.CONTEXT, run()).notices == ()
    store.add(slip)
    warnings = "\n".join(store.show("slip").warnings)
    assert ["wrong kind, OperationSpec" in warnings, "interval is ignored" in warnings] == [
        True
    ] * 2


def test_an_open_store_follows_its_folder_when_that_is_replaced(store):
    store.add(run(1))
    shutil.copytree(store.path, "copy", ignore=shutil.ignore_patterns("lock.mdb"))
    shutil.rmtree(store.path)
    Path("copy").rename(store.path)
    store.add(run(2))
    assert b"run-2" in subprocess.check_output([*build.KISTORE, "log"])
    assert store.verify()


def test_odd_arguments_are_errors_of_the_library(store):
    store.add(run())
    assert store.rank("run-1000", limit=2**70) == list(store.runs(limit=2**70))
    for call in (
        lambda: store.rank(next(store.groups())),
        lambda: store.show(7),
        lambda: store.runs(None),
        lambda: kistore.init("a\0b"),
    ):
        with pytest.raises(kistore.KistoreError):
            call()


def test_a_new_handle_opens_a_replaced_data_file_beside_an_old_handle(store):
    store.add(run(1))
    shutil.copy(store.path / "data.mdb", "copy")
    Path("copy").replace(store.path / "data.mdb")
    assert kistore.open(store.path).add(run(2)).added == 1
    assert len(store.rank("run-1")) == 2


@pytest.mark.parametrize("batch_size", [1, 10])
def test_a_later_mention_relabels_the_facts_that_the_first_did_not_give(store, batch_size):
    def submission(slug):
        return {"implementations": [{"projectSlug": slug, "manifest": build.IMPLEMENTATION}]}

    store.add(submission("wrong"))
    result = store.add(
        build.IMPLEMENTATION, submission("right"), relabel=True, batch_size=batch_size
    )
    assert (store.show("fast-scale").label["project"], result.notices) == ({"slug": "right"}, ())
