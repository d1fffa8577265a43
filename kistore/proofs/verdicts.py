"""Decides what a verified receipt proves to a reader with a given trust policy."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from msgspec.structs import replace

from ..canonical import format_digest, parse_digest, plain_number
from ..errors import VerificationError
from ..manifests.artifacts import mentions
from ..manifests.kinds import RUN_KINDS, Run, links
from ..manifests.labels import Label, parse_label
from ..policy.corrections import corrected_standing, corrections_of, live_statements
from ..policy.explanations import StatementExplainer
from ..policy.groups import hardware_of, shown_measurement
from ..policy.levels import LEVELS, counted_reruns, evidence_level
from ..policy.sealed_policy import format_policy
from ..policy.seals import NOT_AUDITED, LoggedSeal
from ..policy.statements import Audit, held_sizes
from ..policy.statements import Statement as SignedStatement
from ..policy.trust import LOG, MAINTAINER, Policy
from ..policy.witnesses import WitnessPolicy
from ..results import (
    Disclosed,
    Problem,
    ProvedRun,
    Seal,
    Signer,
    Statement,
    Subject,
    Verdict,
    Witnessed,
)
from ..tlog.note import VerifierKey
from .entries import OpenedEntry
from .ranks import auditors_of, describe_seal
from .readers import is_by_authority, policy_for
from .receipts import OpenedReceipt, Provenance, provenance_of, related_objects
from .summaries import summarize
from .witnessed import Dating, describe_quorum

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
_FORMAT_1_CAVEAT = (
    "who gets the credit, the evidence level, or whether logs or maintainers were dropped: "
    "a seal of rules 1 fixes none of them, and cancellations may be missing"
)
_BEYOND = "after its key was capped or retired, or the file does not show otherwise"
_RETIRED_CAVEAT = (
    "that there was no later recovery: a key that you gave is retired, and whoever stole it could "
    "show you other successors"
)
_CONTESTANT_ROLES = ("implementation", "configuration")


class Demands(NamedTuple):
    """What the reader requires of a proof, beyond that it is valid and trusted.

    `min_size` maps origins or keys to the fewest entries that must be covered. A single number
    applies to the seal's log, or without a seal to every trusted log. Each key in `audited_by` must
    have signed an audit of the seal. `witnesses` must have cosigned it. `known` are the keys of the
    logs in the reader's store.
    """

    min_size: int | Mapping[str, int] = 0
    audited_by: Sequence[VerifierKey] = ()
    witnesses: WitnessPolicy | None = None
    known: Collection[VerifierKey] = ()


def judge_receipt(receipt: OpenedReceipt, policy: Policy, demands: Demands) -> Verdict:
    """Return the verdict on a verified receipt, under the reader's policy."""
    receipt.policy = policy_for(receipt, policy)
    overruled = list(_disregard_overruled(receipt))
    explainer = StatementExplainer(receipt)
    provenances = {claim: provenance_of(receipt, claim) for claim in receipt.claims}
    statements: dict[str, Statement] = {}
    proved = []
    for claim, provenance in provenances.items():
        around = claim, *related_objects(receipt, claim).reruns, *provenance.upstream
        history = [statement for each in around for statement in explainer.history(each)]
        statements |= {each.digest: each for each in history}
        if isinstance(receipt.manifests[claim].spec, RUN_KINDS):
            proved.append(_proved_run(receipt, claim, explainer, _unheeded(history, provenance)))
    runs = tuple(proved)
    untrusted = tuple(
        Problem(
            message=message,
            hint="pass --key with the key that its owner gave you, not one from the receipt",
        )
        for message in _trust_problems(receipt)
    )
    problems = (*untrusted, *_unmet_demands(receipt, demands))
    witnessed = None
    if demands.witnesses and not untrusted:
        try:
            witnessed, runs = _dated(receipt, demands.witnesses, runs)
        except VerificationError as error:
            hint = "ask for a new file, made by a store whose policy has these witnesses"
            problems += (Problem(message=error.reason, hint=hint),)
    caveats: tuple[str, ...] = _RANK_CAVEATS if receipt.sealed else _CAVEATS
    if receipt.sealed and not receipt.sealed.seal.has_policy:
        caveats += (_FORMAT_1_CAVEAT,)
    if any(key in policy.keys for key in receipt.policy.ended):
        caveats += (_RETIRED_CAVEAT,)
    verdict = Verdict(
        ok=not problems,
        kind="rank proof" if receipt.sealed else "receipt",
        intact=True,
        trusted=not untrusted,
        signers=tuple(_signer(receipt, policy, key) for key in receipt.heads),
        claims=tuple(map(format_digest, receipt.claims)),
        runs=runs,
        seal=_seal_of(receipt),
        ranks=tuple(receipt.ranks.values()),
        statements=tuple(statements.values()),
        contents=contents_of(receipt),
        problems=problems,
        notices=tuple(dict.fromkeys((*overruled, *_notices(receipt, runs, demands)))),
        caveats=caveats,
        witnessed=witnessed,
        withdrawn=_withdrawn(receipt, provenances),
    )
    return replace(verdict, summary=summarize(verdict))


