"""Say exactly what an opened receipt shows to someone with a given trust policy."""

from ..canonical import format_digest, parse_digest, plain_number
from ..manifests.artifacts import mentions
from ..manifests.kinds import RUN_KINDS, links
from ..manifests.labels import Label, parse_label
from ..policy.accounts import Accountant
from ..policy.corrections import corrected_standing
from ..policy.evidence import counted_reruns, evidence_level
from ..policy.groups import hardware_of
from ..policy.standing import headline
from ..policy.trust import LOG
from ..results import Disclosed, Problem, ProvedRun, Signer, Statement, Verdict
from .receipts import OpenedReceipt, belongings

CAVEATS = (
    "that the measurement was made honestly",
    "that nothing faster was logged",
    "that no correction exists, earlier or later: whoever made it chose what to include",
)


def judge_receipt(receipt: OpenedReceipt) -> Verdict:
    """Under the receipt's `policy`."""
    accountant = Accountant(receipt)
    runs = tuple(
        _proved_run(receipt, claim, accountant)
        for claim in receipt.claims
        if isinstance(receipt.manifests[claim].spec, RUN_KINDS)
    )
    problems = tuple(
        Problem(
            message=f"{format_digest(claim)} is not logged by a key that you gave, but by "
            + ", ".join(map(str, receipt.holders(claim))),
            hint="pass --key with the key that its owner gave you, not one from the receipt",
        )
        for claim in receipt.claims
        if not receipt.trusted_holders(claim)
    )
    return Verdict(
        ok=not problems,
        kind="receipt",
        intact=True,
        trusted=not problems,
        signers=tuple(
            Signer(key=str(key), trusted=receipt.policy.gives(key, LOG), size=head.size)
            for key, head in receipt.heads.items()
        ),
        claims=tuple(map(format_digest, receipt.claims)),
        runs=runs,
        statements=tuple(
            {
                s.digest: s for claim in receipt.claims for s in _story(receipt, claim, accountant)
            }.values()
        ),
        contents=contents_of(receipt),
        problems=problems,
        caveats=CAVEATS,
    )


def _story(receipt: OpenedReceipt, claim: bytes, accountant: Accountant) -> list[Statement]:
    """All that the receipt says of a run and of its reruns."""
    runs = (claim, *belongings(receipt, claim).reruns)
    return [said for run in runs for said in accountant.history(run)]


def contents_of(receipt: OpenedReceipt) -> tuple[Disclosed, ...]:
    rows: list[tuple[str, bytes, str | None, bytes]] = []
    for digest, manifest in receipt.manifests.items():
        label = _label(receipt, digest)
        rows.append((manifest.kind, digest, label.title if label else None, manifest.data))
    for digest, signed in receipt.signed.items():
        said = signed.statement
        rows.append((said.type, digest, f"by {said.author.name}", said.data))
    named = {m.digest: m for each in receipt.manifests.values() for m in mentions(each.spec)}
    for digest, data in receipt.files.items():
        mention = named[format_digest(digest)]
        rows.append(("artifact", digest, mention.name or mention.role, data))
    return tuple(
        Disclosed(kind=kind, digest=format_digest(digest), name=name, size=len(data))
        for kind, digest, name, data in rows
    )


def _label(receipt: OpenedReceipt, manifest: bytes) -> Label | None:
    """No digest covers a name. So where the runs are trusted, only a trusted log may give one."""
    logs = receipt.trusted_holders(manifest)
    if not logs and not any(map(receipt.trusted_holders, receipt.claims)):
        logs = receipt.holders(manifest)
    return parse_label(receipt.labels[manifest][logs[0]]) if logs else None


def _proved_run(receipt: OpenedReceipt, digest: bytes, accountant: Accountant) -> ProvedRun:
    run = receipt.manifests[digest].spec
    assert isinstance(run, RUN_KINDS)
    label = parse_label(receipt.labels[digest][receipt.holders(digest)[0]])
    standing, primary = corrected_standing(receipt, digest, run), headline(run)
    labels = {link.role: _label(receipt, parse_digest(link.digest)) for link in links(run)}
    titles = {role: each.title for role, each in labels.items() if each}
    hardware = hardware_of(run, receipt.find_spec)
    runners = (accountant.name(each.author) for each in counted_reruns(receipt, digest, run))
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
            said.digest
            for said in _story(receipt, digest, accountant)
            if said.type in ("retraction", "supersession", "cancellation")
            and not (said.effective or said.cancelled_by)
        ),
        evidence=evidence_level(receipt, digest, run),
        reasons=standing.reasons or None,
    )
