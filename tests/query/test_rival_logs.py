"""What one log can do to another's results is said where those are shown."""

import pytest

import kistore
from kistore.storage import writer

from ..support import build
from ..support.build import CONTEXT, digest, run
from ..support.league import follow, member

OTHER = build.implementation("other")


@pytest.fixture
def hub():
    hub = member("hub", *CONTEXT, OTHER, run(200, implementationDigest=digest(OTHER)))
    follow(hub, member("ada", run(100), run(101), run(102)))
    return hub


@pytest.mark.parametrize("copied", [[], [100, 101, 102]])
def test_slow_runs_from_a_rivals_log_are_flagged(hub, cli, copied):
    follow(hub, member("rival", [run(n) for n in (900, 901, 902, 903, *copied)]))
    first, last = hub.rank_implementations("run-100")
    assert (first.disagreeing, last.implementation) == ((), "fast-scale")
    assert [(each.origin, each.value > 800) for each in last.disagreeing] == [
        ("ada", False),
        ("rival", True),
    ]
    text = cli("--store", "hub", "rank", "run-100", "--by", "implementation").stdout
    assert ("LOGS DISAGREE" in text, "ada has 101.0 ns in 3 runs" in text) == (True, True)
    (table,) = hub.rank_all_shapes("run-100", baseline="other")
    assert [each.disputed for each in table.implementations] == [0, 1]


def test_logs_that_agree_are_not_flagged_and_a_wide_interval_is_no_excuse(hub):
    follow(hub, member("bob", run(103)))
    assert [each.disagreeing for each in hub.rank_implementations("run-100")] == [(), ()]
    follow(hub, member("rival", run(150, (75, 150))))
    assert hub.rank_implementations("run-100")[0].disagreeing


def test_a_failure_from_a_rivals_log_is_flagged(hub):
    follow(hub, member("rival", run(None, status="timeout")))
    (table,) = hub.rank_all_shapes("run-100", baseline="other")
    assert [(each.rank, each.disputed) for each in table.implementations] == [(1, 0), (None, 1)]


def test_a_record_says_that_it_was_logged_after_those_that_it_displaced(store, monkeypatch, cli):
    def log(day, *runs):
        monkeypatch.setattr(writer, "now", lambda: f"2026-06-{day}T00:00Z")
        store.add(run(value, observedAt=f"2026-05-{seen}T00:00:00Z") for value, seen in runs)

    log(10, (100, 20), (300, 10), (200, 15))
    log(11, (90, 25))
    assert [each.displaced for each in store.records("run-90")] == [()] * 4
    log(12, (95, 12))
    records = list(store.records("run-90"))
    assert [(each.value, len(each.displaced)) for each in records] == [(300, 0), (95, 2), (90, 0)]
    assert [store.show(each).value for each in records[1].displaced] == [200, 100]
    assert "logged on 2026-06-12, after 2 records" in cli("records", "run-90").stdout


def test_the_text_of_a_cancelled_note_is_in_no_page_or_new_receipt(store):
    store.add(run(100), run(101))
    ada = kistore.Author(kistore.keygen("ada"), store=store, log=True)
    said = ada.attest(
        "run-100", type="reproduced", note="SECRET", link="https://a.test/SECRET"
    ).statements
    said += ada.report("run-100", reason="other", note="SECRET").statements
    store.cancel(*(each.digest for each in said))
    ada.cancel(ada.rerun("run-100", "run-101", note="SECRET").statements[0].digest)
    ada.report("run-100", reason="other", note="still said")
    store.seal()
    store.site("site")
    pages = b"".join(build.files_in("site").values())
    assert (b"SECRET" in pages, b"still said" in pages, b"cancelled by" in pages) == (
        False,
        True,
        True,
    )
    assert "SECRET" not in store.prove("run-100").text
    assert store.show(said[0].digest).note == "SECRET"