def _withdrawn(
    receipt: OpenedReceipt, provenances: Mapping[bytes, Provenance]
) -> tuple[Subject, ...]:
    """Return the claims, and the manifests that they rest on, that corrections withdraw."""
    around = (d for claim, each in provenances.items() for d in (claim, *each.upstream))
    labels = {each: _label(receipt, each) for each in around if corrections_of(receipt, each)}
    return tuple(
        Subject(digest=format_digest(digest), name=label.title if label else None)
        for digest, label in labels.items()
    )


def _signer(receipt: OpenedReceipt, given: Policy, key: VerifierKey) -> Signer:
    is_trusted = receipt.policy.has_role(key, LOG)
    others = (each for each in receipt.policy.chain_of(key) if each in given.keys)
    through = next(others, None) if is_trusted and key not in given.keys else None
    return Signer(
        key=str(key),
        trusted=is_trusted,
        size=receipt.heads[key].size,
        trusted_through=str(through) if through else None,
    )


def _dated(
    receipt: OpenedReceipt, policy: WitnessPolicy, runs: Sequence[ProvedRun]
) -> tuple[Witnessed, tuple[ProvedRun, ...]]:
    """Return the quorum that dates a receipt, and its runs with their own dates, or raise."""
    dating = Dating(receipt, policy)
    quorums = {format_digest(claim): dating.of_claim(claim) for claim in receipt.claims}
    whole = (
        dating.of_seal() if receipt.sealed else max(quorums.values(), key=lambda each: each.time)
    )
    dated = tuple(replace(run, witnessed_at=quorums[run.digest].at) for run in runs)
    return describe_quorum(policy, whole), dated


def _disregard_overruled(receipt: OpenedReceipt) -> Iterator[str]:
    """Disregard corrections of a ranked run that the seal covers, and yield a notice for each.

    The file then lacks what took their effect away, such as a cancellation.
    """
    if receipt.sealed is None:
        return
    maintainers = receipt.sealed.seal.basis.policy.maintainers

    def is_overruled(statement: SignedStatement) -> bool:
        entry, author = receipt.statement_entries[statement.digest], statement.author
        is_readers_own = author not in maintainers and receipt.policy.has_role(author, MAINTAINER)
        return receipt.is_sealed(entry.key, entry.position) and not is_readers_own

    for claim in receipt.claims:
        if all(map(is_overruled, corrections := corrections_of(receipt, claim))):
            for each in corrections:
                receipt.disregard(each)
                yield (
                    f"the file has a {each.type} of {format_digest(claim)[:19]}, but the seal "
                    "covers it and still ranks the run: it was cancelled, or overruled"
                )


