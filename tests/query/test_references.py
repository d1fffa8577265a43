"""The ways to name a manifest or a group."""

import pytest

from kistore import RefError

from ..support import build
from ..support.build import digest, project, run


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

    assert [each.value for each in store.rank("fast-scale")] == [1, 2]

    store.add(project("unused"))
    for ask, ref, words in (
        (store.show, "", "nothing"),
        (store.show, "\ud800" * 600, "nothing"),
        (store.show, "fast-sca", "did you mean fast-scale"),
        (store.show, row.group, "is a group"),
        (store.show, row.logs[0].label, "a label"),
        (store.rank, "unused", "neither a run nor a group"),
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
