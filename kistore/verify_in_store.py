"""The part of `verify FILE` that needs a store: comparing the file with the store's logs."""

import itertools
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from .errors import KistoreError
from .policy.corrections import live_statements
from .policy.links import Link
from .policy.seals import FALSE, LoggedSeal
from .policy.statements import Audit, Statement
from .policy.trust import AUTHORITY, LOG, Policy
from .progress import ignore_progress
from .proofs.checkpoints import BareCheckpoint, judge_checkpoint
from .proofs.entries import ShownLog
from .proofs.receipts import OpenedReceipt
from .proofs.verdicts import Demands, judge_receipt
from .query.forks import compare_with_store, fork_error, holds_prefix
from .query.sealed import false_seal_error
from .query.snapshot import Snapshot, snapshot
from .results import Problem, Verdict, as_problem
from .sealing.audit import Auditor
from .storage.audits import Judgement, remembered
from .storage.folder import Folder, check_format
from .tlog.entry import SUCCESSION
from .tlog.note import VerifierKey


def judge_beside_store(
    store: Path, receipt: OpenedReceipt, policy: Policy, demands: Demands
) -> Verdict:
    """Return the verdict on a receipt, using what a store knows of its logs and keys.

    A receipt needs no store, so one that cannot be read gives only a notice.
    """
    try:
        with _opened(store) as view:
            policy, notices = _with_earlier_keys(view, receipt, policy)
            verdict = judge_receipt(receipt, policy, demands._replace(known=view.log_of))
            verdict = replace(verdict, notices=(*notices, *verdict.notices))
            return _compare_receipt(view, verdict, receipt, demands)
    except KistoreError as error:
        notice = f"the file was not compared with the store: {error.message}"
        verdict = judge_receipt(receipt, policy, demands)
        verdict = _qualified(verdict, "it could not be compared with the store")
        return replace(verdict, notices=(*verdict.notices, notice))


def _with_earlier_keys(
    view: Snapshot, receipt: OpenedReceipt, policy: Policy
) -> tuple[Policy, list[str]]:
    """Return a policy that also trusts the keys which the store knows to precede a given one.

    A file that was made before a rotation cannot show it.
    """
    keys, notices = dict(policy.keys), []
    linked = {e.old for _, _, (_, _, e) in receipt.key_entries if isinstance(e, Link)}
    for key, head in receipt.heads.items():
        chain = view.policy.chain_of(key)
        given = next((k for k in chain[chain.index(key) + 1 :] if k in policy.keys), None)
        if given and key not in {*keys, *linked} and holds_prefix(view, key, head):
            roles = {LOG if role == AUTHORITY else role for role in keys[given].roles}
            keys[key] = keys[given]._replace(key=key, roles=tuple(sorted(roles)))
            notices.append(f"the store knows {key.name} as an earlier key of {given.name}")
    return policy._replace(keys=keys), notices


def _compare_receipt(
    view: Snapshot, verdict: Verdict, receipt: OpenedReceipt, demands: Demands
) -> Verdict:
    """Return a verdict, failed if the store has another history, or refutes its seal or key."""
    verdict = _compared(view, verdict, receipt.shown)
    sealed = receipt.sealed
    found = sealed and remembered(view.tables, sealed)
    if verdict.forked:
        return verdict
    if sealed and verdict.seal and found and found.state == FALSE:
        return replace(
            verdict,
            ok=False,
            summary="This rank proof is refused: the store has found its seal false.",
            seal=replace(verdict.seal, state=FALSE, reason=found.reason),
            problems=(as_problem(false_seal_error(view, sealed, found)), *verdict.problems),
        )
    ended = itertools.chain(_ended_signers(view, receipt), _ended_auditors(view, receipt, demands))
    if verdict.ok and (key := next(ended, None)):
        reason = f"the store knows that {key.name} signed it after its key was capped or retired"
        problem = Problem(
            message=reason, hint="`kistore trust list` says where that key's power ends"
        )
        summary = f"This {verdict.kind} is refused: {reason}."
        return replace(verdict, ok=False, summary=summary, problems=(problem,))
    if any(each.head.size > view.sizes.get(each.key, each.head.size) for each in receipt.shown):
        return _qualified(verdict, "it is ahead of the store, which could not rule out a fork")
    return verdict


