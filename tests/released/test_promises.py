"""What was released keeps working: the names that programs use, and the files that users keep."""

import json
from pathlib import Path

import pytest

import kistore

from ..support.build import run
from ..support.released import as_far_as, unpack
from . import interface, samples

FORMATS = sorted(Path(__file__).parent.glob("format-*"))


def test_no_public_name_flag_field_or_route_is_lost_or_unpinned():
    pinned, today = set(interface.PINNED.read_text().splitlines()), interface.facts()
    assert sorted(pinned - today) == []
    assert sorted(today - pinned) == [], "python -m tests.released.interface pins these for good"


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def released(request):
    keys, expected = unpack(request.param)
    # From format 2 on, the sample follows logs that only its sealed policy names.
    authority = None if request.param.name == "format-1" else keys[0]
    return request.param, {"keys": keys, "authority": authority}, expected


def test_a_store_opens_whole_and_can_go_on(released):
    _, trust, expected = released
    store = kistore.open("store")
    for _ in range(2):
        result = store.verify(**trust)
        assert (result.findings, result.warnings, result.good_seals) == ((), (), 2)
        assert as_far_as(expected, samples.answers(store)) == expected
        store.reindex()
    store = kistore.init("store", successor=True)
    store.trust_witnesses(None)
    store.add(run(1))
    assert store.prove("run-1", rank=True).ranks[0].rank == 1


def test_a_mirror_clones_whole(released):
    _, trust, expected = released
    clone = kistore.clone("mirror", "clone", **trust)
    assert as_far_as(expected, samples.answers(clone)) == expected
    assert clone.verify()


def test_a_receipt_and_a_rank_proof_verify(released):
    folder, trust, _ = released
    key, auditor = trust["keys"]
    receipt = kistore.verify(folder / "receipt.json", keys=key)
    assert (receipt.ok, receipt.runs[0].value, receipt.contents[-1].kind) == (True, 100, "artifact")
    proof = kistore.verify(folder / "rank-proof.json", keys=key, audited_by=auditor)
    (rank,) = proof.ranks
    assert (proof.ok, rank.rank, rank.runs, rank.removed, rank.leader_value) == (True, 2, 3, 2, 90)


def test_a_newer_format_is_refused_by_name(released, cli):
    Path("store/format").write_text("kistore store 999\n")
    Path("mirror/kistore.json").write_text('{"format": "kistore mirror 999", "logs": []}')
    receipt = json.loads((released[0] / "receipt.json").read_text())
    Path("receipt").write_text(json.dumps(receipt | {"format": "kistore receipt 999"}))
    for code, *command in (
        (1, "--store", "store", "runs"),
        (1, "clone", "mirror", "clone", "--key", released[1]["keys"][0]),
        (3, "verify", "receipt"),
    ):
        assert "upgrade" in cli(*command, code=code).stderr