def _notices(receipt: OpenedReceipt, runs: Sequence[ProvedRun], demands: Demands) -> Iterator[str]:
    """Yield what a reader could easily get wrong about a receipt, even a good one."""
    sealed, given = receipt.sealed, _given_keys(receipt.policy)
    covered = sealed.seal.basis.logs if sealed else {}
    for key in (*covered, *receipt.heads):
        if key not in given.get(key.name, [key]):
            yield f"the file has the log {key}, which has only the name of a key that you gave"
    if sealed:
        yield from _longer_logs_of_auditors(receipt, sealed, demands)
    if void := sum(not receipt.counts(each.statement) for each in receipt.signed.values()):
        yield f"statements in the file that lie beyond a key's cap or retirement: {void:,}"
    if not isinstance(demands.min_size, int):
        for key in covered:
            if key.name in demands.min_size and key.name not in given and key not in demands.known:
                yield f"--min-size took {key} for {key.name}; to be sure of it, pass its --key"
    for run in runs:
        digest, name = parse_digest(run.digest), run.digest[:19]
        spec = receipt.manifests[digest].spec
        assert isinstance(spec, RUN_KINDS)
        own = evidence_level(receipt, digest, spec)
        theirs = receipt.ranks[digest].evidence if digest in receipt.ranks else None
        if theirs is None and run.reproduced_by:
            yield f"{name} is {own} by its reruns in the file, whose cancellations may be missing"
        elif theirs and LEVELS.index(theirs) < LEVELS.index(own):
            yield (
                f"the file makes {name} look {own}, but the seal has it as {theirs}: what would "
                "raise it was cancelled, came later, or does not count for the seal's signer"
            )
        elif theirs and theirs != run.evidence:
            yield f"the seal has {name} as {theirs}; with --authority, you take its word for that"
        entry = _shown_entry(receipt, digest)
        if sealed and entry is None:
            yield f"no name is shown for {name}: a seal of rules 1 does not say whose label it had"
        elif sealed and entry and not receipt.is_sealed(entry.key, entry.position):
            yield f"the seal does not cover the entry of {entry.key.name} that names {name}"


def _longer_logs_of_auditors(
    receipt: OpenedReceipt, sealed: LoggedSeal, demands: Demands
) -> Iterator[str]:
    """Yield a notice for each log of which a demanded auditor held more than the seal covers."""
    auditors = receipt.policy.with_vouched_chains_of(demands.audited_by)
    covered = sealed.seal.basis.logs
    for audit in live_statements(receipt, [Audit], sealed.seal.digest):
        if audit.author not in auditors:
            continue
        for key, size in held_sizes(audit).items():
            if key != sealed.key and key in covered and covered[key].size < size:
                yield (
                    f"the auditor {audit.author.name} held {size:,} entries of {key.name}, "
                    f"and the seal covers only {covered[key].size:,}"
                )


def _given_keys(policy: Policy) -> dict[str, list[VerifierKey]]:
    """Return the keys of the logs that the reader trusts, by their names."""
    given: dict[str, list[VerifierKey]] = {}
    for key in policy.keys_with_role(LOG):
        given.setdefault(key.name, []).append(key)
    return given


def _seal_of(receipt: OpenedReceipt) -> Seal | None:
    """Return the result for a rank proof's seal, or None for a plain receipt."""
    reason = "a proof is checked without the logs"
    return receipt.sealed and describe_seal(receipt, receipt.sealed, NOT_AUDITED, reason)


def _trust_problems(receipt: OpenedReceipt) -> Iterator[str]:
    """Yield a message for each claim, or for the seal, that no trusted key has logged.

    Whoever seals vouches for the logs in the seal, so their keys need not be trusted too.
    """
    policy, sealed = receipt.policy, receipt.sealed
    if sealed:
        chain = policy.chain_of(sealed.key)
        earlier = set(chain[: chain.index(sealed.key)])
        if not policy.has_role(sealed.key, LOG):
            yield f"the seal is not logged by a key that you gave, but by {sealed.key}"
        elif not policy.is_within_frontier(sealed.key, sealed.key, sealed.position):
            yield f"the seal was logged by {sealed.key.name} {_BEYOND}"
        elif left_out := earlier.difference(
            sealed.seal.basis.policy.as_policy().chain_of(sealed.key)
        ):
            # Such a seal would hide the earlier logs' runs, and all that their seals had dropped.
            yield f"the seal does not continue {min(left_out).name}, though its signer's log does"
        return
    for claim in receipt.claims:
        if receipt.trusted_holders(claim):
            continue
        if ended := [key.name for key in receipt.entries[claim] if policy.has_role(key, LOG)]:
            yield f"{format_digest(claim)} was logged by {ended[0]} {_BEYOND}"
        else:
            holders = ", ".join(map(str, receipt.holders(claim)))
            yield f"{format_digest(claim)} is not logged by a key that you gave, but by {holders}"


