"""What format 2 added, in the sample that was released with it. `samples.py` made it."""

import json
from pathlib import Path

import pytest

import kistore
from kistore.storage import tiers

from ..support.build import digest, file_digest
from ..support.released import RELEASED, unpack
from . import samples

SAMPLE = RELEASED / "format-2"
WITNESSES = SAMPLE / "witnesses.txt"
KEY, LAB_KEY = json.loads((SAMPLE / "answers.json").read_text())["keys"]


@pytest.fixture
def released():
    unpack(SAMPLE)
    assert Path("store/format").read_text() == "kistore store 2\n"
    with kistore.open("store") as store:
        yield store


def test_a_large_group_ranks_by_its_stored_tiers(released):
    runs = samples.large_group()
    group = released.rank(digest(runs[2]), limit=1)[0].group
    with released._folder.read() as tables:
        stored = list(tiers.all_tiers(tables, bytes.fromhex(group.removeprefix("sha256:"))))
    assert [tier.size for tier in stored] == [2] * 500
    ranks = [released.show(digest(runs[at])).rank for at in (0, 2, 3, 4, 500, 1001)]
    assert ranks == [None, 1, 1, 2, 250, 500]


def test_the_policy_has_chains_a_cap_a_pin_a_switch_and_witnesses(released):
    trust = released.trust_list()
    chains = {(len(chain), chain[0].partition("+")[0]) for chain in trust.chains}
    assert chains == {(2, "example.org/store"), (2, "example.org/lost")}
    assert (len(trust.ended), len(trust.recovery_keys)) == (3, 1)
    assert (trust.reruns_apart, trust.witnesses) == (True, ("w1", "w2"))
    assert {"run-2", "run-3"}.isdisjoint(row.name for row in released.runs())
    assert sorted(seal.rules for seal in released.seals()) == ["kistore-rules/1", "kistore-rules/2"]


def test_a_run_has_its_config_attachment_and_lineage(released):
    (row,) = released.runs("op:fit")
    assert row.config == {"data": released.show("note").digest}
    assert file_digest(b"weights") in {each.digest for each in released.artifact_list(row.digest)}
    assert row.digest in {each.digest for each in released.lineage("note", "down")}


def test_a_history_follows_the_parents_in_labels(released):
    (series,) = released.history("impl:timed")
    assert [point.revision for point in series.points] == samples.COMMITS
    assert (series.branch, series.repository) == ("main", "https://example.org/r")


@pytest.mark.parametrize(
    ("name", "form"),
    [("receipt", "receipt 2"), ("provenance", "receipt 2"), ("rank-proof", "rank proof 2")],
)
def test_a_proof_verifies_under_the_retired_key_and_both_kinds_of_witness(name, form):
    file = SAMPLE / f"{name}.json"
    assert json.loads(file.read_text())["format"] == f"kistore {form}"
    verdict = kistore.verify(file, keys=KEY, witnesses=WITNESSES)
    assert (verdict.ok, verdict.witnessed.witnesses) == (True, ("w1", "w2"))
    assert verdict.witnessed.at == "2027-01-15T08:00:00Z"
    assert ("note" in [each.name for each in verdict.withdrawn]) == (name == "provenance")


def test_the_mirror_has_its_cosignatures_and_a_zip_file_is_a_mirror(released):
    witnessed = kistore.clone("mirror", "clone", authority=KEY, witnesses=WITNESSES)
    assert list(witnessed.runs("n=64")) == list(released.runs("n=64"))
    zipped = kistore.clone(SAMPLE / "mirror.zip", "zipped", keys=LAB_KEY)
    assert sorted(row.name for row in zipped.runs()) == ["run-7", "run-90"]
    assert [seal.state for seal in zipped.seals()] == ["good"]


def test_evidence_still_proves_misconduct():
    key = (SAMPLE / "accused.pub").read_text().strip()
    fork = kistore.verify(SAMPLE / "fork.json", keys=key)
    assert (fork.kind, fork.intact, fork.forked) == ("fork", True, True)
    seal = kistore.verify(SAMPLE / "false-seal.json", keys=key)
    assert (seal.kind, seal.intact, seal.trusted) == ("false seal", True, True)
