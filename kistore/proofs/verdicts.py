"""Decides what a verified receipt proves to a reader with a given trust policy."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..canonical import format_digest, parse_digest, plain_number
from ..manifests.artifacts import mentions
from ..manifests.kinds import RUN_KINDS, links
from ..manifests.labels import Label, parse_label
from ..policy.corrections import corrected_standing
from ..policy.explanations import StatementExplainer
from ..policy.groups import hardware_of, shown_measurement
from ..policy.levels import counted_reruns, evidence_level
from ..policy.seals import NOT_AUDITED
from ..policy.trust import LOG
from ..results import Disclosed, Problem, ProvedRun, Seal, Signer, Statement, Verdict
from ..tlog.note import VerifierKey
from .ranks import auditors_of, describe_seal
from .receipts import OpenedReceipt, related_objects

# What a valid receipt, and a valid rank proof, do not prove.
_CAVEATS = (
    "that the measurement was made honestly",
    "that nothing faster was logged",
    "that no correction exists, earlier or later: whoever made it chose what to include",
)
_RANK_CAVEATS = (
    "that any measurement was made honestly",
    "anything about entries after these sizes, or about other logs",
    "that the seal is true: that rests on its signer, and on the auditors whom you trust",
)


class Demands(NamedTuple):
    """What the reader requires of a proof, beyond that it is valid and trusted.

    `min_size` maps origins to the fewest entries that must be covered. A single number applies to
    the seal's log, or without a seal to every trusted log. Each key in `audited_by` must have
    signed an audit of the seal.
    """

    min_size: int | Mapping[str, int] = 0
    audited_by: Sequence[VerifierKey] = ()


def judge_receipt(receipt: OpenedReceipt, demands: Demands) -> Verdict:
    """Return the verdict on a verified receipt, under the `policy` that is set on it."""
    explainer = StatementExplainer(receipt)
    runs = tuple(
        _proved_run(receipt, claim, explainer)
        for claim in receipt.claims
        if isinstance(receipt.manifests[claim].spec, RUN_KINDS)
    )
    untrusted = tuple(
        Problem(
            message=message,
            hint="pass --key with the key that its owner gave you, not one from the receipt",
        )
        for message in _trust_problems(receipt)
    )
    problems = (*untrusted, *_unmet_demands(receipt, demands))
    statements = {
        each.digest: each
        for claim in receipt.claims
        for each in _statements_for(receipt, claim, explainer)
    }
    return Verdict(
        ok=not problems,
        kind="rank proof" if receipt.sealed else "receipt",
        intact=True,
        trusted=not untrusted,
        signers=tuple(
            Signer(key=str(key), trusted=receipt.policy.has_role(key, LOG), size=head.size)
            for key, head in receipt.heads.items()
        ),
        claims=tuple(map(format_digest, receipt.claims)),
        runs=runs,
        seal=_seal_of(receipt),
        ranks=tuple(receipt.ranks),
        statements=tuple(statements.values()),
        contents=contents_of(receipt),
        problems=problems,
        caveats=_RANK_CAVEATS if receipt.sealed else _CAVEATS,
    )


def _seal_of(receipt: OpenedReceipt) -> Seal | None:
    """Return the result for a rank proof's seal, or None for a plain receipt."""
    reason = "a proof is checked without the logs"
    return receipt.sealed and describe_seal(receipt, receipt.sealed, NOT_AUDITED, reason)


def _trust_problems(receipt: OpenedReceipt) -> Iterator[str]:
    """Yield a message for each claim, or for the seal, that no trusted key has logged.

    Whoever seals vouches for the logs in the seal, so their keys need not be trusted too.
    """
    if receipt.sealed:
        if not receipt.policy.has_role(receipt.sealed.key, LOG):
            yield f"the seal is not logged by a key that you gave, but by {receipt.sealed.key}"
        return
    for claim in receipt.claims:
        if not receipt.trusted_holders(claim):
            holders = ", ".join(map(str, receipt.holders(claim)))
            yield f"{format_digest(claim)} is not logged by a key that you gave, but by {holders}"


