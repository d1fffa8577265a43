"""Verifies a file for `kistore verify FILE`.

The file may be a receipt, a rank proof, a checkpoint, evidence of misconduct, signed statements, or
unsigned manifests, which have only their digests.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from .arguments import Source
from .canonical import format_digest, parse_digest
from .errors import InputError, VerificationError
from .importers.items import Misconduct, Notice, VerifiedStatement
from .importers.reader import Reader
from .input_files import parse_file
from .late import lazy_module
from .manifests.kinds import links
from .manifests.manifest import Labelled
from .phrases import first_few
from .policy.corrections import ListedStatements
from .policy.explanations import StatementExplainer
from .policy.seals import FALSE, NOT_AUDITED, why_misplaced
from .policy.statements import Statement
from .policy.trust import (
    AUTHORITY,
    LOG,
    Policy,
    TrustedKey,
    merge_trusted_keys,
    parse_policy,
)
from .policy.witnesses import WitnessPolicy
from .proofs.checkpoints import BareCheckpoint, judge_checkpoint
from .proofs.misconduct import Accusation, Fork, judge_accusation, judge_fork
from .proofs.receipts import OpenedReceipt
from .proofs.summaries import witnessed_in_words
from .proofs.verdicts import Demands, judge_receipt
from .proofs.witnessed import describe_quorum
from .results import Disclosed, Problem, Signer, Verdict, as_problem
from .tlog.note import VerifierKey

if TYPE_CHECKING:
    from . import verify_in_store
else:
    verify_in_store = lazy_module("kistore.verify_in_store")


# What a file of unsigned manifests does not prove.
_UNSIGNED_CAVEATS = (
    "who made it",
    "that a run's values are the published ones: compare its digest with one that you trust",
)


def check_file(
    source: Source,
    keys: Sequence[VerifierKey],
    authority: VerifierKey | None,
    trust: str | os.PathLike[str] | None,
    demands: Demands,
    store: Path | None,
) -> Verdict:
    """Return the verdict on a file.

    `keys` are trusted as logs, in addition to the policy in the file `trust`. Given a `store`, the
    file's checkpoints are compared with its logs, and evidence of a false seal is confirmed.
    """
    keys = [*keys, *(demands.witnesses.logs if demands.witnesses else ())]
    policy = _load_policy(keys, authority, trust)
    wants_key = bool(keys or authority or trust)
    verdict = _read_and_judge(source, policy, demands, store, wants_key=wants_key)
    if demands._replace(witnesses=None) != Demands() and verdict.ok and not verdict.claims:
        return _refused(
            verdict, "a size or an audit was demanded, but the file is not a receipt or rank proof"
        )
    if demands.witnesses and verdict.ok and not verdict.witnessed:
        return _refused(verdict, "witnesses were demanded, but the file has no checkpoint")
    return verdict


def _refused(verdict: Verdict, reason: str) -> Verdict:
    summary = f"This file is refused: {reason}."
    return replace(
        verdict, ok=False, problems=(Problem(message=reason, hint=None),), summary=summary
    )


def _with_quorum(
    verdict: Verdict, checkpoint: BareCheckpoint, policy: WitnessPolicy | None
) -> Verdict:
    """Return the verdict on a bare checkpoint, with the quorum that a policy demands."""
    if not (policy and verdict.ok):
        return verdict
    try:
        witnessed = describe_quorum(policy, policy.quorum_on(checkpoint.note))
    except VerificationError as error:
        return _refused(verdict, error.reason)
    summary = f"{verdict.summary.removesuffix('.')}; {witnessed_in_words(witnessed)}."
    return replace(verdict, witnessed=witnessed, summary=summary)


def _read_and_judge(
    source: Source, policy: Policy, demands: Demands, store: Path | None, *, wants_key: bool
) -> Verdict:
    """Read the file, and judge it by what it turns out to hold.

    `wants_key` says that the caller gave keys to trust, which an unsigned file cannot satisfy.
    """
    _check_readable(source)
    receipts, evidence, statements, contents, problems, notices = [], [], [], {}, [], []
    checkpoints = []
    named: dict[str, str] = {}
    for item in Reader((source,)):
        if isinstance(item, InputError):
            problems.append(as_problem(item))
        elif isinstance(item, OpenedReceipt):
            receipts.append(item)
        elif isinstance(item, Misconduct):
            evidence.append(item)
        elif isinstance(item, BareCheckpoint):
            checkpoints.append(item)
        elif isinstance(item, VerifiedStatement):
            statements.append(item.signed.statement)
        elif isinstance(item, Notice):
            notices.append(item.text)
        elif isinstance(item, Labelled):
            manifest = item.manifest
            named.update(
                (link.digest, link.role) for link in links(manifest.spec) if not link.optional
            )
            contents[manifest.digest] = Disclosed(
                kind=manifest.kind,
                digest=format_digest(manifest.digest),
                name=item.label.title,
                size=len(manifest.data),
            )
    # Any number of statements count as one part, and so do any number of manifests.
    parts = len(receipts) + len(evidence) + len(checkpoints) + bool(statements) + bool(contents)
    if not problems and parts != 1:
        reason = "expected one receipt, or statements, or manifests, and not a mixture"
        problems.append(Problem(message=reason, hint="verify each on its own"))
    if problems:
        summary = "This file is refused: it is not intact, or not of a kind that `verify` reads."
        return Verdict(
            ok=False,
            summary=summary,
            kind=None,
            intact=False,
            trusted=False,
            problems=tuple(problems),
        )
    if evidence:
        if isinstance(evidence[0], Fork):
            return judge_fork(evidence[0], policy)
        return _audit_accusation(evidence[0], policy, store)
    if receipts and store:
        return verify_in_store.judge_beside_store(store, receipts[0], policy, demands)
    if receipts:
        return judge_receipt(receipts[0], policy, demands)
    if checkpoints:
        if store:
            keys = list(policy.keys) if wants_key else None
            verdict = verify_in_store.compare_checkpoint(store, checkpoints[0], keys)
        else:
            verdict = judge_checkpoint(checkpoints[0], policy.keys)[0]
        return _with_quorum(verdict, checkpoints[0], demands.witnesses)
    if statements:
        return _judge_statements(statements, policy)
    return _judge_manifests(contents, named, notices, wants_key=wants_key)


def _judge_manifests(
    contents: dict[bytes, Disclosed], named: dict[str, str], notices: list[str], *, wants_key: bool
) -> Verdict:
    """Return the verdict on unsigned manifests. `named` has the role of each digest in them."""
    if absent := [role for digest, role in named.items() if parse_digest(digest) not in contents]:
        notices = [
            *notices,
            f"of {len(named):,} manifests that are named by digest, {len(absent):,} are not in the "
            f"file, or have been changed: {', '.join(dict.fromkeys(absent))}",
        ]
    unsigned = Problem(
        message="the file carries no signature, so no key can vouch for it",
        hint="ask for a receipt, which `prove` makes",
    )
    refusal = ", so it is refused" if wants_key else ""
    return Verdict(
        ok=not wants_key,
        summary=f"This file has well-formed manifests, but no signature{refusal}.",
        kind="manifests",
        intact=True,
        trusted=False,
        contents=tuple(contents.values()),
        problems=(unsigned,) if wants_key else (),
        notices=tuple(notices),
        caveats=_UNSIGNED_CAVEATS,
    )


def _audit_accusation(accusation: Accusation, policy: Policy, store: Path | None) -> Verdict:
    """Return the verdict on evidence of a false seal, auditing the seal if there is a store."""
    accused = accusation.accused
    if reason := why_misplaced(accused):
        return judge_accusation(accusation, policy, FALSE, reason)
    if store is None:
        return judge_accusation(accusation, policy, NOT_AUDITED, "there is no store here")
    found = verify_in_store.judge_seal(store, accused)
    return judge_accusation(accusation, policy, found.state, found.reason)


def _load_policy(
    keys: Iterable[VerifierKey], authority: VerifierKey | None, file: str | os.PathLike[str] | None
) -> Policy:
    """Return the policy in `file`, if there is one, with an authority and trusted logs added."""
    policy = Policy({}) if file is None else parse_file(file, parse_policy)
    if authority and policy.authority not in (None, authority):
        raise InputError(f"the policy has another authority, {policy.authority}")
    roles = [(authority, AUTHORITY)] if authority else []
    for key, role in (*roles, *((key, LOG) for key in keys)):
        policy.keys[key] = merge_trusted_keys(policy.keys.get(key), TrustedKey(key, (role,), ""))
    return policy


def _check_readable(source: Source) -> None:
    """Raise `InputError` if the source is the path of a folder, or of a file that cannot be read.

    A missing file is the caller's mistake, and must not look like a failed verification.
    """
    if isinstance(source, str | os.PathLike):
        if os.path.isdir(source):
            hint = "to check a store, name it with --store"
            raise InputError("this is a folder", hint=hint).at(file=os.fspath(source))
        if not os.access(source, os.R_OK):
            reason = "it cannot be read" if os.path.exists(source) else "there is no such file"
            raise InputError(reason).at(file=os.fspath(source)[:300])


def _judge_statements(statements: list[Statement], policy: Policy) -> Verdict:
    """Return the verdict on signed statements, which is `ok` if the policy has every author."""
    explainer = StatementExplainer(ListedStatements(policy))
    authors = dict.fromkeys(each.author for each in statements)
    problems = tuple(
        Problem(
            message=f"signed by {key}, which is not a key that you gave",
            hint="pass --key with the key that its owner gave you",
        )
        for key in authors
        if key not in policy.keys
    )
    return Verdict(
        ok=not problems,
        summary=(
            "These statements are intact, but not all are signed by keys that you gave."
            if problems
            else f"{first_few(key.name for key in authors)} signed these statements."
        ),
        kind="statements",
        intact=True,
        trusted=not problems,
        signers=tuple(Signer(key=str(k), trusted=k in policy.keys, size=None) for k in authors),
        statements=tuple(map(explainer.explain_unlogged, statements)),
        problems=problems,
        caveats=("that any log holds these statements, or that they were not cancelled",),
    )