def _unmet_demands(receipt: OpenedReceipt, demands: Demands) -> Iterator[Problem]:
    """Yield a problem for each of the reader's demands that the receipt does not meet."""
    sealed = receipt.sealed
    trusted = {
        key: head for key, head in receipt.heads.items() if receipt.policy.has_role(key, LOG)
    }
    heads = sealed.seal.basis.logs if sealed else trusted
    # Anyone can give a key any name. So a name that the reader has a key for means that key alone.
    given = {key.name: [key] for key in demands.known} | _given_keys(receipt.policy)
    sizes = {k.name: head.size for k, head in heads.items() if k in given.get(k.name, [k])}
    sizes |= {str(key): head.size for key, head in heads.items()}
    wanted = demands.min_size
    if isinstance(wanted, int):
        # A log starts again at 0 with each new key, so a bare number is about a whole chain.
        chains = {k.name: receipt.policy.chain_of(k) for k in ([sealed.key] if sealed else heads)}
        sizes = {name: sum(sizes.get(str(k), 0) for k in chain) for name, chain in chains.items()}
        wanted = dict.fromkeys(chains, wanted)
    for origin, least in wanted.items():
        if (size := sizes.get(origin, 0)) < least:
            reason = f"it covers {size:,} entries of {origin}, but at least {least:,} were demanded"
            hint = "ask for a newer one; `seal --force` seals anew"
            if origin not in sizes and any(key.name == origin for key in heads):
                hint = "the file's log of that name has another key than the one that you know"
            yield Problem(message=reason, hint=hint)
    auditors = auditors_of(receipt, sealed.seal) if sealed else []
    for key in demands.audited_by:
        if receipt.policy.with_vouched_chains_of([key]).isdisjoint(auditors):
            hint = "its owner signs one with `kistore audit`; `prove --rank` then includes it"
            yield Problem(message=f"the file has no audit of a seal by {key}", hint=hint)


def _unheeded(history: list[Statement], provenance: Provenance) -> tuple[str, ...]:
    """Return the digests of the live corrections and cancellations of a run that have no effect."""
    upstream = {format_digest(each.digest) for each in provenance.statements}
    return tuple(
        each.digest
        for each in history
        if each.type in ("retraction", "supersession", "cancellation")
        and not (each.effective or each.cancelled_by)
        and each.digest not in upstream
    )


def contents_of(receipt: OpenedReceipt) -> tuple[Disclosed, ...]:
    """Return a row for each entry's subject and each artifact in a receipt."""
    rows: list[tuple[str, bytes, str | None, bytes]] = []
    for digest, manifest in receipt.manifests.items():
        label = _label(receipt, digest)
        rows.append((manifest.kind, digest, label.title if label else None, manifest.data))
    for digest, signed in receipt.signed.items():
        statement = signed.statement
        rows.append((statement.type, digest, f"by {statement.author.name}", statement.data))
    if sealed := receipt.sealed:
        rows.append(("seal", sealed.seal.digest, f"by {sealed.key.name}", sealed.seal.data))
        if sealed.seal.has_policy:
            data = format_policy(sealed.seal.basis.policy)
            rows.append(("policy", sha256(data).digest(), f"of {sealed.key.name}", data))
    for key, _, (entry_type, data, _) in receipt.key_entries:
        rows.append((entry_type, sha256(data).digest(), f"in {key.name}", data))
    named = {m.digest: m for each in receipt.manifests.values() for m in mentions(each.spec)}
    for digest, data in receipt.files.items():
        mention = named[format_digest(digest)]
        rows.append(("artifact", digest, mention.name or mention.role, data))
    return tuple(
        Disclosed(kind=kind, digest=format_digest(digest), name=name, size=len(data))
        for kind, digest, name, data in rows
    )