def _unmet_demands(receipt: OpenedReceipt, demands: Demands) -> Iterator[Problem]:
    """Yield a problem for each of the reader's demands that the receipt does not meet."""
    sealed = receipt.sealed
    trusted = {
        key: head for key, head in receipt.heads.items() if receipt.policy.has_role(key, LOG)
    }
    heads = sealed.seal.basis.logs if sealed else trusted
    sizes = {key.name: head.size for key, head in heads.items()}
    wanted = demands.min_size
    if isinstance(wanted, int):
        wanted = dict.fromkeys([sealed.key.name] if sealed else sizes, wanted)
    for origin, least in wanted.items():
        if (size := sizes.get(origin, 0)) < least:
            reason = f"it covers {size:,} entries of {origin}, but at least {least:,} were demanded"
            yield Problem(message=reason, hint="ask for a newer one; `seal --force` seals anew")
    auditors = auditors_of(receipt, sealed.seal) if sealed else []
    for key in demands.audited_by:
        if key not in auditors:
            hint = "its owner signs one with `kistore audit`; `prove --rank` then includes it"
            yield Problem(message=f"the file has no audit of a seal by {key}", hint=hint)


def _statements_for(
    receipt: OpenedReceipt, claim: bytes, explainer: StatementExplainer
) -> list[Statement]:
    """Return the explained statements that the receipt has about a run and its reruns."""
    runs = (claim, *related_objects(receipt, claim).reruns)
    return [statement for run in runs for statement in explainer.history(run)]


def contents_of(receipt: OpenedReceipt) -> tuple[Disclosed, ...]:
    """Return a row for each manifest, statement, seal and artifact that a receipt discloses."""
    rows: list[tuple[str, bytes, str | None, bytes]] = []
    for digest, manifest in receipt.manifests.items():
        label = _label(receipt, digest)
        rows.append((manifest.kind, digest, label.title if label else None, manifest.data))
    for digest, signed in receipt.signed.items():
        statement = signed.statement
        rows.append((statement.type, digest, f"by {statement.author.name}", statement.data))
    if sealed := receipt.sealed:
        rows.append(("seal", sealed.seal.digest, f"by {sealed.key.name}", sealed.seal.data))
    named = {m.digest: m for each in receipt.manifests.values() for m in mentions(each.spec)}
    for digest, data in receipt.files.items():
        mention = named[format_digest(digest)]
        rows.append(("artifact", digest, mention.name or mention.role, data))
    return tuple(
        Disclosed(kind=kind, digest=format_digest(digest), name=name, size=len(data))
        for kind, digest, name, data in rows
    )


def _label(receipt: OpenedReceipt, manifest: bytes) -> Label | None:
    """Return the label to show for a manifest, or None if no suitable log gives one.

    A manifest's digest does not cover its name. So where the runs are trusted, only a trusted log,
    or one that the seal covers, may supply a name.
    """
    logs = receipt.trusted_holders(manifest) or receipt.sealed_holders(manifest)
    if not logs and not receipt.sealed and not any(map(receipt.trusted_holders, receipt.claims)):
        logs = receipt.holders(manifest)
    return parse_label(receipt.labels[manifest][logs[0]]) if logs else None


def _proved_run(receipt: OpenedReceipt, digest: bytes, explainer: StatementExplainer) -> ProvedRun:
    run = receipt.manifests[digest].spec
    assert isinstance(run, RUN_KINDS)
    label = parse_label(receipt.labels[digest][receipt.holders(digest)[0]])
    standing, primary = corrected_standing(receipt, digest, run), shown_measurement(run)
    labels = {link.role: _label(receipt, parse_digest(link.digest)) for link in links(run)}
    titles = {role: each.title for role, each in labels.items() if each}
    hardware = hardware_of(run, receipt.find_spec)
    runners = (explainer.name(each.author) for each in counted_reruns(receipt, digest, run))
    return ProvedRun(
        digest=format_digest(digest),
        kind=receipt.manifests[digest].kind,
        name=label.metadata.name,
        title=label.metadata.title or None,
        status=run.status,
        group=format_digest(standing.group),
        metric=primary.metric if primary else None,
        statistic=primary.statistic if primary else None,
        value=plain_number(primary.value) if primary else None,
        unit=primary.unit if primary else None,
        observed_at=run.observed_at,
        implementation=titles.get("implementation") or titles.get("configuration"),
        workload=titles.get("workload"),
        hardware=hardware,
        logged_by=tuple(map(str, receipt.trusted_holders(digest))),
        reproduced_by=tuple(dict.fromkeys(runners)),
        unheeded=tuple(
            statement.digest
            for statement in _statements_for(receipt, digest, explainer)
            if statement.type in ("retraction", "supersession", "cancellation")
            and not (statement.effective or statement.cancelled_by)
        ),
        evidence=evidence_level(receipt, digest, run),
        reasons=standing.reasons or None,
    )
