"""`audit` does not sign in silence for a seal whose signer has changed the terms."""

import json

import pytest

import kistore
from kistore import VerificationError

from ..support.build import digest, run
from ..support.league import follow, member, titled

pytestmark = pytest.mark.parametrize("rules", [1, 2])


class Board:
    """A hub that follows Ada, and an auditor who follows both."""

    def __init__(self, rules):
        self.rules, self.ada, self.hub = rules, member("ada", run(50)), member("hub", run(100))
        self.auditor = member("auditor")
        follow(self.hub, self.ada)
        self.seal()
        follow(self.auditor, self.ada)

    def seal(self):
        self.hub.seal(rules=self.rules, force=True)
        follow(self.auditor, self.hub)

    def refusal(self):
        self.seal()
        with pytest.raises(VerificationError, match="--accept-changes") as caught:
            self.auditor.audit()
        return caught.value.message


@pytest.fixture
def board(rules):
    return Board(rules)


@pytest.mark.parametrize("audited_before", [False, True])
def test_a_dropped_log_needs_consent_once(board, cli, audited_before):
    if audited_before:
        assert board.auditor.audit().notices == ()
    board.hub.unfollow("ada")
    message = board.refusal()
    assert f"the log {board.ada.key()} is dropped" in message
    assert f"run-50 ({digest(run(50))[7:19]}) 1 → unranked; run-100" in message
    assert message.endswith("2 → 1")
    cli("--store", "auditor", "audit", code=3)
    assert "1 → unranked" in cli("--store", "auditor", "audit", "--accept-changes").stderr
    board.seal()
    (notice,) = board.auditor.audit().notices
    assert ("this store has others" in notice, "1 → unranked" in notice) == (True, True)


def test_a_dropped_maintainer_needs_consent(board):
    board.hub.retract("run-50", reason="a hack")
    board.seal()
    board.auditor.audit()
    board.hub.trust_remove("hub", "maintainer")
    message = board.refusal()
    assert (f"maintainer {board.hub.key()} is dropped" in message, "unranked → 1" in message) == (
        True,
        True,
    )


def test_a_log_that_came_and_went_between_two_audits_is_not_forgotten(board):
    board.auditor.audit()
    follow(board.hub, bob := member("bob", run(1)))
    board.seal()
    board.hub.unfollow("bob")
    assert f"the log {bob.key()} is dropped" in board.refusal()


def test_an_appended_log_needs_none(board):
    board.auditor.audit()
    bob = member("bob", run(1))
    follow(board.hub, bob)
    follow(board.auditor, bob)
    board.seal()
    assert (len(board.auditor.audit().statements), board.auditor.audit().statements) == (1, ())


def test_a_seal_must_cover_what_the_auditor_held_at_the_last_audit(board):
    board.ada.add(run(10))
    follow(board.auditor, board.ada)
    (said,) = board.auditor.audit().statements
    assert json.loads(board.auditor.cat(said.digest))["predicate"]["held"][board.ada.key().key] == 2
    message = board.refusal()
    assert "it covers 1 entries of ada, though you already held 2" in message
    assert f"run-10 ({digest(run(10))[7:19]}) 1 → unranked" in message
    follow(board.hub, board.ada)
    board.seal()
    assert board.auditor.audit().statements


def test_each_other_change_needs_consent(board, rules):
    hub, lab = board.hub, kistore.keygen("lab")

    def reverse_credit():
        lines = (hub.path / "trust").read_text().splitlines(keepends=True)
        (hub.path / "trust").write_text("".join(reversed(lines)))

    changes = {
        "is now a maintainer": lambda: hub.trust_add(lab, "maintainer"),
        "the runner": lambda: hub.trust_add(lab, "runner"),
        "tolerance is now 9%": lambda: hub.trust_tolerance(9),
        "order of credit": reverse_credit,
        "`ties off`": lambda: hub.trust_set(ties_off=True),
        "`reruns apart`": lambda: hub.trust_set(reruns_apart=True),
    }
    for words, change in list(changes.items())[: 1 if rules == 1 else None]:
        change()
        assert words in board.refusal()
        assert "moved: none" in board.auditor.audit(accept_changes=True).notices[0]


