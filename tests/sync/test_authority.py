"""A clone that takes a key as its authority ranks as that key does."""

import html
import io
import random
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import kistore

from ..support import build
from ..support.build import CONTEXT, digest, file_digest, run
from ..support.league import League, answers, follow, member, titled
from ..support.marks import slow_except
from ..support.sealing import sealed_root

SECRET = b"a token"


@pytest.fixture
def hub():
    """The maintainer of two machines, which has retracted a run and redacted a file of theirs."""
    one, two = member("one", *CONTEXT, run(1), run(100)), member("two", run(101))
    one.artifact_add(SECRET)
    two.add(titled(run(100), "two's"))
    hub = member("hub")
    follow(hub, one, two)
    hub.publish("www")
    hub.retract("run-1", reason="a hack")
    kistore.Author(two.key(), store=hub, log=True).rerun("run-100", "run-101")
    hub.trust_add(two.key(), "runner")
    hub.redact(file_digest(SECRET), reason="a secret")
    hub.publish("www", seal=True)
    return hub


def command_on(page, name):
    text = re.sub("</?span[^>]*>", "", Path(page).read_text())
    (found,) = re.findall(rf"kistore ({name} [^<]*)", text)
    return shlex.split(html.unescape(found))


def reseal(hub):
    hub.publish("www", seal=True)


def test_the_commands_on_the_pages_give_what_the_pages_show(hub, cli):
    hub.site("www")
    clone = command_on("www/index.html", "clone")
    assert clone == ["clone", "ADDRESS", "results", "--authority", hub.key().key]
    cli("clone", "www", *clone[2:])
    copy = kistore.open("results")
    assert (answers(copy), copy.verify(authority=hub.key()).good_seals) == (answers(hub), 1)
    copy.pull("one-mirror", artifacts=True)
    assert [each.state for each in copy.artifact_list()] == ["redacted"]
    for row in hub.runs():
        page = f"www/run/{row.digest[7:]}"
        _, _, *options = command_on(f"{page}/index.html", "verify")
        verdict = cli("verify", f"{page}/receipt.json", *options, "--json").json
        (shown,) = verdict["runs"]
        wanted = row.to_dict()
        assert [shown[k] == wanted[k] for k in ("name", "reasons", "evidence")] == [True] * 3
        assert [s for s in verdict["statements"] if "unknown" in s["authorName"]] == []
    hint = cli("--store", "hub", "prove", "run-1", "-o", "r").stderr.partition("kistore ")[2]
    assert "withdrawn" in cli(*shlex.split(hint)).stdout.splitlines()[0]


def test_a_page_admits_a_policy_that_is_not_sealed(hub):
    assert not any("policy" in each for each in hub.site("www").notices)
    hub.trust_set(ties_off=True)
    assert "publish --seal" in hub.site("www").notices[0]
    assert "may rank otherwise" in Path("www/index.html").read_text()


def test_a_clone_by_keys_is_told_what_it_lacks_and_can_adopt_it_later(hub):
    copy = kistore.clone("www", "copy", accept_keys=True)
    assert copy.show("run-1").rank == 1
    assert f"--authority {hub.key()}" in copy.cloned.notices[-1]
    assert [each.part for each in copy.verify(authority=hub.key()).findings] == ["key"]
    assert copy.pull(authority=hub.key()).notices == ()
    assert answers(copy) == answers(hub)
    assert (
        "it has the logs one, two"
        in kistore.clone("www", "bare", keys=hub.key()).cloned.notices[-1]
    )


def test_a_clone_that_ranks_alike_is_told_nothing(store):
    store.add(run(1), run(2))
    store.retract("run-1", reason="a hack")
    store.publish("mirror", seal=True)
    assert kistore.clone("mirror", "copy", keys=store.key()).cloned.notices == ()


def test_a_log_that_leaves_the_policy_stays_held_and_counts_nowhere(hub, cli):
    spam = member("spam", run(5), run(6, workloadDigest=build.j(0)), build.project("junk"))
    spam.record("junk", "junk", value=1, unit="ms")
    spam.attest("run-5", type="reproduced", note="junk")
    follow(hub, spam)
    reseal(hub)
    copy = kistore.clone("www", "copy", authority=hub.key())
    assert copy.show("run-5").rank == 1
    hub.unfollow("spam")
    reseal(hub)
    assert "do not count: spam" in copy.pull().notices[-1]
    assert [log.origin for log in copy.logs() if not log.counts] == ["spam"]
    assert (copy.verify().good_seals, copy.verify(authority=hub.key()).ok) == (3, True)
    for ask in (
        answers,
        lambda each: list(each.groups()),
        lambda each: [(record.digest, record.lead) for record in each.records(history=True)],
        lambda each: each.search("junk"),
        lambda each: list(each.runs("log:spam")),
        lambda each: each.show("fast-scale"),
        lambda each: each.rank_implementations("run-100"),
        lambda each: each.compare("run-101"),
        lambda each: each.export(io.BytesIO(), format="manifests"),
        lambda each: each.tried("junk", "junk"),
        lambda each: each.prove("run-100", rank=True).ranks,
    ):
        assert ask(copy) == ask(hub)
    assert "does not count" in cli("--store", "copy", "show", digest(run(5)), code=1).stderr
    assert copy.rank("run-5", seal=copy.seals()[1].digest)[0].value == 5
    copy.site("copied")
    hub.site("original")
    assert build.files_in("copied").keys() == build.files_in("original").keys()
    assert b"junk" not in b"".join(build.files_in("copied").values())
    copy.pull("www", keys=spam.key())
    assert copy.show("run-5").rank == 1


