"""Prints the verdict of `verify FILE`."""

from ..manifests.fields import format_value
from ..proofs.summaries import is_disputed, rank_in_words
from ..results import ProvedRank, ProvedRun, Verdict
from ..wording import counted, joined
from .seals import out_seal
from .show import out_statements
from .terminal import out, out_fields, say_problem


def out_verdict(verdict: Verdict) -> None:
    """Print what `verify` found in a file."""
    out(verdict.summary, bold=True)
    if verdict.intact:
        out()
        _out_content(verdict)
    for notice in verdict.notices:
        out(f"note: {notice}")
    for problem in verdict.problems:
        say_problem("error", problem)
    if verdict.kind == "fork" and verdict.trusted:
        out("fork confirmed", bold=True)
    elif verdict.kind == "false seal" and verdict.trusted and verdict.seal:
        outcome = "confirmed" if verdict.seal.state == "false" else "NOT confirmed"
        out(f"false seal {outcome}", bold=True)
    elif not verdict.ok:
        out("verification failed", bold=True)
    elif verdict.caveats:
        out("This does not show:")
        for caveat in verdict.caveats:
            out(f"  - {caveat}")


def _out_content(verdict: Verdict) -> None:
    if verdict.kind == "manifests":
        count = counted(len(verdict.contents), "manifest")
        out(f"well-formed: {count}, with these digests")
        for each in verdict.contents[:20]:
            out(f"  {each.digest}  {each.kind}  {each.name}")
        out("No signature was checked: the file has none.")
        return
    out("intact: every digest, proof and signature in the file holds")
    covered = [log.key for log in verdict.seal.logs] if verdict.seal and verdict.trusted else []
    for signer in verdict.signers:
        size = "" if signer.size is None else f" at size {signer.size:,}"
        untrusted = "a log of the seal" if signer.key in covered else "NOT trusted"
        through = signer.trusted_through and f"trusted through {signer.trusted_through}"
        out(
            f"signed by: {signer.key}{size} "
            f"({through or ('trusted' if signer.trusted else untrusted)})"
        )
    if verdict.witnessed and verdict.witnessed.witnesses:
        out(f"cosigned by: {', '.join(verdict.witnessed.witnesses)}")
    for key in verdict.compared:
        out(f"agrees with the store on: {key}")
    ranks = {each.digest: each for each in verdict.ranks}
    for run in verdict.runs:
        _out_run(run, ranks.get(run.digest), is_disputed(verdict, run))
    if verdict.seal:
        out()
        out_seal(verdict.seal)
    for each in verdict.contents:
        if each.kind == "artifact":
            out(f"  encloses {each.name}: {each.digest}")
        elif len(verdict.runs) < len(verdict.claims):
            verb = "claims" if each.digest in verdict.claims else "encloses"
            out(f"  {verb} the {each.kind} {each.name}: {each.digest}")
    for subject in verdict.withdrawn:
        if all(subject.digest != run.digest for run in verdict.runs):
            out(f"  WITHDRAWN: {joined(subject.name, subject.digest)}", bold=True)
    subjects = {each.digest for each in verdict.runs} | {s.subject for s in verdict.statements}
    out_statements(verdict.statements, with_subject=len(subjects) != 1)
    out()


def _out_run(run: ProvedRun, rank: ProvedRank | None, disputed: bool) -> None:
    out()
    out(run.title or run.name, bold=True)
    is_credited = rank is not None and rank.evidence is not None
    namer = run.implementation_labelled_by
    value = None if run.value is None else format_value(run.value, run.unit or "")
    out_fields(
        [
            ("NOT RANKED", ", ".join(run.reasons or ())),
            ("DISPUTED", _dispute_note(run) if disputed else None),
            ("sealed at", rank_in_words(rank) if rank else None),
            ("leader", _leader_in_words(rank) if rank else None),
            ("result", joined(value, run.statistic, run.status)),
            ("implementation", run.implementation),
            ("as named by", namer if namer != run.labelled_by else None),
            ("workload", run.workload),
            ("hardware", run.hardware),
            ("authors", ", ".join(run.authors)),
            ("observed", run.observed_at),
            ("logged", run.logged_at and f"{run.logged_at}, by its log's own clock"),
            ("witnessed", run.witnessed_at and f"no later than {run.witnessed_at}"),
            ("digest", run.digest),
            ("group", run.group),
            ("credited to", run.labelled_by if is_credited else None),
            ("ALSO LOGGED by", ", ".join(rank.also_logged_by) if rank else None),
            (
                "logged by",
                ", ".join(run.logged_by) or (None if is_credited else "no key that you trust"),
            ),
            ("reproduced by", ", ".join(run.reproduced_by) or "no runner that you trust"),
            ("evidence", run.evidence),
        ]
    )


def _dispute_note(run: ProvedRun) -> str:
    count = counted(len(run.unheeded), "correction")
    return f"{count} below without effect for you; --authority or --trust can name their authors"


def _leader_in_words(rank: ProvedRank) -> str:
    """Name the leader of a proved run's group, with its value."""
    who = "this run" if rank.leader == rank.digest else rank.leader
    return f"{who}, with {format_value(rank.leader_value, rank.unit)}"
