"""A damaged index never leads to a false seal."""

import shutil
from contextlib import suppress

import pytest

import kistore
from kistore import DamagedStoreError, KistoreError

from ..support import sealing
from ..support.build import CONTEXT, IMPLEMENTATION, LOGS, digest, run
from ..support.damage import flipped, reopened, replace_row, rows_of
from ..support.league import titled
from ..support.marks import slow_except

INDEXES = ["statements", "corrected", "standings", "holdings", "digests", "groups", "seals"]


def true_seal_or_none(expected):
    with suppress(KistoreError):
        reopened().prove("run-2", rank=True)
    reopened().reindex()
    assert reopened().verify().findings == ()
    assert {each.root for each in reopened().seals()[expected[0] :]} <= {expected[1]}


@pytest.mark.parametrize("sealed_before", [False, True])
@pytest.mark.parametrize("harm", ["a flipped key", "a lost row"])
@pytest.mark.parametrize("table", slow_except(INDEXES, "statements", "corrected"))
def test_no_damage_to_an_index_is_ever_sealed(table, harm, sealed_before):
    with kistore.init(".kistore") as store:
        store.add(run(1), run(2), run(3))
        if sealed_before or table == "seals":
            store.seal()
        store.retract("run-1", reason="wrong")
        store.cancel(store.retract("run-3", reason="a mistake").statements[0].digest)
        expected = len(store.seals()), sealing.sealed_root(store)
    for name in (".kistore", "keys"):
        shutil.copytree(name, f"saved{name}")
    for key, value in rows_of(table):
        for name in (".kistore", "keys"):
            shutil.rmtree(name)
            shutil.copytree(f"saved{name}", name)
        replace_row(table, key, (flipped(key, 5), value) if harm == "a flipped key" else None)
        true_seal_or_none(expected)


def test_damage_that_spreads_through_later_writes_is_not_sealed_either():
    with kistore.init(".kistore") as store:
        store.add(run(1), run(2))
        store.seal()
    number = next(row for row in rows_of("digests") if row[0].hex() in digest(run(1)))
    replace_row("digests", number[0], None)
    # The run is stored a second time, and would take two places.
    reopened().add(run(1), run(3))
    with pytest.raises(DamagedStoreError):
        reopened().seal()


def test_a_retraction_whose_run_the_index_has_lost_is_not_passed_over():
    with kistore.init(".kistore") as store:
        store.add(run(1), run(2))
        store.seal()
        store.retract("run-1", reason="wrong")
    replace_row("digests", bytes.fromhex(digest(run(1))[7:]), None)
    with pytest.raises(DamagedStoreError, match="digests"):
        reopened().seal(force=True)


@pytest.mark.parametrize("table", slow_except(["terms", "dependents", "holdings"], "dependents"))
def test_a_lost_row_never_keeps_a_new_label_or_reference_out_of_a_seal(table):
    with kistore.init(".kistore") as store:
        store.add(run(1, evidence=LOGS), run(2, evidence=LOGS), CONTEXT[:3])
        store.seal()
        store.add(titled(IMPLEMENTATION, "renamed") if table == "terms" else CONTEXT, relabel=True)
        expected = 1, sealing.sealed_root(store)
    for name in (".kistore", "keys"):
        shutil.copytree(name, f"saved{name}")
    for key, _ in rows_of(table):
        for name in (".kistore", "keys"):
            shutil.rmtree(name)
            shutil.copytree(f"saved{name}", name)
        replace_row(table, key, None)
        with suppress(DamagedStoreError):
            assert reopened().seal().seal.root == expected[1]
        true_seal_or_none(expected)