def test_local_lines_and_unfollow_win(hub):
    copy = kistore.clone("www", "copy", authority=hub.key())
    copy.unfollow("two")
    copy.trust_tolerance(0.1)
    hub.trust_set(ties_off=True, reruns_apart=True)
    reseal(hub)
    copy.trust_set(ties_off=False)
    assert "you unfollowed or capped them" in copy.pull(accept_keys=True).notices[-1]
    trust = copy.trust_list()
    assert (trust.tolerance, trust.ties_off, trust.reruns_apart) == (0.1, False, True)
    assert [log.origin for log in copy.logs()] == ["hub", "one"]
    with pytest.raises(kistore.InputError, match="from the store's authority"):
        copy.trust_remove("two", "runner")
    copy.pull("www", keys=kistore.open("two").key())
    assert [log.origin for log in copy.logs()] == ["hub", "one", "two"]


def test_a_store_has_one_authority_and_keeps_its_logs_without_it(hub):
    copy = kistore.clone("www", "copy", authority=hub.key())
    with pytest.raises(kistore.InputError, match="an authority already"):
        copy.pull("one-mirror", authority=kistore.open("one").key())
    with pytest.raises(kistore.InputError, match="its own authority"):
        hub.pull("www", authority=hub.key())
    hub.unfollow("two")
    reseal(hub)
    copy.pull()
    copy.unfollow("hub")
    assert [(log.origin, log.counts) for log in copy.logs()] == [("one", True), ("two", False)]
    assert ([row.rank for row in copy.runs()], copy.verify().findings) == ([1, 2], ())


def test_an_authority_erases_no_bytes_of_the_stores_own_log(hub):
    one = kistore.open("one")
    one.pull("www", authority=hub.key())
    assert (one.show("run-1").rank, [each.state for each in one.artifact_list()]) == (
        None,
        ["held"],
    )
    one.trust_add(hub.key(), "maintainer")
    one.reindex()
    assert [each.state for each in one.artifact_list()] == ["redacted"]


def test_an_authority_replaces_no_known_key(hub):
    mine, namesake = member("mine"), kistore.init("namesake", origin="two")
    namesake.add(run(7))
    follow(mine, namesake)
    with pytest.raises(kistore.VerificationError, match="known under the key"):
        mine.pull("www", authority=hub.key())
    assert [log.key for log in mine.logs() if log.origin == "two"] == [namesake.key().key]
    assert (mine.show("run-7").rank, mine.show("run-1").rank) == (1, None)


def test_nothing_is_transitive_and_a_mirror_needs_no_index(hub):
    relay = member("relay", run(50))
    relay.pull("www", authority=hub.key())
    relay.publish("relayed", seal=True)
    Path("relayed/kistore.json").unlink()
    copy = kistore.clone("relayed", "copy", authority=relay.key())
    assert answers(copy) == answers(relay)
    hub.trust_remove("hub", "maintainer")
    reseal(hub)
    copy.pull("www")
    assert (hub.show("run-1").rank, copy.show("run-1").rank) == (1, None)


def test_before_its_first_seal_an_authority_is_a_log_and_a_maintainer():
    hub, one = member("hub"), member("one", run(1))
    follow(hub, one)
    hub.retract("run-1", reason="a hack")
    hub.site("www")
    hub.publish("www")
    assert command_on("www/index.html", "clone")[3:] == [
        "--authority",
        hub.key().key,
        "--key",
        one.key().key,
    ]
    copy = kistore.clone("www", "copy", authority=hub.key(), keys=one.key())
    assert (answers(copy), "no policy yet" in copy.cloned.notices[0]) == (answers(hub), True)


@pytest.mark.parametrize("seed", slow_except(range(8), 0))
def test_a_clone_gives_its_authoritys_runs_as_of_the_last_seal_whatever_the_order(seed):
    league, rng = League(seed), random.Random(seed)
    hub, copies, mirrors = league.hub, [], []
    for number in range(7):
        league.play(12)
        # What a machine hands in must be at the hub before a clone can be expected to agree.
        counted = {log.origin for log in hub.logs()}
        follow(hub, *(each for each in league.stores[1:] if each.key().origin in counted))
        hub.publish("www", seal=True)
        assert hub.seals()[
            len([s for s in hub.seals() if s.origin == "hub"]) - 1
        ].root == sealed_root(hub)
        expected = answers(hub)
        mirrors.append(shutil.copytree("www", f"www-{number}"))
        # A change that is not sealed reaches no clone.
        saved = (hub.path / "trust").read_text()
        hub.trust_set(ties_off=not hub.trust_list().ties_off)
        hub.publish("www")
        (hub.path / "trust").write_text(saved)

        if number % 3 == 0:
            first = rng.choice(mirrors)
            copies.append(kistore.clone(first, f"copy-{number}", authority=hub.key()))
        for copy in rng.sample(copies, rng.randint(1, len(copies))):
            sources = [rng.choice(mirrors), "www", *(f"{n}-mirror" for n in counted - {"hub"})]
            for source in rng.sample(sources, len(sources)):
                with suppress(kistore.RefError):
                    copy.pull(source)
            assert answers(copy) == expected
    for store in (hub, *copies):
        assert store.verify().findings == ()
    assert "false" not in {each.state for copy in copies for each in copy.seals()}
