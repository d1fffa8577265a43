"""What a later mention of a manifest may change in its label."""

import pytest

from ..support import build
from ..support.build import lines, project, run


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


@pytest.mark.parametrize("batch_size", [1, 10])
def test_relabelling_twice_over_is_settled_by_the_first_mention(store, batch_size):
    store.add(project(title="Old"))
    for _ in range(3):
        result = store.add(
            project(title="A"), project(title="B"), relabel=True, batch_size=batch_size
        )
        assert (store.show("acme").title, store.checkpoint().size) == ("A", 2)
        assert result.notices[0].endswith("the first counts: acme")


@pytest.mark.parametrize("batch_size", [1, 10])
def test_a_later_mention_relabels_the_facts_that_the_first_did_not_give(store, batch_size):
    def submission(slug):
        return {"implementations": [{"projectSlug": slug, "manifest": build.IMPLEMENTATION}]}

    store.add(submission("wrong"))
    result = store.add(
        build.IMPLEMENTATION, submission("right"), relabel=True, batch_size=batch_size
    )
    assert (store.show("fast-scale").label["project"], result.notices) == ({"slug": "right"}, ())