def _shown_entry(receipt: OpenedReceipt, manifest: bytes) -> OpenedEntry | None:
    """Return the entry whose label to show for a manifest, or None if there is no suitable one.

    A manifest's digest does not cover its name, and any log can give it one. So a leaf decides, and
    without a leaf only a trusted log may. If nothing in the file is trusted, the verdict says so.
    """
    if manifest in receipt.credits:
        return receipt.credited_entry(manifest)
    logs = receipt.trusted_holders(manifest)
    if not logs and not receipt.sealed and not any(map(receipt.trusted_holders, receipt.claims)):
        logs = receipt.holders(manifest)
    return receipt.entries[manifest][logs[0]] if logs else None


def _label(receipt: OpenedReceipt, manifest: bytes) -> Label | None:
    entry = _shown_entry(receipt, manifest)
    return entry and parse_label(entry.about)


def _proved_run(
    receipt: OpenedReceipt, digest: bytes, explainer: StatementExplainer, unheeded: tuple[str, ...]
) -> ProvedRun:
    run = receipt.manifests[digest].spec
    assert isinstance(run, RUN_KINDS)
    entry, label = _shown_entry(receipt, digest), _label(receipt, digest)
    standing, primary = corrected_standing(receipt, digest, run), shown_measurement(run)
    labels = {link.role: _label(receipt, parse_digest(link.digest)) for link in links(run)}
    titles = {role: each.title for role, each in labels.items() if each}
    hardware = hardware_of(run, receipt.find_spec)
    level, reruns = _level_and_reruns(receipt, digest, run)
    # Any log can hold another's implementation, and name its own people as the authors.
    named = next(each.digest for each in links(run) if each.role in _CONTESTANT_ROLES)
    namer = _shown_entry(receipt, parse_digest(named))
    is_named_elsewhere = (
        namer is not None
        and entry is not None
        and not receipt.policy.is_same_party(namer.key, entry.key)
    )
    credited = filter(None, (label, None if is_named_elsewhere else labels.get("implementation")))
    authors = next(filter(None, (each.metadata.authors or None for each in credited)), [])
    return ProvedRun(
        digest=format_digest(digest),
        kind=receipt.manifests[digest].kind,
        name=label.metadata.name if label else format_digest(digest)[:19],
        title=(label and label.metadata.title) or None,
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
        reproduced_by=tuple(dict.fromkeys(explainer.name(each.author) for each in reruns)),
        unheeded=unheeded,
        evidence=level,
        reasons=standing.reasons or None,
        authors=tuple(name for each in authors if (name := each.name or each.github)),
        labelled_by=str(entry.key) if entry else None,
        logged_at=entry.entry.at if entry else None,
        implementation_labelled_by=str(namer.key) if namer else None,
    )


def _level_and_reruns(
    receipt: OpenedReceipt, digest: bytes, run: Run
) -> tuple[str, list[SignedStatement]]:
    """Return the evidence level to show for a run, and the reruns that it rests on.

    Whoever passes a file on can leave out a rerun's cancellation, but cannot change a leaf. Where
    the file gives more than the leaf, there is no telling which of its reruns still stand.
    """
    own, reruns = evidence_level(receipt, digest, run), counted_reruns(receipt, digest, run)
    sealed = receipt.ranks[digest].evidence if digest in receipt.ranks else None
    if sealed is None or receipt.sealed is None:
        return own, reruns
    if LEVELS.index(sealed) < LEVELS.index(own):
        return sealed, []
    return (sealed if is_by_authority(receipt, receipt.policy) else own), reruns