def _ended_signers(view: Snapshot, receipt: OpenedReceipt) -> Iterator[VerifierKey]:
    """Yield each key that signed the seal or a claim after the store has it capped or retired."""

    def has_power(key: VerifierKey, position: int) -> bool:
        # A key that the store does not follow in its own right has only what its chain hands it.
        chain = receipt.policy.chain_of(key)
        links = [] if view.policy.has_role(key, LOG) else receipt.key_entries
        handed = (
            view.policy.is_within_frontier(log, log, index)
            for log, index, entry in links
            if entry.type == SUCCESSION and log in chain[: chain.index(key)]
        )
        return view.policy.is_within_frontier(key, key, position) and all(handed)

    if sealed := receipt.sealed:
        if not has_power(sealed.key, sealed.position):
            yield sealed.key
        return
    for claim in receipt.claims:
        holders = receipt.trusted_holders(claim)
        if not any(has_power(key, receipt.entries[claim][key].position) for key in holders):
            yield holders[0]


def _ended_auditors(
    view: Snapshot, receipt: OpenedReceipt, demands: Demands
) -> Iterator[VerifierKey]:
    """Yield each demanded auditor whose audits in the file all lie beyond its key's power."""

    def counts(audit: Statement) -> bool:
        log, position, *_ = receipt.statement_entries[audit.digest]
        # A rotation copies the key's statements into its own log, where the store may hold them.
        is_held = audit.digest in (e.digest for e in view.statements(Audit, audit.subject))
        return is_held or view.policy.is_within_frontier(audit.author, log, position)

    audits = live_statements(receipt, [Audit], receipt.sealed.seal.digest) if receipt.sealed else []
    for key in demands.audited_by:
        party = receipt.policy.with_vouched_chains_of([key])
        if not any(each.author in party and counts(each) for each in audits):
            yield key


def _qualified(verdict: Verdict, doubt: str) -> Verdict:
    """Return a verdict with a doubt at the end of its summary, if it is a good one."""
    summary = f"{verdict.summary.removesuffix('.')}; but {doubt}."
    return replace(verdict, summary=summary) if verdict.ok else verdict


def compare_checkpoint(
    store: Path, checkpoint: BareCheckpoint, keys: Collection[VerifierKey] | None
) -> Verdict:
    """Return the verdict on a bare checkpoint. Without `keys`, those of the store's logs count."""
    with _opened(store) as view:
        verdict, shown = judge_checkpoint(checkpoint, view.log_of if keys is None else keys)
        verdict = _compared(view, verdict, shown)
        if not verdict.ok or (key := shown[0].key) not in view.log_of:
            return verdict
        size, held = shown[0].head.size, view.sizes[key]
    if verdict.compared:
        summary = (
            f"This checkpoint agrees with the store: it covers {size:,} of the {held:,} entries "
            f"of {key.name}."
        )
        return replace(verdict, summary=summary, caveats=())
    problem = Problem(
        message=f"it has {size:,} entries of {key.name}, and the store only {held:,}",
        hint="pull, and check it again; a mirror that never catches up may be hiding a fork",
    )
    summary = "This checkpoint is ahead of the store, so the two cannot be compared yet."
    return replace(verdict, ok=False, summary=summary, problems=(problem,), notices=())


def judge_seal(store: Path, accused: LoggedSeal) -> Judgement:
    """Judge a seal by a store, which needs the seal's logs but not the seal."""
    with _opened(store) as view:
        return Auditor(view, ignore_progress, from_scratch=True).judge(accused)[0]


def _compared(view: Snapshot, verdict: Verdict, shown: list[ShownLog]) -> Verdict:
    """Return a verdict with the outcome of comparing the file's checkpoints with the store."""
    fork, compared, notices = compare_with_store(view, shown)
    if fork is None:
        notices = [*verdict.notices, *notices]
        return replace(verdict, compared=tuple(map(str, compared)), notices=tuple(notices))
    error, origin = fork_error(view.folder, fork), fork.key.name
    return replace(
        verdict,
        ok=False,
        summary=f"This {verdict.kind} is refused: the store has another history of {origin}.",
        forked=True,
        evidence=error.evidence,
        problems=(as_problem(error), *verdict.problems),
    )


@contextmanager
def _opened(store: Path) -> Iterator[Snapshot]:
    check_format(store)
    with snapshot(Folder(store)) as view:
        yield view
