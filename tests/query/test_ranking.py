"""Rankings and listings: how many rows they read, and what they do without one."""

import pytest

import kistore
from kistore import DamagedStoreError
from kistore.storage.tables import Table

from ..support import build
from ..support.build import digest, run
from ..support.damage import flipped, reopened, replace_row, rows_of


@pytest.fixture
def reads(monkeypatch):
    """Grows by one for each row that is read."""
    reads = []
    real_get, real_scan = Table.get, Table.scan
    monkeypatch.setattr(Table, "get", lambda *given: reads.append(1) or real_get(*given))
    monkeypatch.setattr(
        Table, "scan", lambda *a, **k: (reads.append(1) or row for row in real_scan(*a, **k))
    )
    return reads


def test_showing_a_run_passes_over_the_repeats_of_better_values(store, reads):
    def rows_read():
        reads.clear()
        assert store.show(digest(run(20))).rank == 20
        return len(reads)

    def repeats(numbers):
        # The group's summary reads the first rank whole, and the next value to see where it ends.
        return (run(v, implementationDigest=build.j(n)) for v in range(3, 20) for n in numbers)

    store.add(build.CONTEXT, map(run, range(1, 21)), repeats([0]))
    few = rows_read()
    store.add(repeats(range(1, 100)))
    assert rows_read() == few


def test_the_top_of_a_ranking_reads_the_same_rows_in_a_larger_store(store, reads):
    def rows_read():
        reads.clear()
        assert [row.value for row in store.rank(digest(run(1)), limit=3)] == [1, 2, 3]
        return len(reads)

    store.add(build.CONTEXT, map(run, range(1, 10)))
    small = rows_read()
    store.add(map(run, range(10, 2000)), (run(1, workloadDigest=build.j(n)) for n in range(500)))
    assert rows_read() <= small + 2


def test_listings_page_through_many_groups(store):
    store.add(run(1, workloadDigest=build.j(number)) for number in range(2100))
    assert len({row.group for row in store.runs()}) == len(list(store.groups())) == 2100
    assert [len(list(store.runs(limit=limit))) for limit in (0, 1, 1001)] == [0, 1, 1001]


def test_a_retracted_run_does_not_lead_again_when_its_row_is_gone():
    with kistore.init(".kistore") as store:
        store.add(run(1), run(2))
        store.retract("run-1", reason="wrong")
    ((key, value),) = rows_of("statements")
    replace_row("statements", key, (flipped(key, 0, 0x40), value))
    with pytest.raises(DamagedStoreError, match="reindex"):
        reopened().rank("run-2")