def test_every_later_verdict_names_what_was_dropped_until_it_is_back(board, cli):
    hub = board.hub
    hub.unfollow("ada")
    hub.trust_remove("hub", "maintainer")
    board.seal()
    hub.seal(force=True)
    cli("--store", "hub", "prove", "run-100", "--rank", "-o", "p")
    text = cli("verify", "p", "--key", hub.key()).stdout
    assert "after dropping logs or maintainers" in text.splitlines()[0]
    dropped = [line.split() for line in text.splitlines() if "DROPPED" in line]
    assert [line[1:] for line in dropped] == [
        ["log", board.ada.key().key],
        ["maintainer", hub.key().key],
    ]
    follow(hub, board.ada)
    policy = hub.seal().seal.policy
    assert (policy.dropped_logs, policy.dropped_maintainers) == ((), (hub.key().key,))
    assert hub.verify().good_seals == 4


def test_a_log_that_was_not_pulled_to_its_end_shows_at_the_first_audit(board):
    board.ada.add(run(10))
    follow(board.auditor, board.ada)
    audit = board.auditor.audit()
    assert f"run-10 ({digest(run(10))[7:19]}) 1 → unranked" in audit.notices[0]
    board.hub.add(bytes(audit))
    proof = bytes(board.hub.prove("run-50", rank=True))
    verdict = kistore.verify(proof, keys=board.hub.key(), audited_by=board.auditor.key())
    assert (
        "the auditor auditor held 2 entries of ada, and the seal covers only 1" in verdict.notices
    )


def test_the_signer_cannot_cancel_an_auditors_memory(board):
    board.ada.add(run(10))
    follow(board.auditor, board.ada)
    board.auditor.trust_add(board.hub.key(), "maintainer")
    audit = board.auditor.audit()
    board.hub.add(bytes(audit))
    board.hub.cancel(audit.statements[0].digest)
    assert "though you already held 2" in board.refusal()


def test_an_auditor_without_the_dropped_log_does_not_say_that_nothing_moved(board):
    board.hub.unfollow("ada")
    board.auditor.unfollow("ada")
    assert board.refusal().endswith(
        f"cannot tell them all until it pulls with --key {board.ada.key()}"
    )


def test_a_seal_of_rules_1_in_between_hides_no_change_of_order(board):
    for board.rules in (2, 1):
        board.seal()
        board.auditor.audit()
    lines = (board.hub.path / "trust").read_text().splitlines(keepends=True)
    (board.hub.path / "trust").write_text("".join(reversed(lines)))
    board.rules = 2
    assert "order of credit" in board.refusal()


def test_credit_that_a_copy_takes_needs_consent_and_shows_in_every_proof(board, cli):
    follow(board.hub, bob := member("bob", run(5)))
    follow(board.auditor, bob)
    board.seal()
    board.auditor.audit()
    board.ada.add(titled(run(5), "Ada's best", "Ada"))
    follow(board.hub, board.ada)
    follow(board.auditor, board.ada)
    board.rules = 2
    assert f"run-5 ({digest(run(5))[7:19]}) has moved from bob to ada" in board.refusal()
    proof = json.loads(board.hub.prove(digest(run(5)), rank=True).text)
    proof["logs"].remove(bob.key().key)
    proof["entries"] = [each for each in proof["entries"] if "\nbob\n" not in each["proof"]]
    verdict = kistore.verify(json.dumps(proof).encode(), keys=board.hub.key())
    assert verdict.summary.endswith("credited to ada though logged by bob too.")


def test_a_cancelled_retraction_cannot_be_made_to_look_live(board):
    (said,) = board.hub.retract("run-50", reason="a mistake").statements
    board.hub.cancel(said.digest)
    board.seal()
    proof = json.loads(board.hub.prove("run-50", rank=True).text)
    proof["entries"] = [e for e in proof["entries"] if "cancellation" not in str(e["subject"])]
    verdict = kistore.verify(json.dumps(proof).encode(), authority=board.hub.key())
    assert (verdict.ok, verdict.runs[0].reasons, "withdrawn" in verdict.summary) == (
        True,
        None,
        False,
    )
    assert "still ranks the run" in verdict.notices[0]


def test_a_rival_puts_no_dispute_into_the_summary(board):
    kistore.Author(kistore.keygen("bob"), store=board.hub, log=True).retract("run-50", reason="no")
    board.seal()
    verdict = kistore.verify(bytes(board.hub.prove("run-50", rank=True)), keys=board.hub.key())
    assert ("disputed" in verdict.summary) == (board.rules == 1)
